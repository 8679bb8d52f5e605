package metaprops

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/logdirs/logdirs/disk"
)

// anyAddress is the one host that Kafka refuses to tell others.
const anyAddress = "0.0.0.0"

// Refusals lists what Kafka 4.4 would not start on, although this package reads it: settings
// of directories, roles, listeners and the quorum that contradict each other, and values of
// the wrong type or range. For what the settings leave out, see [ServerConfig.Omissions].
func (c ServerConfig) Refusals() []disk.Flaw {
	if c.ZooKeeper {
		return byLine(c.spellings())
	}
	return byLine(slices.Concat(c.emptyItems(), c.spellings(), c.quorumConflicts(), c.listenerConflicts(), c.badValues(), c.valueConflicts()))
}

// Omissions names the settings that Kafka 4.4 needs beside node.id, and that are missing or
// empty. A broker built on logdirs may do without them.
func (c ServerConfig) Omissions() (missing []string) {
	if c.ZooKeeper {
		return nil
	}
	lacks := func(key string) bool { return c.entries[key].unresolved == nil && len(c.entries[key].list()) == 0 }
	for _, key := range []string{"process.roles", keyControllerNames} {
		if lacks(key) {
			missing = append(missing, key)
		}
	}
	if lacks(keyBootstrapServers) && lacks(keyVoters) {
		missing = append(missing, keyBootstrapServers+" or "+keyVoters)
	}
	return missing
}

// known returns a setting if it is set and resolved.
func (c ServerConfig) known(key string) (entry, bool) {
	if e, set := c.entries[key]; set && e.unresolved == nil {
		return e, true
	}
	return entry{}, false
}

func (c ServerConfig) emptyItems() (flaws []disk.Flaw) {
	for _, key := range []string{
		"log.dirs", "log.dir", "cordoned.log.dirs", "process.roles", "listeners", "advertised.listeners",
		keyControllerNames, keyVoters, keyBootstrapServers, "early.start.listeners", "log.cleanup.policy",
		"sasl.enabled.mechanisms", "metric.reporters",
	} {
		if e, _ := c.known(key); e.value != "" && len(e.list()) <= strings.Count(e.value, ",") {
			flaws = append(flaws, e.flaw("has an empty item: remove the spare comma"))
		}
	}
	for _, key := range []string{"log.dir", "listeners", "advertised.listeners"} {
		if e, known := c.known(key); known && e.value == "" {
			flaws = append(flaws, e.flaw("is empty: give it a value, or remove the line"))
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
	if e := c.entries["cordoned.log.dirs"]; !c.OnlyController() {
		check(e, e.list()...)
	}
	if e := c.entries["metadata.log.dir"]; e.value != "" {
		check(e, e.value)
	}
	return flaws
}

// voterForm and serverForm are an item of the voters and of the bootstrap servers. Kafka
// passes over a listener's name before the host.
var (
	voterForm  = regexp.MustCompile(`^([+-]?\d+)@(?:[\w%.-]*://)?\[?([\w%.:-]*)\]?:\d+$`)
	serverForm = regexp.MustCompile(`^(?:[\w%.-]*://)?\[?[\w%.:-]*\]?:\d+$`)
)

func (c ServerConfig) quorumConflicts() (flaws []disk.Flaw) {
	servers, _ := c.known(keyBootstrapServers)
	for _, item := range servers.list() {
		if !serverForm.MatchString(item) {
			flaws = append(flaws, servers.flaw("has %q: write each controller as host:port", item))
		}
	}
	if e := c.entries["controller.quorum.auto.join.enable"]; strings.EqualFold(e.value, "true") && c.Broker && !c.Controller {
		flaws = append(flaws, e.flaw("is for controllers, but the node is only a broker: remove the line"))
	}
	e, _ := c.known(keyVoters)
	isVoter := false
	for _, item := range e.list() {
		match := voterForm.FindStringSubmatch(item)
		if match == nil || match[2] == anyAddress {
			return append(flaws, e.flaw("has %q: write each voter as id@host:port, with a host that others can reach", item))
		}
		id, _ := strconv.ParseInt(match[1], 10, 64) // One that is too large is no node's.
		isVoter = isVoter || c.NodeID != nil && id == int64(*c.NodeID)
	}
	switch {
	case c.NodeID == nil || len(e.list()) == 0:
	case c.Controller && !isVoter:
		flaws = append(flaws, e.flaw("lacks node %d, which is a controller: add it, or correct node.id", *c.NodeID))
	case c.Broker && !c.Controller && isVoter:
		flaws = append(flaws, e.flaw("has node %d, which is only a broker: correct node.id or process.roles", *c.NodeID))
	}
	return flaws
}
