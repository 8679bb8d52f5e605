package controller

import (
	"math/bits"
	"slices"

	"github.com/logdirs/logdirs/dirid"
)

// condition is what can be expected of the replicas in one place.
type condition uint8

const (
	// away means that the broker is fenced or shutting down, or that the directory
	// is offline. The replicas may come back whole.
	away condition = iota
	// usable replicas may lead and be in an ISR.
	usable
	// gone means that the copy was reported lost, or that the broker is not
	// registered. Whatever comes back under that name may be empty.
	gone
)

// standing is what is known of a replica outside the ISR. All are unlisted while
// the ISR has its minimum size, because the leader then commits without them.
type standing uint8

const (
	// unlisted replicas may lack committed records.
	unlisted standing = iota
	// eligible replicas hold every committed record.
	eligible
	// lastKnown replicas held every committed record, and may have lost some.
	lastKnown
)

func (c *Controller) conditionOf(pl place) condition {
	switch b := c.brokers[pl.broker]; {
	case b == nil || pl.dir == dirid.Lost:
		return gone
	case b.active() && b.online(pl.dir):
		return usable
	}
	return away
}

func (r *rows) isUsable(rep replica) bool { return r.sites[rep.site].condition == usable }

// review follows a change to brokers. It settles the partitions on each
// directory of theirs whose condition changed, and no others.
func (c *Controller) review(brokers ...int32) {
	c.settleSites(c.refresh(brokers...), noBroker)
}

// reviewUnclean follows the registration of a broker that may have lost records.
func (c *Controller) reviewUnclean(broker int32) {
	c.refresh(broker)
	c.settleSites(slices.Clone(c.brokerSites[broker]), broker)
}

// refresh lists brokers among the changes, and returns those of their sites whose
// condition it had to update.
func (c *Controller) refresh(brokers ...int32) (changed []int32) {
	c.changes.Brokers = append(c.changes.Brokers, brokers...)
	for _, id := range brokers {
		for _, at := range c.brokerSites[id] {
			s := &c.sites[at]
			if now := c.conditionOf(s.place); now != s.condition {
				s.condition, changed = now, append(changed, at)
			}
		}
	}
	return changed
}

const noBroker = -1

// settleSites settles every partition with a replica on one of the sites. The
// replicas of the unclean broker, if there is one, first stop counting as complete.
func (c *Controller) settleSites(sites []int32, unclean int32) {
	affected := 0
	for _, at := range sites {
		affected += int(c.sites[at].live)
	}
	// Settling a partition again changes nothing, so none is listed twice.
	keys := slices.Grow(c.changes.Partitions, affected)
	for _, at := range sites {
		for slots := range slices.Chunk(c.sites[at].members, warmBatch) {
			c.warm(slots)
			for _, slot := range slots {
				p := &c.partitions[slot]
				demoted := unclean != noBroker && c.demote(p, unclean)
				if changed, newLeader := c.settle(slot); changed || demoted {
					p.raiseEpochs(newLeader)
					keys = append(keys, c.keyOf(p))
				}
			}
		}
	}
	if len(keys) > 0 {
		c.changes.Partitions = keys
	}
}

// demote makes a broker's replica last known, if it is in sync or eligible.
func (t *table) demote(p *partition, broker int32) bool {
	replicas := t.replicasOf(p)
	i := t.position(replicas, broker)
	if i < 0 || !complete(replicas[i]) {
		return false
	}
	replicas[i].seat, replicas[i].standing = 0, lastKnown
	return true
}

// settle brings a partition in line with the condition of its replicas. Every
// change to a partition ends with it, so these hold after every record:
//
//   - An unusable replica is in the ISR only as its last member.
//   - There is a leader exactly if the ISR has a usable member.
//   - Replicas are eligible or last known only while the ISR is below its minimum.
//   - No replica that is gone is eligible.
//   - A partition without a leader has no [Controller.successor].
//
// The caller raises the epochs. Losing the leader counts as a new leader.
func (c *Controller) settle(slot int32) (changed, newLeader bool) {
	p := &c.partitions[slot]
	replicas := c.replicasOf(p)
	var staying, leaving, listed uint64 // sets of positions
	for i, rep := range replicas {
		switch {
		case rep.standing != unlisted:
			listed |= 1 << i
		case rep.seat == 0:
		case c.isUsable(rep):
			staying |= 1 << i
		default:
			leaving |= 1 << i
		}
	}
	leader, promoted := p.leader, false
	if staying == 0 {
		leader = noLeader
		if listed != 0 {
			leader = c.successor(slot)
		}
		promoted = leader != noLeader
		switch {
		case promoted:
			replicas[leader].seat, replicas[leader].standing = 1, unlisted
			staying, listed = 1<<leader, listed&^(1<<leader)
		case p.leader == noLeader:
			staying, leaving = leaving, 0
		default:
			// The leader is the member that stays, as it has the longest log.
			staying, leaving = leaving&(1<<p.leader), leaving&^(1<<p.leader)
		}
	} else if leader == noLeader || staying&(1<<leader) == 0 {
		leader = int8(bits.TrailingZeros64(staying))
	}

	belowMinimum := bits.OnesCount64(staying) < int(p.minISR)
	for rest := leaving | listed; rest != 0; rest &= rest - 1 {
		rep := &replicas[bits.TrailingZeros64(rest)]
		was := *rep
		rep.seat = 0
		switch {
		case !belowMinimum:
			rep.standing = unlisted
		case rep.standing == lastKnown || c.sites[rep.site].condition == gone:
			rep.standing = lastKnown
		default:
			rep.standing = eligible
		}
		changed = changed || *rep != was
	}
	if leader == p.leader {
		return changed, false
	}
	if p.leader == noLeader {
		c.forgetReports(slot)
	}
	p.leader = leader
	if promoted {
		// The new ISR may be all that a reassignment was waiting for.
		if finished, _ := c.finishReassignment(slot); finished {
			c.settle(slot)
		}
	}
	return true, true
}

// successor returns the position of the replica that may take over from an ISR with
// no usable member, or noLeader if that could lose a committed record.
func (c *Controller) successor(slot int32) int8 {
	replicas := c.replicasOf(&c.partitions[slot])
	if slices.ContainsFunc(replicas, complete) {
		return c.longestLog(slot, isEligible)
	}
	// Any of the last known replicas may be the only one that lost nothing.
	if countFunc(replicas, isLastKnown) > 1 {
		for _, rep := range replicas {
			if _, reported := c.availableLog(slot, rep); isLastKnown(rep) && (!reported || !c.isUsable(rep)) {
				return noLeader
			}
		}
	}
	return c.longestLog(slot, isLastKnown)
}

func seated(rep replica) bool      { return rep.seat != 0 }
func isEligible(rep replica) bool  { return rep.standing == eligible }
func isLastKnown(rep replica) bool { return rep.standing == lastKnown }

// complete reports whether a replica is known to hold every committed record.
func complete(rep replica) bool { return seated(rep) || isEligible(rep) }

// candidate reports whether a replica could come to lead without an operator.
func candidate(rep replica) bool { return seated(rep) || rep.standing != unlisted }

func countFunc(replicas []replica, match func(replica) bool) (n int) {
	for _, rep := range replicas {
		if match(rep) {
			n++
		}
	}
	return n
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
	// While there is a leader, every member of the ISR is usable.
	return p.leader > 0 && seated(t.replicas[p.first])
}
