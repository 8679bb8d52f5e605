package logdirs

import (
	"cmp"
	"sync"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/core"
)

// LogDir is a whole log directory, open for I/O that belongs to no one replica: a log or a store
// that its replicas share. It is safe for concurrent use.
//
// It ends for good when the directory goes offline, is retired or stops, and a directory that
// returns has a new one. A sync that fails in it for want of space takes the directory through a
// stall, so that every replica is opened and recovered again. No event keeps it for the host: take
// a [LogDir.Hold] for as long as files are open, and close them at [LogDir.Done].
type LogDir struct{ gated }

// Path returns the directory's path. Kafka refuses to start on a folder there that is no replica's.
func (d *LogDir) Path() string { return d.copy.Path }

// gated is the I/O of a [Replica] or a [LogDir].
type gated struct{ copy *core.Copy }

// Write runs io, which appends, truncates or syncs, if the directory admits a
// write. The node judges io's error, and takes the directory offline if the
// disk is at fault. So wrap that error with %w, if at all, and a raw fsync's with
// os.NewSyscallError. An error that it cannot judge has the disk probed.
//
// With one replica, a write that is synced inside io may be acknowledged if Write returns
// nil, which it does not if the directory went offline meanwhile. To replicate records, use
// [Replica.Append]. Write does not check for leadership, but a leader that is below
// min.insync.replicas refuses it. It allocates nothing and takes no lock.
//
// A call may take long. After Config.StallTimeout its replica hands over, if another can take it.
func (g gated) Write(io func() error) error { return g.do(core.Write, io) }

// Read is like Write for reading, which a full directory admits too.
func (g gated) Read(io func() error) error { return g.do(core.Read, io) }

// Reclaim is like Write for freeing space: deleting old segments, and
// the small checkpoints that go with that. A full directory admits it. The end of
// a move refuses it, as it does writes.
func (g gated) Reclaim(io func() error) error { return g.do(core.Reclaim, io) }

// Begin is Read, Reclaim or Write in two halves, for I/O that completes elsewhere.
func (g gated) Begin(access failure.Access) (Op, error) {
	op, err := g.copy.Begin([...]core.Use{failure.Read: core.Read, failure.Reclaim: core.Reclaim, failure.Write: core.Write}[min(access, failure.Write)])
	return Op{op}, err
}

// Op is an operation that has been admitted. End it exactly once, on any goroutine.
type Op struct{ op core.Op }

// End takes the operation's result, and returns what Write would have.
func (o Op) End(err error) error { return o.op.End(err) }

// FS returns the node's filesystem behind the directory's gate. A host that takes its files from
// here also runs on a test's fake disks, and a storage engine may use it on goroutines of its own,
// outside Read and Write. The node judges every error, and times every call. It refuses all once
// the directory is offline, and admits all until then, even after the end: an engine has to write
// as it closes. It stops working when the host has let go, and the node then closes what is still open.
func (g gated) FS() disk.FS { return g.copy.FS() }

// Hold keeps the node from renaming, reusing or unlocking the folder until release is called, for a
// host that closes its files some time after the end. It fails if that has come already.
// A hold that is never released holds up nothing else, and shows in [DirStatus].
func (g gated) Hold() (release func(), err error) {
	if err := g.Err(); err != nil || !g.copy.Hold() {
		return nil, g.Err()
	}
	return sync.OnceFunc(g.copy.Release), nil
}

// Err returns why it has ended, or nil.
func (g gated) Err() error { return g.copy.Err() }

// Done is closed when it has ended. Whoever has a hold then closes its files and releases that.
// Unlike an event, it also covers a [LogDir] whose node is closing, and the target of a move.
func (g gated) Done() <-chan struct{} { return g.copy.Done() }

// Reopen ends it, for an engine that has met an error from which it cannot go on. The node judges
// cause as it would an operation's error. Once the host has let go, and unless the disk has failed,
// the host gets new replicas to recover: one for a [Replica], and all of a [LogDir]'s after a stall.
// It does not wait, so the engine's own goroutines may call it.
func (g gated) Reopen(cause error) { g.copy.Reopen(cmp.Or(cause, errNoCause)) }

var errPanicked = errors.New("the operation panicked")

// do runs io as one operation, which ends even if io panics and the host recovers.
func (g gated) do(use core.Use, io func() error) error {
	op, err := g.copy.Begin(use)
	if err != nil {
		return err
	}
	returned := false
	defer func() {
		if !returned {
			_ = op.End(errPanicked) // The caller gets the panic.
		}
	}()
	err = io()
	returned = true
	return op.End(err)
}
