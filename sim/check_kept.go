package sim

import (
	"slices"

	"github.com/logdirs/logdirs/assignment"
)

// logEnd is the end of a copy's log, as an [Event] gives it.
type logEnd struct {
	offset  int64
	records []uint64
}

func logOf(e *Event) logEnd { return logEnd{e.Offset, e.Log} }

func (l logEnd) length() int64 { return l.offset + int64(len(l.records)) }

// complete reports whether a log has every acknowledged record, as far as its end
// shows.
func (p *partitionTruth) complete(l logEnd) bool {
	last := p.acked - 1 - l.offset
	return l.length() >= p.acked && (last < 0 || l.records[last] == p.sum)
}

// destroyed notes that a step took a copy away. Only a complete copy is an excuse
// later: losing an outdated one explains nothing.
func (c *Checker) destroyed(e *Event) {
	if s := c.seat(e.Broker, e.Key); s != nil && c.partitions[e.Key].complete(logOf(e)) {
		s.destroyed = append(s.destroyed, logEnd{e.Offset, slices.Clone(e.Log)})
		s.destroyedAt = c.now
	}
}

// excused reports whether a step destroyed a copy of the broker's that had all that
// is acknowledged now. The excuse lapses once a later record is acknowledged.
func (p *partitionTruth) excused(broker int32) bool {
	s := p.seat(broker)
	return s != nil && slices.ContainsFunc(s.destroyed, p.complete)
}

// searched checks G8 on one broker: only a step may take an in-sync copy away. It
// does not matter that other brokers still have theirs.
func (c *Checker) searched(e *Event) {
	p := c.partitions[e.Key]
	switch {
	case p == nil || !p.InSync(e.Broker) || p.complete(logOf(e)):
	case !p.excused(e.Broker):
		c.violate(G8, "b%d is in the ISR of %s, and %s it has no copy with the %d acknowledged records", e.Broker, p.Name(), e.Text, p.acked)
	case p.Leader == e.Broker && c.startedWithout(c.broker(e.Broker), p.seat(e.Broker)):
		c.violate(G5, "b%d started without its copy of %s, and let itself be elected", e.Broker, p.Name())
	}
}

// startedWithout reports whether a broker that has just been unfenced had every
// chance to give a replica up first: the copy was gone when the process began, its
// disk was in plain sight, and the controller has answered promptly.
func (c *Checker) startedWithout(b *brokerTruth, s *seat) bool {
	return s != nil && b.unfencedAt == c.now && s.destroyedAt <= b.started &&
		s.home != nil && !s.home.troubled && c.reachable(b, b.started)
}

// healed checks G8 on the whole cluster: acknowledged records may lack a leader
// only if steps destroyed the copy of every replica that could be elected.
func (c *Checker) healed() {
	for _, p := range c.live() {
		if p.acked == 0 || p.Leader != assignment.NoLeader {
			continue
		}
		electable := slices.Concat(p.ISR, p.Eligible)
		accounted := func(id int32) bool { return p.excused(id) || p.seat(id).untraceable() }
		spared := func(id int32) bool { return !accounted(id) }
		if !slices.ContainsFunc(p.Replicas, accounted) || slices.ContainsFunc(electable, spared) {
			c.violate(G8, "the %d acknowledged records of %s are on no leader, and no step destroyed the copies of %s", p.acked, p.Name(), brokerList(electable))
		}
	}
}

// untraceable reports whether the copy was moved by hand off a disk that was then
// thrown away. No broker can tell it from an outdated copy, so an operator decides.
func (s *seat) untraceable() bool {
	return s != nil && s.movedTo != nil && s.home != nil && s.home.removed
}
