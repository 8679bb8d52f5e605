package core

import (
	"cmp"
	"path/filepath"
	"sync/atomic"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/replication"
)

// Copy is a replica's folder, open for the host's I/O. Unlike the rest of the package it
// is safe for concurrent use, and its methods never wait for the core.
type Copy struct {
	// Path is the folder's, and Dir and DirID are its directory's. No field changes.
	Path  string
	Dir   string
	DirID dirid.ID
	// Clean says that the copy needs no recovery: it is empty, or was left so by a clean stop.
	Clean bool
	// Log is closed from the start for the target of a move.
	Log *replication.Log

	handle *failure.Handle
	signs  *signs
	marks  atomic.Uint32
}

// mark is something that has happened to an open copy.
type mark uint32

const (
	// reopened means that the replica had a copy open before, in this process.
	reopened mark = 1 << iota
	// changed means that an operation other than a read has begun.
	changed
	// interrupted means that such an operation has failed, perhaps halfway.
	interrupted
	// recovered means that the host has put the copy in order, as its log or a write shows.
	recovered
	// unrepaired means that recovering or truncating has failed.
	unrepaired
	// doubted means that an operation has failed since the core last checked for the folder.
	doubted
)

func (c *Copy) has(m mark) bool { return mark(c.marks.Load())&m == m }

// mark loads first, which keeps the cache line shared while nothing is new.
func (c *Copy) mark(m mark) {
	if !c.has(m) {
		c.marks.Or(uint32(m))
	}
}

func (c *Copy) takeDoubt() bool { return mark(c.marks.And(^uint32(doubted)))&doubted != 0 }

// signs is what the host's I/O in one directory leaves for the core to find. A
// directory gets new ones with each gate.
type signs struct {
	gate *failure.Gate
	// wrote means that a write has reached the disk since the last probe.
	wrote atomic.Bool
	// acted means that records have been changed since the controller's present term began.
	acted atomic.Bool
	// ended means that an error has ended a copy, although its directory still serves.
	ended atomic.Bool
}

// take clears a sign, and reports whether it was set.
func take(sign *atomic.Bool) bool { return sign.Load() && sign.Swap(false) }

func (d *Dir) open(name string) *Copy {
	return &Copy{Path: filepath.Join(d.path, name), Dir: d.path, DirID: d.id, handle: d.gate.Open(), signs: d.signs}
}

// Err returns why the copy has ended, or nil.
func (c *Copy) Err() error { return c.handle.Err() }

// Use is what an operation does to a copy.
type Use uint8

const (
	// Read, Reclaim and Write are the host's own operations, as in [failure.Access].
	Read Use = iota
	Reclaim
	Write
	// The rest are those that the copy's log asks for. If one fails, nobody knows what the
	// copy holds, so it ends and is opened again to be recovered.

	// Append adds records without syncing them, as leader or follower.
	Append
	// Recover and Truncate are admitted by a full directory.
	Recover
	Truncate
	// Sync makes appended records durable, which is admitted for as long as reading is.
	Sync
)

var accessOf = [...]failure.Access{
	Read: failure.Read, Reclaim: failure.Reclaim, Write: failure.Write,
	Append: failure.Write, Recover: failure.Reclaim, Truncate: failure.Reclaim, Sync: failure.Read,
}

// Op is an admitted operation. End it exactly once.
type Op struct {
	copy *Copy
	op   failure.Op
	use  Use
}

// Begin admits an operation, or says why not.
func (c *Copy) Begin(use Use) (Op, error) {
	op, err := c.handle.Begin(accessOf[use])
	if err == nil && use != Read && use != Sync {
		c.mark(changed)
	}
	if err == nil && (use == Write || use == Append || use == Truncate) && !c.signs.acted.Load() {
		c.signs.acted.Store(true)
		c.signs.gate.Notify()
	}
	return Op{c, op, use}, err
}

// End takes the operation's result, and returns the one to act on.
func (o Op) End(err error) error {
	c := o.copy
	if err != nil {
		return o.fail(err)
	}
	if o.use == Write {
		c.mark(recovered)
	}
	// An append goes no further than the page cache, so it says nothing of the disk.
	if (o.use == Write || o.use == Sync) && !c.signs.wrote.Load() {
		c.signs.wrote.Store(true)
	}
	return o.op.End(nil)
}

func (o Op) fail(err error) error {
	c := o.copy
	// The marks come first, because the gate has the core look at them.
	c.mark(doubted)
	if o.use != Read {
		c.mark(interrupted)
	}
	if o.use == Recover || o.use == Truncate {
		c.mark(unrepaired)
	}
	err = o.op.End(err)
	if o.use >= Append || c.Err() != nil {
		c.End(err)
	}
	return err
}

// End ends the copy from the host's side, and has the core open it again.
func (c *Copy) End(cause error) {
	c.close(cmp.Or[error](c.Err(), marked{errors.WithMessage(cause, "the log has to be recovered"), errcode.KafkaStorageError}))
	if state, _ := c.signs.gate.State(); !state.Offline() {
		c.signs.ended.Store(true)
		c.signs.gate.Notify()
	}
}

func (c *Copy) close(cause error) {
	c.handle.Close(cause)
	c.Log.Close(c.Err())
}
