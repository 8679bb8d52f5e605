package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
)

// broker hosts one node's replica of the partition. It plays one role at a time,
// on a goroutine of its own, so a hung disk never holds up the node's events.
type broker struct {
	id      int32
	cluster *cluster
	disk    sync.Mutex
	leader  atomic.Pointer[leader] // nil unless it leads

	// Only onEvent uses these.
	replica *logdirs.Replica
	epoch   int32
	endRole context.CancelFunc

	playing sync.Mutex // a role waits here for the I/O of the one before
}

func (b *broker) onEvent(e logdirs.Event) {
	switch e.Kind {
	case logdirs.Leader, logdirs.Follower:
		if e.Replica == b.replica && e.Partition.LeaderEpoch == b.epoch {
			return // only the ISR has changed
		}
		b.endRole()
		var ctx context.Context
		ctx, b.endRole = context.WithCancel(context.Background())
		b.replica, b.epoch = e.Replica, e.Partition.LeaderEpoch
		b.cluster.roles.Go(func() { b.play(ctx, e.Replica, e.Partition) })
	case logdirs.Offline, logdirs.Removed, logdirs.Stopped:
		b.endRole()
	default:
	}
}

// play leads or follows until ctx ends. After an I/O error it just tries again:
// if the disk is at fault, the node ends the replica meanwhile.
func (b *broker) play(ctx context.Context, replica *logdirs.Replica, p assignment.Partition) {
	b.playing.Lock()
	defer b.playing.Unlock()
	l := &log{replica: replica, disk: &b.disk}
	for ctx.Err() == nil && l.open() != nil {
		pause(ctx)
	}
	for ; ctx.Err() == nil; pause(ctx) {
		if p.Leader == b.id {
			b.lead(ctx, l, p.LeaderEpoch)
		} else {
			b.follow(ctx, l, p)
		}
	}
}

// follow copies the leader's log, until ctx ends or there is an error.
func (b *broker) follow(ctx context.Context, l *log, p assignment.Partition) {
	dir, _ := p.Dir(b.id)
	for ctx.Err() == nil {
		lastEpoch, err := l.epochBefore(l.end)
		if err != nil {
			return
		}
		var got fetched
		if leader := b.cluster.leader(); leader != nil && leader.epoch == p.LeaderEpoch {
			got = leader.fetch(fetch{follower: b.id, position: position{dir, l.end}, lastEpoch: lastEpoch})
		}
		switch {
		case got.diverged:
			err = l.write(l.end-1, nil)
		case len(got.records) > 0:
			err = l.write(l.end, got.records)
		default:
			pause(ctx)
		}
		if err != nil {
			return
		}
	}
}

func pause(ctx context.Context) {
	select {
	case <-time.After(2 * time.Millisecond):
	case <-ctx.Done():
	}
}
