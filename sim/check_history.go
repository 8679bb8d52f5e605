package sim

import (
	"slices"

	"github.com/logdirs/logdirs/assignment"
)

// contradicted checks that one broker's word stops an outdated controller from electing.
func (c *Checker) contradicted(u *assignment.Update) {
	for _, p := range u.Partitions {
		if p.Leader != assignment.NoLeader {
			c.violate(G9, "an outdated controller has b%d lead %s, although it has heard from a broker that acknowledged records under later metadata", p.Leader, p.Name())
		}
	}
}

// rebuilt takes the state that a recovery has made, which must keep every partition that has
// records. Whether the right copy then leads is checked as at any election.
func (c *Checker) rebuilt(u *assignment.Update) {
	c.displaced = false
	kept := map[assignment.Key]bool{}
	for _, p := range u.Partitions {
		kept[p.Key] = true
	}
	var lost []*partitionTruth
	for _, p := range c.live() {
		switch {
		case p.acked == 0:
		case p.mayWait(0):
			// The operator has declared gone the copies for which the old controller would have waited.
			p.acked, lost = 0, append(lost, p)
		case !kept[p.Key]:
			c.violate(G9, "the rebuilt metadata lacks %s, which has %d acknowledged records", p.Name(), p.acked)
		}
		p.rebuilt, p.redundant = true, false
	}
	for _, b := range c.brokers {
		b.registration, b.joined = nil, false
	}
	// A journal from before a reassignment lists a broker that has rightly deleted its copy.
	var former []Copy
	for _, p := range u.Partitions {
		for _, id := range p.LastKnown {
			if s := c.seat(id, p.Key); s == nil || s.home == nil {
				former = append(former, Copy{Broker: id, Key: p.Key})
			}
		}
	}
	c.committed(u)
	for _, each := range former {
		if s := c.seat(each.Broker, each.Key); s != nil {
			s.taken = true
		}
	}
	for _, p := range lost {
		p.lossEpoch = p.LeaderEpoch
	}
}

// blame puts a loss of records down to G9 if the controller's store is, or has just been, at fault.
func (c *Checker) blame(g Guarantee) Guarantee {
	rebuilding := func(p *partitionTruth) bool { return p.rebuilt }
	if (g == G5 || g == G8) && (c.displaced || slices.ContainsFunc(c.ordered, rebuilding)) {
		return G9
	}
	return g
}

// answered notes since when a broker has known that its metadata is behind, and got none.
func (c *Checker) answered(e *Event) {
	switch b := c.broker(e.Broker); {
	case e.Text != "" || c.displaced:
		b.starvedAt = 0
	case b.starvedAt == 0 && e.Offset > b.seen:
		b.starvedAt = c.now
	}
}

// checkStarved checks that such a broker steps back, since it could be elected and never know.
func (c *Checker) checkStarved(e *Event) {
	b, h := c.broker(e.Broker), e.Heartbeat
	if b.starvedAt > 0 && c.now-b.starvedAt > c.BrokerSessionTimeout && !h.WantFence && !h.WantShutDown {
		c.violate(G3, "b%d has had answers to its heartbeats but no metadata since %s, and does not ask to be fenced", b.id, b.starvedAt)
	}
}
