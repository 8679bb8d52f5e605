package sim

import (
	"time"

	"github.com/logdirs/logdirs/assignment"
)

// relief is G10's demand that a slow disk give up the replicas that the ISR can spare.
type relief struct {
	broker *brokerTruth
	disk   *diskTruth
	since  time.Duration
	// spare has those partitions as they were. Any change to one ends the demand on it.
	spare []*assignment.Partition
}

// expectRelief starts G10's clock.
func (c *Checker) expectRelief(e *Event) {
	r := relief{broker: c.broker(e.Broker), disk: c.disk(e.Disk), since: c.now}
	for _, p := range r.broker.held() {
		if dir, _ := p.Dir(e.Broker); dir == r.disk.id && p.Leader != assignment.NoLeader && p.InSync(e.Broker) && len(p.ISR) > p.minISR() {
			r.spare = append(r.spare, p.Partition)
		}
	}
	c.reliefs = append(c.reliefs, r)
}

func (c *Checker) checkRelief(r relief) {
	b := r.broker
	if !b.joined || b.stopping || b.started > r.since || !c.reachable(b, r.since-c.BrokerSessionTimeout) {
		return
	}
	for _, was := range r.spare {
		if p := c.partitions[was.Key]; p != nil && p.PartitionEpoch == was.PartitionEpoch {
			c.now = r.since + c.Prompt
			c.violate(G10, "b%d is still in the ISR of %s from the slow disk %s, although the others make the minimum", b.id, p.Name(), r.disk.name)
		}
	}
}

// checkSuspicion checks that a heartbeat takes no disk offline that is at most slow.
func (c *Checker) checkSuspicion(e *Event) {
	for _, id := range e.Heartbeat.OfflineDirs {
		if d := c.byID[id]; d != nil && !d.faulty && !d.removed && d.holder.id == e.Broker {
			c.violate(G10, "b%d took %s offline, which has had no fault", e.Broker, d.name)
		}
	}
}

// checkHandedOver checks that a replica which was given up for mere slowness has left its
// partition able to take writes. Kafka's controller cannot be asked to see to that.
func (c *Checker) checkHandedOver(p *partitionTruth, last *assignment.Partition, broker int32) {
	s := p.seat(broker)
	d := s.home
	if c.EventualG1 || p.MinISR == 0 || d == nil || !d.troubled || d.faulty || s.taken || s.movedTo != nil || !c.broker(broker).joined {
		return
	}
	was, _ := last.Dir(broker)
	is, _ := p.Dir(broker)
	worse := p.Leader == assignment.NoLeader || len(p.ISR) < p.minISR()
	if was == d.id && is == assignment.Shadow(d.id) && last.InSync(broker) && last.Leader != assignment.NoLeader && worse {
		c.violate(G10, "b%d gave up %s because %s is slow, and left it unable to take writes", broker, p.Name(), d.name)
	}
}
