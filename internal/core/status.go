package core

import (
	"fmt"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/failure"
)

// DirStatus is documented on its namesake in the root package.
type DirStatus struct {
	Path         string
	ID           dirid.ID
	State        failure.State
	Err          error
	Cordoned     bool
	Retired      bool
	Replicas     int
	Strays       int
	Deleting     int
	Usage        disk.Usage
	PendingBytes int64
	Deadline     time.Time
}

// ReplicaStatus is documented on its namesake in the root package.
type ReplicaStatus struct {
	Partition assignment.Partition
	Dir       string
	Err       error
	MovingTo  string
	MoveStart time.Time
}

var errLoading = fmt.Errorf("%w: it has not finished loading", failure.ErrOffline)

func (c *Core) dirStatus(d *dir) DirStatus {
	s := DirStatus{
		Path: d.path, ID: d.id, Cordoned: d.cordoned, Retired: d.dropped,
		Replicas: d.replicas, Strays: d.strays, Deleting: len(d.trash) + d.purging,
		Usage: d.usage, Deadline: c.watchdog.Deadline(d.id),
	}
	if s.ID.Reserved() {
		s.ID = dirid.Unknown
	}
	if s.State, s.Err = d.gate.State(); d.phase < serving && !s.State.Offline() {
		if s.State, s.Err = failure.Stalled, d.cause; s.Err == nil {
			s.Err = errLoading
		}
	}
	return s
}

// Dirs describes the configured directories.
func (c *Core) Dirs() []DirStatus {
	var dirs []DirStatus
	for _, d := range c.dirs {
		if !d.dropped && (d.request == nil || !d.request.adding) {
			dirs = append(dirs, c.dirStatus(d))
		}
	}
	return dirs
}

// Replicas describes the broker's replicas, in no particular order.
func (c *Core) Replicas() []ReplicaStatus {
	replicas := make([]ReplicaStatus, len(c.all))
	for i, r := range c.all {
		s := ReplicaStatus{Partition: *r.partition}
		if f := r.folderIn(r.Dir); f != nil {
			s.Dir = f.dir.path
		}
		if r.open == nil {
			s.Err = c.Unavailable(r.partition.Key)
		}
		if m := r.move; m != nil {
			s.Dir, s.MovingTo, s.MoveStart = m.source.path, m.target.path, m.since
		}
		replicas[i] = s
	}
	return replicas
}

// Queue returns how many reports the metadata does not show yet, and since when
// the oldest has waited.
func (c *Core) Queue() (int, time.Time) { return c.queue.Len(), c.queue.Oldest() }

// ControllerErr returns the error of the latest call to the controller.
func (c *Core) ControllerErr() error { return c.lastErr }

// ClusterID returns the cluster's ID, once the directories have been read.
func (c *Core) ClusterID() string {
	if c.identity.ClusterID == nil {
		return ""
	}
	return *c.identity.ClusterID
}

// OpenCopy returns a partition's open copy, or nil.
func (c *Core) OpenCopy(key assignment.Key) *Copy {
	if r := c.replicas[key]; r != nil {
		return r.open
	}
	return nil
}
