package linelog

import (
	"context"
	"sync"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// maxWait is how long a leader holds a fetch for which it has nothing.
const maxWait = 5 * time.Second

// Cluster keeps a [Log] on the real filesystem in each replica of some nodes in one process, and
// has the followers fetch. It leaves a partition with one replica alone. The zero value has no nodes.
type Cluster struct {
	// logs has the latest *Log of each place.
	logs sync.Map
}

type place struct {
	node int32
	assignment.Key
}

// OnEvent returns the function for the [logdirs.Config] of one node.
func (c *Cluster) OnEvent(node int32) func(logdirs.Event) {
	return func(e logdirs.Event) {
		if (e.Kind == logdirs.Created || e.Kind == logdirs.Opened) && len(e.Partition.Replicas) > 1 {
			l := New(e.Replica, disk.OS{})
			c.logs.Store(place{node, e.Partition.Key}, l)
			go c.keep(l)
		}
	}
}

// keep attaches a log, and fetches whenever another node leads, until the replica ends.
func (c *Cluster) keep(l *Log) {
	if l.Attach(l) != nil {
		return
	}
	l.KeepFetching(func(ctx context.Context, from assignment.Broker, fetch replication.Fetch) error {
		leader, known := c.logs.Load(place{from.ID, fetch.Partition})
		if !known {
			return errcode.NotLeaderOrFollower
		}
		// A leader with a hung disk never answers, so this stands in for a connection that can be closed.
		done := make(chan error, 1)
		go func() { done <- l.fetch(ctx, leader.(*Log), fetch, maxWait, All) }()
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}
