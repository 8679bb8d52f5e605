package engines

import (
	"context"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/replication"
)

const (
	// maxWait is how long a leader holds a fetch for which it has nothing.
	maxWait    = 250 * time.Millisecond
	maxRecords = 256
)

// Transport carries a follower's fetch to the [Broker.Serve] of its leader. It must return when
// ctx ends, since a leader on a hung disk may never answer.
type Transport func(ctx context.Context, leader int32, p Partition, fetch replication.Fetch) (Reply, error)

// Reply is a leader's answer to a fetch.
type Reply struct {
	replication.Answer
	Records []Record
}

// replicate recovers a log, and fetches whenever another broker leads, until the replica ends.
func (b *Broker) replicate(p Partition, l *log) {
	if l.replica.Attach(l) != nil {
		return // The node hands out a new replica when that can help.
	}
	l.replica.KeepFetching(func(ctx context.Context, leader assignment.Broker, fetch replication.Fetch) error {
		reply, err := b.send(ctx, leader.ID, p, fetch)
		if err != nil {
			return err
		}
		first := fetch.From.Offset
		return l.replica.Follow(fetch, reply.Answer, endsOf(reply.Records, first), func() error { return l.write(first, reply.Records...) })
	})
}

// Serve answers a follower's fetch.
func (b *Broker) Serve(ctx context.Context, p Partition, fetch replication.Fetch) (reply Reply, err error) {
	l, err := b.log(p)
	if err != nil {
		return reply, err
	}
	reply.Answer, err = l.replica.WaitFetch(ctx, maxWait, fetch, func(until int64) (err error) {
		reply.Records, err = l.read(fetch.From.Offset, min(until, fetch.From.Offset+maxRecords))
		return err
	})
	return reply, err
}
