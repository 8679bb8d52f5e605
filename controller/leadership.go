package controller

import (
	"math/bits"
	"slices"
)

// eligible is the one rule for who may lead or sit in an ISR: the broker is
// active and the directory is online.
//
// After every record an ineligible replica is in an ISR only as its last
// member, and a partition has a leader exactly if its ISR is eligible.
func (c *Controller) eligible(pl place) bool {
	b := c.brokers[pl.broker]
	return b != nil && b.active() && b.online(pl.dir)
}

// review follows a change to brokers. It settles the partitions on each
// directory of theirs whose eligibility changed, and no others.
func (c *Controller) review(brokers ...int32) {
	c.changes.Brokers = append(c.changes.Brokers, brokers...)
	var flipped []int32
	affected := 0
	for _, id := range brokers {
		for _, at := range c.brokerSites[id] {
			if s := &c.sites[at]; s.eligible != c.eligible(s.place) {
				s.eligible = !s.eligible
				flipped, affected = append(flipped, at), affected+int(s.live)
			}
		}
	}
	// Settling a partition again changes nothing, so none is listed twice.
	changed := slices.Grow(c.changes.Partitions, affected)
	for _, at := range flipped {
		for slots := range slices.Chunk(c.sites[at].members, warmBatch) {
			c.warm(slots)
			for _, slot := range slots {
				p := &c.partitions[slot]
				if evicted, elected := c.settle(p); evicted || elected {
					p.raiseEpochs(elected)
					changed = append(changed, c.keyOf(p))
				}
			}
		}
	}
	if len(changed) > 0 {
		c.changes.Partitions = changed
	}
}

// settle takes ineligible replicas out of the ISR, and replaces a leader that
// is no longer an eligible member with the first replica that is one.
func (t *table) settle(p *partition) (evicted, elected bool) {
	replicas := t.replicasOf(p)
	var good, bad uint64 // ISR members, by position
	for i, rep := range replicas {
		switch {
		case rep.seat == 0:
		case t.sites[rep.site].eligible:
			good |= 1 << i
		default:
			bad |= 1 << i
		}
	}
	leader := p.leader
	switch {
	case good == 0 && leader == noLeader:
		return false, false
	case good == 0:
		// The ISR is never empty. The leader stays, as it has the longest log.
		bad &^= 1 << leader
		leader = noLeader
	case leader == noLeader || good&(1<<leader) == 0:
		leader = int8(bits.TrailingZeros64(good))
	}
	for rest := bad; rest != 0; rest &= rest - 1 {
		replicas[bits.TrailingZeros64(rest)].seat = 0
	}
	elected = leader != p.leader
	p.leader = leader
	return bad != 0, elected
}

// leadsAny reports whether a broker leads a partition from one of the places.
func (t *table) leadsAny(broker int32, from func(place) bool) bool {
	return slices.ContainsFunc(t.brokerSites[broker], func(at int32) bool {
		return from(t.sites[at].place) && slices.ContainsFunc(t.sites[at].members, func(slot int32) bool {
			p := &t.partitions[slot]
			return p.leader != noLeader && t.replicasOf(p)[p.leader].site == at
		})
	})
}

// canPrefer reports whether the first replica could lead and does not.
func (t *table) canPrefer(p *partition) bool {
	// A partition that has a leader has an eligible ISR.
	return p.leader > 0 && t.replicas[p.first].seat != 0
}
