package logdirs

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/internal/core"
)

// Replica is this node's copy of a partition, open for I/O. It is safe for
// concurrent use.
//
// Once it has gone offline or been removed it refuses everything for good. A
// copy that comes back, or has moved, is a new Replica.
type Replica struct {
	node      *Node
	copy      *core.Copy
	budget    *space.Budget
	partition atomic.Pointer[assignment.Partition]
	// log is the host's, from Attach on.
	log atomic.Pointer[Log]
}

// Path returns the folder in which the host keeps the replica's files. The node
// makes and removes the folder, and owns partition.metadata and logdirs.* in it.
func (r *Replica) Path() string { return r.copy.Path }

// Dir returns the log directory that holds the folder.
func (r *Replica) Dir() string { return r.copy.Dir }

// Partition returns the partition's latest metadata, which may be ahead of the
// events that the host has seen.
func (r *Replica) Partition() assignment.Partition { return *r.partition.Load() }

// Write runs io, which appends, truncates or syncs, if the directory admits a
// write. The node judges io's error, and takes the directory offline if the
// disk is at fault. So wrap that error with %w, if at all, and a raw fsync's with
// os.NewSyscallError.
//
// With one replica, a write that is synced inside io may be acknowledged if Write returns
// nil, which it does not if the directory went offline meanwhile. To replicate records, use
// [Replica.Append]. Write does not check for leadership, but a leader that is below
// min.insync.replicas refuses it. It allocates nothing and takes no lock.
//
// One call that lasts Config.StallTimeout stalls the directory. So split long
// work, and do not wait for the network inside io.
func (r *Replica) Write(io func() error) error { return r.do(core.Write, io) }

// Read is like [Replica.Write] for reading, which a full directory admits too.
func (r *Replica) Read(io func() error) error { return r.do(core.Read, io) }

// Reclaim is like [Replica.Write] for freeing space: deleting old segments, and
// the small checkpoints that go with that. A full directory admits it. The end of
// a move refuses it, as it does writes.
func (r *Replica) Reclaim(io func() error) error { return r.do(core.Reclaim, io) }

var errPanicked = errors.New("the operation panicked")

// do runs io as one operation, which ends even if io panics and the host recovers.
func (r *Replica) do(use core.Use, io func() error) error {
	op, err := r.copy.Begin(use)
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

// Discard sets aside a copy whose records the host has found corrupt. The replica
// ends at once, and leaves the ISR and its leadership. The host gets [Offline]
// with cause, and [Created] once another broker leads and can fill a new copy. A
// sole in-sync copy waits for an unclean election or [Node.AcceptLoss].
//
// It returns nil once the folder is durably set aside. If ctx ends or the
// directory goes offline meanwhile, the node keeps at it for as long as it runs. A
// Replica that had ended already is left as it is, and gives its error.
func (r *Replica) Discard(ctx context.Context, cause error) error {
	p, n := r.Partition(), r.node
	err := n.await(ctx, func(done func(error)) { n.core.Discard(p.Key, r.copy, cmp.Or(cause, errNoCause), done) })
	return errors.WithMessagef(err, "discard %s", p.Name())
}

var errNoCause = errors.New("no cause given")

// Err returns why the replica has ended, or nil.
func (r *Replica) Err() error { return r.copy.Err() }

// Acquire takes n bytes from the directory's budget for pending writes, which
// bounds the memory that a slow disk can tie up. Call it before buffering a
// record, and release the grant when the record is written or dropped.
//
// While Config.BufferMemory is spent, callers wait in order. One that has waited
// Config.MaxBlock gets a *[space.TimeoutError], and all wake with an error when
// the directory goes offline. More than the whole budget is refused at once.
func (r *Replica) Acquire(ctx context.Context, n int64) (space.Grant, error) {
	if err := r.Err(); err != nil {
		return space.Grant{}, err
	}
	return r.budget.Acquire(ctx, n)
}
