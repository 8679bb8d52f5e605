package core

import (
	"cmp"
	"path/filepath"
	"sync/atomic"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/replication"
)

// Copy is a replica's folder or a whole directory, open for the host's I/O. Unlike the rest of
// the package it is safe for concurrent use, and its methods never wait for the core.
type Copy struct {
	// Path is the folder's, and Dir and DirID are its directory's. No field changes.
	Path  string
	Dir   string
	DirID dirid.ID
	// Clean says that the copy needs no recovery: it is empty, or was left so by a clean stop.
	Clean bool
	// Committed is the high watermark that a clean stop saved for the copy, or zero.
	Committed int64
	// Log is closed from the start for the target of a move, and nil for a whole directory.
	Log *replication.Log

	handle *failure.Handle
	signs  *signs
	marks  atomic.Uint32
	// holds counts the host's, and one of the core's until the copy has ended. Zero is final.
	holds atomic.Int32
	// done is nil until the host asks for it, and alreadyDone once the copy has ended.
	done atomic.Pointer[chan struct{}]
	// files is nil until the host opens one through FS.
	files atomic.Pointer[openFiles]
}

var alreadyDone = func() chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()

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
	fs   disk.FS
	// engines admits the operations of every copy's FS.
	engines *failure.Handle
	// errors is the directory's.
	errors *errorCount
	// watched means that the core is looking at the ages of operations.
	watched atomic.Bool
	// acted means that records have been changed since the controller's present term began.
	acted atomic.Bool
	// ended means that an error has ended a copy, although its directory still serves.
	ended atomic.Bool
}

// errorCount counts the host's operations that have failed in a directory, for other than
// harmless reasons.
type errorCount struct {
	total atomic.Int64
	last  atomic.Pointer[error]
}

// take clears a sign, and reports whether it was set.
func take(sign *atomic.Bool) bool { return sign.Load() && sign.Swap(false) }

func (d *Dir) open(name string) *Copy {
	c := &Copy{Path: filepath.Join(d.path, name), Dir: d.path, DirID: d.id, handle: d.gate.Open(), signs: d.signs}
	c.holds.Store(1)
	return c
}

// Hold keeps the core's hands off the folder until [Copy.Release], even after the copy has
// ended. It reports false if that comes too late.
func (c *Copy) Hold() bool {
	for n := c.holds.Load(); n > 0; n = c.holds.Load() {
		if c.holds.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// Release ends a hold.
func (c *Copy) Release() {
	if c.drop() {
		c.signs.gate.Notify()
	}
}

// InHand reports whether the host has yet to let go of a copy that has ended.
func (c *Copy) InHand() bool { return c.holds.Load() > 0 || !c.handle.Idle() }

// drop ends a hold, and reports whether it was the last.
func (c *Copy) drop() bool {
	if c.holds.Add(-1) != 0 {
		return false
	}
	if files := c.files.Load(); files != nil {
		files.closeForgotten()
	}
	return true
}

// watermark returns the high watermark to save for the copy.
func (c *Copy) watermark() int64 {
	if reach := c.Log.Offsets(); reach != (replication.Offsets{}) || c.has(changed) {
		return reach.Committed
	}
	return c.Committed // The host never attached its log.
}

// Err returns why the copy has ended, or nil.
func (c *Copy) Err() error { return c.handle.Err() }

// Done is closed soon after the copy has ended.
func (c *Copy) Done() <-chan struct{} {
	if c.done.Load() == nil {
		c.done.CompareAndSwap(nil, new(make(chan struct{})))
	}
	return *c.done.Load()
}

// Use is what an operation does to a copy.
type Use uint8

// Read, Reclaim and Write are the host's own operations, as in [failure.Access].
const (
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
	if err != nil {
		return Op{}, err
	}
	c.signs.raise(&c.signs.watched)
	if use != Read && use != Sync {
		c.mark(changed)
	}
	if use == Write || use == Append || use == Truncate {
		c.signs.raise(&c.signs.acted)
	}
	return Op{c, op, use}, nil
}

// raise sets a sign, and asks for a step if it was not set.
func (s *signs) raise(sign *atomic.Bool) {
	if !sign.Load() {
		sign.Store(true)
		s.gate.Notify()
	}
}

// End takes the operation's result, and returns the one to act on.
func (o Op) End(err error) error {
	c := o.copy
	if err != nil {
		return o.fail(err)
	}
	if o.use == Write || o.use == Recover {
		c.mark(recovered)
	}
	return o.op.End(nil)
}

func (o Op) fail(err error) error {
	c := o.copy
	// The marks come first, because the gate has the core look at them.
	c.mark(doubted)
	if o.use != Read || c.signs.gate.Classify(err) == failure.Unsynced {
		c.mark(interrupted)
	}
	if o.use == Recover || o.use == Truncate {
		c.mark(unrepaired)
	}
	cause := err
	err = o.op.End(err)
	c.signs.count(cause)
	if o.use >= Append || c.Err() != nil {
		c.End(err)
	}
	return err
}

func (s *signs) count(err error) {
	if s.gate.Classify(err) != failure.Harmless {
		s.errors.last.Store(&err)
		s.errors.total.Add(1)
	}
}

// Reopen is like End, for a host that may have left a change half made.
func (c *Copy) Reopen(cause error) {
	c.mark(doubted | interrupted)
	c.signs.gate.Report(cause)
	c.End(cause)
}

// End ends the copy from the host's side, and has the core open it again.
func (c *Copy) End(cause error) {
	if c.Log == nil {
		// Any replica may have had records in what was lost, so the directory starts afresh.
		c.signs.gate.Degrade(failure.Stalled, cause)
		return
	}
	c.close(cmp.Or[error](c.Err(), marked{errors.WithMessage(cause, "the log has to be recovered"), errcode.KafkaStorageError}))
	if state, _ := c.signs.gate.State(); !state.Offline() {
		c.signs.ended.Store(true)
		c.signs.gate.Notify()
	}
}

func (c *Copy) close(cause error) {
	c.handle.Close(cause)
	if c.Log != nil {
		c.Log.Close(c.Err())
	}
	if done := c.done.Swap(&alreadyDone); done != nil && done != &alreadyDone {
		close(*done)
	}
}
