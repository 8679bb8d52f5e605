package metaprops

import (
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/heartbeat"
)

// Listeners that are accepted must be ones that a client can dial, and must read
// the same when they are written out again.
func FuzzListeners(f *testing.F) {
	f.Add("inside://[::1]:1, CONTROLLER://c:2, OUTSIDE://b:3", "INSIDE:SSL,OUTSIDE:SASL_SSL,CONTROLLER:SSL", "1@a:9093, 2@[::1]:9093")
	f.Add("PLAINTEXT://:9092", "", "CONTROLLER://c:2")
	f.Add("SSL://0.0.0.0:1", "", "1@:9093")
	f.Fuzz(func(t *testing.T, listeners, protocols, voters string) {
		config := func(listeners string) ServerConfig {
			return ServerConfig{entries: map[string]entry{
				"listeners": {value: listeners}, "listener.security.protocol.map": {value: protocols},
				"controller.quorum.voters": {value: voters}, "controller.listener.names": {value: "CONTROLLER"},
			}}
		}
		spell := func(found []heartbeat.Listener, err error) string {
			if err != nil {
				require.ErrorAs(t, err, new(disk.Flaw))
				return ""
			}
			require.NotEmpty(t, found)
			var items []string
			for _, l := range found {
				require.True(t, l.Name != "" && l.Port != 0, l)
				items = append(items, l.Name+"://"+net.JoinHostPort(l.Host, strconv.Itoa(int(l.Port))))
			}
			return strings.Join(items, ",")
		}
		read := func(listeners string) string {
			return spell(config(listeners).listeners(func() (string, error) { return "this-host", nil }))
		}
		spell(config(listeners).Controllers())
		if text := read(listeners); text != "" {
			require.NotContains(t, text, "://:", "no client can dial an empty host")
			require.Equal(t, text, read(text))
		}
	})
}
