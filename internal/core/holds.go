package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
)

// errHeld is why a replica waits whose last copy the host still has in hand.
var errHeld = errors.Wrap(errcode.KafkaStorageError, "the host has not let go of the folder since the replica last ended")

// heldFolders keeps the core's hands off the folders of copies that have ended, until the host
// has let go: its operations have returned, and its holds are released. Until then a folder is
// neither renamed nor opened again, its name is not reused, and its directory is not unlocked.
//
// It goes by path, because a host does, and so outlasts the disk that is mounted there.
type heldFolders struct {
	endings []*ending
	byName  map[heldName]*ending
}

// heldName is a folder's name in the directory at a path. The zero name is the whole directory.
type heldName struct {
	path string
	folderName
}

// ending is a copy that has ended. There is at most one for each name.
type ending struct {
	heldName
	copy  *Copy
	since time.Time
	step  endingStep
	// dropper is the gate of the task that drops the cache, in the step letGo.
	dropper *failure.Gate
	// waiting lists the replicas to reconcile when it is over.
	waiting []*Replica
}

type endingStep uint8

const (
	held    endingStep = iota // The host has yet to let go.
	overdue                   // That has lasted a stall timeout, and has been logged.
	letGo                     // The host has let go, and the cache is being dropped.
	over
)

// endCopy closes a copy, and gives up the core's own hold on it.
func (c *Core) endCopy(open *Copy, name folderName, cause error) {
	open.close(cause)
	if open.drop() && open.handle.Idle() && !open.has(interrupted) {
		return
	}
	e := &ending{heldName: heldName{open.Dir, name}, copy: open, since: c.now}
	if c.byName == nil {
		c.byName = map[heldName]*ending{}
	}
	c.byName[e.heldName], c.endings, c.polling = e, append(c.endings, e), true
}

// awaitLetGo reports whether the host still has a replica's folder in d. If so, the replica is
// reconciled when that ends.
func (c *Core) awaitLetGo(r *Replica, d *Dir) bool {
	e := c.byName[heldName{d.path, r.name()}]
	if e == nil {
		return false
	}
	if !slices.Contains(e.waiting, r) {
		e.waiting = append(e.waiting, r)
	}
	if e.step == overdue {
		r.wait = errHeld
	}
	return true
}

// Held counts the ended copies in a directory that the host has not let go of.
func (c *Core) Held(d *Dir) (n int) {
	for _, e := range c.endings {
		if e.path == d.path && e.step < letGo {
			n++
		}
	}
	return n
}

func (c *Core) wholeHeld(d *Dir) bool { return c.byName[heldName{path: d.path}] != nil }

// tendEndings frees the folders that the host has let go of.
func (c *Core) tendEndings() {
	before := len(c.endings)
	c.endings = slices.DeleteFunc(c.endings, func(e *ending) bool {
		if e.step < letGo {
			c.checkHold(e)
		}
		if e.step == letGo && c.findDir(func(d *Dir) bool { return d.gate == e.dropper && d.phase == serving }) == nil {
			e.step = over // The directory has gone down, and its next mount drops the cache of all of it.
		}
		if e.step != over {
			return false
		}
		delete(c.byName, e.heldName)
		for _, r := range e.waiting {
			c.touch(r)
		}
		return true
	})
	if len(c.endings) < before {
		for _, d := range c.dirs {
			d.backlog.add(d.blocked...)
			d.blocked = nil
		}
	}
}

// mayCacheUnwritten reports whether a directory has a copy whose cache may yet have to be dropped.
func (c *Core) mayCacheUnwritten(d *Dir) bool {
	return slices.ContainsFunc(c.endings, func(e *ending) bool { return e.path == d.path && e.step != over })
}

// checkHold takes an ending further if the host has let go.
func (c *Core) checkHold(e *ending) {
	busy := !e.copy.handle.Idle()
	switch d := c.dirOf(e.copy.DirID); {
	case busy || e.copy.InHand():
		// A hold's release asks for a step, but an operation's return does not.
		c.polling = c.polling || busy && e.step == held
		if e.step == held && c.now.Sub(e.since) >= c.cfg.StallTimeout {
			e.step = overdue
			c.cfg.Host.Warn(fmt.Sprintf("the host has not let go of %s, so the node leaves it as it is", e.copy.Path), e.copy.Err())
			for _, r := range e.waiting {
				c.touch(r)
			}
		}
	case d == nil || e.folderName == (folderName{}):
		e.step = over // A whole directory is handed out again only by a mount.
	case d.phase == mounting && d.tasks > 0:
		// The mount may have passed the folder already, so the next case decides once it is done.
	case d.phase == serving && (e.copy.has(interrupted) || d.signs != e.copy.signs):
		// If the copy was held across a mount, that could not drop the pages that the host had mapped.
		e.step, e.dropper = letGo, d.gate
		c.dropCache(d, e)
	default:
		e.step = over
	}
}

// dropCache makes the next reader of a folder see what is on the disk. Linux keeps the pages of
// a sync that failed, marked as clean, so they would read back well and never be written.
func (c *Core) dropCache(d *Dir, e *ending) {
	var err error
	c.run(d, func(gated layout.Dir) { err = dropTree(gated.FS, e.copy.Path) }, func() {
		e.step = over
		if err != nil {
			c.turnAway(d, errors.WithMessage(err, "drop the cache after a failed write"))
		}
	})
}

// unblocked returns the changes that may run, and keeps back those to folders that the host has.
func (c *Core) unblocked(d *Dir, queued []change) []change {
	if len(c.endings) == 0 {
		return queued
	}
	return slices.DeleteFunc(queued, func(ch change) bool {
		blocked := c.byName[heldName{d.path, nameOf(ch.folder)}] != nil
		if blocked {
			d.blocked = append(d.blocked, ch)
		}
		return blocked
	})
}
