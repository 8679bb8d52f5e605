package admin

import (
	"context"
	"time"

	"github.com/logdirs/logdirs"
)

// mover wraps the host's CopyFunc for one call, and reports on it.
type mover struct {
	copy    logdirs.CopyFunc
	reports chan Progress
	// target is that of the latest move, which is the started-th of total.
	target         *logdirs.Replica
	started, total int
}

// level is a CopyFunc. It returns as soon as the move is called off, even if the copy is stuck on
// a hung disk, so that the operator gets an answer. The copy then keeps its hold on both folders.
func (m *mover) level(ctx context.Context, from, to *logdirs.Replica) error {
	releaseFrom, err := from.Hold()
	if err != nil {
		return err
	}
	releaseTo, err := to.Hold()
	if err != nil {
		releaseFrom()
		return err
	}
	run := func() error { return m.copy(ctx, from, to) }
	if m.target != to { // It is the first of the move's two calls.
		m.target = to
		m.started++
		p := Progress{Partition: from.Partition().Name(), From: from.Dir(), To: to.Dir(), Started: m.started, Total: max(m.total, m.started)}
		run = func() error { return m.copyBulk(ctx, from, to, p) }
	}
	done := make(chan error, 1)
	go func() {
		err := run()
		releaseFrom()
		releaseTo()
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// copyBulk copies, and meanwhile reports the size of the target, which works for any CopyFunc.
func (m *mover) copyBulk(ctx context.Context, from, to *logdirs.Replica, p Progress) (err error) {
	p.Size, err = from.Size()
	if err != nil {
		return err
	}
	m.report(p)
	done := make(chan error, 1)
	go func() { done <- m.copy(ctx, from, to) }()
	for {
		select {
		case err := <-done:
			if err == nil {
				p.Copied = p.Size
				m.report(p)
			}
			return err
		case <-time.After(progressInterval):
			if copied, err := to.Size(); err == nil {
				p.Copied, p.Size = copied, max(p.Size, copied)
				m.report(p)
			}
		}
	}
}

func (m *mover) report(p Progress) {
	select {
	case m.reports <- p:
	default:
	}
}
