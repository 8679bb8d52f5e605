package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/layout"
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

// Discard sets a copy aside, if it is still the open one, so that its replica is
// missing.
func (c *Core) Discard(key assignment.Key, open *Copy, cause error) error {
	r := c.replicas[key]
	if r == nil || r.open != open {
		return cmp.Or(open.Handle.Err(), ErrNoReplica)
	}
	if err := open.Handle.Err(); err != nil {
		return err
	}
	for _, f := range c.loseCopy(r, fmt.Errorf("the host discarded its copy: %w (%w)", cause, errcode.KafkaStorageError)) {
		c.discard(f.dir, f.Copy, layout.Stray)
	}
	return nil
}

// AcceptLoss lets a waiting replica go on with an outdated or empty copy.
func (c *Core) AcceptLoss(key assignment.Key) error {
	r := c.replicas[key]
	switch {
	case r == nil:
		return c.Unavailable(key)
	case r.open != nil || r.wait == nil || errors.Is(r.wait, assignment.Unrecorded):
		return errors.Wrap(errcode.InvalidRequest, "the replica is not lost")
	case c.inSyncElsewhere(r.partition):
		return errors.Wrap(errcode.InvalidRequest, "another broker has an in-sync copy, so nothing need be lost")
	case errors.Is(r.wait, assignment.DirOffline), errors.Is(r.wait, assignment.MayBeThere):
		return errors.Wrap(errcode.InvalidRequest, "an offline directory may still have it: restore, replace or retire that first")
	}
	if i := slices.IndexFunc(r.partition.Replicas, func(id int32) bool { return c.hasCopy(r.partition, id) }); i >= 0 {
		return errors.Wrapf(errcode.InvalidRequest, "broker %d still has a copy, which this would erase: "+
			"hold an unclean election, or unregister that broker if it is gone for good", r.partition.Replicas[i])
	}
	r.LossAccepted = true
	c.touch(r)
	return nil
}

func (c *Core) inSyncElsewhere(p *assignment.Partition) bool {
	return slices.ContainsFunc(p.Replicas, func(id int32) bool {
		// Kafka keeps a replica eligible even when its directory is gone.
		return id != c.disks.Broker && p.InSync(id) || slices.Contains(p.Eligible, id) && c.hasCopy(p, id)
	})
}

// hasCopy reports whether another broker, fenced or not, has a copy on an online
// directory.
func (c *Core) hasCopy(p *assignment.Partition, id int32) bool {
	dir, _ := p.Dir(id)
	broker, registered := c.view.Broker(id)
	return id != c.disks.Broker && registered && dir.Online(broker.Dirs) && len(broker.Dirs) > 0
}
