package core

import (
	"io/fs"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/failure"
)

var errLetGo = errors.Wrap(fs.ErrClosed, "the host has let go of the folder")

// FS returns the filesystem behind the copy's gate, for a storage engine that does its own I/O.
//
// It admits every operation while the directory is not offline, until the host lets go. An engine
// cannot put off a compaction because its partition takes no records, and has to write as it closes.
func (c *Copy) FS() disk.FS {
	return &gatedFS{fs: c.signs.fs, gate: c.signs.gate, owner: c}
}

// mayCreate keeps an engine from making a new store on a bare mount point, where it would look
// like an empty one. Only a name in the directory itself needs that: any deeper has no parent there.
func (g *gatedFS) mayCreate(name string) error {
	if g.owner == nil || filepath.Dir(filepath.Clean(name)) != g.owner.Dir {
		return nil
	}
	return checkID(layout.Dir{FS: g, Path: g.owner.Dir, ID: g.owner.DirID}, nil)
}

// passEngine runs one operation of [Copy.FS]. The engine gets its error as it is, since it expects
// some, unless the directory has gone offline.
func (c *Copy) passEngine(io func() error) error {
	if !c.Hold() {
		return errLetGo
	}
	defer c.Release()
	op, err := c.signs.engines.Begin(failure.Read)
	if err != nil {
		return err
	}
	c.signs.raise(&c.signs.watched)
	c.mark(changed)
	err = io()
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
		c.mark(doubted)
		c.signs.count(err)
		verdict := c.signs.gate.Report(err)
		if verdict > failure.Suspect {
			c.mark(interrupted)
		}
		if verdict == failure.Unsynced {
			c.End(err)
		}
	}
	if refusal := op.End(nil); err == nil {
		return refusal
	}
	return err
}
