package metaprops

import (
	"cmp"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/hostport"
)

// Refusals lists what Kafka 4.4 would not start on, in the settings of its directories,
// roles and listeners, although this package reads them. It judges what the settings
// say, and not what they leave out, since a broker built on logdirs needs fewer.
func (c ServerConfig) Refusals() []disk.Flaw {
	if c.ZooKeeper {
		return byLine(c.spellings())
	}
	return byLine(slices.Concat(c.emptyItems(), c.spellings(), c.voterConflicts(), c.listenerConflicts()))
}

func (c ServerConfig) emptyItems() (flaws []disk.Flaw) {
	for _, key := range []string{
		"log.dirs", "log.dir", "cordoned.log.dirs", "process.roles", "listeners", "advertised.listeners",
		"controller.listener.names", keyVoters, keyBootstrapServers,
	} {
		if e := c.entries[key]; e.value != "" && len(e.list()) <= strings.Count(e.value, ",") {
			flaws = append(flaws, e.flaw("has an empty item: remove the spare comma"))
		}
	}
	if e, set := c.entries["metadata.log.dir"]; set && e.value == "" {
		flaws = append(flaws, e.flaw("is empty, which Kafka takes for a path: remove the line"))
	}
	return flaws
}

// spellings finds each directory that is written in two ways. Kafka compares the text.
func (c ServerConfig) spellings() (flaws []disk.Flaw) {
	logDirs := cmp.Or(c.entries["log.dirs"], c.entries["log.dir"], entry{value: defaultLogDir})
	first := map[string]string{}
	check := func(e entry, written ...string) {
		for _, path := range written {
			clean := filepath.Clean(path)
			first[clean] = cmp.Or(first[clean], path)
			if first[clean] != path {
				flaws = append(flaws, e.flaw("has %q, which Kafka takes for another directory than %q: write both alike", path, first[clean]))
			}
		}
	}
	check(logDirs, logDirs.list()...)
	check(c.entries["cordoned.log.dirs"], c.entries["cordoned.log.dirs"].list()...)
	if e := c.entries["metadata.log.dir"]; e.value != "" {
		check(e, e.value)
	}
	return flaws
}

func (c ServerConfig) voterConflicts() []disk.Flaw {
	e := c.entries[keyVoters]
	if c.NodeID == nil || len(e.list()) == 0 {
		return nil
	}
	isVoter := false
	for _, item := range e.list() {
		text, _, _ := strings.Cut(item, "@")
		id, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return []disk.Flaw{e.flaw("has %q: write each voter as id@host:port", item)}
		}
		isVoter = isVoter || int32(id) == *c.NodeID
	}
	switch {
	case c.Controller && !isVoter:
		return []disk.Flaw{e.flaw("lacks node %d, which is a controller: add it, or correct node.id", *c.NodeID)}
	case c.Broker && !c.Controller && isVoter:
		return []disk.Flaw{e.flaw("has node %d, which is only a broker: correct node.id or process.roles", *c.NodeID)}
	}
	return nil
}

func (c ServerConfig) listenerConflicts() (flaws []disk.Flaw) {
	listeners, controllers := c.entries["listeners"], c.controllerNames()
	names := listenerNames(listeners)
	if len(names) == 0 || len(controllers) == 0 || c.Unresolved(listenerKeys...) != nil {
		return nil
	}
	for i, name := range names {
		switch isControllers := slices.Contains(controllers, name); {
		case slices.Contains(names[:i], name):
			flaws = append(flaws, listeners.flaw("names %s twice: rename one", name))
		case isControllers && c.Broker && !c.Controller:
			flaws = append(flaws, listeners.flaw("has the controller listener %s, but the node is only a broker: remove it", name))
		case !isControllers && c.Controller && !c.Broker:
			flaws = append(flaws, listeners.flaw("has the broker listener %s, but the node is only a controller: remove it", name))
		}
	}
	for _, name := range controllers {
		if c.Controller && !slices.Contains(names, name) {
			flaws = append(flaws, listeners.flaw("lacks %s, which controller.listener.names has: add it", name))
		}
	}
	flaws = append(flaws, sharedPorts(listeners)...)
	var flaw disk.Flaw
	for _, name := range slices.Concat(names, controllers[:1]) {
		if _, err := c.protocol(name); errors.As(err, &flaw) {
			return append(flaws, flaw)
		}
	}
	if !c.Broker {
		return flaws
	}
	advertised := c.entries["advertised.listeners"]
	for _, name := range listenerNames(advertised) {
		if !slices.Contains(names, name) && !slices.Contains(controllers, name) {
			flaws = append(flaws, advertised.flaw("has %s, which listeners lacks: add it there", name))
		}
	}
	if len(flaws) > 0 {
		return flaws
	}
	offered, err := c.Listeners()
	if errors.As(err, &flaw) {
		return []disk.Flaw{flaw}
	}
	e := cmp.Or(c.entries["inter.broker.listener.name"], c.entries["security.inter.broker.protocol"],
		entry{key: "inter.broker.listener.name", value: "PLAINTEXT"})
	if err == nil && e.unresolved == nil && !slices.ContainsFunc(offered, func(l heartbeat.Listener) bool { return strings.EqualFold(l.Name, e.value) }) {
		return []disk.Flaw{e.flaw("comes to %s, which is not among the broker's advertised listeners: name one that is", e.value)}
	}
	return nil
}

// sharedPorts finds the listeners on one port. Kafka allows an IPv4 address beside an IPv6 one.
func sharedPorts(listeners entry) (flaws []disk.Flaw) {
	hosts := map[uint16]netip.Addr{}
	for _, item := range listeners.distinct() {
		_, addr, _ := strings.Cut(item, "://")
		host, port, err := hostport.Split(addr)
		if err != nil {
			continue
		}
		ip, _ := netip.ParseAddr(host) // A name is of neither kind.
		if other, taken := hosts[port]; taken && (!ip.IsValid() || !other.IsValid() || ip.Is4() == other.Is4()) {
			flaws = append(flaws, listeners.flaw("has port %d twice: give each listener its own", port))
		}
		hosts[port] = ip
	}
	return flaws
}

func listenerNames(e entry) (names []string) {
	for _, item := range e.distinct() {
		name, _, _ := strings.Cut(item, "://")
		names = append(names, strings.ToUpper(name))
	}
	return names
}
