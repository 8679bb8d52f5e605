package logdirs

import (
	"context"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/heartbeat"
)

// Controller is what a [Node] needs of the cluster's controller.
//
// Methods are called concurrently and must return soon after ctx ends. A
// request is answered only once its effect is committed. A refusal wraps an
// errcode.Code; after any other error the request may or may not have taken
// effect. The node does its own retrying.
type Controller interface {
	// Register announces a broker and its directories, and returns its epoch.
	Register(ctx context.Context, req heartbeat.Registration) (epoch int64, err error)
	// Heartbeat renews a broker's session and reports its offline directories.
	Heartbeat(ctx context.Context, req heartbeat.Request) (heartbeat.Response, error)
	// AssignReplicasToDirs records where a broker keeps its replicas.
	AssignReplicasToDirs(ctx context.Context, req assignment.Request) (assignment.Response, error)
	// AlterPartition changes in-sync sets.
	AlterPartition(ctx context.Context, req assignment.ISRRequest) (assignment.ISRResponse, error)
	// Watch calls apply with a full update and then with each change, one call
	// at a time and in order, until ctx ends or the connection breaks. It may
	// merge changes, or send a full update in their place. A record outside
	// the scope still advances the offset, in an otherwise empty update.
	Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error
}
