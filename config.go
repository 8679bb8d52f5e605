package logdirs

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/core"
	"github.com/logdirs/logdirs/internal/paths"
	"github.com/logdirs/logdirs/metaprops"
	"github.com/logdirs/logdirs/replication"
)

// Layout arranges replicas inside a log directory. [layout.Layout] says what one must do.
type Layout = layout.Layout

// Config holds a node's settings. Only LogDirs and Controller are required. A
// setting that Kafka has too carries its name and, if left zero, its default.
type Config struct {
	// NodeID is node.id.
	NodeID int32
	// ClusterID is the cluster that the directories must belong to. If it is
	// empty, they need only agree.
	ClusterID string
	// LogDirs is log.dirs: up to 256 data directories, each best on its own disk.
	LogDirs []string
	// MetadataLogDir is metadata.log.dir: a formatted directory, among LogDirs or
	// not, whose failure stops the node. Unlike in Kafka, the default is none.
	MetadataLogDir string
	// CordonedLogDirs is cordoned.log.dirs: those of LogDirs that take no new
	// replicas, besides any that [Node.CordonDir] has cordoned.
	CordonedLogDirs []string
	// Listeners is advertised.listeners, and Rack is broker.rack.
	Listeners []heartbeat.Listener
	Rack      string

	// Controller is the cluster's controller.
	Controller Controller
	// OnEvent gets every event, in order, on one goroutine of the node's. It may
	// be called before Open returns. It holds up only later events, which queue
	// in memory, and the folders that they end. So leave I/O that can hang to another goroutine.
	OnEvent func(Event)
	// Ready, if set, keeps the node fenced until it is closed, so that it leads nothing while the
	// host recovers its logs. Open then returns once the node is registered, and OnEvent has
	// returned for every replica that it had.
	Ready <-chan struct{}
	// AllPartitions makes the node's metadata cover the whole cluster, for a host
	// that routes clients. Otherwise it covers the node's own replicas.
	AllPartitions bool
	// Durability says when a replica counts as holding a record. The default is
	// [replication.Synced]. [replication.Unsynced] is Kafka's way.
	Durability replication.Durability

	// BrokerHeartbeatInterval is broker.heartbeat.interval.ms, 2 s by default.
	BrokerHeartbeatInterval time.Duration
	// BrokerSessionTimeout is broker.session.timeout.ms, 9 s by default, and should
	// match the controller's. A request may take half of it, and a controlled
	// shutdown all of it.
	BrokerSessionTimeout time.Duration
	// InitialBrokerRegistrationTimeout is initial.broker.registration.timeout.ms,
	// 60 s by default: how long Open waits for a usable directory, and then to register.
	InitialBrokerRegistrationTimeout time.Duration
	// LogDirFailureTimeout is log.dir.failure.timeout.ms, 30 s by default: how long
	// the node may go on leading from an offline directory before it stops.
	LogDirFailureTimeout time.Duration
	// ReplicaLagTimeMax is replica.lag.time.max.ms, 30 s by default: how long a follower
	// may be behind before it leaves the ISR.
	ReplicaLagTimeMax time.Duration
	// BufferMemory is buffer.memory, 32 MiB by default, and MaxBlock is
	// max.block.ms, 60 s by default. See [Replica.Acquire].
	BufferMemory int64
	MaxBlock     time.Duration

	// ProbeInterval is how often each directory is checked, 1 s by default.
	ProbeInterval time.Duration
	// StallTimeout is how long one of the node's own operations, such as a probe's sync, may
	// take before its directory counts as stalled, 10 s by default.
	StallTimeout time.Duration
	// StallHold is how long a stalled or slow directory must pass probes before it
	// returns, 5 s by default. Each relapse doubles it.
	StallHold time.Duration
	// Watermarks say when a directory is full.
	Watermarks space.Watermarks

	// Layout arranges replicas in a directory. The default is Kafka's.
	Layout Layout
	// Placement picks directories for new replicas. The default is
	// [assignment.Balanced]. It must not call the node.
	Placement assignment.Placement
	// Classify says what an I/O error means. The default is [failure.Classify].
	Classify failure.Classifier
	// FS is the filesystem. The default is the operating system's.
	FS disk.FS
	// Logger is [slog.Default] if nil.
	Logger *slog.Logger
}

// ReadConfig returns the settings that a Kafka server.properties gives for a
// node's identity, directories, listeners, rack and timeouts. Add the Controller
// and, for [FormatOnce], the ClusterID. Overrides and config providers work as in
// [metaprops.ReadServerConfig].
func ReadConfig(path string, overrides ...string) (Config, error) {
	server, err := metaprops.ReadServerConfig(disk.OS{}, path, overrides...)
	if err != nil {
		return Config{}, err
	}
	if server.NodeID == nil {
		return Config{}, errors.Errorf("%s: node.id is not set", path)
	}
	listeners, err := server.Listeners()
	if err != nil {
		return Config{}, errors.WithMessage(err, path)
	}
	return Config{
		NodeID:                           *server.NodeID,
		LogDirs:                          server.LogDirs,
		MetadataLogDir:                   server.MetadataLogDir,
		CordonedLogDirs:                  server.CordonedLogDirs,
		Listeners:                        listeners,
		Rack:                             server.Rack,
		BrokerHeartbeatInterval:          server.BrokerHeartbeatInterval,
		BrokerSessionTimeout:             server.BrokerSessionTimeout,
		InitialBrokerRegistrationTimeout: server.InitialBrokerRegistrationTimeout,
		ReplicaLagTimeMax:                server.ReplicaLagTimeMax,
		LogDirFailureTimeout:             server.LogDirFailureTimeout,
	}, nil
}

// resolve checks the settings and fills in the defaults that the core lacks.
func (cfg Config) resolve() (Config, error) {
	cfg.BrokerHeartbeatInterval = cmp.Or(cfg.BrokerHeartbeatInterval, heartbeat.DefaultInterval)
	cfg.BrokerSessionTimeout = cmp.Or(cfg.BrokerSessionTimeout, heartbeat.DefaultSessionTimeout)
	cfg.BufferMemory = cmp.Or(cfg.BufferMemory, space.DefaultBufferMemory)
	cfg.MaxBlock = cmp.Or(cfg.MaxBlock, space.DefaultMaxBlock)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if cfg.FS == nil {
		cfg.FS = disk.OS{}
	}
	cfg.LogDirs, cfg.CordonedLogDirs = cleanPaths(cfg.LogDirs), cleanPaths(cfg.CordonedLogDirs)
	if cfg.MetadataLogDir != "" {
		cfg.MetadataLogDir = filepath.Clean(cfg.MetadataLogDir)
	}
	return cfg, errors.WithMessage(cfg.validate(), "logdirs.Config")
}

func cleanPaths(dirs []string) []string {
	clean := make([]string, len(dirs))
	for i, path := range dirs {
		if path != "" {
			clean[i] = filepath.Clean(path)
		}
	}
	return clean
}

// allDirs returns LogDirs, followed by MetadataLogDir if that is another.
func (cfg Config) allDirs() []string {
	return metaprops.ServerConfig{LogDirs: cfg.LogDirs, MetadataLogDir: cfg.MetadataLogDir}.AllDirs()
}

func (cfg Config) validate() error {
	switch {
	case cfg.NodeID < 0:
		return errors.Errorf("NodeID is %d, and must not be negative", cfg.NodeID)
	case len(cfg.LogDirs) == 0 || len(cfg.LogDirs) > core.MaxDirs:
		return errors.Errorf("LogDirs has %d directories, and needs 1 to %d", len(cfg.LogDirs), core.MaxDirs)
	case slices.Contains(cfg.LogDirs, ""):
		return errors.New("LogDirs has an empty path")
	case cfg.Durability > replication.Unsynced:
		return errors.Errorf("Durability is %d, which is neither Synced nor Unsynced", cfg.Durability)
	case cfg.BufferMemory < 0:
		return errors.Errorf("BufferMemory is %d, and must not be negative", cfg.BufferMemory)
	}
	for _, setting := range []struct {
		name  string
		value time.Duration
	}{
		{"BrokerHeartbeatInterval", cfg.BrokerHeartbeatInterval},
		{"BrokerSessionTimeout", cfg.BrokerSessionTimeout},
		{"InitialBrokerRegistrationTimeout", cfg.InitialBrokerRegistrationTimeout},
		{"LogDirFailureTimeout", cfg.LogDirFailureTimeout},
		{"ReplicaLagTimeMax", cfg.ReplicaLagTimeMax},
		{"MaxBlock", cfg.MaxBlock},
		{"ProbeInterval", cfg.ProbeInterval},
		{"StallTimeout", cfg.StallTimeout},
		{"StallHold", cfg.StallHold},
	} {
		if setting.value != 0 && setting.value < time.Millisecond {
			return errors.Errorf("%s is %s, and must be at least 1ms: it is a time.Duration", setting.name, setting.value)
		}
	}
	if cfg.BrokerHeartbeatInterval >= cfg.BrokerSessionTimeout {
		return errors.Errorf("BrokerHeartbeatInterval (%s) must be less than BrokerSessionTimeout (%s)",
			cfg.BrokerHeartbeatInterval, cfg.BrokerSessionTimeout)
	}
	for i, path := range cfg.LogDirs {
		if slices.Contains(cfg.LogDirs[:i], path) {
			return errors.Errorf("LogDirs has %s twice", path)
		}
		// It would take the inner one for a replica.
		for _, inner := range cfg.allDirs() {
			if paths.Inside(path, inner) {
				return errors.Errorf("log directories must not lie inside each other, as %s and %s do", path, inner)
			}
		}
	}
	for _, path := range cfg.CordonedLogDirs {
		if !slices.Contains(cfg.LogDirs, path) {
			return errors.Errorf("CordonedLogDirs has %q, which is not in LogDirs", path)
		}
	}
	for _, l := range cfg.Listeners {
		if l.Protocol < heartbeat.Plaintext || l.Protocol > heartbeat.SASLSSL {
			return errors.Errorf("listener %q has the unknown protocol %d", l.Name, l.Protocol)
		}
	}
	return cfg.Watermarks.Validate()
}

func (cfg Config) core(host core.Host, notify func()) (core.Config, error) {
	incarnation, err := dirid.NewV4(rand.Reader)
	return core.Config{
		Self: heartbeat.Registration{
			BrokerID: cfg.NodeID, ClusterID: cfg.ClusterID, Incarnation: incarnation,
			Listeners: slices.Clone(cfg.Listeners), Rack: cfg.Rack,
		},
		LogDirs:             cfg.LogDirs,
		MetadataLogDir:      cfg.MetadataLogDir,
		Cordoned:            cfg.CordonedLogDirs,
		HeartbeatInterval:   cfg.BrokerHeartbeatInterval,
		SessionTimeout:      cfg.BrokerSessionTimeout,
		RegistrationTimeout: cfg.InitialBrokerRegistrationTimeout,
		FailureTimeout:      cfg.LogDirFailureTimeout,
		ProbeInterval:       cfg.ProbeInterval,
		StallTimeout:        cfg.StallTimeout,
		StallHold:           cfg.StallHold,
		LagTime:             cfg.ReplicaLagTimeMax,
		Durability:          cfg.Durability,
		Watermarks:          cfg.Watermarks,
		FS:                  cfg.FS,
		Layout:              cfg.Layout,
		Placement:           cfg.Placement,
		Classify:            cfg.Classify,
		Random:              rand.Reader,
		HeldBack:            cfg.Ready != nil,
		Host:                host,
		Notify:              notify,
	}, err
}
