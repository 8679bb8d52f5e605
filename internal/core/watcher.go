package core

import (
	"io/fs"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/metaprops"
)

// Watcher probes directories that another program serves from, and judges them as a node would its
// own. It is a core with no session, whose directories are never locked or scanned. It writes nothing
// but the probe file. Drive it as a [Core].
//
// A directory that has failed is tried again, since nobody is going to restore it.
type Watcher struct {
	core    *Core
	watched []Watched
}

// Condition is what a watcher makes of a directory.
type Condition string

// The conditions. Hung is a node's stalled. Unmounted is failed, with no meta.properties at the path.
const (
	Unseen    Condition = "unseen"
	Healthy   Condition = "healthy"
	Slow      Condition = "slow"
	Full      Condition = "full"
	Hung      Condition = "hung"
	Failed    Condition = "failed"
	Unmounted Condition = "unmounted"
)

// Watched is a directory, and the watcher's verdict on it.
type Watched struct {
	*Dir
	// An offline directory keeps its Condition, Health and Cause until it has passed its probation.
	Condition Condition
	Health    failure.State
	Cause     error
	// passed says that a probe has passed since the directory was last offline.
	passed bool
}

// NewWatcher returns a watcher of cfg.LogDirs.
func NewWatcher(cfg Config, now time.Time) *Watcher {
	w := &Watcher{core: New(cfg, now)}
	for _, d := range w.core.dirs {
		w.watched = append(w.watched, Watched{Dir: d, Condition: Unseen})
	}
	return w
}

// Dirs returns the directories as of the last step. The slice is valid until the next.
func (w *Watcher) Dirs() []Watched { return w.watched }

// Finish hands back a task that has run.
func (w *Watcher) Finish(t *Task) { w.core.Finish(t) }

// Step does whatever has become due.
func (w *Watcher) Step(now time.Time) *Effects {
	c := w.core
	c.beginStep(now)
	c.finishTasks()
	probeDue, tickDue := c.checksDue()
	for i := range w.watched {
		d := w.watched[i].Dir
		w.tend(&w.watched[i], probeDue)
		if d.phase < down && tickDue {
			c.tick(d)
		}
		w.judge(&w.watched[i])
	}
	return c.endStep()
}

func (w *Watcher) tend(v *Watched, probeDue bool) {
	c, d := w.core, v.Dir
	if d.phase == down && probeDue && d.drained() {
		c.reopen(d, probation)
	}
	if d.phase == mounting { // It has passed its probation, and there is nothing to mount.
		d.phase = serving
	}
	switch state, _ := d.gate.State(); {
	case d.phase == down, state.Offline():
	case d.phase == inspecting && d.tasks == 0:
		w.identify(d)
	case d.phase == inspecting:
	case d.doing(probing):
		c.checkOverdue(d)
	default:
		v.passed = v.passed || d.prober.err == nil
		if d.prober.err == nil && !c.cfg.Watermarks.Full(d.usage, true) {
			d.gate.Resume()
		}
		if probeDue {
			c.probe(d)
		}
	}
}

// identify reads the ID that the probes will hold the directory to. After a failure that may be a new disk's.
func (w *Watcher) identify(d *Dir) {
	c := w.core
	var meta metaprops.Dir
	c.run(d, func(gated layout.Dir) { meta = metaprops.Load(gated.FS, gated.Path) }, func() {
		switch {
		case meta.State == metaprops.Formatted:
			d.id, d.metaFile, d.phase = meta.Props.DirectoryID, nil, probation
			c.probe(d)
		case meta.State == metaprops.Damaged || c.cfg.Classify(meta.Err) != failure.Harmless:
			d.gate.Degrade(failure.Failed, meta.Err)
		default:
			d.phase = down // This process is short of something, which says nothing of the disk.
		}
	})
}

func (w *Watcher) judge(v *Watched) {
	d := v.Dir
	state, cause := d.gate.State()
	if state.Offline() && d.phase != down {
		d.phase = down
		d.errors.total.Add(1)
		if v.passed { // A try that fails at once is no relapse.
			d.probation.Stalled(w.core.now)
		}
		v.passed = false
	}
	d.state = state
	if !state.Offline() && d.phase != serving {
		return
	}
	v.Health, v.Cause = state, cause
	switch {
	case state == failure.Stalled:
		v.Condition = Hung
	case state == failure.Failed && errors.Is(cause, fs.ErrNotExist):
		v.Condition = Unmounted
	case state == failure.Failed:
		v.Condition = Failed
	case state == failure.Full:
		v.Condition = Full
	case d.slow:
		v.Condition = Slow
	default:
		v.Condition = Healthy
	}
}
