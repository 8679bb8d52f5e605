package core

import (
	"cmp"
	"io"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/replication"
)

// Defaults that no smaller package owns.
const (
	DefaultProbeInterval       = time.Second
	DefaultStallTimeout        = 10 * time.Second
	DefaultRegistrationTimeout = time.Minute
)

// Config holds the settings that logdirs.Config documents, and what a driver provides.
// Zero durations, a nil Layout and a nil Classify mean the defaults.
type Config struct {
	// Self needs no Dirs, and no ClusterID if that is to come from the disks.
	Self           heartbeat.Registration
	LogDirs        []string
	MetadataLogDir string
	Cordoned       []string

	HeartbeatInterval   time.Duration
	SessionTimeout      time.Duration
	RegistrationTimeout time.Duration
	FailureTimeout      time.Duration
	ProbeInterval       time.Duration
	StallTimeout        time.Duration
	StallHold           time.Duration
	LagTime             time.Duration
	Durability          replication.Durability
	Watermarks          space.Watermarks

	FS        disk.FS
	Layout    layout.Layout
	Placement assignment.Placement
	Classify  failure.Classifier
	// Random is read by tasks only.
	Random io.Reader
	// HeldBack keeps the broker fenced until [Core.Ready].
	HeldBack bool
	// Notify asks for a step. It may be called from any goroutine.
	Notify func()
	// Intern is the view's, for a driver that runs many cores.
	Intern func(*assignment.Partition) *assignment.Partition
	// Host is nil for a driver that needs no news.
	Host Host
}

func (cfg Config) withDefaults() Config {
	cfg.RegistrationTimeout = cmp.Or(cfg.RegistrationTimeout, DefaultRegistrationTimeout)
	cfg.SessionTimeout = cmp.Or(cfg.SessionTimeout, heartbeat.DefaultSessionTimeout)
	cfg.ProbeInterval = cmp.Or(cfg.ProbeInterval, DefaultProbeInterval)
	cfg.StallTimeout = cmp.Or(cfg.StallTimeout, DefaultStallTimeout)
	if cfg.Layout == nil {
		cfg.Layout = layout.Kafka{}
	}
	if cfg.Classify == nil {
		cfg.Classify = failure.Classify
	}
	if cfg.Host == nil {
		cfg.Host = NoHost{}
	}
	return cfg
}
