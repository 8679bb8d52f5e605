package core

import (
	"fmt"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
)

// Err returns why the core has stopped, or nil.
func (c *Core) Err() error { return c.err }

// View returns the metadata. Only [Core.Metadata] changes it.
func (c *Core) View() *assignment.View { return &c.view }

// Epoch returns the broker's epoch, or -1.
func (c *Core) Epoch() int64 {
	if c.session == nil {
		return -1
	}
	return c.session.Epoch()
}

// Loaded reports whether the broker is registered, and has handed the host the replicas it had.
func (c *Core) Loaded() bool { return c.tracking() && !c.Busy() }

// Phase returns where the broker stands with the controller.
func (c *Core) Phase() heartbeat.Phase {
	switch {
	case c.stage == stopped:
		return heartbeat.Stopped
	case c.stage == flushing:
		return heartbeat.ShuttingDown
	case c.session == nil:
		return heartbeat.Registering
	}
	return c.session.Phase()
}

// ClusterID returns the cluster's ID, once the directories have been read.
func (c *Core) ClusterID() string {
	if c.identity.ClusterID == nil {
		return ""
	}
	return *c.identity.ClusterID
}

// Queue returns how many reports the metadata does not show yet, and since when
// the oldest has waited.
func (c *Core) Queue() (int, time.Time) { return c.queue.Len(), c.queue.Oldest() }

// ControllerErr returns the error of the latest call to the controller.
func (c *Core) ControllerErr() error { return c.lastErr }

// ControllerAnswered returns when a call to the controller last succeeded, or the zero time.
func (c *Core) ControllerAnswered() time.Time { return c.lastAnswer }

// Dirs returns the configured directories.
func (c *Core) Dirs() []*Dir {
	var dirs []*Dir
	for _, d := range c.dirs {
		if d.phase != leaving && !d.beingAdded() {
			dirs = append(dirs, d)
		}
	}
	return dirs
}

// Deadline returns the watchdog's deadline for a directory, or the zero time.
func (c *Core) Deadline(d *Dir) time.Time { return c.monitor.Watchdog.Deadline(d.id) }

// DeadlineOf is like Deadline for an ID, which may be that of a directory since replaced.
func (c *Core) DeadlineOf(id dirid.ID) time.Time { return c.monitor.Watchdog.Deadline(id) }

// OfflineDirs returns the directories that a fault or an operator has taken out of service.
func (c *Core) OfflineDirs() []*Dir {
	var dirs []*Dir
	for _, d := range c.dirs {
		if state, cause := d.State(); d.phase == leaving || state.Offline() && !errors.Is(cause, errLoading) {
			dirs = append(dirs, d)
		}
	}
	return dirs
}

// Path returns the directory's path.
func (d *Dir) Path() string { return d.path }

// ID returns the directory's ID, or [dirid.Unknown].
func (d *Dir) ID() dirid.ID {
	if d.id.Reserved() {
		return dirid.Unknown
	}
	return d.id
}

var errLoading = fmt.Errorf("%w: it has not finished loading", failure.ErrOffline)

// State returns the directory's health and its cause. One that is still on its way into
// service shows as stalled.
func (d *Dir) State() (failure.State, error) {
	state, err := d.gate.State()
	switch {
	case d.phase >= serving || state.Offline():
		return state, err
	case d.cause != nil:
		return failure.Stalled, d.cause
	}
	return failure.Stalled, errLoading
}

// Cordoned reports whether the directory takes no new replicas.
func (d *Dir) Cordoned() bool { return d.cordoned }

// Retired reports whether the directory has left the configuration.
func (d *Dir) Retired() bool { return d.phase == leaving }

// Folders counts the directory's copies, its strays, and the deleted folders to purge.
func (d *Dir) Folders() (replicas, strays, deleting int) {
	return d.replicas, d.strays, len(d.trash) + d.purging
}

// Whole returns the directory as it is open for the host, or nil if it does not serve replicas.
func (d *Dir) Whole() *Copy { return d.whole }

// Pace returns whether the directory is slow, how often it has been, and a probe's usual time.
func (d *Dir) Pace() (slow bool, handOvers int64, usual time.Duration) {
	return d.slow && d.phase == serving, d.handOvers, d.usual
}

// Errors counts the host's operations that have failed in the directory.
func (d *Dir) Errors() int64 { return d.errors.total.Load() }

// Usage returns what the last probe measured.
func (d *Dir) Usage() disk.Usage { return d.usage }

// Replicas returns the broker's replicas, in no particular order. The slice is valid
// until the core is next called.
func (c *Core) Replicas() []*Replica { return c.all }

// Partition returns the replica's metadata.
func (r *Replica) Partition() assignment.Partition { return *r.partition }

// IsOpen reports whether the replica has a copy open.
func (r *Replica) IsOpen() bool { return r.open != nil }

// Move returns the replica's move, or nil.
func (r *Replica) Move() *Move { return r.move }

// Holder returns the directory that holds a replica, or nil if none is known to. During
// a move that is the source.
func (c *Core) Holder(r *Replica) *Dir {
	switch {
	case r.move != nil:
		return r.move.source
	case r.hasCopy(r.copies.Dir()):
		return c.dirOf(r.copies.Dir())
	}
	return nil
}

// OpenCopy returns a partition's open copy, or nil.
func (c *Core) OpenCopy(key assignment.Key) *Copy {
	if r := c.replicas[key]; r != nil {
		return r.open
	}
	return nil
}
