package metaprops

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/heartbeat"
)

func listenersOf(t *testing.T, text string) ([]heartbeat.Listener, error) {
	c, err := parseServerConfig([]byte("controller.listener.names=Controller \n" + text))
	require.NoError(t, err)
	return c.Listeners()
}

func TestListeners(t *testing.T) {
	host, err := os.Hostname()
	require.NoError(t, err)
	got, err := listenersOf(t, "")
	require.NoError(t, err)
	require.Equal(t, []heartbeat.Listener{{Name: "PLAINTEXT", Host: host, Port: 9092}}, got)

	got, err = listenersOf(t, `listeners=INSIDE://0.0.0.0:1
advertised.listeners=inside://[::1]:1, CONTROLLER://c:2, OUTSIDE://b:3
listener.security.protocol.map=INSIDE:SSL,OUTSIDE:SASL_SSL`)
	require.NoError(t, err)
	require.Equal(t, []heartbeat.Listener{
		{Name: "INSIDE", Host: "::1", Port: 1, Protocol: heartbeat.SSL}, {Name: "OUTSIDE", Host: "b", Port: 3, Protocol: heartbeat.SASLSSL},
	}, got)
}

func TestBadListenersAreNamed(t *testing.T) {
	for listeners, want := range map[string]string{
		"a:9092":                `line 2: listeners has "a:9092", which is not NAME://host:port`,
		"SSL://0.0.0.0:1":       "set advertised.listeners",
		"SSL://${HOST}:1":       "is not a host's name",
		"SSL:// a:1":            "is not a host's name",
		"SSL://a:0":             "between 1 and 65535",
		"SSL://a:1,ssl://a:2":   "names SSL twice",
		"OTHER://a:1":           "must map listener OTHER",
		"CONTROLLER://one:9093": "only controller listeners",
	} {
		_, err := listenersOf(t, "listeners="+listeners)
		require.ErrorContains(t, err, want)
	}
}
