package core

import (
	"fmt"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/metaprops"
)

// inspect reads a directory's identity. Only the operator's call formats.
func (c *Core) inspect(d *dir) {
	var meta metaprops.Dir
	var err error
	format := d.request != nil && d.request.adding
	if format && d.request.replaces != nil {
		passLock(d.request.replaces, d) // the new disk may be the old one, wiped
	}
	identity, random := c.identity, c.cfg.Random
	c.run(d, func(gated layout.Dir) {
		meta = metaprops.Load(gated.FS, gated.Path)
		if format && meta.State == metaprops.Unformatted {
			d.unlock()
			_, err = metaprops.Format(gated.FS, metaprops.FormatOptions{
				Paths: []string{gated.Path}, ClusterID: *identity.ClusterID, NodeID: *identity.NodeID, Random: random,
			})
			meta = metaprops.Load(gated.FS, gated.Path)
		}
	}, func() {
		d.meta, d.phase = meta, inspected
		if err != nil {
			c.setback(d, err)
		}
	})
}

// admit checks a directory against those already accepted.
func (c *Core) admit(d *dir) {
	if err := c.misfit(d); err != nil {
		c.setback(d, err)
		return
	}
	d.id, d.phase = d.meta.Props.DirectoryID, mounting
	if d.stalled {
		d.phase = probation
	}
}

func (c *Core) misfit(d *dir) error {
	var metas []metaprops.Dir
	for _, other := range c.dirs {
		switch {
		case other == d || other.dropped || other.id.Reserved():
		case other.path == d.path && other.id == d.meta.Props.DirectoryID:
			return errors.Errorf("%s still holds directory %s: restore it instead", d.path, other.id)
		case other.path != d.path:
			props := metaprops.Properties{Version: 1, ClusterID: c.identity.ClusterID, NodeID: c.identity.NodeID, DirectoryID: other.id}
			metas = append(metas, metaprops.Dir{Path: other.path, State: metaprops.Formatted, Props: props})
		}
	}
	_, problems := metaprops.Verify(append(metas, d.meta), c.identity)
	if i := slices.IndexFunc(problems, func(p metaprops.Problem) bool { return p.Path == d.path }); i >= 0 {
		return advise(d, problems[i])
	}
	return sameID(d.id, d.meta.Props.DirectoryID)
}

// advise adds the remedy to the problem of a blank directory.
func advise(d *dir, problem error) error {
	if d.meta.State != metaprops.Unformatted {
		return problem
	}
	return fmt.Errorf("%w; mount its disk or, if that is new, format it: with FormatOnce on a new node, with ReplaceDir on a running one", problem)
}

// sameID accepts any ID for a directory whose ID is not known yet.
func sameID(want, got dirid.ID) error {
	if want.Reserved() || want == got {
		return nil
	}
	return errors.Errorf("directory.id was %s and is now %s: another disk is mounted there", want, got)
}

// mount locks a directory, proves that it can be written and lists its replicas.
func (c *Core) mount(d *dir) {
	m := mounter{dir: d, cfg: &c.cfg, meta: d.meta, data: d.data}
	var err error
	c.run(d, func(gated layout.Dir) { err = m.run(gated) }, func() {
		if m.meta.State == metaprops.Formatted {
			d.id, d.meta = m.meta.Props.DirectoryID, m.meta
		}
		if errors.Is(err, disk.ErrLocked) && d.request == nil && !d.vital {
			c.awaitLock(d, err)
			return
		}
		if err != nil {
			c.setback(d, err)
			return
		}
		d.phase, d.cause, d.stalled = serving, nil, false
		d.prober = nil // the ID may be new
		c.probed(d, &m.probe, false)
		d.state, _ = d.gate.State()
		if d.state == failure.Full {
			c.wentFull(d)
		}
		c.watchdog.Cancel(d.id)
		c.disks.Retired = slices.DeleteFunc(c.disks.Retired, func(id dirid.ID) bool { return id == d.id })
		if d.data && c.life != nil {
			c.life.Online(d.id, d.cordoned)
		}
		if d.request != nil && d.request.replaces != nil {
			c.retire(d.request.replaces)
		}
		c.scanned(d, m.found)
		c.reply(d, nil)
		c.dirChanged(d)
	})
}

// awaitLock has a directory try again at each probe. The holder is often this
// broker's last process, which a stuck write keeps from letting go.
func (c *Core) awaitLock(d *dir, err error) {
	known := d.locked()
	d.lockedOut, d.cause = true, fmt.Errorf("%w: %w", failure.ErrOffline, err)
	if !known {
		c.dirChanged(d)
	}
}

// mounter is the task that mounts a directory.
type mounter struct {
	dir   *dir // for its lock only
	cfg   *Config
	data  bool
	meta  metaprops.Dir
	probe probe
	found []layout.Copy
}

func (m *mounter) run(d layout.Dir) error {
	m.dir.unlock()
	err := m.makingRoom(d, func() (err error) {
		m.dir.lock, err = d.FS.Lock(m.dir.lockPath())
		return err
	})
	if err != nil {
		return err
	}
	if d.ID.Reserved() {
		if err := m.makingRoom(d, func() error { return m.addID(d.FS) }); err != nil {
			return errors.WithMessage(err, "add a directory.id")
		}
		d.ID = m.meta.Props.DirectoryID
	}
	m.probe = probe{write: true, classify: m.cfg.Classify}
	if m.probe.run(d); m.probe.err != nil && !outOfSpace(m.cfg.Classify(m.probe.err)) {
		return m.probe.err
	}
	if !m.data {
		return nil
	}
	// Left there, it would make Kafka skip recovery after this process's crash.
	if err := layout.RemoveCleanShutdown(d); err != nil && !outOfSpace(m.cfg.Classify(err)) {
		return err
	}
	m.found, err = m.cfg.Layout.Scan(d)
	return err
}

// addID gives an ID to a directory from before Kafka 3.7. It reads the file
// again, because until now nothing kept others from doing the same.
func (m *mounter) addID(fsys disk.FS) error {
	meta := metaprops.Load(fsys, m.meta.Path)
	if meta.State != metaprops.Formatted {
		return meta.Err
	}
	if meta.Props.DirectoryID.Reserved() {
		id, err := dirid.New(m.cfg.Random)
		if err != nil {
			return err
		}
		if meta, err = metaprops.AddID(fsys, meta, id); err != nil {
			return err
		}
	}
	m.meta = meta
	return nil
}

// makingRoom tries again without the reserve if the disk is full.
func (m *mounter) makingRoom(d layout.Dir, try func() error) error {
	err := try()
	if err != nil && outOfSpace(m.cfg.Classify(err)) && space.Unreserve(d.FS, d.Path) == nil {
		return try()
	}
	return err
}

func outOfSpace(v failure.Verdict) bool { return v == failure.NoSpace || v == failure.Unsynced }
