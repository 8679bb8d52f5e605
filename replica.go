package logdirs

import (
	"cmp"
	"context"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/core"
	"github.com/logdirs/logdirs/replication"
)

// Replica is this node's copy of a partition, open for I/O. It is safe for
// concurrent use.
//
// Once it has gone offline or been removed it refuses everything for good. A
// copy that comes back, or has moved, is a new Replica. The node leaves the folder as it is until
// the host has let go: its operations have returned, OnEvent has returned from the event that ends
// the replica, and each [Replica.Hold] is released.
type Replica struct {
	node *Node
	gated
	dir       *LogDir
	budget    *space.Budget
	partition atomic.Pointer[assignment.Partition]
	// awaited says whether the node holds the folder until OnEvent has been told of the end.
	awaited atomic.Bool
	// log is the host's, from Attach on.
	log atomic.Pointer[Log]
	// settled is what [CopyFiles] remembers from its last call, on the target of a move.
	settled map[string]fs.FileInfo
}

// Path returns the folder in which the host keeps the replica's files. The node
// makes and removes the folder, and owns partition.metadata and logdirs.* in it.
func (r *Replica) Path() string { return r.copy.Path }

// Dir returns the log directory that holds the folder.
func (r *Replica) Dir() string { return r.copy.Dir }

// Partition returns the partition's latest metadata, which may be ahead of the
// events that the host has seen.
func (r *Replica) Partition() assignment.Partition { return *r.partition.Load() }

// LogDir returns the directory that holds the folder, for what its replicas share.
func (r *Replica) LogDir() *LogDir { return r.dir }

// Size measures the host's files in the folder, as one [Replica.Read].
func (r *Replica) Size() (bytes int64, err error) {
	err = r.Read(func() (err error) {
		bytes, err = core.TreeSize(r.node.cfg.FS, r.Path())
		return err
	})
	return bytes, err
}

// Recover runs io, which opens the host's files and puts them in order. It may take long, and a full
// directory admits it. If it fails the replica ends, and the host gets another in an [Opened] event
// within a probe interval. If the error wraps errcode.CorruptMessage, the copy is discarded instead.
func (r *Replica) Recover(io func() error) error {
	var corrupt error
	err := r.do(core.Recover, func() error {
		err := io()
		if errors.Is(err, errcode.CorruptMessage) {
			corrupt, err = err, nil // The disk is not at fault.
		}
		return err
	})
	if err != nil {
		r.copy.End(err)
	} else if corrupt != nil {
		// The host may hold the folder, so this does not wait until it is set aside.
		err = cmp.Or(r.node.do(func() error { r.discard(corrupt, func(error) {}); return nil }), corrupt)
	}
	return errors.WithMessagef(err, "recover %s", r.Partition().Name())
}

// Discard sets aside a copy whose records the host has found corrupt. The replica
// ends at once, and leaves the ISR and its leadership. The host gets [Offline]
// with cause, and [Created] once another broker leads and can fill a new copy. A
// sole in-sync copy waits for an unclean election or [Node.AcceptLoss].
//
// It returns nil once the folder is durably set aside, for which the host has to let go of it. If it
// has not within a second, as when Discard is called inside Read, the error wraps cause. After that, or
// if ctx ends or the directory goes offline, the node keeps at it for as long as it runs. A Replica
// that had ended already is left as it is, and gives its error.
func (r *Replica) Discard(ctx context.Context, cause error) error {
	if r.node.delivering.Load() == r {
		// If OnEvent is the caller, it cannot hear of the end before this returns. Only that it
		// stays where it is tells it from a caller on another goroutine.
		defer time.AfterFunc(callerPatience, func() {
			if r.node.delivering.Load() == r {
				r.told()
			}
		}).Stop()
	}
	cause = cmp.Or(cause, errNoCause)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(time.Second, func() {
		if r.copy.InHand() {
			cancel(errors.WithMessage(cause, "it will be set aside once the host has let go of it"))
		}
	}).Stop()
	err := r.node.await(ctx, func(done func(error)) { r.discard(cause, done) })
	return errors.WithMessagef(err, "discard %s", r.Partition().Name())
}

// callerPatience is how long Discard lets OnEvent go on with an event about the same replica.
const callerPatience = 100 * time.Millisecond

func (r *Replica) discard(cause error, done func(error)) {
	r.node.core.Discard(r.Partition().Key, r.copy, cause, done)
}

// told ends the hold that the node keeps for OnEvent.
func (r *Replica) told() {
	if r.awaited.Swap(false) {
		r.copy.Release()
	}
}

var errNoCause = errors.New("no cause given")

// Acquire takes n bytes from the directory's budget for pending writes, which
// bounds the memory that a slow disk can tie up. Call it before buffering a
// record, and release the grant when the record is written or dropped.
//
// While Config.BufferMemory is spent, callers wait in order. One that has waited
// Config.MaxBlock gets a *[space.TimeoutError], and all wake with an error when
// the replica ends or stops leading. More than the whole budget is refused at once.
func (r *Replica) Acquire(ctx context.Context, n int64) (space.Grant, error) {
	if err := cmp.Or(r.Err(), ctx.Err()); err != nil {
		return space.Grant{}, err
	}
	if grant, free := r.budget.TryAcquire(n); free {
		return grant, nil
	}
	waiting, stop := r.whileServing(ctx)
	defer stop()
	grant, err := r.budget.Acquire(waiting, n)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		err = context.Cause(waiting)
	}
	return grant, err
}

// whileServing returns a context that ends with the replica or, if that leads now, with its leadership.
func (r *Replica) whileServing(ctx context.Context) (context.Context, func()) {
	if r.Leads(replication.NoEpoch) != nil {
		return r.while(ctx, r.Err)
	}
	return r.while(ctx, func() error { return r.Leads(replication.NoEpoch) })
}

// while returns a context that ends with the replica, or when holds gives an error after a change.
func (r *Replica) while(ctx context.Context, holds func() error) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	changed := make(chan struct{}, 1)
	stop := r.Notify(changed)
	go func() {
		defer stop()
		for ctx.Err() == nil {
			if err := cmp.Or(r.Err(), holds()); err != nil {
				cancel(err)
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
