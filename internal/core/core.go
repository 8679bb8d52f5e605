// Package core is the broker's state machine. It has no goroutine, clock or I/O
// of its own: news and the time go in; controller calls, disk tasks, events for
// the host and the next wake-up time come out. Node runs it in real time and
// package sim in fake time.
//
// A driver feeds it with [Core.Metadata], [Core.Answer] and [Core.Finish], and
// calls [Core.Step] after each of them, after Config.Notify, and at the
// wake-up time. It is not safe for concurrent use.
package core

import (
	"cmp"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/metaprops"
)

// Defaults that no smaller package owns.
const (
	DefaultProbeInterval       = time.Second
	DefaultStallTimeout        = 10 * time.Second
	DefaultRegistrationTimeout = time.Minute
)

// pollInterval is how often the core looks whether a handle has drained, which
// nothing announces: that would cost every operation.
const pollInterval = 5 * time.Millisecond

// Layout is the root package's interface of that name.
type Layout interface {
	Scan(d layout.Dir) ([]layout.Copy, error)
	Create(d layout.Dir, r layout.Copy) (layout.Copy, error)
	Mark(d layout.Dir, r layout.Copy, to layout.State) (layout.Copy, error)
	Purge(d layout.Dir, r layout.Copy) error
}

// Config is documented on its namesake in the root package. Zero durations, a
// nil Layout and a nil Classify mean the defaults.
type Config struct {
	// Self needs no Dirs, and no ClusterID if that is to come from the disks.
	Self           heartbeat.Registration
	LogDirs        []string
	MetadataLogDir string
	Cordoned       []string

	HeartbeatInterval   time.Duration
	RegistrationTimeout time.Duration
	FailureTimeout      time.Duration
	ProbeInterval       time.Duration
	StallTimeout        time.Duration
	StallHold           time.Duration
	Watermarks          space.Watermarks

	FS        disk.FS
	Layout    Layout
	Placement assignment.Placement
	Classify  failure.Classifier
	// Random is read by tasks only.
	Random io.Reader
	// Notify asks for a step. It may be called from any goroutine.
	Notify func()
}

// Effects is what a step wants done. It is valid until the core is next called.
type Effects struct {
	// Calls go out first: the controller hears of a failure before the host.
	Calls  []*Call
	Tasks  []*Task
	Events []Event
	// Wake is when to step again. It is zero once the core has finished.
	Wake time.Time
}

// Task is disk I/O. Run it once, away from the core, then hand it to
// [Core.Finish]. Tasks may run concurrently, and one may never return.
type Task struct {
	// Dir is the path of the only directory that the task touches.
	Dir string
	Run func()

	dir  *dir
	gate *failure.Gate
	done func()
}

// Core is one process of a broker.
type Core struct {
	cfg  Config
	now  time.Time
	out  Effects
	sent bool // out has been handed to the driver

	answers  []*Call
	finished []*Task

	dirs      []*dir
	paths     atomic.Pointer[[]string] // of dirs, for the gates to read
	identity  metaprops.Identity
	verified  bool // the directories present at start-up agree with each other
	began     time.Time
	startBy   time.Time
	nextProbe time.Time
	nextTick  time.Time
	polling   bool

	life     *heartbeat.Lifecycle // nil until the directories have loaded
	joined   bool                 // a registration has succeeded
	lastErr  error                // of the latest controller call
	failures int                  // heartbeats in a row that failed
	queue    assignment.Queue
	watchdog failure.Watchdog

	view    assignment.View
	current bool // the view shows this registration, and replicas follows it
	disks   assignment.Disks
	replicaSet

	closing error // what a controlled shutdown ends with
	stopped bool
	err     error
}

// New returns a core that starts by loading its directories.
func New(cfg Config, now time.Time) *Core {
	cfg.RegistrationTimeout = cmp.Or(cfg.RegistrationTimeout, DefaultRegistrationTimeout)
	cfg.ProbeInterval = cmp.Or(cfg.ProbeInterval, DefaultProbeInterval)
	cfg.StallTimeout = cmp.Or(cfg.StallTimeout, DefaultStallTimeout)
	if cfg.Layout == nil {
		cfg.Layout = layout.Kafka{}
	}
	if cfg.Classify == nil {
		cfg.Classify = failure.Classify
	}
	c := &Core{cfg: cfg, now: now, began: now, startBy: now.Add(cfg.RegistrationTimeout), nextProbe: now}
	// Ticking just after the probes begin, it counts the age of a stuck one from then.
	c.nextTick = now.Add(cfg.ProbeInterval / 10)
	c.watchdog.Timeout = cfg.FailureTimeout
	c.identity.NodeID = &cfg.Self.BrokerID
	if cfg.Self.ClusterID != "" {
		c.identity.ClusterID = &cfg.Self.ClusterID
	}
	c.disks = assignment.Disks{Broker: cfg.Self.BrokerID, Placement: cfg.Placement}
	for _, path := range cfg.LogDirs {
		d := c.addDir(path)
		d.cordoned = slices.Contains(cfg.Cordoned, path)
	}
	if cfg.MetadataLogDir != "" {
		d := c.dirAt(cfg.MetadataLogDir)
		if d == nil {
			d = c.addDir(cfg.MetadataLogDir)
			d.data = false
		}
		d.vital = true
	}
	return c
}

// Finish hands back a task that has run.
func (c *Core) Finish(t *Task) { c.finished = append(c.finished, t) }

// Step does whatever has become due.
func (c *Core) Step(now time.Time) *Effects {
	c.now, c.polling = now, false
	c.effects()
	// A result that arrives with its directory's failure must not count, so
	// failures are taken in both before and after.
	c.noteHealth()
	for _, t := range c.finished {
		t.dir.tasks--
		if t.done != nil && t.gate == t.dir.gate && t.dir.phase != down {
			t.done()
		}
	}
	c.finished = reset(c.finished)
	for _, call := range c.answers {
		c.answered(call)
	}
	c.answers = reset(c.answers)
	c.noteHealth()

	if !c.stopped {
		c.checkHealth()
		c.start()
	}
	if !c.stopped && c.life != nil {
		c.followSession()
		c.reconcile()
		c.guard()
		c.talk()
	}
	c.tendDirs()
	c.out.Wake = c.wake()
	c.sent = true
	return &c.out
}

// effects returns the effects that the next step will hand out.
func (c *Core) effects() *Effects {
	if c.sent {
		c.out = Effects{Calls: reset(c.out.Calls), Tasks: reset(c.out.Tasks), Events: reset(c.out.Events)}
		c.sent = false
	}
	return &c.out
}

// maxKept bounds the room that a burst leaves behind in a reused slice.
const maxKept = 256

// reset empties a slice for reuse, without keeping alive what it pointed to.
func reset[T any](s []T) []T {
	if clear(s); cap(s) > maxKept {
		return nil
	}
	return s[:0]
}

func (c *Core) wake() time.Time {
	if c.stopped && len(c.dirs) == 0 {
		return time.Time{}
	}
	if c.Busy() {
		return c.now
	}
	wake := c.now.Add(c.cfg.ProbeInterval)
	sooner := func(t time.Time) {
		if !t.IsZero() && t.Before(wake) {
			wake = t
		}
	}
	if c.polling {
		sooner(c.now.Add(pollInterval))
	}
	if c.stopped {
		return wake
	}
	sooner(c.nextProbe)
	sooner(c.nextTick)
	sooner(c.watchdog.Wake(c.now))
	if c.life != nil {
		sooner(c.life.Wake())
	}
	if c.current {
		sooner(c.queue.Wake())
	}
	return wake
}

// ShutDown hands leadership over and then stops with cause.
func (c *Core) ShutDown(cause error) {
	if c.closing = cause; c.life == nil {
		c.Stop(cause)
		return
	}
	c.failures = 0
	c.life.ShutDown()
}

// Stop ends the session and shuts every gate. Steps then release each
// directory once its last operation has returned.
func (c *Core) Stop(cause error) {
	if c.stopped {
		return
	}
	c.stopped, c.err = true, cause
	if c.life != nil {
		c.life.Stop()
	}
	c.forgetReplicas(cause)
	for _, d := range c.dirs {
		c.drop(d, cause)
	}
	c.emit(Event{Kind: Stopped, Err: cause})
}

// Err returns why the core has stopped, or nil.
func (c *Core) Err() error { return c.err }

// View returns the metadata. Only [Core.Metadata] changes it.
func (c *Core) View() *assignment.View { return &c.view }

// Epoch returns the broker's epoch, or -1.
func (c *Core) Epoch() int64 {
	if c.life == nil {
		return -1
	}
	return c.life.Epoch()
}

// Phase returns where the broker stands with the controller.
func (c *Core) Phase() heartbeat.Phase {
	switch {
	case c.stopped:
		return heartbeat.Stopped
	case c.life == nil:
		return heartbeat.Registering
	}
	return c.life.Phase()
}
