package metaprops

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

const (
	maxServerConfig = 1 << 20
	defaultLogDir   = "/tmp/kafka-logs"
)

// ServerConfig is what a Kafka server.properties says about a node and its
// directories. A setting that the file leaves out is zero, except for LogDirs.
// Relative paths stay relative: Kafka resolves them against its working directory.
type ServerConfig struct {
	// NodeID is node.id, or else broker.id.
	NodeID *int32
	// LogDirs is log.dirs, or else log.dir, or else Kafka's /tmp/kafka-logs. As in
	// Kafka, a repeated path counts once.
	LogDirs []string
	// MetadataLogDir is metadata.log.dir. See also [ServerConfig.MetadataDir].
	MetadataLogDir string
	// Broker and Controller are the process.roles.
	Broker, Controller bool
	// ZooKeeper says that the broker has no roles, and has zookeeper.connect instead.
	ZooKeeper bool
	// CordonedLogDirs is cordoned.log.dirs, with "*" spelled out as LogDirs.
	CordonedLogDirs []string
	// LogDirFailureTimeout is log.dir.failure.timeout.ms.
	LogDirFailureTimeout time.Duration
	// ReplicaLagTimeMax is replica.lag.time.max.ms.
	ReplicaLagTimeMax time.Duration
	// BrokerHeartbeatInterval is broker.heartbeat.interval.ms.
	BrokerHeartbeatInterval time.Duration
	// BrokerSessionTimeout is broker.session.timeout.ms.
	BrokerSessionTimeout time.Duration
	// InitialBrokerRegistrationTimeout is initial.broker.registration.timeout.ms.
	InitialBrokerRegistrationTimeout time.Duration
	// Rack is broker.rack.
	Rack string
	// Quirks lists the lines that Kafka would read differently.
	Quirks []disk.Flaw

	entries map[string]entry
}

// Get returns any setting, without the white space around it. One that is
// [ServerConfig.Unresolved] counts as not set.
func (c ServerConfig) Get(key string) (string, bool) {
	e, ok := c.entries[key]
	return e.value, ok && e.unresolved == nil
}

// OnlyController reports whether the node is a controller and no broker, and so keeps no replicas.
func (c ServerConfig) OnlyController() bool { return c.Controller && !c.Broker }

// MetadataDir returns where Kafka keeps its metadata log: MetadataLogDir if
// set, otherwise the first of LogDirs.
func (c ServerConfig) MetadataDir() string {
	if c.MetadataLogDir == "" && len(c.LogDirs) > 0 {
		return c.LogDirs[0]
	}
	return c.MetadataLogDir
}

// AllDirs returns LogDirs, followed by MetadataLogDir if that is another.
func (c ServerConfig) AllDirs() []string {
	if c.MetadataLogDir == "" || slices.Contains(c.LogDirs, c.MetadataLogDir) {
		return slices.Clone(c.LogDirs)
	}
	return append(slices.Clone(c.LogDirs), c.MetadataLogDir)
}

// ReadServerConfig reads a server.properties of up to 1 MiB. An error about
// its content wraps a [disk.Flaw]. Each override is key=value, as Kafka takes it
// after --override.
//
// It resolves the references to Kafka's environment, file and directory config
// providers. A reference that it cannot resolve is an error in a setting behind a
// field of ServerConfig. For the others see [ServerConfig.Unresolved].
func ReadServerConfig(fsys disk.FS, path string, overrides ...string) (ServerConfig, error) {
	data, err := disk.ReadFile(fsys, path, maxServerConfig)
	if err != nil {
		return ServerConfig{}, err
	}
	c, err := parseServerConfig(fsys, data, overrides...)
	return c, errors.Wrap(err, path)
}

func parseServerConfig(fsys disk.FS, data []byte, overrides ...string) (ServerConfig, error) {
	doc, err := parseDocument(data)
	if err != nil {
		return ServerConfig{}, err
	}
	for _, override := range overrides {
		key, value, _ := strings.Cut(override, "=")
		doc.entries[key] = entry{key: key, value: value}
	}
	if len(doc.entries) == 0 {
		return ServerConfig{}, disk.Flaw{Text: "the file holds no settings"}
	}
	c := ServerConfig{entries: resolve(fsys, doc.entries), Quirks: byLine(doc.quirks)}
	c.Rack = c.entries["broker.rack"].value
	err = cmp.Or(
		c.Unresolved(keyNodeID, keyBrokerID, "process.roles", "log.dirs", "log.dir", "metadata.log.dir", "cordoned.log.dirs", "broker.rack"),
		c.readNodeID(),
		c.readRoles(),
		c.readDirs(),
		c.readMillis("log.dir.failure.timeout.ms", &c.LogDirFailureTimeout),
		c.readMillis("replica.lag.time.max.ms", &c.ReplicaLagTimeMax),
		c.readMillis("broker.heartbeat.interval.ms", &c.BrokerHeartbeatInterval),
		c.readMillis("broker.session.timeout.ms", &c.BrokerSessionTimeout),
		c.readMillis("initial.broker.registration.timeout.ms", &c.InitialBrokerRegistrationTimeout),
	)
	if err != nil {
		return ServerConfig{}, err
	}
	return c, nil
}

func (c *ServerConfig) readNodeID() error {
	for _, key := range []string{keyNodeID, keyBrokerID} {
		e, ok := c.entries[key]
		if !ok {
			continue
		}
		switch id, err := e.int32(); {
		case err != nil:
			return err
		case id == -1: // Kafka's default, which stands for "not set".
		case id < 0:
			return e.flaw("is %d: want 0 or more", id)
		case c.NodeID != nil && *c.NodeID != id:
			return e.flaw("is %d but %s is %d: remove one", id, keyNodeID, *c.NodeID)
		default:
			c.NodeID = &id
		}
	}
	return nil
}

func (c *ServerConfig) readRoles() error {
	e := c.entries["process.roles"]
	c.ZooKeeper = e.value == "" && c.entries["zookeeper.connect"].key != ""
	for _, role := range e.list() {
		switch role {
		case "broker":
			c.Broker = true
		case "controller":
			c.Controller = true
		default:
			return e.flaw("has %.40q: want broker, controller or both", role)
		}
	}
	return nil
}

func (c *ServerConfig) readDirs() (err error) {
	c.LogDirs = []string{defaultLogDir}
	if e := cmp.Or(c.entries["log.dirs"], c.entries["log.dir"]); e.key != "" {
		c.LogDirs, err = c.paths(e)
		if err != nil {
			return err
		}
		if len(c.LogDirs) == 0 {
			return e.flaw("names no directory")
		}
	} else if e := cmp.Or(c.entries[keyDirectoryID], c.entries[keyVersion]); e.key != "" {
		return e.flaw("belongs in a %s, and log.dirs is not set: name the broker's server.properties instead", FileName)
	}
	e := c.entries["metadata.log.dir"]
	if err := c.checkLine(e); err != nil {
		return err
	}
	if e.value != "" {
		c.MetadataLogDir, err = e.path(e.value)
		if err != nil {
			return err
		}
	}
	if c.OnlyController() {
		return nil // Kafka reads no cordons there.
	}
	e = c.entries["cordoned.log.dirs"]
	if e.value == "*" {
		c.CordonedLogDirs = slices.Clone(c.LogDirs)
		return nil
	}
	c.CordonedLogDirs, err = c.paths(e)
	if err != nil {
		return err
	}
	for _, path := range c.CordonedLogDirs {
		if !slices.Contains(c.LogDirs, path) {
			return e.flaw("has %q, which is not a log directory", path)
		}
	}
	return nil
}

func (c *ServerConfig) readMillis(key string, into *time.Duration) error {
	e, ok := c.entries[key]
	if !ok || e.unresolved != nil {
		return e.unresolved
	}
	millis, err := strconv.ParseInt(e.value, 10, 64)
	if err != nil || millis < 1 {
		return e.flaw("is %.40q: want a whole number of milliseconds, 1 or more", e.value)
	}
	// Long.MAX_VALUE is how people write "never".
	*into = time.Duration(min(millis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	return nil
}

func (e entry) list() []string {
	var items []string
	for item := range strings.SplitSeq(e.value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// distinct is like list, but drops an item's exact repeats, as Kafka does.
func (e entry) distinct() []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(e.list(), func(item string) bool {
		repeat := seen[item]
		seen[item] = true
		return repeat
	})
}
