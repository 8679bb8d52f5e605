package nodetest

import (
	"context"
	"sync"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/heartbeat"
)

// latency is how long a message takes on a sound link.
const latency = time.Millisecond

// Traffic is a set of kinds of message.
type Traffic uint8

// The kinds of message between a node and its controller.
const (
	Registrations Traffic = 1 << iota
	Heartbeats
	Assignments
	ISRChanges
	Metadata
	// fetches are all that a host sends to other brokers.
	fetches

	AllTraffic = fetches - 1
)

// Link is a [logdirs.Controller] that passes calls on to another, over a connection with
// faults. A message takes a millisecond. Metadata is a stream, so every fault only delays it.
type Link struct {
	controller logdirs.Controller

	mu sync.Mutex
	linkState
}

type linkState struct {
	dropped, muted, held Traffic
	// Each of these is closed and replaced when that happens.
	changed, released chan struct{}
}

// NewLink returns a sound link to a controller.
func NewLink(to logdirs.Controller) *Link {
	return &Link{controller: to, linkState: linkState{changed: make(chan struct{}), released: make(chan struct{})}}
}

func (l *Link) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *Link) state() linkState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.linkState
}

func (s linkState) faulty() Traffic { return s.dropped | s.muted | s.held }

// Drop loses requests and replies.
func (l *Link) Drop(t Traffic) { l.change(func() { l.dropped |= t }) }

// Mute lets requests arrive, and loses their replies.
func (l *Link) Mute(t Traffic) { l.change(func() { l.muted |= t }) }

// Hold keeps requests until [Link.Release]. They then arrive even if their sender has stopped waiting.
func (l *Link) Hold(t Traffic) { l.change(func() { l.held |= t }) }

// Pass lets new messages through again. Requests that are held still wait.
func (l *Link) Pass(t Traffic) {
	l.change(func() { l.dropped, l.muted, l.held = l.dropped&^t, l.muted&^t, l.held&^t })
}

// Release lets the held requests arrive, in any order.
func (l *Link) Release() {
	l.change(func() {
		close(l.released)
		l.released = make(chan struct{})
	})
}

// await waits until a kind of traffic flows, and reports whether that came before ctx ended.
func (l *Link) await(ctx context.Context, t Traffic) bool {
	for s := l.state(); s.faulty()&t != 0 && ctx.Err() == nil; s = l.state() {
		select {
		case <-s.changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// carry takes a request to the controller and its reply back.
func carry[Req, Resp any](ctx context.Context, l *Link, t Traffic, req Req, serve func(context.Context, Req) (Resp, error)) (Resp, error) {
	var resp, none Resp
	var err error
	sent, answered := l.state(), make(chan struct{})
	if sent.dropped&t == 0 && ctx.Err() == nil {
		go func() {
			if sent.held&t != 0 {
				<-sent.released
			}
			time.Sleep(latency)
			resp, err = serve(context.WithoutCancel(ctx), req)
			time.Sleep(latency)
			if now := l.state(); (now.dropped|now.muted)&t == 0 {
				close(answered)
			}
		}()
	}
	select {
	case <-answered:
		return resp, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Register implements [logdirs.Controller].
func (l *Link) Register(ctx context.Context, req heartbeat.Registration) (int64, error) {
	return carry(ctx, l, Registrations, req, l.controller.Register)
}

// Heartbeat implements [logdirs.Controller].
func (l *Link) Heartbeat(ctx context.Context, req heartbeat.Request) (heartbeat.Response, error) {
	return carry(ctx, l, Heartbeats, req, l.controller.Heartbeat)
}

// AssignReplicasToDirs implements [logdirs.Controller].
func (l *Link) AssignReplicasToDirs(ctx context.Context, req assignment.Request) (assignment.Response, error) {
	return carry(ctx, l, Assignments, req, l.controller.AssignReplicasToDirs)
}

// AlterPartition implements [logdirs.Controller].
func (l *Link) AlterPartition(ctx context.Context, req assignment.ISRRequest) (assignment.ISRResponse, error) {
	return carry(ctx, l, ISRChanges, req, l.controller.AlterPartition)
}

// Watch implements [logdirs.Controller].
func (l *Link) Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error {
	return l.controller.Watch(ctx, scope, func(u assignment.Update) {
		time.Sleep(latency)
		if l.await(ctx, Metadata) {
			apply(u)
		}
	})
}
