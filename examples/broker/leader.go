package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
)

// leader is a broker's time in office for one partition.
type leader struct {
	broker *broker
	epoch  int32
	start  int             // the log's end when it took office
	office context.Context // ends with the role

	// turn is a lock on the rest that a caller can give up on, as it is held for I/O.
	turn      chan struct{}
	changed   chan struct{} // closed and replaced when log or committed grows
	log       *log
	committed int // so many records are synced on every member of the ISR
	followers map[int32]progress
	proposal  *proposal
}

// progress is a follower's last fetch, and when it last reached its goal: the end
// of the leader's log at the time before.
type progress struct {
	fetch
	goal    int
	reached time.Time
}

// proposal is an ISR that the controller has been asked for. It may take effect
// for as long as the partition has the same epoch, even if the replica is reopened.
type proposal struct {
	of  assignment.Partition
	isr []int32
}

// receipt acknowledges a record.
type receipt struct {
	Offset   int    `json:"offset"`
	Epoch    int32  `json:"leaderEpoch"`
	Checksum uint32 `json:"checksum"`
}

func (b *broker) newLeader(office context.Context, p *partition, epoch int32) *leader {
	l := &leader{
		broker: b, epoch: epoch, start: p.log.end(), office: office,
		turn: make(chan struct{}, 1), changed: make(chan struct{}),
		log: p.log, followers: map[int32]progress{}, proposal: &p.proposal,
	}
	for _, id := range p.log.replica.Partition().ISR {
		l.followers[id] = progress{reached: time.Now()}
	}
	return l
}

// lead keeps the ISR current until ctx ends, while clients and followers call.
func (b *broker) lead(ctx context.Context, p *partition, epoch int32) {
	l := b.newLeader(ctx, p, epoch)
	p.leader.Store(l)
	for ; ctx.Err() == nil; pause(ctx) {
		var asked proposal
		_ = l.do(ctx, func(assignment.Partition) error { asked = *l.proposal; return nil })
		// Any outcome but this refusal shows as a new epoch, or needs another try.
		if asked.isr != nil && errors.Is(b.node.ProposeISR(ctx, asked.of, asked.isr), errcode.IneligibleReplica) {
			_ = l.do(ctx, func(assignment.Partition) error {
				if l.proposal.of.PartitionEpoch == asked.of.PartitionEpoch {
					*l.proposal = proposal{}
				}
				return nil
			})
		}
	}
	p.leader.Store(nil)
	l.turn <- struct{}{} // for good: the log goes to the next role
}

// do runs step with the leader to itself, if it still leads.
func (l *leader) do(ctx context.Context, step func(assignment.Partition) error) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-l.office.Done():
		return errcode.NotLeaderOrFollower
	case <-ctx.Done():
		return ctx.Err()
	}
	p := l.log.replica.Partition()
	if p.LeaderEpoch != l.epoch || l.office.Err() != nil {
		return errcode.NotLeaderOrFollower
	}
	if l.proposal.of.PartitionEpoch != p.PartitionEpoch {
		*l.proposal = proposal{}
	}
	end, committed := l.log.end(), l.committed
	err := step(p)
	l.commit(p)
	l.review(p)
	if l.log.end() != end || l.committed != committed {
		close(l.changed)
		l.changed = make(chan struct{})
	}
	return err
}

// await is like do, but first waits until ready reports true.
func (l *leader) await(ctx context.Context, ready func() bool, step func() error) error {
	for {
		var changed chan struct{}
		err := l.do(ctx, func(assignment.Partition) error {
			if ready() {
				return step()
			}
			changed = l.changed
			return nil
		})
		if changed == nil {
			return err
		}
		select {
		case <-changed:
		case <-l.office.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// commit waits for the members of the ISR, and for those who may be by now.
func (l *leader) commit(p assignment.Partition) {
	if len(p.Eligible) > 0 {
		return // Kafka's controller may elect those replicas as they are.
	}
	end := l.log.end()
	for _, id := range slices.Concat(p.ISR, l.proposal.isr) {
		if id != l.broker.id {
			end = min(end, l.followers[id].End)
		}
	}
	l.committed = max(l.committed, end)
}

// review makes a proposal if followers have fallen behind or caught up.
func (l *leader) review(p assignment.Partition) {
	isr := slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool {
		f := l.followers[id]
		lags := time.Since(f.reached) > l.broker.maxLag
		return id != l.broker.id && (lags || !p.InSync(id) && !l.mayJoin(p, f.fetch))
	})
	same := len(isr) == len(p.ISR) && !slices.ContainsFunc(isr, func(id int32) bool { return !p.InSync(id) })
	if !same && l.proposal.isr == nil {
		*l.proposal = proposal{p, isr}
	}
}

// mayJoin reports whether a follower's present copy has all that this leader, or
// one before it, can have acknowledged, and the controller would have it.
func (l *leader) mayJoin(p assignment.Partition, f fetch) bool {
	if f.PartitionEpoch != p.PartitionEpoch || f.End < max(l.committed, l.start) {
		return false
	}
	peer, _ := l.broker.node.Broker(f.Follower)
	return !peer.Fenced && !peer.ShuttingDown && slices.Contains(peer.Dirs, f.Dir)
}

// append returns once a record is committed. After an error it may still be.
func (l *leader) append(ctx context.Context, value []byte) (r receipt, err error) {
	err = l.do(ctx, func(assignment.Partition) error {
		err := l.log.add(l.epoch, value)
		r = receipt{l.log.end() - 1, l.epoch, l.log.before(l.log.end()).sum}
		return err
	})
	if err != nil {
		return r, err
	}
	return r, l.await(ctx, func() bool { return l.committed > r.Offset }, func() error { return nil })
}

// read returns committed lines. A new leader first has to learn that all of its
// log is, or it would hide records that were acknowledged.
func (l *leader) read(ctx context.Context, from int) (lines []byte, err error) {
	err = l.await(ctx, func() bool { return l.committed >= l.start }, func() (err error) {
		lines, err = l.log.read(min(from, l.committed), l.committed)
		return err
	})
	return lines, err
}

// fetch answers a follower, after a short wait if there is nothing new.
func (l *leader) fetch(ctx context.Context, f fetch) (got fetched, err error) {
	err = l.do(ctx, func(p assignment.Partition) error {
		seen := l.followers[f.Follower]
		dir, member := p.Dir(f.Follower)
		if !member || f.Dir != dir || f.LeaderEpoch != l.epoch || f.PartitionEpoch < seen.PartitionEpoch || f.End < 0 {
			return errcode.FencedLeaderEpoch
		}
		// Two logs with the same epoch at an offset agree up to there.
		if f.End > l.log.end() || l.log.before(f.End).epoch != f.LastEpoch {
			end := l.log.endOf(f.LastEpoch)
			got = fetched{Diverged: true, Epoch: l.log.before(end).epoch, End: end}
			return nil
		}
		if seen.fetch = f; f.End >= seen.goal {
			seen.goal, seen.reached = l.log.end(), time.Now()
		}
		l.followers[f.Follower] = seen
		return nil
	})
	if err != nil || got.Diverged {
		return got, err
	}
	ctx, cancel := context.WithTimeout(ctx, l.broker.maxLag/10)
	defer cancel()
	err = l.await(ctx, func() bool { return l.log.end() > f.End }, func() (err error) {
		got.Records, err = l.log.read(f.End, l.log.end())
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return got, err
}
