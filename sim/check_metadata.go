package sim

import (
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// committed follows the controller's state, and checks G1 on what changed.
func (c *Checker) committed(u *assignment.Update) {
	c.offset = u.Offset
	var redrawn []*brokerTruth // those whose list of directories has changed
	for _, next := range u.Brokers {
		b := c.broker(next.ID)
		last := b.registration
		b.registration = &next
		// A process that has ended may register late, and was perhaps unclean.
		if (last == nil || last.Incarnation != next.Incarnation) && (b.unclean || next.Incarnation != b.incarnation) {
			b.doubt()
		}
		b.joined = b.joined || b.running && next.Incarnation == b.incarnation
		if last == nil || !slices.Equal(last.Dirs, next.Dirs) {
			redrawn = append(redrawn, b)
		}
		if !next.Fenced && next.Incarnation == b.incarnation && b.unfencedAt == 0 {
			b.unfencedAt = c.now
		}
		if last != nil && !last.Fenced && next.Fenced && last.Incarnation == b.incarnation {
			c.fenced(b)
		}
	}
	for _, id := range u.RemovedBrokers {
		c.broker(id).registration = nil
		c.broker(id).doubt()
	}
	for _, key := range u.RemovedPartitions {
		c.deletePartition(key)
	}
	if u.Full {
		kept := map[assignment.Key]bool{}
		for i := range u.Partitions {
			kept[u.Partitions[i].Key] = true
		}
		for _, p := range c.live() {
			if !kept[p.Key] {
				c.deletePartition(p.Key)
			}
		}
	}
	for _, next := range u.Partitions {
		c.checkDirs(c.record(&next))
	}
	for _, b := range redrawn {
		c.checkOwnership(b)
		for _, p := range b.held() {
			c.checkDirs(p)
		}
	}
}

// doubt notes that the controller no longer takes any of the broker's copies for complete.
func (b *brokerTruth) doubt() {
	for _, p := range b.held() {
		p.seat(b.id).doubted = true
	}
}

func (c *Checker) deletePartition(key assignment.Key) {
	if p := c.partitions[key]; p != nil {
		c.unseat(p, nil)
		p.deleted = true
		delete(c.partitions, key)
	}
}

// unseat notes when a broker that believes it leads stops being a replica. Until its
// metadata gets that far, its watchdog may still fire.
func (c *Checker) unseat(p *partitionTruth, kept []int32) {
	for i, id := range p.Replicas {
		if p.seats[i].knows && !slices.Contains(kept, id) {
			c.broker(id).lostAt = c.offset
		}
	}
}

func (c *Checker) record(next *assignment.Partition) *partitionTruth {
	p := c.partitions[next.Key]
	if p == nil {
		p = &partitionTruth{Partition: &assignment.Partition{}}
		c.partitions[next.Key], c.ordered = p, append(c.ordered, p)
	}
	last, seats := p.Partition, p.seats
	if !slices.Equal(last.Replicas, next.Replicas) {
		c.unseat(p, next.Replicas)
		seats = make([]seat, len(next.Replicas))
		for i, id := range next.Replicas {
			if old := p.seat(id); old != nil {
				seats[i] = *old
			} else {
				b := c.broker(id)
				b.partitions = append(b.partitions, p)
			}
		}
	}
	p.Partition, p.seats = next, seats
	for i, id := range next.Replicas {
		c.checkHandedOver(p, last, id)
		was, _ := last.Dir(id)
		switch is, _ := next.Dir(id); {
		case is == was:
		// A broker that lacks an untracked replica cannot know which disk to wait for.
		case is == dirid.Lost && was.Reserved():
			seats[i].doubted = true
		// A replica that is only last known has no standing to give up, so it need not be reported lost.
		case seats[i].home != nil && seats[i].home.retired &&
			(is == dirid.Lost || is == assignment.Shadow(seats[i].home.id) && slices.Contains(next.LastKnown, id)):
			p.retire(&seats[i], c.now)
		case is == dirid.Unknown:
			seats[i].home, seats[i].movedTo, seats[i].using = nil, nil, nil
		case c.byID[is] != nil:
			seats[i].home, seats[i].movedTo, seats[i].irreplaceable = c.byID[is], nil, false
		}
	}
	if len(p.ISR) >= p.minISR() {
		p.redundant, p.rebuilt = p.MinISR >= 2, p.rebuilt && len(p.ISR) < len(p.Replicas)
		for i, id := range p.Replicas {
			seats[i].doubted = seats[i].taken && p.InSync(id)
		}
	}
	tooMany := p.minISR()
	if c.LastLeaderWins && len(last.ISR) == 0 && len(p.ISR) > 0 && !slices.Contains(last.Eligible, p.Leader) {
		tooMany = 1
	}
	p.writeOff(tooMany)
	return p
}

// offline reports whether the controller holds a broker's replica offline.
func (c *Checker) offline(p *partitionTruth, broker int32) bool {
	dir, _ := p.Dir(broker)
	b := c.broker(broker).registration
	return dir == dirid.Lost || b != nil && !dir.Reserved() && !slices.Contains(b.Dirs, dir)
}

func (c *Checker) checkDirs(p *partitionTruth) {
	if c.EventualG1 {
		return
	}
	if p.Leader != assignment.NoLeader && c.offline(p, p.Leader) {
		c.violate(G1, "b%d leads %s from an offline directory", p.Leader, p.Name())
	}
	for _, id := range p.ISR {
		if len(p.ISR) > 1 && c.offline(p, id) {
			c.violate(G1, "b%d is in the ISR %v of %s, from an offline directory", id, p.ISR, p.Name())
		}
	}
}
