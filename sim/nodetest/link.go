package nodetest

import (
	"context"
	"math/rand/v2"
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

	mu   sync.Mutex
	rand *rand.Rand
	linkState
}

type linkState struct {
	linkFaults
	// delayed counts the messages that are held or late.
	delayed int
	// Each of these is closed and replaced when that happens.
	changed, released chan struct{}
}

type linkFaults struct {
	dropped, muted, held Traffic
	noise
}

// noise makes three messages in ten late by up to delay, and so many percent lost or repeated.
type noise struct {
	delay        time.Duration
	loss, repeat int
}

// NewLink returns a sound link to a controller.
func NewLink(to logdirs.Controller) *Link {
	return &Link{
		controller: to, rand: rand.New(rand.NewPCG(0, 0)),
		linkState: linkState{changed: make(chan struct{}), released: make(chan struct{})},
	}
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

// impaired reports whether messages to the controller may be lost or late.
func (s linkState) impaired() bool {
	return s.faulty()&AllTraffic != 0 || s.noise != noise{} || s.delayed > 0
}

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

func (l *Link) setNoise(n noise) { l.change(func() { l.noise = n }) }

// reconnect ends every fault.
func (l *Link) reconnect() {
	l.change(func() { l.linkFaults = linkFaults{} })
	l.Release()
}

func (l *Link) chance(percent int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return percent > 0 && l.rand.IntN(100) < percent
}

// delay holds a message up until it is released, or for as long as noise makes it late.
func (l *Link) delay(sent linkState, held bool) {
	if !held && (sent.delay == 0 || !l.chance(30)) {
		return
	}
	var due <-chan time.Time
	l.mu.Lock()
	l.delayed++
	if !held {
		due = time.After(time.Duration(l.rand.Int64N(int64(sent.delay))))
	}
	l.mu.Unlock()
	select {
	case <-sent.released:
	case <-due:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delayed--
}

// await waits until a stream is no longer blocked, and reports whether that came before ctx ended.
func (l *Link) await(ctx context.Context, blocked func(linkState) bool) bool {
	l.delay(l.state(), false)
	for s := l.state(); blocked(s) && ctx.Err() == nil; s = l.state() {
		select {
		case <-s.changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// cross takes the time of one message, or less if its caller has gone, so that no goroutine
// sleeps on after a test has closed its node.
func cross(ctx context.Context) {
	select {
	case <-time.After(latency):
	case <-ctx.Done():
	}
}

// carry takes a request to the controller and its reply back.
func carry[Req, Resp any](ctx context.Context, l *Link, t Traffic, req Req, serve func(context.Context, Req) (Resp, error)) (Resp, error) {
	type reply struct {
		resp Resp
		err  error
	}
	sent, replies := l.state(), make(chan reply, 2)
	travel := func() {
		l.delay(sent, sent.held&t != 0)
		cross(ctx)
		resp, err := serve(context.WithoutCancel(ctx), req)
		l.delay(l.state(), false)
		cross(ctx)
		if now := l.state(); (now.dropped|now.muted)&t == 0 && !l.chance(now.loss) {
			replies <- reply{resp, err}
		}
	}
	if sent.dropped&t == 0 && ctx.Err() == nil && !l.chance(sent.loss) {
		go travel()
		if l.chance(sent.repeat) {
			go travel()
		}
	}
	select {
	case r := <-replies:
		return r.resp, r.err
	case <-ctx.Done():
		var none Resp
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
		cross(ctx)
		if l.await(ctx, func(s linkState) bool { return s.faulty()&Metadata != 0 }) {
			apply(u)
		}
	})
}
