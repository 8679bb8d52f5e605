package logdirs

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/heartbeat"
)

// traffic is a set of the kinds of message between a node and its controller.
type traffic uint8

const (
	session traffic = 1 << iota // registrations and heartbeats
	reports
	updates
	receipts   // the answers to reports
	everything = session | reports | updates | receipts
)

var errCut = errors.New("connection refused")

// link is a host's own [Controller]: a connection that can refuse requests, or
// hold them for as long as the caller waits.
type link struct {
	rig      *rig
	proposal atomic.Pointer[assignment.ISRChange] // the latest

	mu            sync.Mutex
	refused, held traffic
	changed       chan struct{}
	beats         []heartbeat.Request
	batches       [][]assignment.Assignment
}

func newLink(c *rig) *link { return &link{rig: c, changed: make(chan struct{})} }

func (l *link) set(refused, held traffic) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refused, l.held = refused, held
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *link) cut(t traffic)  { l.set(t, 0) }
func (l *link) hold(t traffic) { l.set(0, t) }
func (l *link) mend()          { l.set(0, 0) }

func (l *link) carry(ctx context.Context, t traffic) error {
	for {
		l.mu.Lock()
		refused, held, changed := l.refused, l.held, l.changed
		l.mu.Unlock()
		switch {
		case refused&t != 0:
			return errCut
		case held&t == 0:
			return ctx.Err()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// sent returns the requests made since the last call, delivered or not.
func (l *link) sent() (beats []heartbeat.Request, batches [][]assignment.Assignment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	beats, batches, l.beats, l.batches = l.beats, l.batches, nil, nil
	return beats, batches
}

func (l *link) Register(ctx context.Context, req heartbeat.Registration) (int64, error) {
	if err := l.carry(ctx, session); err != nil {
		return 0, err
	}
	return l.rig.reached.Load().Register(ctx, req)
}

func (l *link) Heartbeat(ctx context.Context, req heartbeat.Request) (heartbeat.Response, error) {
	l.mu.Lock()
	l.beats = append(l.beats, req)
	l.mu.Unlock()
	if err := l.carry(ctx, session); err != nil {
		return heartbeat.Response{}, err
	}
	return l.rig.reached.Load().Heartbeat(ctx, req)
}

func (l *link) AssignReplicasToDirs(ctx context.Context, req assignment.Request) (assignment.Response, error) {
	l.mu.Lock()
	l.batches = append(l.batches, req.Assignments)
	l.mu.Unlock()
	if err := l.carry(ctx, reports); err != nil {
		return assignment.Response{}, err
	}
	resp, err := l.rig.reached.Load().AssignReplicasToDirs(ctx, req)
	return resp, cmp.Or(err, l.carry(ctx, receipts))
}

func (l *link) AlterPartition(ctx context.Context, req assignment.ISRRequest) (assignment.ISRResponse, error) {
	l.proposal.Store(&req.Changes[0])
	if err := l.carry(ctx, reports); err != nil {
		return assignment.ISRResponse{}, err
	}
	return l.rig.reached.Load().AlterPartition(ctx, req)
}

func (l *link) Watch(parent context.Context, scope assignment.Scope, apply func(assignment.Update)) error {
	ctx, broken := context.WithCancelCause(parent)
	defer broken(nil)
	err := l.rig.reached.Load().Watch(ctx, scope, func(u assignment.Update) {
		if err := l.carry(ctx, updates); err != nil {
			broken(err)
			return
		}
		apply(u)
	})
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}
