package engine

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// Log makes records durable. Both methods return soon after ctx ends.
type Log interface {
	// Commit returns the result of [Machine.Apply] for a record, once it is
	// committed. Its error wraps an errcode.Code only if the record never will be.
	Commit(ctx context.Context, record controller.Record) (controller.Result, error)
	// Confirm fails unless the machine has all that was committed before the call.
	Confirm(ctx context.Context) error
}

// Active is a machine during one spell as the active controller.
type Active struct {
	machine *Machine
	log     Log
	logger  *slog.Logger
	paced   bool
	// term is this spell's. beginning lets one call at a time commit it, and begun says that one has.
	term      dirid.ID
	beginning chan struct{}
	begun     atomic.Bool

	ctx     context.Context
	cancel  context.CancelCauseFunc
	stopped chan struct{}
}

// Activate starts fresh sessions and the timer that ends them. The machine must
// have applied every committed record. Watchers are paced if each update costs a
// message on the network.
func Activate(m *Machine, log Log, logger *slog.Logger, paced bool) *Active {
	a := &Active{machine: m, log: log, logger: logger, paced: paced, stopped: make(chan struct{})}
	a.ctx, a.cancel = context.WithCancelCause(context.Background())
	m.decide(func(c *controller.Controller, now time.Time) {
		c.Activate(now)
		a.term, a.beginning, m.begun = cmp.Or(m.begun, newTerm()), make(chan struct{}, 1), dirid.ID{}
	})
	go a.keepTime()
	return a
}

// Stop ends the watches, and has them and later calls return cause.
func (a *Active) Stop(cause error) {
	a.cancel(cause)
	<-a.stopped
}

// beginTerm makes sure that this spell has a term of its own, which must come before any other
// record or answer. It has nothing to do until the format allows terms.
func (a *Active) beginTerm(ctx context.Context) error {
	if a.begun.Load() {
		return nil
	}
	select {
	case a.beginning <- struct{}{}:
		defer func() { <-a.beginning }()
	case <-ctx.Done():
		return errors.WithStack(ctx.Err())
	}
	var decision controller.Decision
	a.machine.decide(func(c *controller.Controller, _ time.Time) {
		if c.History().Mark(0).Term == a.term {
			a.begun.Store(true)
		} else {
			decision = c.BeginTerm(a.term)
		}
	})
	if decision.Record == nil {
		return nil
	}
	_, err := a.log.Commit(ctx, decision.Record)
	if err != nil && ctx.Err() != nil {
		return errors.WithStack(ctx.Err())
	}
	return err
}

// tick does what is due, and says when to call it again.
func (a *Active) tick(due time.Time) (decision controller.Decision, next time.Time) {
	timeout := a.machine.cfg.BrokerSessionTimeout
	a.machine.decide(func(c *controller.Controller, now time.Time) {
		// Heartbeats could not be heard while the process stood still. Waking
		// often is what makes such a pause show.
		if now.Sub(due) > timeout/2 {
			c.Activate(now)
		}
		decision, next = c.Tick(now), now.Add(timeout/8)
		if wake := c.Wake(); !wake.IsZero() && wake.Before(next) {
			next = wake
		}
	})
	return decision, next
}

func (a *Active) keepTime() {
	defer close(a.stopped)
	for due := time.Now(); ; {
		var decision controller.Decision
		if a.beginTerm(a.ctx) == nil {
			decision, due = a.tick(due)
		} else {
			due = time.Now().Add(a.machine.cfg.BrokerSessionTimeout / 8)
		}
		if decision.Record != nil {
			result, err := a.log.Commit(a.ctx, decision.Record)
			if err != nil && a.ctx.Err() == nil {
				a.logger.Warn("cannot commit a session expiry or preferred election", "error", err)
			}
			if len(result.Changes.Brokers) > 0 {
				a.logger.Warn("fenced brokers that stopped sending heartbeats", "brokers", result.Changes.Brokers)
			}
			due = time.Now() // A slow commit is no pause: heartbeats were heard.
		}
		select {
		case <-a.ctx.Done():
			return
		case <-time.After(time.Until(due)):
		}
	}
}

func (a *Active) ready(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return errors.WithStack(err)
	}
	return context.Cause(a.ctx)
}

// Call answers a request.
func (a *Active) Call(ctx context.Context, req controller.Request) (Reply, error) {
	if err := a.ready(ctx); err != nil {
		return Reply{}, err
	}
	if err := a.beginTerm(ctx); err != nil {
		return Reply{}, err
	}
	var decision controller.Decision
	var offset int64
	a.machine.decide(func(c *controller.Controller, now time.Time) { decision, offset = c.Decide(now, req), c.Offset() })
	result, err := decision.Result, error(nil)
	if decision.Record != nil {
		result, err = a.log.Commit(ctx, decision.Record)
	} else {
		err = a.log.Confirm(ctx)
	}
	switch {
	case err != nil:
		return Reply{}, err
	case decision.Record != nil && errors.Is(result.Err, errcode.HistoryMismatch):
		a.logger.Error("the controller has halted", "cause", result.Err.Error())
		return Reply{}, result.Err
	case result.Err != nil:
		return Reply{}, result.Err
	case req == controller.Request{}:
		return Reply{Halted: a.machine.halted()}, nil
	case req.Heartbeat != nil:
		result.Heartbeat.Offset = offset
	case req.Elect != nil:
		return Reply{}, errors.WithMessage(result.Codes[0].Err(), "the partition changed before the election")
	}
	return Reply{Epoch: result.Epoch, Heartbeat: result.Heartbeat, Codes: result.Codes, Election: result.Election}, nil
}

// Watch feeds apply until ctx ends or a is stopped.
func (a *Active) Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error {
	return a.Stream(ctx, scope, func(e *controller.Excerpt) { apply(e.Rest()) })
}

// Stream is Watch for a caller that passes each update on in pieces, and returns from
// apply when it has.
func (a *Active) Stream(ctx context.Context, scope assignment.Scope, apply func(*controller.Excerpt)) error {
	if _, err := a.Call(ctx, controller.Request{}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(a.ctx, func() { cancel(context.Cause(a.ctx)) })()
	return a.machine.watch(ctx, scope, a.paced, apply)
}
