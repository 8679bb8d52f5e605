package core

import (
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/metaprops"
	"github.com/logdirs/logdirs/replication"
)

// pollInterval is how often the core looks whether the operations on a handle have
// returned. Nothing announces that, because it would cost every operation.
const pollInterval = 5 * time.Millisecond

// Effects is what a step wants done. It is valid until the core is next called.
type Effects struct {
	// Calls go out first: the controller hears of a failure before the host.
	Calls []*Call
	Tasks []*Task
	// Wake is when to step again. It is zero once the core has finished.
	Wake time.Time
}

// stage is how far the process has come. It only moves forward, and can reach stopped
// from any other.
type stage uint8

const (
	// identifying reads each directory's meta.properties.
	identifying stage = iota
	// loading locks and scans the directories, which have been found to agree.
	loading
	// registering has a session, which the controller has not accepted yet.
	registering
	// joined has been registered at least once.
	joined
	// flushing has ended the session and the replicas, and syncs them for a clean stop.
	flushing
	// stopped admits no I/O and sends nothing. Steps go on until every lock is released.
	stopped
)

// Core is one process of a broker.
type Core struct {
	cfg   Config
	now   time.Time
	stage stage
	// closing is what a controlled shutdown will end with, and err what the core did.
	closing, err error

	out      Effects
	outTaken bool // The driver has out, so the next effect starts a new one.
	answers  []*Call
	finished []*Task

	began     time.Time
	startBy   time.Time // The process stops if it has not joined by then.
	nextProbe time.Time
	nextTick  time.Time
	nextWake  time.Time
	lag       lag
	polling   bool // This step found something that only polling will see end.

	identity metaprops.Identity
	dirs     []*Dir
	monitor  *failure.Monitor
	disks    *assignment.Disks // The monitor's.

	session *heartbeat.Lifecycle // It is nil before the stage registering.
	lastErr error                // The error of the latest controller call.
	// lastAnswer is when a call last succeeded.
	lastAnswer   time.Time
	failedBeats  int // How many heartbeats in a row have failed.
	queue        assignment.Queue
	view         assignment.View
	leadsOffline leadsOffline
	logs         *replication.Set
	trust
	standings
	heldFolders
	replicaSet

	// predecessor is the incarnation that was registered when this process began.
	predecessor dirid.ID
	// The rest belongs to the stage flushing. complete says that every record
	// which the broker has acknowledged is, or is about to be, synced.
	flushes  []*flush
	complete bool
	letGoBy  time.Time
}

// New returns a core that starts by loading its directories.
func New(cfg Config, now time.Time) *Core {
	cfg = cfg.withDefaults()
	c := &Core{cfg: cfg, now: now, began: now, startBy: now.Add(cfg.RegistrationTimeout), nextProbe: now}
	// The ticks come just after the probes, so that a stuck probe's age is counted from
	// almost the moment that it began.
	c.nextTick = now.Add(cfg.ProbeInterval / 10)
	c.clearView()
	c.identity.NodeID = &cfg.Self.BrokerID
	if cfg.Self.ClusterID != "" {
		c.identity.ClusterID = &cfg.Self.ClusterID
	}
	var dataPaths []string
	for _, path := range cfg.LogDirs {
		d := c.addDir(path, holdsReplicas)
		d.cordonConfigured = slices.Contains(cfg.Cordoned, path)
		d.cordoned = d.cordonConfigured
		dataPaths = append(dataPaths, d.path)
	}
	if cfg.MetadataLogDir != "" {
		d := c.dirAt(cfg.MetadataLogDir)
		if d == nil {
			d = c.addDir(cfg.MetadataLogDir, 0)
		}
		d.role |= holdsMetadata
	}
	c.monitor = failure.NewMonitor(cfg.Self.BrokerID, dataPaths)
	c.monitor.Watchdog.Timeout = cfg.FailureTimeout
	c.disks = c.monitor.Disks()
	c.disks.Placement = cfg.Placement
	c.leadsOffline = leadsOffline{}
	c.logs = replication.NewSet(replication.Config{
		Broker: cfg.Self.BrokerID, Durability: cfg.Durability, LagTime: cfg.LagTime, Notify: cfg.Notify,
	})
	return c
}

// Step does whatever has become due.
func (c *Core) Step(now time.Time) *Effects {
	c.beginStep(now)
	// A task's result must not count if its directory has failed meanwhile, and a result
	// may itself fail a directory. So the gates are read both before and after.
	c.noteHealth()
	c.finishTasks()
	for _, call := range c.answers {
		c.answered(call)
	}
	c.answers = reset(c.answers)
	c.noteHealth()

	c.tendEndings()
	if c.stage < stopped {
		c.checkHealth()
		c.start()
	}
	if c.inSession() {
		c.followSession()
		c.noteActions()
		c.touchChangedLogs()
		c.reconcile()
		c.runWatchdog()
		c.talk()
	}
	if c.stage == flushing {
		c.tendFlush()
	}
	c.tendDirs()
	c.answerStored()
	return c.endStep()
}

func (c *Core) beginStep(now time.Time) {
	c.now, c.polling = now, false
	c.lag.note(now, c.nextWake)
	c.effects()
}

func (c *Core) endStep() *Effects {
	c.nextWake = c.wake()
	c.out.Wake = c.nextWake
	c.outTaken = true
	return &c.out
}

func (c *Core) inSession() bool { return c.stage == registering || c.stage == joined }

// effects returns the effects that the next step will hand out.
func (c *Core) effects() *Effects {
	if c.outTaken {
		c.out = Effects{Calls: reset(c.out.Calls), Tasks: reset(c.out.Tasks)}
		c.outTaken = false
	}
	return &c.out
}

// maxKept bounds the room that a burst leaves behind in a reused slice.
const maxKept = 256

// reset empties a slice for reuse, without keeping alive what it pointed to.
func reset[T any](s []T) []T {
	if cap(s) > maxKept {
		return nil
	}
	clear(s)
	return s[:0]
}

func (c *Core) wake() time.Time {
	if c.stage == stopped && len(c.dirs) == 0 {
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
	if c.stage == stopped {
		return wake
	}
	sooner(c.nextProbe)
	sooner(c.nextTick)
	for _, d := range c.dirs {
		if d.phase == serving {
			sooner(d.nextWatch)
			sooner(c.overdueAt(d))
		}
	}
	sooner(c.monitor.Watchdog.Wake(c.now))
	if c.inSession() {
		sooner(c.session.Wake())
	}
	if c.reporting() {
		sooner(c.queue.Wake())
		sooner(c.logs.Wake())
	}
	return wake
}
