package space

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sync/semaphore"

	"github.com/logdirs/logdirs/errcode"
)

// Kafka's defaults for a [Budget].
const (
	DefaultBufferMemory = 32 << 20         // buffer.memory
	DefaultMaxBlock     = 60 * time.Second // max.block.ms
)

// Budget bounds the bytes of pending writes, so that callers slow down to the
// speed of the disk. It is safe for concurrent use.
type Budget struct {
	size     int64
	maxBlock time.Duration
	free     *semaphore.Weighted
	pending  atomic.Int64
	period   atomic.Pointer[period]
}

// period lasts until the next Shut, whose cause ends its context. Waiters hold
// on to theirs, so that a quick Reopen cannot hide a Shut from them.
type period struct {
	context.Context
	end context.CancelCauseFunc
}

func newPeriod() *period {
	ctx, end := context.WithCancelCause(context.Background())
	return &period{ctx, end}
}

// NewBudget returns a budget of so many bytes, for which a caller waits at
// most maxBlock. As in Kafka, a maxBlock of 0 means not waiting at all.
func NewBudget(bytes int64, maxBlock time.Duration) *Budget {
	b := &Budget{size: max(bytes, 0), maxBlock: max(maxBlock, 0)}
	b.free = semaphore.NewWeighted(b.size)
	b.period.Store(newPeriod())
	return b
}

// Acquire takes n bytes from the budget. While too few are free it waits, in
// order of arrival, so that small requests cannot starve a large one. It
// allocates only if it has to wait.
//
// The error is a [*TimeoutError] after the longest wait, the cause given to
// [Budget.Shut], or the context's. A request larger than the whole budget
// fails at once, with an error that wraps [errcode.MessageTooLarge].
func (b *Budget) Acquire(ctx context.Context, n int64) (Grant, error) {
	switch {
	case n < 0:
		return Grant{}, errors.Wrapf(errcode.InvalidRequest, "a write cannot have %d bytes", n)
	case n > b.size:
		return Grant{}, errors.Wrapf(errcode.MessageTooLarge, "a write of %d bytes exceeds the whole budget of %d", n, b.size)
	}
	p := b.period.Load()
	if err := cmp.Or(context.Cause(p), ctx.Err()); err != nil {
		return Grant{}, err
	}
	if !b.free.TryAcquire(n) {
		if err := b.wait(ctx, p, n); err != nil {
			return Grant{}, err
		}
	}
	return b.grant(n), nil
}

// TryAcquire takes n bytes if [Budget.Acquire] would grant them without waiting.
func (b *Budget) TryAcquire(n int64) (Grant, bool) {
	if n < 0 || b.period.Load().Err() != nil || !b.free.TryAcquire(n) {
		return Grant{}, false
	}
	return b.grant(n), true
}

func (b *Budget) grant(n int64) Grant {
	b.pending.Add(n)
	return Grant{b, n}
}

func (b *Budget) wait(ctx context.Context, p *period, n int64) error {
	waiting, stop := context.WithTimeout(ctx, b.maxBlock)
	defer stop()
	defer context.AfterFunc(p.Context, stop)()
	granted := b.free.Acquire(waiting, n) == nil
	if cause := context.Cause(p); cause != nil {
		if granted {
			b.free.Release(n)
		}
		return cause
	}
	if granted {
		return nil
	}
	return cmp.Or[error](ctx.Err(), &TimeoutError{Bytes: n, Waited: b.maxBlock})
}

// Shut fails every waiting Acquire with cause, and every later one until
// [Budget.Reopen]. Grants stay counted until they are released. A nil cause
// stands for [context.Canceled].
func (b *Budget) Shut(cause error) {
	shut := newPeriod()
	shut.end(cause)
	b.period.Swap(shut).end(cause)
}

// Reopen undoes [Budget.Shut].
func (b *Budget) Reopen() {
	for p := b.period.Load(); p.Err() != nil; p = b.period.Load() {
		if b.period.CompareAndSwap(p, newPeriod()) {
			return
		}
	}
}

// Pending returns the bytes that are granted and not yet released.
func (b *Budget) Pending() int64 { return b.pending.Load() }

// Grant is a share of a [Budget]. Release only one copy of it.
type Grant struct {
	budget *Budget
	bytes  int64
}

// Release gives the bytes back. It does nothing the second time, or on the
// zero Grant.
func (g *Grant) Release() {
	for g.budget != nil {
		// Releasing a copy of a Grant as well must not give back more than is
		// pending, on which the semaphore would panic.
		pending := g.budget.pending.Load()
		if n := min(g.bytes, pending); g.budget.pending.CompareAndSwap(pending, pending-n) {
			g.budget.free.Release(n)
			*g = Grant{}
		}
	}
}

// TimeoutError means that a [Budget] stayed spent for as long as a caller may
// wait. It wraps [errcode.RequestTimedOut].
type TimeoutError struct {
	Bytes  int64 // what the caller asked for
	Waited time.Duration
}

func (e *TimeoutError) Error() string {
	return fmt.Sprintf("no room for %d bytes in the write budget after %v: the disk is not keeping up", e.Bytes, e.Waited)
}

// Unwrap returns [errcode.RequestTimedOut].
func (e *TimeoutError) Unwrap() error { return errcode.RequestTimedOut }
