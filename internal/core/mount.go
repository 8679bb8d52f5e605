package core

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/journal"
	"github.com/logdirs/logdirs/internal/roster"
	"github.com/logdirs/logdirs/metaprops"
)

const unusableFile = "the node cannot use one of its own files, and starts that afresh"

// inspect reads a directory's identity. Only the operator's call formats.
func (c *Core) inspect(d *Dir) {
	var meta metaprops.Dir
	var mark heartbeat.Mark
	var copied dirRoster
	var err, warning error
	format := d.beingAdded()
	if format && d.request.kind == replaceDir {
		passLock(d.request.replaces, d) // The new disk may be the old one, wiped.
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
		if err == nil && meta.State == metaprops.Formatted {
			mark, err = journal.ReadMark(gated.FS, gated.Path)
			if pathErr := new(fs.PathError); errors.As(err, &pathErr) && c.cfg.Classify(err) == failure.Suspect {
				err = nil // It counts as missing, and the mount sets it aside.
			}
		}
		if err == nil && meta.State == metaprops.Formatted {
			copied, warning, err = c.readRoster(gated)
		}
	}, func() {
		d.roster = copied
		if warning != nil {
			c.cfg.Host.Warn(unusableFile, warning)
		}
		if sameID(d.id, meta.Props.DirectoryID) == nil && mark.Offset >= d.journal.mark.Offset {
			d.journal.mark = mark
		}
		d.meta, d.phase = meta, inspected
		if err != nil {
			c.turnAway(d, err)
		}
	})
}

// admit checks a directory against those already accepted.
func (c *Core) admit(d *Dir) {
	err := c.misfit(d)
	if err != nil && d.id.Reserved() {
		d.journal.mark = heartbeat.Mark{} // It is not this broker's disk.
	} else if err == nil {
		c.learn(d.roster.found)
		err = cmp.Or(c.displaced(d), c.checkLateMark(d))
	}
	if err != nil {
		c.turnAway(d, err)
		return
	}
	d.id, d.phase = d.meta.Props.DirectoryID, d.admitTo
	c.applyRoster()
}

// misfit says why a directory does not belong with the others, or returns nil.
func (c *Core) misfit(d *Dir) error {
	var metas []metaprops.Dir
	for _, other := range c.dirs {
		switch {
		case other == d || other.phase == leaving || other.id.Reserved():
		case other.path == d.path && other.id == d.meta.Props.DirectoryID:
			return errors.Errorf("%s still holds directory %s: restore it instead", d.path, other.id)
		case other.path != d.path:
			props := metaprops.Properties{Version: 1, ClusterID: c.identity.ClusterID, NodeID: c.identity.NodeID, DirectoryID: other.id}
			metas = append(metas, metaprops.Dir{Path: other.path, State: metaprops.Formatted, Props: props})
		}
	}
	_, problems := metaprops.Verify(append(metas, d.meta), c.identity)
	if err := problemOf(d, problems); err != nil {
		return err
	}
	return sameID(d.id, d.meta.Props.DirectoryID)
}

// problemOf returns a directory's problem, or nil. For a blank one it adds the remedy.
func problemOf(d *Dir, problems []metaprops.Problem) error {
	i := slices.IndexFunc(problems, func(p metaprops.Problem) bool { return p.Path == d.path })
	switch {
	case i < 0:
		return nil
	case d.meta.State != metaprops.Unformatted:
		return problems[i]
	}
	return fmt.Errorf("%w; mount its disk or, if that is new, format it: with FormatOnce on a new node, with ReplaceDir on a running one", problems[i])
}

// sameID accepts any ID for a directory whose ID is not known yet.
func sameID(want, got dirid.ID) error {
	if want.Reserved() || want == got {
		return nil
	}
	return errors.Errorf("directory.id was %s and is now %s: another disk is mounted there", want, got)
}

// mount locks a directory, proves that it can be written and lists its replicas.
func (c *Core) mount(d *Dir) {
	m := mounter{dir: d, cfg: &c.cfg, meta: d.meta, role: d.role, first: !d.served, enlist: c.enlisting(d)}
	var err error
	c.run(d, func(gated layout.Dir) {
		err = m.run(gated)
		if err == nil && m.enlist != nil {
			m.roster = m.enlist(m.meta.Props.DirectoryID)
			_ = m.roster.Write(gated.FS, gated.Path) // The gate has judged an error, and the write is repeated in service.
		}
	}, func() {
		if m.meta.State == metaprops.Formatted {
			d.id, d.meta = m.meta.Props.DirectoryID, m.meta
		}
		switch {
		case err == nil:
			c.enterService(d, &m)
		case errors.Is(err, disk.ErrLocked) && d.request == nil && !d.is(holdsMetadata):
			c.awaitLock(d, err)
		default:
			c.turnAway(d, err)
		}
	})
}

// enterService takes the findings of a mount that has succeeded.
func (c *Core) enterService(d *Dir, m *mounter) {
	d.phase, d.cause, d.served = serving, nil, true
	d.prober = nil // The mount may have given the directory its first ID.
	d.state = failure.Online
	c.probed(d, &m.probe)
	if state, _ := d.gate.State(); state == failure.Full {
		d.state = state
		c.wentFull(d)
	}
	if d.request != nil && d.request.kind == replaceDir {
		c.retire(d.request.replaces)
	}
	if d.is(holdsReplicas) {
		d.whole = d.open("")
		c.monitor.Serve(d.entry(), d.gate)
	}
	for _, cause := range m.setAside {
		c.cfg.Host.Warn(unusableFile, cause)
	}
	d.lastRun = m.lastRun
	c.scanned(d, m.found)
	c.reply(d, nil)
	c.dirChanged(d)
	c.learn(m.roster)
	c.applyRoster()
}

// mounter is the task that mounts a directory.
type mounter struct {
	dir *Dir // The task touches only its lock and its resolved path.
	cfg *Config
	// first means that the directory has not served in this process.
	first   bool
	role    role
	meta    metaprops.Dir
	probe   probe
	found   []layout.Copy
	lastRun lastRun
	// setAside says which of the node's own files were unusable, and why.
	setAside []error
	// enlist, if set, makes the roster for a directory that is being added.
	enlist func(dirid.ID) roster.Roster
	roster roster.Roster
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
	m.setAside, err = m.setAsideUnusable(d)
	if err != nil {
		return err
	}
	m.probe = probe{classify: m.cfg.Classify}
	m.probe.run(d)
	if m.probe.err != nil && !outOfSpace(m.cfg.Classify(m.probe.err)) {
		return m.probe.err
	}
	if m.role&holdsReplicas == 0 {
		return nil
	}
	// If Kafka's marker stayed, it would make Kafka skip recovery after this process's crash.
	if err := layout.RemoveCleanShutdown(d); err != nil && !outOfSpace(m.cfg.Classify(err)) {
		return err
	}
	if err := m.readLastRun(d); err != nil {
		return err
	}
	if _, isOS := m.cfg.FS.(disk.OS); isOS {
		if resolved, err := filepath.EvalSymlinks(d.Path); err == nil {
			m.dir.resolved.Store(&resolved)
		}
	}
	m.found, err = scan(m.cfg, d)
	if err != nil || m.lastRun.note != nil && !m.lastRun.note.Doubtful && m.first {
		return err
	}
	// A sync may have failed here, in this process or the last, since the machine started.
	return dropTree(d.FS, d.Path)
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
		meta, err = metaprops.AddID(fsys, meta, id)
		if err != nil {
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
