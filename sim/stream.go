package sim

import (
	"time"

	"github.com/logdirs/logdirs/assignment"
)

// share is one broker's part of an update. It points to partitions, which never
// change, so that their replicas need not each have a copy.
type share struct {
	offset         int64
	full           bool
	brokers        []assignment.Broker
	removedBrokers []int32
	partitions     []*assignment.Partition
	removed        []assignment.Key
}

// stream carries metadata to a process, in order. A broken one starts again with
// a full update.
type stream struct {
	open  bool
	queue []share
	busy  bool // the head of the queue is on its way
}

// connect opens, breaks or resumes the stream as the link's faults say.
func (p *Process) connect() {
	c := p.cluster
	switch {
	case p.machine.link.dropped&metadata != 0:
		p.stream.open = false
	case !p.stream.open && !c.controllers.paused:
		p.stream.open = true
		all := share{offset: c.checker.offset, full: true}
		for _, m := range c.machines {
			if b := c.checker.broker(m.id).registration; b != nil {
				all.brokers = append(all.brokers, *b)
			}
		}
		seen := map[*partitionTruth]bool{}
		for _, each := range c.checker.broker(p.ID).held() {
			if !seen[each] {
				seen[each], all.partitions = true, append(all.partitions, each.Partition)
			}
		}
		p.push(all)
	}
	p.pump()
}

func (p *Process) push(s share) {
	if !p.stream.open || p.machine.link.held&metadata != 0 {
		p.cluster.fired[faultStale]++
	}
	if p.stream.open {
		p.stream.queue = append(p.stream.queue, s)
		p.pump()
	}
}

func (p *Process) pump() {
	s := &p.stream
	if s.busy || len(s.queue) == 0 || p.machine.link.held&metadata != 0 {
		return
	}
	s.busy = true
	latency, n := p.machine.latency(), len(s.queue)
	if n > 1 && p.machine.link.impaired {
		latency = max(latency, 2*time.Millisecond) // A backlog counts as late, even once its fault has ended.
	}
	p.machine.travel(latency, func() {
		for ; n > 0 && !p.dead; n-- {
			next := s.queue[0]
			s.queue[0], s.queue = share{}, s.queue[1:]
			p.deliver(next)
			p.cluster.settle()
		}
		s.busy = false
		if !p.dead {
			p.pump()
		}
	})
}

func (p *Process) deliver(s share) {
	u := assignment.Update{
		Offset: s.offset, Full: s.full, Brokers: s.brokers, RemovedBrokers: s.removedBrokers,
		Partitions: make([]assignment.Partition, len(s.partitions)), RemovedPartitions: s.removed,
	}
	for i, each := range s.partitions {
		u.Partitions[i] = *each
	}
	p.cluster.emit(&Event{Kind: Delivered, Broker: p.ID, Update: &u})
	p.follow(s)
	p.broker.Metadata(u)
	p.Notify()
}
