//go:build kafka && linux

package compattest

import (
	"context"
	"sync"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/heartbeat"
)

// valve holds up whatever passes through it while it is shut.
type valve struct {
	mu      sync.Mutex
	opened  chan struct{} // nil while it is open
	waiting int
}

func (v *valve) shut() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.opened == nil {
		v.opened = make(chan struct{})
	}
}

func (v *valve) open() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.opened != nil {
		close(v.opened)
		v.opened = nil
	}
}

func (v *valve) holding() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.waiting > 0
}

func (v *valve) pass(ctx context.Context) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	opened := v.opened
	if opened == nil {
		return nil
	}
	v.waiting++
	v.mu.Unlock()
	select {
	case <-opened:
	case <-ctx.Done():
	}
	v.mu.Lock()
	v.waiting--
	return ctx.Err()
}

// link is the way from one process to Kafka's controller.
type link struct {
	logdirs.Controller
	registrations, heartbeats, assignments, proposals, metadata valve

	mu   sync.Mutex
	dead bool
	// These are kept so that a test can deliver them late.
	lastBeat     heartbeat.Request
	lastProposal assignment.ISRChange
	// beforeAssign, if set, sees each assignment request just before Kafka does.
	beforeAssign func(assignment.Request)
}

var errCrashed = errors.New("the process has crashed")

func (l *link) change(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *link) through(ctx context.Context, v *valve) error {
	err := v.pass(ctx)
	l.change(func() {
		if l.dead {
			err = errCrashed
		}
	})
	return err
}

// cut drops every request from now on, those that are being held too.
func (l *link) cut() {
	l.change(func() { l.dead = true })
	for _, v := range []*valve{&l.registrations, &l.heartbeats, &l.assignments, &l.proposals, &l.metadata} {
		v.open()
	}
}

func (l *link) Register(ctx context.Context, req heartbeat.Registration) (int64, error) {
	if err := l.through(ctx, &l.registrations); err != nil {
		return 0, err
	}
	return l.Controller.Register(ctx, req)
}

func (l *link) Heartbeat(ctx context.Context, req heartbeat.Request) (heartbeat.Response, error) {
	if err := l.through(ctx, &l.heartbeats); err != nil {
		return heartbeat.Response{}, err
	}
	l.change(func() { l.lastBeat = req })
	return l.Controller.Heartbeat(ctx, req)
}

func (l *link) AssignReplicasToDirs(ctx context.Context, req assignment.Request) (assignment.Response, error) {
	if err := l.through(ctx, &l.assignments); err != nil {
		return assignment.Response{}, err
	}
	var before func(assignment.Request)
	l.change(func() { before = l.beforeAssign })
	if before != nil {
		before(req)
	}
	return l.Controller.AssignReplicasToDirs(ctx, req)
}

func (l *link) AlterPartition(ctx context.Context, req assignment.ISRRequest) (assignment.ISRResponse, error) {
	l.change(func() { l.lastProposal = req.Changes[0] })
	if err := l.through(ctx, &l.proposals); err != nil {
		return assignment.ISRResponse{}, err
	}
	return l.Controller.AlterPartition(ctx, req)
}

func (l *link) Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error {
	return l.Controller.Watch(ctx, scope, func(u assignment.Update) {
		if l.through(ctx, &l.metadata) == nil {
			apply(u)
		}
	})
}
