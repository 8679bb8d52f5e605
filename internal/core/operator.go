package core

import (
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/paths"
	"github.com/logdirs/logdirs/internal/roster"
)

// MaxDirs is the most directories that a broker may have.
const MaxDirs = 256

var (
	errRetired = errors.New("the directory was retired")
	errPending = errors.New("another change to this directory is under way")
)

// request is an operator's call that ends when its directory serves or fails.
type request struct {
	kind requestKind
	// replaces is the offline directory at the same path, for replaceDir.
	replaces *Dir
	// deadline ends a restore's wait for earlier I/O. It is zero until that wait begins.
	deadline time.Time
	done     func(error)
}

type requestKind uint8

const (
	restoreDir requestKind = iota
	addDir
	replaceDir
)

// beingAdded reports whether a directory becomes part of the configuration only if it
// makes it into service.
func (d *Dir) beingAdded() bool { return d.request != nil && d.request.kind != restoreDir }

func (c *Core) reply(d *Dir, err error) {
	if req := d.request; req != nil {
		d.request = nil
		req.done(err)
	}
}

// refuse ends a request whose directory did not make it into service.
func (c *Core) refuse(d *Dir, cause error) {
	if d.request.kind == replaceDir {
		passLock(d, d.request.replaces)
	}
	if d.beingAdded() {
		c.drop(d, cause)
		return
	}
	c.reply(d, cause)
	c.dirChanged(d)
}

func (c *Core) noSuchDir() error {
	var paths []string
	for _, d := range c.dirs {
		if d.is(holdsReplicas) && d.phase != leaving {
			paths = append(paths, d.path)
		}
	}
	return errors.Wrapf(errcode.LogDirNotFound, "no such log directory among %q", paths)
}

// changeable returns the directory at path if the operator may change it now.
func (c *Core) changeable(path string) (*Dir, error) {
	c.noteHealth() // The caller may have seen a gate shut since the last step.
	d := c.dirAt(path)
	switch {
	case c.stage == stopped:
		return nil, c.err
	case d == nil || !d.is(holdsReplicas):
		return nil, c.noSuchDir()
	case c.findDir(func(other *Dir) bool { return other.path == d.path && other.request != nil }) != nil:
		return nil, errPending
	}
	return d, nil
}

// Restore brings an offline directory back with the ID that it had.
func (c *Core) Restore(path string, done func(error)) {
	switch d, err := c.changeable(path); {
	case err != nil:
		done(err)
	case d.phase == serving:
		done(nil)
	default:
		// The operator vouches for the disk, so it skips any probation.
		d.request, d.admitTo = &request{kind: restoreDir, done: done}, mounting
		if d.phase == probation {
			d.phase = mounting
		}
	}
}

// tendRestore reopens a directory that is to be restored. It gives operations that
// are merely under way, such as a probe, a moment to return.
func (c *Core) tendRestore(d *Dir) {
	if d.request.deadline.IsZero() {
		d.request.deadline = c.now.Add(time.Second)
	}
	switch {
	case d.drained() && !c.wholeHeld(d):
		c.reopen(d, mounting)
	case c.now.Before(d.request.deadline):
		c.polling = true
	default:
		c.reply(d, errors.WithMessage(d.cause, "an earlier operation has not returned yet, or the host still holds the directory"))
	}
}

// Add puts a further directory into service, formatting it if it is blank.
func (c *Core) Add(path string, done func(error)) {
	known := c.dirAt(path)
	// A data directory would take one inside it for a replica.
	nested := c.findDir(func(d *Dir) bool {
		return d.is(holdsReplicas) && paths.Inside(d.path, path) || paths.Inside(path, d.path)
	})
	switch {
	case c.stage == stopped:
		done(c.err)
	case known != nil && known.phase == down && known.id.Reserved(): // It was put in log.dirs before it was formatted.
		c.Replace(path, done)
	case known != nil:
		done(errors.New("the directory is in use already: for a new disk at that path, replace it"))
	case nested != nil:
		done(errors.Errorf("log directories must not lie inside each other, as it and %s do", nested.path))
	case len(c.dirs) >= MaxDirs:
		done(errors.Errorf("a node has at most %d directories", MaxDirs))
	default:
		c.addDir(path, holdsReplicas).request = &request{kind: addDir, done: done}
	}
}

// Replace puts a new disk into service at the path of an offline directory, and
// retires that one if it succeeds.
func (c *Core) Replace(path string, done func(error)) {
	switch old, err := c.changeable(path); {
	case err != nil:
		done(err)
	case old.phase != down:
		done(errors.New("the directory is not offline"))
	default:
		d := c.addDir(path, holdsReplicas)
		d.cordoned, d.cordonConfigured = old.cordoned, old.cordonConfigured
		d.request = &request{kind: replaceDir, replaces: old, done: done}
	}
}

// Retire takes a directory out for good, so that its replicas are rebuilt elsewhere.
// [Core.WhenStored] tells when that is durable, as it does for Cordon.
func (c *Core) Retire(path string) error {
	d, err := c.changeable(path)
	switch {
	case err != nil:
		return err
	case d.is(holdsMetadata):
		return errors.New("it is the metadata directory")
	case d.phase == serving && (!c.tracking() || len(c.PartitionsIn(path)) > 0):
		return errors.New("it is online and holds replicas: drain it first")
	}
	if d.phase == serving {
		d.roster.farewell = farewellDue
	}
	c.retire(d)
	c.setStanding(d, roster.Retired)
	return nil
}

func (c *Core) retire(d *Dir) {
	c.forgetCopies(d)
	c.drop(d, errRetired)
	c.monitor.Retire(c.now, d.entry())
	c.dirChanged(d)
}

// Cordon stops or resumes placing new replicas in a directory.
func (c *Core) Cordon(path string, cordoned bool) error {
	d, err := c.changeable(path)
	if err != nil {
		return err
	}
	standing := roster.Cordoned
	if !cordoned {
		standing, d.cordonConfigured = roster.Active, false
	}
	c.setCordon(d, cordoned)
	c.setStanding(d, standing)
	return nil
}

// PartitionsIn returns the partitions whose copy in use lies in the directory at path.
func (c *Core) PartitionsIn(path string) []assignment.Partition {
	var held []assignment.Partition
	d := c.dirAt(path)
	if d == nil {
		return nil
	}
	for _, r := range c.all {
		if r.copies.Dir() == d.id && r.hasCopy(d.id) || r.service == open && r.open.DirID == d.id {
			held = append(held, *r.partition)
		}
	}
	return held
}

// Target returns the path of the directory that placement picks for a move of
// p, among those that take new replicas.
func (c *Core) Target(p assignment.Partition) (string, error) {
	c.weighDirs(&p)
	id, _ := c.disks.Place(p)
	d := c.servingDir(id)
	if d == nil || d.cordoned || d.state != failure.Online {
		return "", errors.Wrap(errcode.KafkaStorageError, "every other directory is cordoned, full or offline")
	}
	return d.path, nil
}
