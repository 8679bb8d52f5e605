package sim

import (
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// checkCopy checks G5: a copy that serves as an in-sync one has all that was
// acknowledged.
func (c *Checker) checkCopy(e *Event) {
	p := c.partitions[e.Key]
	// Kafka lets a replica into the ISR from an offline directory, but does not elect it.
	if p == nil || p.acked == 0 || !p.InSync(e.Broker) || c.EventualG1 && c.offline(p, e.Broker) {
		return
	}
	switch length := logOf(e).length(); {
	case length < p.acked:
		c.violate(G5, "b%d is in the ISR of %s with a copy that has %d of its %d acknowledged records", e.Broker, p.Name(), length, p.acked)
	case !p.complete(logOf(e)):
		c.violate(G5, "b%d is in the ISR of %s with other records than the %d acknowledged", e.Broker, p.Name(), p.acked)
	}
}

// inspected checks G5 without waiting for a write: on the copy that the metadata
// vouches for, and on one that the broker offers in its place.
func (c *Checker) inspected(e *Event) {
	s := c.seat(e.Broker, e.Key)
	if s == nil {
		return
	}
	p, d := c.partitions[e.Key], c.disk(e.Disk)
	switch recorded, _ := p.Dir(e.Broker); {
	case p.complete(logOf(e)), recorded == dirid.Unknown:
	case recorded != d.id:
		// An operator who then held an unclean election would take it for the real one.
		if s.seesNoLeader && s.irreplaceable && logOf(e).length() == 0 {
			c.violate(G5, "b%d reported an empty copy of %s in place of its own, although no leader can fill it", e.Broker, p.Name())
		}
	case p.InSync(e.Broker) && s.movedTo == nil && !p.excused(e.Broker):
		c.violate(G5, "b%d is in the ISR of %s, and its recorded disk %s lacks some of the %d acknowledged records", e.Broker, p.Name(), d.name, p.acked)
	}
}

// lossAccepted writes off what was acknowledged, unless the broker should have refused.
func (c *Checker) lossAccepted(e *Event) {
	if s := c.seat(e.Broker, e.Key); s != nil && s.seesOtherInSync {
		c.violate(G8, "b%d accepted the loss of %s, although it knows that another broker is in sync", e.Broker, c.partitions[e.Key].Name())
	}
	if p := c.partitions[e.Key]; p != nil {
		p.acked, p.lossEpoch, p.redundant = 0, p.LeaderEpoch, false
		for i := range p.seats {
			p.seats[i].irreplaceable = false
		}
	}
}

func (c *Checker) acknowledged(e *Event) {
	p := c.partitions[e.Key]
	if p == nil || len(e.Log) == 0 || e.LeaderEpoch < max(p.lossEpoch, min(p.writtenOff, p.LeaderEpoch)) {
		return
	}
	length := logOf(e).length()
	if length >= p.acked && !p.complete(logOf(e)) {
		c.violate(G5, "an acknowledged record of %s, at offset %d, was replaced by another", p.Name(), p.acked-1)
	}
	if length < p.acked && e.LeaderEpoch > p.ackEpoch {
		c.violate(G5, "a new leader of %s has %d records, where %d had been acknowledged", p.Name(), length, p.acked)
	}
	if length > p.acked {
		p.acked, p.sum, p.ackEpoch = length, e.Log[len(e.Log)-1], e.LeaderEpoch
		p.writeOff(p.minISR())
	}
}

// Copy is a replica's folder, as found on a disk.
type Copy struct {
	Broker int32
	Disk   string
	Key    assignment.Key
}

// Converged checks G6, given every current copy on the running brokers' disks.
// Call it once faults have stopped. Its *[Violation] is not remembered, so it can
// be called until it returns nil or patience runs out.
func (c *Checker) Converged(copies []Copy) error {
	found := make(map[Copy]bool, len(copies))
	for _, each := range copies {
		found[each] = true
	}
	on := func(p *partitionTruth, broker int32, d *diskTruth) bool {
		return d != nil && found[Copy{broker, d.name, p.Key}]
	}
	for _, p := range c.live() {
		for i, id := range p.Replicas {
			s := p.seats[i]
			recorded, _ := p.Dir(id)
			switch {
			case !c.broker(id).running:
			case p.Leader != assignment.NoLeader && !on(p, id, c.byID[recorded]):
				return c.unconverged("the directory recorded for %s on b%d is %s, which does not hold it", p.Name(), id, c.dirName(recorded))
			case p.Leader != assignment.NoLeader || !p.InSync(id) || recorded == dirid.Lost && p.excused(id):
			case on(p, id, s.home), on(p, id, s.movedTo) && s.home != nil && !s.untraceable(), recorded == dirid.Unknown:
				return c.unconverged("%s has no leader, although b%d has an in-sync copy", p.Name(), id)
			}
		}
	}
	for _, each := range copies {
		p := c.partitions[each.Key]
		if p == nil || p.seat(each.Broker) == nil {
			return c.unconverged("%s still holds a replica that b%d no longer has", each.Disk, each.Broker)
		}
		if recorded, _ := p.Dir(each.Broker); p.Leader != assignment.NoLeader && c.disk(each.Disk).id != recorded {
			return c.unconverged("%s holds a second copy of %s", each.Disk, p.Name())
		}
	}
	return nil
}

func (c *Checker) unconverged(format string, args ...any) error {
	return c.violation(G6, format, args...)
}

// dirName returns a recorded directory in a scenario's terms.
func (c *Checker) dirName(id dirid.ID) string {
	if i := slices.Index([]dirid.ID{dirid.Migrating, dirid.Unknown, dirid.Lost}, id); i >= 0 {
		return []string{"migrating", "unassigned", "lost"}[i]
	}
	if d := c.byID[id]; d != nil {
		return d.name
	}
	if d := c.byID[assignment.Shadow(id)]; d != nil {
		return d.name + "(given-up)"
	}
	return id.String()
}
