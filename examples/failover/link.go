package main

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/heartbeat"
)

var errCut = errors.New("no route to the controller")

// link is a node's connection to the controller, which can be cut.
type link struct {
	to  logdirs.Controller
	cut atomic.Bool
}

func carry[Req, Resp any](ctx context.Context, l *link, call func(context.Context, Req) (Resp, error), req Req) (none Resp, _ error) {
	if l.cut.Load() {
		return none, errCut
	}
	return call(ctx, req)
}

func (l *link) Register(ctx context.Context, req heartbeat.Registration) (int64, error) {
	return carry(ctx, l, l.to.Register, req)
}

func (l *link) Heartbeat(ctx context.Context, req heartbeat.Request) (heartbeat.Response, error) {
	return carry(ctx, l, l.to.Heartbeat, req)
}

func (l *link) AssignReplicasToDirs(ctx context.Context, req assignment.Request) (assignment.Response, error) {
	return carry(ctx, l, l.to.AssignReplicasToDirs, req)
}

func (l *link) AlterPartition(ctx context.Context, req assignment.ISRRequest) (assignment.ISRResponse, error) {
	return carry(ctx, l, l.to.AlterPartition, req)
}

// Watch goes silent when the link is cut, as a connection does.
func (l *link) Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error {
	return l.to.Watch(ctx, scope, func(u assignment.Update) {
		if !l.cut.Load() {
			apply(u)
		}
	})
}
