package main

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/errcode"
)

const maxFetch = 2 * bufferMemory / recordSize // so that a follower can catch up

// leader is a broker's time in office. It only ever adds to the ISR: within one
// process a follower lags only if its disk does, and then its node withdraws it.
type leader struct {
	id      int32
	epoch   int32
	ctx     context.Context // ends with the office
	cluster *cluster
	log     *log
	fetches chan fetch
	wake    chan struct{}

	mu     sync.Mutex
	buffer []pending // not yet acknowledged, oldest first

	// Only lead's goroutine uses these.
	committed int64 // the offset of buffer[0]
	followers map[int32]position
}

type pending struct {
	record []byte
	grant  space.Grant
	ack    func()
}

// position says how many records a follower has made durable, and where.
type position struct {
	dir dirid.ID
	end int64
}

type fetch struct {
	follower int32
	position
	lastEpoch int32
	reply     chan fetched
}

type fetched struct {
	records  []byte
	diverged bool // the follower's last record is not the leader's
}

// produce buffers a record, and has ack called once it is on every in-sync
// replica. If the office ends first, ack is never called.
func (l *leader) produce(ctx context.Context, number int64, ack func()) error {
	// This is what bounds memory: it waits while the directory's budget is spent.
	grant, err := l.log.replica.Acquire(ctx, recordSize)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.ctx.Err(); err != nil {
		grant.Release()
		return err
	}
	l.buffer = append(l.buffer, pending{newRecord(l.epoch, number), grant, ack})
	raise(&l.cluster.peak, int64(len(l.buffer))*recordSize)
	select {
	case l.wake <- struct{}{}:
	default:
	}
	return nil
}

func (l *leader) buffered() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.buffer) * recordSize
}

// fetch is a follower's call, which a real broker makes over the network.
func (l *leader) fetch(f fetch) fetched {
	f.reply = make(chan fetched, 1)
	select {
	case l.fetches <- f:
	case <-l.ctx.Done():
	}
	select {
	case got := <-f.reply:
		return got
	case <-l.ctx.Done():
		return fetched{}
	}
}

// lead serves the producer and the followers, until ctx ends or I/O fails.
func (b *broker) lead(ctx context.Context, log *log, epoch int32) {
	ctx, resign := context.WithCancel(ctx)
	l := &leader{
		id: b.id, epoch: epoch, ctx: ctx, cluster: b.cluster, log: log,
		fetches: make(chan fetch), wake: make(chan struct{}, 1),
		committed: log.end, followers: map[int32]position{},
	}
	b.leader.Store(l)
	for err := error(nil); err == nil; {
		select {
		case <-l.wake:
			err = l.flush()
		case f := <-l.fetches:
			err = l.serve(f)
		case <-ctx.Done():
			err = ctx.Err()
		}
		l.acknowledge()
	}
	resign()
	b.leader.Store(nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.buffer {
		l.buffer[i].grant.Release()
	}
}

// flush appends the buffered records that are not in the log yet.
func (l *leader) flush() error {
	var batch []byte
	l.mu.Lock()
	for _, p := range l.buffer[l.log.end-l.committed:] {
		batch = append(batch, p.record...)
	}
	l.mu.Unlock()
	return l.log.write(l.log.end, batch)
}

// serve answers a fetch, which also tells how far the follower has got.
func (l *leader) serve(f fetch) error {
	epoch, err := l.log.epochBefore(min(f.end, l.log.end))
	if err != nil {
		return err
	}
	if f.end > l.log.end || f.lastEpoch != epoch {
		f.reply <- fetched{diverged: true}
		return nil
	}
	l.followers[f.follower] = f.position
	if p := l.log.replica.Partition(); p.LeaderEpoch == l.epoch && !p.InSync(f.follower) && l.has(p, f.follower) >= l.committed {
		l.admit(p, f.follower)
	}
	records, err := l.log.read(f.end, min(l.log.end-f.end, maxFetch))
	if err == nil {
		f.reply <- fetched{records: records}
	}
	return err
}

// has returns how many records a replica is known to hold, or -1. A fetch from
// any directory but the recorded one says nothing: a rebuilt replica is empty.
func (l *leader) has(p assignment.Partition, broker int32) int64 {
	if broker == l.id {
		return l.log.end
	}
	if dir, _ := p.Dir(broker); dir == l.followers[broker].dir {
		return l.followers[broker].end
	}
	return -1
}

// admit adds a follower to the ISR. It returns only when the outcome is known,
// so nothing is acknowledged while the follower may or may not be a member.
func (l *leader) admit(p assignment.Partition, follower int32) {
	isr := append(slices.Clone(p.ISR), follower)
	for ; l.ctx.Err() == nil && l.log.replica.Partition().PartitionEpoch == p.PartitionEpoch; pause(l.ctx) {
		if err := l.cluster.Nodes[l.id].ProposeISR(l.ctx, p, isr); errors.Is(err, errcode.IneligibleReplica) {
			return
		}
	}
}

// acknowledge releases the records that every member of the ISR has.
func (l *leader) acknowledge() {
	p := l.log.replica.Partition()
	if l.ctx.Err() != nil || p.LeaderEpoch != l.epoch {
		return
	}
	end := l.log.end
	for _, member := range p.ISR {
		end = min(end, l.has(p, member))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; l.committed < end; l.committed++ {
		l.buffer[0].ack()
		l.buffer[0].grant.Release()
		l.buffer[0], l.buffer = pending{}, l.buffer[1:]
	}
}
