package metaprops

import (
	"cmp"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/hostport"
)

const (
	keyVoters           = "controller.quorum.voters"
	keyBootstrapServers = "controller.quorum.bootstrap.servers"
	keyControllerNames  = "controller.listener.names"
	keyProtocolMap      = "listener.security.protocol.map"
	defaultListeners    = "PLAINTEXT://:9092"
)

// protocols has Kafka's name for each [heartbeat.Protocol].
var protocols = []string{
	heartbeat.Plaintext: "PLAINTEXT", heartbeat.SSL: "SSL",
	heartbeat.SASLPlaintext: "SASL_PLAINTEXT", heartbeat.SASLSSL: "SASL_SSL",
}

// listenerKeys are the settings that say what a node's listeners are.
var listenerKeys = []string{"listeners", "advertised.listeners", keyControllerNames, keyProtocolMap}

// Listeners returns the addresses that a broker advertises: advertised.listeners
// or else listeners, without those of a controller. As in Kafka, the default is
// PLAINTEXT://:9092, and an empty host means this machine's canonical name, which
// takes a lookup.
func (c ServerConfig) Listeners() ([]heartbeat.Listener, error) {
	return c.listeners(sync.OnceValues(func() (string, error) {
		name, err := os.Hostname()
		if err != nil {
			return "", errors.WithStack(err)
		}
		return canonicalName(net.DefaultResolver, name), nil
	}))
}

func (c ServerConfig) listeners(thisHost func() (string, error)) ([]heartbeat.Listener, error) {
	if err := c.Unresolved(listenerKeys...); err != nil {
		return nil, err
	}
	e := c.firstSet("advertised.listeners", "listeners")
	e.value = cmp.Or(e.value, defaultListeners)
	var listeners []heartbeat.Listener
	for _, item := range e.distinct() {
		name, addr, ok := strings.Cut(item, "://")
		switch name = strings.ToUpper(name); {
		case !ok || name == "":
			return nil, e.flaw("has %q, which is not NAME://host:port", item)
		case slices.Contains(c.controllerNames(), name):
			continue
		case slices.ContainsFunc(listeners, func(l heartbeat.Listener) bool { return l.Name == name }):
			return nil, e.flaw("names %s twice", name)
		}
		l, err := c.listener(e, name, addr)
		if err != nil {
			return nil, err
		}
		if ip, err := netip.ParseAddr(l.Host); err == nil && ip.IsUnspecified() {
			return nil, e.flaw("has %q, which no client can reach: set advertised.listeners to an address that it can", item)
		}
		if l.Host == "" {
			l.Host, err = thisHost()
			if err != nil {
				return nil, err
			}
		}
		listeners = append(listeners, l)
	}
	if len(listeners) == 0 {
		return nil, e.flaw("has only controller listeners, and a broker needs one of its own")
	}
	return listeners, nil
}

// Controllers returns where a broker looks for its controllers: the addresses in
// controller.quorum.bootstrap.servers or else controller.quorum.voters, under the
// first of controller.listener.names.
func (c ServerConfig) Controllers() ([]heartbeat.Listener, error) {
	if err := c.Unresolved(keyBootstrapServers, keyVoters, keyControllerNames, keyProtocolMap); err != nil {
		return nil, err
	}
	e, names := c.firstSet(keyBootstrapServers, keyVoters), c.controllerNames()
	switch {
	case len(e.list()) == 0:
		return nil, disk.Flaw{Text: "neither controller.quorum.bootstrap.servers nor " + keyVoters + " is set"}
	case len(names) == 0:
		return nil, disk.Flaw{Text: "controller.listener.names is not set"}
	}
	var controllers []heartbeat.Listener
	for _, item := range e.list() {
		addr := item
		if _, rest, named := strings.Cut(item, "://"); named { // Kafka passes over the name
			addr = rest
		} else if e.key == keyVoters {
			var ok bool
			if _, addr, ok = strings.Cut(item, "@"); !ok {
				return nil, e.flaw("has %q, which is not id@host:port", item)
			}
		}
		l, err := c.listener(e, names[0], addr)
		if err != nil {
			return nil, err
		}
		controllers = append(controllers, l)
	}
	return controllers, nil
}

// firstSet returns the entry of key, or of fallback if that is missing or empty.
func (c ServerConfig) firstSet(key, fallback string) entry {
	if len(c.entries[key].list()) == 0 {
		key = fallback
	}
	return c.setting(key)
}

// setting returns an entry that has its key, and so can have a flaw, although it may not be set.
func (c ServerConfig) setting(key string) entry {
	e := c.entries[key]
	e.key = key
	return e
}

func (c ServerConfig) controllerNames() []string {
	e := c.entries[keyControllerNames]
	e.value = strings.ToUpper(e.value)
	return e.list()
}

func (c ServerConfig) listener(in entry, name, addr string) (l heartbeat.Listener, err error) {
	l.Host, l.Port, err = hostport.Split(addr)
	if err != nil {
		return l, in.flaw("has %q: %v", addr, err)
	}
	l.Name = name
	l.Protocol, err = c.protocol(name)
	return l, err
}

// protocol returns a listener's security protocol.
func (c ServerConfig) protocol(listener string) (heartbeat.Protocol, error) {
	var name string
	e := c.setting(keyProtocolMap)
	for _, item := range e.list() {
		if from, to, _ := strings.Cut(item, ":"); strings.EqualFold(strings.TrimSpace(from), listener) {
			name = strings.ToUpper(strings.TrimSpace(to))
		}
	}
	if e.value == "" {
		// Without a map, a listener is named after its protocol. Kafka assumes
		// plain text for a controller's only if no other listener is secured.
		secured := slices.ContainsFunc(append(c.entries["listeners"].list(), c.controllerNames()...), func(item string) bool {
			name, _, _ := strings.Cut(strings.ToUpper(item), ":")
			return slices.Index(protocols, name) > int(heartbeat.Plaintext)
		})
		name = listener
		if !secured && slices.Contains(c.controllerNames(), listener) {
			name = protocols[heartbeat.Plaintext]
		}
	}
	if i := slices.Index(protocols, name); i >= 0 {
		return heartbeat.Protocol(i), nil
	}
	return 0, e.flaw("must map listener %s to one of %s", listener, strings.Join(protocols, ", "))
}
