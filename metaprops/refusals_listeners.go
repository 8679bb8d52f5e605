package metaprops

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/heartbeat"
)

// endpoint is an item of listeners or advertised.listeners. Unlike a [heartbeat.Listener],
// it may lack a host, and have the port 0.
type endpoint struct {
	name, host string
	port       uint64
}

var endpointForm = regexp.MustCompile(`^(.+)://\[?([\w%.:-]*)\]?:(\d+)$`)

func endpointsOf(e entry) (endpoints []endpoint, flaws []disk.Flaw) {
	for _, item := range e.distinct() {
		match := endpointForm.FindStringSubmatch(item)
		if match == nil {
			flaws = append(flaws, e.flaw("has %q, which is not NAME://host:port", item))
			continue
		}
		name := strings.ToUpper(match[1])
		port, err := strconv.ParseUint(match[3], 10, 16)
		if err != nil {
			flaws = append(flaws, e.flaw("has %q, whose port is above 65535", item))
		} else if slices.Contains(namesOf(endpoints), name) {
			flaws = append(flaws, e.flaw("names %s twice: rename one", name))
		}
		endpoints = append(endpoints, endpoint{name, match[2], port})
	}
	return endpoints, flaws
}

func namesOf(endpoints []endpoint) (names []string) {
	for _, l := range endpoints {
		names = append(names, l.name)
	}
	return names
}

// listenerConflicts stops at the first kind of flaw that it finds, since the later kinds
// would only repeat it.
func (c ServerConfig) listenerConflicts() []disk.Flaw {
	if c.Unresolved(listenerKeys...) != nil {
		return nil
	}
	listeners, advertised := c.setting("listeners"), c.entries["advertised.listeners"]
	listeners.value = cmp.Or(listeners.value, defaultListeners)
	bound, flaws := endpointsOf(listeners)
	offered, more := endpointsOf(advertised)
	flaws = slices.Concat(flaws, more, sharedPorts(listeners, bound), c.badProtocolMap())
	if len(flaws) > 0 || len(c.controllerNames()) == 0 {
		return flaws
	}
	if flaws := c.roleConflicts(listeners, namesOf(bound)); len(flaws) > 0 {
		return flaws
	}
	for _, name := range slices.Concat(namesOf(bound), namesOf(offered), c.controllerNames()) {
		var flaw disk.Flaw
		if _, err := c.protocol(name); errors.As(err, &flaw) {
			return []disk.Flaw{flaw}
		}
	}
	if len(offered) == 0 {
		// Kafka finds another host for a controller's listener on every address.
		advertised = listeners
		offered = slices.DeleteFunc(slices.Clone(bound), func(l endpoint) bool { return slices.Contains(c.controllerNames(), l.name) })
	}
	var brokers []string
	for _, l := range offered {
		if l.host == anyAddress {
			flaws = append(flaws, advertised.flaw("has %s on %s, which no client can reach: set advertised.listeners to an address that it can", l.name, l.host))
		}
		if slices.Contains(c.controllerNames(), l.name) {
			continue
		}
		brokers = append(brokers, l.name)
		if c.Broker && !slices.Contains(namesOf(bound), l.name) {
			flaws = append(flaws, advertised.flaw("has %s, which listeners lacks: add it there", l.name))
		}
	}
	if c.Broker && len(brokers) == 0 {
		flaws = append(flaws, advertised.flaw("has only controller listeners, and a broker needs one of its own"))
	}
	if len(flaws) > 0 {
		return flaws
	}
	return c.interBrokerConflicts(brokers)
}

func (c ServerConfig) roleConflicts(listeners entry, names []string) (flaws []disk.Flaw) {
	controllers := c.controllerNames()
	for i, written := range c.entries[keyControllerNames].list() {
		// A broker uses only the first name.
		if written != controllers[i] && (c.Controller || i == 0) {
			flaws = append(flaws, c.entries[keyControllerNames].flaw("has %q, but Kafka spells a listener's name in capitals: write %s", written, controllers[i]))
		}
	}
	for _, name := range controllers {
		if c.Controller && !slices.Contains(names, name) {
			flaws = append(flaws, listeners.flaw("lacks %s, which %s has: add it", name, keyControllerNames))
		}
	}
	for _, name := range names {
		switch isControllers := slices.Contains(controllers, name); {
		case isControllers && c.Broker && !c.Controller:
			flaws = append(flaws, listeners.flaw("has the controller listener %s, but the node is only a broker: remove it", name))
		case !isControllers && c.OnlyController():
			flaws = append(flaws, listeners.flaw("has the broker listener %s, but the node is only a controller: remove it", name))
		}
	}
	early, _ := c.known("early.start.listeners")
	for _, name := range early.list() {
		if !slices.Contains(names, name) {
			flaws = append(flaws, early.flaw("has %s, which listeners lacks: remove it", name))
		}
	}
	return flaws
}

// badProtocolMap judges every item, as Kafka does, although no listener may use it.
func (c ServerConfig) badProtocolMap() (flaws []disk.Flaw) {
	e, set := c.entries[keyProtocolMap]
	if set && e.value == "" {
		return []disk.Flaw{e.flaw("is empty, which leaves every listener without a protocol: remove the line")}
	}
	for _, item := range e.list() {
		_, protocol, _ := strings.Cut(item, ":")
		if !slices.Contains(protocols, strings.ToUpper(strings.TrimSpace(protocol))) {
			flaws = append(flaws, e.flaw("has %q: want a listener's name, a colon and one of %s", item, strings.Join(protocols, ", ")))
		}
	}
	return flaws
}

// interBrokerConflicts checks the listener over which brokers speak. Kafka does some of that
// on a controller too.
func (c ServerConfig) interBrokerConflicts(brokers []string) []disk.Flaw {
	const nameKey, protocolKey = "inter.broker.listener.name", "security.inter.broker.protocol"
	if c.Unresolved(nameKey, protocolKey) != nil {
		return nil
	}
	byName, byProtocol := c.entries[nameKey], c.entries[protocolKey]
	e := cmp.Or(byName, byProtocol, entry{key: nameKey, value: protocols[heartbeat.Plaintext]})
	name := strings.ToUpper(e.value)
	protocol, err := c.protocol(name)
	switch {
	case byName.key != "" && byProtocol.key != "":
		return []disk.Flaw{e.flaw("is set beside %s: remove one", protocolKey)}
	case c.Broker && !slices.Contains(brokers, name):
		return []disk.Flaw{e.flaw("comes to %s, which is not among the broker's advertised listeners: name one that is", e.value)}
	case byName.key != "" && (err != nil || slices.Contains(c.controllerNames(), name)):
		return []disk.Flaw{e.flaw("is %q, which is a controller's listener or has no protocol: name the brokers' listener, or remove the line", e.value)}
	case err != nil || !strings.HasPrefix(protocols[protocol], "SASL"):
		return nil
	}
	const enabledKey, usedKey = "sasl.enabled.mechanisms", "sasl.mechanism.inter.broker.protocol"
	enabled := cmp.Or(c.entries["listener.name."+strings.ToLower(name)+"."+enabledKey], c.entries[enabledKey], entry{key: enabledKey, value: "GSSAPI"})
	used := cmp.Or(c.entries[usedKey], entry{key: usedKey, value: "GSSAPI"})
	if enabled.unresolved == nil && used.unresolved == nil && !slices.Contains(enabled.list(), used.value) {
		return []disk.Flaw{used.flaw("comes to %s, which %s lacks: name a mechanism that it has", used.value, enabled.key)}
	}
	return nil
}

// sharedPorts finds the listeners on one port. Kafka allows an IPv4 address beside an IPv6 one.
func sharedPorts(listeners entry, endpoints []endpoint) (flaws []disk.Flaw) {
	hosts := map[uint64]netip.Addr{}
	for _, l := range endpoints {
		ip, _ := netip.ParseAddr(l.host) // A name is of neither kind.
		if other, taken := hosts[l.port]; taken && l.port != 0 && (!ip.IsValid() || !other.IsValid() || ip.Is4() == other.Is4()) {
			flaws = append(flaws, listeners.flaw("has port %d twice: give each listener its own", l.port))
		}
		hosts[l.port] = ip
	}
	return flaws
}
