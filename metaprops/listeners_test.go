package metaprops

import (
	"context"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/heartbeat"
)

func listenersOf(t *testing.T, text string) ([]heartbeat.Listener, error) {
	c, err := parseServerConfig(noFiles, []byte("controller.listener.names=Controller \n"+text))
	require.NoError(t, err)
	return c.listeners(func() (string, error) { return "this.example", nil })
}

func TestListeners(t *testing.T) {
	got, err := listenersOf(t, "")
	require.NoError(t, err)
	require.Equal(t, []heartbeat.Listener{{Name: "PLAINTEXT", Host: "this.example", Port: 9092}}, got)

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

// zone maps names to addresses, and addresses to names.
type zone map[string][]string

func (z zone) LookupAddr(_ context.Context, key string) ([]string, error) {
	if z[key] == nil {
		return nil, &net.DNSError{Name: key, IsNotFound: true}
	}
	return z[key], nil
}

func (z zone) LookupNetIP(ctx context.Context, _, host string) (addrs []netip.Addr, err error) {
	found, err := z.LookupAddr(ctx, host)
	for _, text := range found {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return addrs, err
}

func TestTheCanonicalNameIsJavas(t *testing.T) {
	for want, z := range map[string]zone{
		"b7.example":  {"b7": {"2001:db8::7", "::ffff:192.0.2.7"}, "192.0.2.7": {"b7.example.", "b7"}, "b7.example": {"192.0.2.7"}},
		"192.0.2.7":   {"b7": {"192.0.2.7"}, "192.0.2.7": {"other.example."}, "other.example": {"192.0.2.8"}},
		"2001:db8::7": {"b7": {"2001:db8::7"}},
		"b7":          {},
	} {
		require.Equal(t, want, canonicalName(z, "b7"))
	}
}
