package sim

import (
	"reflect"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
)

// share is one broker's part of an update. It points to partitions, which never
// change, so that their replicas need not each have a copy.
type share struct {
	// common has all but the partitions, which every broker gets.
	common     *assignment.Update
	partitions []*assignment.Partition
	// wrong says that it comes from a wrong store.
	wrong   bool
	removed []assignment.Key
}

// intern lets the views of a partition's replicas share the checker's copy, if they have the same.
func (c *Cluster) intern(p *assignment.Partition) *assignment.Partition {
	if truth := c.checker.partitions[p.Key]; truth != nil && reflect.DeepEqual(truth.Partition, p) {
		return truth.Partition
	}
	return new(*p)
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
	case p.stream.open || c.controllers.paused || c.controllers.starting || !c.controllers.talksTo(p):
	case c.controllers.wrong != nil:
		p.stream.open = true
		p.push(c.controllers.active.wrongShare(p.ID))
	default:
		p.stream.open = true
		all := share{common: &assignment.Update{
			Offset: c.checker.offset, Full: true, ClusterID: clusterID, History: c.controllers.history, Topics: slices.Clone(c.controllers.topics),
		}}
		for _, m := range c.machines {
			if b := c.checker.broker(m.id).registration; b != nil {
				all.common.Brokers = append(all.common.Brokers, *b)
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
	u := *s.common
	u.Partitions, u.RemovedPartitions = make([]assignment.Partition, len(s.partitions)), s.removed
	for i, each := range s.partitions {
		u.Partitions[i] = *each
	}
	if !s.wrong {
		p.cluster.emit(&Event{Kind: Delivered, Broker: p.ID, Update: &u})
	}
	for _, b := range u.Brokers {
		if b.ID == p.ID && b.Incarnation == p.Incarnation {
			p.epoch = b.Epoch
		}
	}
	if p.logs != nil {
		p.logs.metadata(u)
	}
	p.broker.Metadata(u)
	p.Notify()
}
