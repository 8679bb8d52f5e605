package core

import (
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/replication"
)

// flushTasks is how many tasks sync one directory's copies, so that their syncs can share
// the filesystem's commits.
const flushTasks = 8

// letGoPatience is how long a clean stop waits for the host to let go. The host may have called
// Close from where it would do so.
const letGoPatience = time.Second

// flush is one directory's part in a clean stop. It takes its steps in order.
type flush struct {
	dir    *Dir
	step   flushStep
	copies []keyedCopy
	whole  *Copy
	// pending counts the tasks of the present step, and failed says whether any did.
	pending int
	failed  bool
}

type keyedCopy struct {
	key assignment.Key
	*Copy
}

type flushStep uint8

const (
	draining flushStep = iota // The host's operations have yet to return.
	syncing                   // The copies are being synced.
	synced                    // Other directories have yet to get this far.
	noting                    // The stop note is being written.
	flushed                   // Nothing is left to do, or can be done.
)

// ShutDown hands leadership over, stops cleanly, and ends with cause.
func (c *Core) ShutDown(cause error) {
	switch {
	case c.inSession():
		c.closing, c.failedBeats = cause, 0
		c.session.ShutDown()
	case c.stage != flushing:
		c.Stop(cause)
	}
}

// SkipHandover has a shutdown go on without waiting any longer for the controller.
func (c *Core) SkipHandover() {
	if c.inSession() && c.closing != nil {
		c.beginFlush()
	}
}

// beginFlush ends the session and every replica, and lists the copies to sync.
func (c *Core) beginFlush() {
	if !c.tracking() {
		c.Stop(c.closing)
		return
	}
	c.session.Stop()
	c.stage, c.complete, c.letGoBy = flushing, true, c.now.Add(letGoPatience)
	of := map[*Dir]*flush{}
	for _, d := range c.dirs {
		if d.phase == serving && d.is(holdsReplicas) {
			of[d] = &flush{dir: d, whole: d.whole}
			c.endWhole(d, c.closing)
			c.flushes = append(c.flushes, of[d])
		}
	}
	for _, r := range c.all {
		if r.service != open || of[c.dirOf(r.open.DirID)] == nil {
			// Its records cannot be synced, which is harmless if the controller counts on none.
			c.complete = c.complete && c.recorded(r).Reserved()
			continue
		}
		state, _ := r.log.State()
		if state == replication.Ready {
			r.open.mark(recovered)
		}
		// A copy that was opened again may have lost records, which only recovery shows.
		c.complete = c.complete && (state == replication.Ready || state == replication.Recovering && !r.open.has(reopened))
		f := of[c.dirOf(r.open.DirID)]
		f.copies = append(f.copies, keyedCopy{r.partition.Key, r.open})
	}
	c.forgetReplicas(c.closing)
}

// tendFlush takes each directory a step further, and stops the core when none has any left.
// The notes are written last, since each says whether every directory was synced.
func (c *Core) tendFlush() {
	for _, f := range c.flushes {
		// Only records that are not synced are worth waiting for until the directory stalls.
		stuck := f.dir.oldest > 0 && c.cfg.Durability == replication.Synced
		if f.step < flushed && (f.dir.phase != serving || stuck || f.failed) {
			c.complete = c.complete && f.step >= synced
			f.step = flushed
		}
		if f.step == draining {
			c.drain(f)
		}
		if (f.step == syncing || f.step == noting) && f.pending == 0 {
			f.step++
		}
	}
	before := func(step flushStep) bool {
		return slices.ContainsFunc(c.flushes, func(f *flush) bool { return f.step < step })
	}
	for _, f := range c.flushes {
		if f.step == synced && !before(synced) {
			c.writeNote(f)
		}
	}
	if !before(flushed) {
		c.Stop(c.closing)
	}
}

// drain goes on to sync a directory once the host has let go, or has had time enough.
func (c *Core) drain(f *flush) {
	if c.Held(f.dir) > 0 && (c.now.Before(c.letGoBy) || !f.dir.gate.Idle() && c.cfg.Durability == replication.Unsynced) {
		c.polling = true
		return
	}
	c.complete = c.complete && f.dir.gate.Idle()
	// An engine that has not closed may have records in its memory, which no sync reaches.
	shared := f.whole.InHand() && f.whole.has(changed)
	for _, each := range f.copies {
		if shared || each.InHand() {
			each.mark(interrupted)
			c.complete = c.complete && (c.cfg.Durability == replication.Synced || !each.has(changed))
		}
	}
	c.syncCopies(f)
}

func (c *Core) syncCopies(f *flush) {
	f.step = syncing
	if f.whole.has(changed) { // The records may lie anywhere in the directory.
		c.flushTask(f, func(gated layout.Dir) error { return syncTree(gated.FS, gated.Path) })
		return
	}
	unsynced := slices.DeleteFunc(slices.Clone(f.copies), func(each keyedCopy) bool { return each.Clean && !each.has(changed) })
	for batch := range slices.Chunk(unsynced, len(unsynced)/flushTasks+1) {
		c.flushTask(f, func(gated layout.Dir) error {
			for _, each := range batch {
				if err := syncTree(gated.FS, each.Path); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

func (c *Core) writeNote(f *flush) {
	f.step = noting
	note := newStopNote(c.cfg.Self.Incarnation, c.complete)
	note.Doubtful = c.mayCacheUnwritten(f.dir)
	for _, each := range f.copies {
		if each.has(interrupted) {
			note.Doubtful = true
		}
		if (each.Clean || each.has(recovered)) && !each.has(interrupted) {
			note.add(each.key, each.watermark())
		}
	}
	c.flushTask(f, note.write)
}

func (c *Core) flushTask(f *flush, io func(layout.Dir) error) {
	f.pending++
	c.runEach(f.dir, 1, func(gated layout.Dir, _ int) error { return io(gated) }, func(errs []error) {
		f.pending--
		f.failed = f.failed || errs[0] != nil
	})
}

// Stop ends the session and shuts every gate. Steps then release each
// directory once its last operation has returned.
func (c *Core) Stop(cause error) {
	if c.stage == stopped {
		return
	}
	if c.inSession() {
		c.session.Stop()
	}
	c.stage, c.err = stopped, cause
	c.forgetReplicas(cause)
	for _, d := range c.dirs {
		c.drop(d, cause)
	}
	c.cfg.Host.Stopped(cause)
}
