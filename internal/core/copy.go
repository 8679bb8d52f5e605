package core

import (
	"path/filepath"
	"sync/atomic"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/failure"
)

// Copy is a replica's folder, open for the host's I/O. Unlike the rest of the package it
// is safe for concurrent use, and its methods never wait for the core.
type Copy struct {
	// Path is the folder's, and Dir and DirID are its directory's. They never change.
	Path  string
	Dir   string
	DirID dirid.ID

	handle *failure.Handle
	signs  *signs
	// doubted is set by an error which could mean that the folder is gone.
	doubted atomic.Bool
}

// signs is what the host's I/O in one directory leaves for the core to find. A
// directory gets new ones with each gate.
type signs struct {
	gate *failure.Gate
	// wrote means that a write has succeeded since the last probe.
	wrote atomic.Bool
	// ended means that an error has ended a copy, although its directory still serves.
	ended atomic.Bool
}

// take clears a sign, and reports whether it was set. Loading first keeps the cache line
// shared while nothing happens.
func take(sign *atomic.Bool) bool { return sign.Load() && sign.Swap(false) }

func (d *Dir) open(name string) *Copy {
	return &Copy{Path: filepath.Join(d.path, name), Dir: d.path, DirID: d.id, handle: d.gate.Open(), signs: d.signs}
}

// Err returns why the copy has ended, or nil.
func (c *Copy) Err() error { return c.handle.Err() }

// Op is an admitted operation. End it exactly once.
type Op struct {
	copy   *Copy
	op     failure.Op
	access failure.Access
}

// Begin admits an operation, or says why not.
func (c *Copy) Begin(access failure.Access) (Op, error) {
	op, err := c.handle.Begin(access)
	return Op{c, op, access}, err
}

// End takes the operation's result, and returns the one to act on.
func (o Op) End(err error) error {
	if err == nil {
		o.copy.succeeded(o.access)
		return o.op.End(nil)
	}
	return o.copy.checkEnded(o.op.End(o.copy.doubt(err)))
}

// Do runs io as one operation. It leaves nothing admitted if io panics.
func (c *Copy) Do(access failure.Access, io func() error) error {
	failed := false
	err := c.handle.Do(access, func() error {
		if err := io(); err != nil {
			failed = true
			return c.doubt(err)
		}
		c.succeeded(access)
		return nil
	})
	if failed {
		return c.checkEnded(err)
	}
	return err
}

func (c *Copy) succeeded(access failure.Access) {
	if access == failure.Write && !c.signs.wrote.Load() {
		c.signs.wrote.Store(true)
	}
}

// doubt marks the copy before the gate sees the error and has the core look at it.
func (c *Copy) doubt(err error) error {
	if c.signs.gate.Classify(err) == failure.Suspect {
		c.doubted.Store(true)
	}
	return err
}

// checkEnded tells the core if a failed operation has ended the copy, as a sync that
// failed for want of space does.
func (c *Copy) checkEnded(err error) error {
	if state, _ := c.signs.gate.State(); !state.Offline() && c.Err() != nil {
		c.signs.ended.Store(true)
		c.signs.gate.Notify()
	}
	return err
}
