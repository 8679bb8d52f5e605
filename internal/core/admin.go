package core

import (
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/paths"
)

// MaxDirs is the most directories that a broker may have.
const MaxDirs = 256

var (
	errRetired = errors.New("the directory was retired")
	errPending = errors.New("another change to this directory is under way")
)

// request is an operator's call that ends when its directory serves or fails.
type request struct {
	adding   bool
	replaces *dir
	giveUpAt time.Time
	done     func(error)
}

func (c *Core) reply(d *dir, err error) {
	if req := d.request; req != nil {
		d.request = nil
		req.done(err)
	}
}

// refuse ends a request whose directory did not make it into service.
func (c *Core) refuse(d *dir, cause error) {
	if d.request.replaces != nil {
		passLock(d, d.request.replaces)
	}
	if d.request.adding {
		c.drop(d, cause)
		return
	}
	c.reply(d, cause)
	c.dirChanged(d)
}

func (c *Core) noSuchDir() error {
	var paths []string
	for _, d := range c.dirs {
		if d.data && !d.dropped {
			paths = append(paths, d.path)
		}
	}
	return errors.Wrapf(errcode.LogDirNotFound, "no such log directory among %q", paths)
}

// changeable returns the directory at path if the operator may change it now.
func (c *Core) changeable(path string) (*dir, error) {
	d := c.dirAt(path)
	switch {
	case c.stopped:
		return nil, c.err
	case d == nil || !d.data:
		return nil, c.noSuchDir()
	case c.findDir(func(other *dir) bool { return other.path == d.path && other.request != nil }) != nil:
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
	case d.phase != down:
		d.request, d.stalled = &request{done: done}, false
		if d.phase == probation {
			d.phase = mounting
		}
	default:
		d.request = &request{done: done}
	}
}

// tendRestore reopens a directory that is to be restored. It gives operations that
// are merely under way, such as a probe, a moment to return.
func (c *Core) tendRestore(d *dir) {
	if d.request.giveUpAt.IsZero() {
		d.request.giveUpAt = c.now.Add(time.Second)
	}
	switch {
	case d.drained():
		d.stalled = false
		c.reopen(d)
	case c.now.Before(d.request.giveUpAt):
		c.polling = true
	default:
		c.reply(d, errors.WithMessage(d.cause, "an earlier operation has not returned yet"))
	}
}

// Add puts a further directory into service, formatting it if it is blank.
func (c *Core) Add(path string, done func(error)) {
	known := c.dirAt(path)
	// A data directory would take one inside it for a replica.
	nested := c.findDir(func(d *dir) bool { return d.data && paths.Inside(d.path, path) || paths.Inside(path, d.path) })
	switch {
	case c.stopped:
		done(c.err)
	case known != nil && known.phase == down && known.id.Reserved(): // it was configured first
		c.Replace(path, done)
	case known != nil:
		done(errors.New("the directory is in use already: for a new disk at that path, replace it"))
	case nested != nil:
		done(errors.Errorf("log directories must not lie inside each other, as it and %s do", nested.path))
	case len(c.dirs) >= MaxDirs:
		done(errors.Errorf("a node has at most %d directories", MaxDirs))
	default:
		c.addDir(path).request = &request{adding: true, done: done}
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
		d := c.addDir(path)
		d.cordoned, d.request = old.cordoned, &request{adding: true, replaces: old, done: done}
	}
}

// Retire gives a directory up, so that its replicas are rebuilt elsewhere.
func (c *Core) Retire(path string) error {
	d, err := c.changeable(path)
	switch {
	case err != nil:
		return err
	case d.vital:
		return errors.New("it is the metadata directory")
	case d.phase == serving && (!c.current || len(c.Held(path)) > 0):
		return errors.New("it is online and holds replicas: drain it first")
	}
	c.retire(d)
	return nil
}

func (c *Core) retire(d *dir) {
	c.drop(d, errRetired)
	c.forgetCopies(d)
	if !d.id.Reserved() {
		c.disks.Retired = append(c.disks.Retired, d.id)
	}
	c.dirChanged(d)
}

// Cordon stops or resumes placing new replicas in a directory.
func (c *Core) Cordon(path string, cordoned bool) error {
	d, err := c.changeable(path)
	if err != nil || d.cordoned == cordoned {
		return err
	}
	if d.cordoned = cordoned; d.phase == serving && c.life != nil {
		c.life.Online(d.id, cordoned)
	}
	c.dirChanged(d)
	return nil
}

// Held returns the partitions whose copy in use lies in the directory at path.
func (c *Core) Held(path string) []assignment.Partition {
	var held []assignment.Partition
	d := c.dirAt(path)
	for _, r := range c.all {
		if f := r.folderIn(r.Dir); f != nil && f.dir == d || r.open != nil && d != nil && r.open.DirID == d.id {
			held = append(held, *r.partition)
		}
	}
	return held
}

// Target returns the path of the directory that placement picks for a move of
// p, among those that take new replicas.
func (c *Core) Target(p assignment.Partition) (string, error) {
	d := c.place(p)
	if d == nil || d.cordoned || d.state != failure.Online {
		return "", errors.Wrap(errcode.KafkaStorageError, "every other directory is cordoned, full or offline")
	}
	return d.path, nil
}
