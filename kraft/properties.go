package kraft

import (
	"cmp"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/heartbeat"
)

// FromProperties reads a [Config] from a broker's server.properties, of which
// lookup returns one value. The caller sets ClusterID, which that file lacks.
//
// It reads the quorum's addresses and the controller listener's security: SASL
// with PLAIN or SCRAM, and TLS with PEM stores. For anything else it returns an
// error that names the setting.
func FromProperties(lookup func(key string) (string, bool)) (Config, error) {
	p := properties(lookup)
	cfg := Config{Controllers: p.list("controller.quorum.bootstrap.servers")}
	if len(cfg.Controllers) == 0 {
		for _, voter := range p.list("controller.quorum.voters") {
			_, addr, ok := strings.Cut(voter, "@")
			if !ok {
				return Config{}, errors.Errorf("controller.quorum.voters: %q is not id@host:port", voter)
			}
			cfg.Controllers = append(cfg.Controllers, addr)
		}
	}
	if len(cfg.Controllers) == 0 {
		return Config{}, errors.New("neither controller.quorum.bootstrap.servers nor controller.quorum.voters is set")
	}
	names := p.controllerListeners()
	if len(names) == 0 {
		return Config{}, errors.New("controller.listener.names is not set")
	}
	protocol, err := p.protocol(names[0])
	if err != nil {
		return Config{}, err
	}
	listener := p.within("listener.name." + strings.ToLower(names[0]) + ".")
	if protocol == heartbeat.SSL || protocol == heartbeat.SASLSSL {
		if cfg.TLS, err = listener.tls(); err != nil {
			return Config{}, err
		}
	}
	if protocol == heartbeat.SASLPlaintext || protocol == heartbeat.SASLSSL {
		if cfg.SASL, err = listener.sasl(); err != nil {
			return Config{}, err
		}
	}
	return cfg, nil
}

// Listeners reads the addresses that a broker advertises from its
// server.properties: advertised.listeners or else listeners, without those of a
// controller. An empty host means this machine's name.
func Listeners(lookup func(key string) (string, bool)) ([]heartbeat.Listener, error) {
	p := properties(lookup)
	key := "advertised.listeners"
	if p.get(key) == "" {
		key = "listeners"
	}
	entries := p.list(key)
	if len(entries) == 0 {
		entries = []string{"PLAINTEXT://:9092"}
	}
	var listeners []heartbeat.Listener
	for _, entry := range entries {
		name, addr, ok := strings.Cut(entry, "://")
		if name = strings.ToUpper(name); !ok || name == "" {
			return nil, errors.Errorf("%s: %q is not NAME://host:port", key, entry)
		}
		if slices.Contains(p.controllerListeners(), name) {
			continue
		}
		if slices.ContainsFunc(listeners, func(l heartbeat.Listener) bool { return l.Name == name }) {
			return nil, errors.Errorf("%s names %s twice", key, name)
		}
		l, err := p.listener(name, addr)
		if err != nil {
			return nil, errors.Wrapf(err, "%s: %q", key, entry)
		}
		listeners = append(listeners, l)
	}
	if len(listeners) == 0 {
		return nil, errors.Errorf("%s has only controller listeners, and a broker needs one of its own", key)
	}
	return listeners, nil
}

type properties func(key string) (string, bool)

// get trims a value, as Kafka does.
func (p properties) get(key string) string {
	if value, ok := p(key); ok {
		return strings.TrimSpace(value)
	}
	return ""
}

func (p properties) list(key string) []string {
	var items []string
	for item := range strings.SplitSeq(p.get(key), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// within returns the properties in which a prefixed key overrides a plain one.
func (p properties) within(prefix string) properties {
	return func(key string) (string, bool) {
		if value, ok := p(prefix + key); ok {
			return value, true
		}
		return p(key)
	}
}

func (p properties) controllerListeners() []string {
	names := p.list("controller.listener.names")
	for i, name := range names {
		names[i] = strings.ToUpper(name)
	}
	return names
}

func (p properties) listener(name, addr string) (l heartbeat.Listener, err error) {
	l.Name = name
	if l.Host, l.Port, err = splitAddr(addr); err != nil {
		return l, err
	}
	if ip, err := netip.ParseAddr(l.Host); err == nil && ip.IsUnspecified() {
		return l, errors.New("no client can reach this address: set advertised.listeners to one that it can")
	}
	if l.Host == "" {
		if l.Host, err = os.Hostname(); err != nil {
			return l, errors.WithStack(err)
		}
	}
	l.Protocol, err = p.protocol(name)
	return l, err
}

// protocol returns a listener's security protocol.
func (p properties) protocol(listener string) (heartbeat.Protocol, error) {
	const key = "listener.security.protocol.map"
	known := []string{
		heartbeat.Plaintext: "PLAINTEXT", heartbeat.SSL: "SSL",
		heartbeat.SASLPlaintext: "SASL_PLAINTEXT", heartbeat.SASLSSL: "SASL_SSL",
	}
	var name string
	for _, entry := range p.list(key) {
		if from, to, _ := strings.Cut(entry, ":"); strings.EqualFold(strings.TrimSpace(from), listener) {
			name = strings.ToUpper(strings.TrimSpace(to))
		}
	}
	if p.get(key) == "" {
		// Without a map, a listener is named after its protocol. Kafka assumes
		// plain text for a controller's only if no other listener is secured.
		secured := slices.ContainsFunc(append(p.list("listeners"), p.controllerListeners()...), func(entry string) bool {
			entry = strings.ToUpper(entry)
			return strings.HasPrefix(entry, "SSL") || strings.HasPrefix(entry, "SASL")
		})
		name = listener
		if !secured && slices.Contains(p.controllerListeners(), listener) {
			name = known[heartbeat.Plaintext]
		}
	}
	if i := slices.Index(known, name); i >= 0 {
		return heartbeat.Protocol(i), nil
	}
	return 0, errors.Errorf("%s must map listener %s to one of %s", key, listener, strings.Join(known, ", "))
}

func (p properties) getOr(key, fallback string) string { return cmp.Or(p.get(key), fallback) }
