package core

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/failure"
)

func (d *Dir) lockPath() string { return filepath.Join(d.path, disk.LockFile) }

// awaitLock has a directory try for its lock again at each probe. The holder is often
// this broker's last process, which a stuck write keeps from letting go.
func (c *Core) awaitLock(d *Dir, err error) {
	again := d.lockedOut()
	d.phase, d.cause = awaitingLock, fmt.Errorf("%w: %w", failure.ErrOffline, err)
	if !again {
		c.dirChanged(d)
	}
}

// lockedOut reports whether the last try found another process holding the lock.
func (d *Dir) lockedOut() bool {
	return (d.phase == awaitingLock || d.phase == mounting) && errors.Is(d.cause, disk.ErrLocked)
}

// released unlocks a leaving directory, and reports whether that is done.
func (c *Core) released(d *Dir) bool {
	if d.phase != leaving {
		return false
	}
	c.polling = c.polling || !d.drained() && c.now.Before(d.pollUntil)
	if d.roster.farewell == farewellDue && d.drained() {
		c.sayFarewell(d)
	}
	return c.unlockIdle(d)
}

// unlockIdle unlocks a directory that nothing uses any more, and reports whether that is done.
// The lock outlasts a stuck write or a host's hold, which could otherwise land under a new owner.
func (c *Core) unlockIdle(d *Dir) bool {
	if !d.drained() || d.lock != nil && c.Held(d) > 0 {
		return false
	}
	if d.lock != nil {
		c.startTask(&Task{Dir: d.path, dir: d, Run: d.unlock})
		return false
	}
	return true
}

// unlocking reports whether a directory that has just left path is about to release its
// lock, which is worth a short wait.
func (c *Core) unlocking(path string) bool {
	return slices.ContainsFunc(c.dirs, func(d *Dir) bool {
		return d.phase == leaving && d.path == path && c.now.Before(d.pollUntil)
	})
}

// passLock hands a lock between two directories at one path, if no I/O depends on it.
func passLock(from, to *Dir) {
	if from.drained() && to.tasks == 0 && to.lock == nil {
		from.lock, to.lock = nil, from.lock
	}
}

func (d *Dir) unlock() {
	if d.lock != nil {
		_ = d.lock.Close() // The lock is gone even if this fails.
		d.lock = nil
	}
}
