package sim

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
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

// vouchesFor reports whether the controller would elect a broker as having every record.
func (p *partitionTruth) vouchesFor(broker int32) bool {
	return p.InSync(broker) || slices.Contains(p.Eligible, broker) && p.seat(broker) != nil
}

func (p *partitionTruth) minISR() int { return max(int(p.MinISR), 1) }

// loss is a complete copy that a fault has destroyed or shortened.
type loss struct {
	logEnd // What it held before.
	// kept is how many records are left, or -1 if the whole copy went.
	kept int64
}

// destroyed notes that a fault took a copy, or its end, away. Only a complete copy is an
// excuse later: losing an outdated one explains nothing.
func (c *Checker) destroyed(e *Event) {
	p, s := c.partitions[e.Key], c.seat(e.Broker, e.Key)
	if s == nil {
		return
	}
	s.doubted = true
	kept := int64(-1)
	if e.Kind == Shortened {
		kept, p.shortened = e.Kept, true
		s.irreplaceable = s.irreplaceable && kept > 0
	} else {
		s.taken = true
	}
	for i := range s.losses {
		s.losses[i].kept = min(s.losses[i].kept, max(kept, 0)) // What an earlier fault left may be gone now.
	}
	if p.complete(logOf(e)) {
		s.losses = append(s.losses, loss{logEnd{e.Offset, slices.Clone(e.Log)}, kept})
		s.destroyedAt = c.now
	}
	p.writeOff(p.minISR())
}

// excused reports whether a fault has hit a copy of the broker's that had all that
// is acknowledged now. The excuse lapses once a later record is acknowledged.
func (p *partitionTruth) excused(broker int32) bool {
	s := p.seat(broker)
	return s != nil && slices.ContainsFunc(s.losses, func(l loss) bool { return p.complete(l.logEnd) })
}

// writeOff is where G8 ends without syncs: a record that so many replicas have lost is no
// longer owed. Copies that are gone altogether do not suffice, since nobody can elect those.
func (p *partitionTruth) writeOff(tooMany int) {
	if !p.shortened {
		return
	}
	var shortest *loss
	var left []int64 // how many records each of the hurt replicas has
	for i := range p.seats {
		kept := int64(math.MaxInt64)
		for j, l := range p.seats[i].losses {
			if !p.complete(l.logEnd) {
				continue
			}
			kept = min(kept, l.kept)
			if l.kept >= 0 && (shortest == nil || l.kept < shortest.kept) {
				shortest = &p.seats[i].losses[j]
			}
		}
		if kept < math.MaxInt64 {
			left = append(left, kept)
		}
	}
	if shortest == nil || len(left) < tooMany {
		return
	}
	slices.Sort(left)
	p.writtenOff = p.LeaderEpoch + 1
	switch owed := max(left[tooMany-1], shortest.kept); {
	case owed >= p.acked:
	case owed > shortest.offset:
		p.acked, p.sum = owed, shortest.records[owed-1-shortest.offset]
	default:
		p.acked = 0
	}
}

// searched checks G8 on one broker: only a fault may take away a copy for which the
// controller vouches. It does not matter that other brokers still have theirs.
func (c *Checker) searched(e *Event) {
	p, b := c.partitions[e.Key], c.broker(e.Broker)
	if p == nil || !p.vouchesFor(b.id) || p.complete(logOf(e)) {
		return
	}
	switch s := p.seat(b.id); {
	case !p.excused(b.id):
		c.violate(G8, "b%d is in sync or eligible for %s, and %s it has no copy with the %d acknowledged records", b.id, p.Name(), e.Text, p.acked)
	case p.Leader != b.id:
	case !s.taken && s.losses[len(s.losses)-1].kept >= 0 && b.joined && s.destroyedAt <= b.started:
		c.violate(G8, "b%d leads %s with %d of its %d acknowledged records, although fewer than %d replicas have lost any",
			b.id, p.Name(), logOf(e).length(), p.acked, p.minISR())
	case c.startedWithout(b, s):
		c.violate(G5, "b%d started without its copy of %s, and let itself be elected", b.id, p.Name())
	}
}

// startedWithout reports whether a broker that has just been unfenced had every
// chance to give a replica up first: the copy was gone when the process began, its
// disk was in plain sight, and the controller has answered promptly.
func (c *Checker) startedWithout(b *brokerTruth, s *seat) bool {
	return b.unfencedAt == c.now && s.destroyedAt <= b.started && s.home != nil && !s.home.troubled && c.reachable(b, b.started)
}

// leaderless judges the partitions that have no leader although every fault has ended. The
// broker absent, if there is one, is gone for good.
func (c *Checker) leaderless(absent int32) *Violation {
	for _, p := range c.live() {
		if p.Leader != assignment.NoLeader {
			continue
		}
		// Kafka records a broker's only directory at once, so a copy that was never made looks lost.
		if p.mustSurvive(absent) && (p.acked > 0 || !c.EventualG1) {
			return c.violation(G9, "%s has no leader, although at most one of %s is lost", p.Name(), brokerList(p.Replicas))
		}
		// Kafka tries the last leader only when nobody is listed, not even a former replica.
		blocked := c.LastLeaderWins && len(p.Eligible) > 0 && !slices.ContainsFunc(p.Replicas, p.vouchesFor)
		if p.acked > 0 && !p.mayWait(absent) && !blocked {
			return c.violation(G8, "the %d acknowledged records of %s are on no leader, and no step destroyed the copies that could lead", p.acked, p.Name())
		}
	}
	return nil
}

// mustSurvive is G9's first half: the partition has three replicas, its ISR has had a
// minimum of two or more, and at most one replica has been lost since.
func (p *partitionTruth) mustSurvive(absent int32) bool {
	lost := 0
	for i, id := range p.Replicas {
		if s := &p.seats[i]; s.doubted || s.untraceable() || id == absent {
			lost++
		}
	}
	return p.redundant && len(p.Replicas)-len(p.Adding) >= 3 && lost <= 1
}

// mayWait reports whether acknowledged records may lack a leader: every copy that could be
// elected is gone or, if none is known to be complete, one of those to compare.
func (p *partitionTruth) mayWait(absent int32) bool {
	gone := func(id int32) bool {
		s := p.seat(id)
		dir, _ := p.Dir(id)
		return id == absent || p.excused(id) && (s.taken || dir == dirid.Lost) || s.untraceable()
	}
	if !slices.ContainsFunc(p.Replicas, p.vouchesFor) {
		// A copy that is gone cannot be compared, even if it was outdated.
		return slices.ContainsFunc(p.LastKnown, func(id int32) bool { return gone(id) || p.seat(id) != nil && p.seat(id).taken })
	}
	return !slices.ContainsFunc(p.Replicas, func(id int32) bool { return p.vouchesFor(id) && !gone(id) })
}

// retire takes a copy for destroyed whose broker has given it up, because an operator
// took its disk out.
func (p *partitionTruth) retire(s *seat, now time.Duration) {
	s.doubted, s.taken, s.destroyedAt = true, true, now
	if p.acked > 0 {
		s.losses = append(s.losses, loss{logEnd{p.acked - 1, []uint64{p.sum}}, -1})
		p.writeOff(p.minISR())
	}
}

// untraceable reports whether the copy was moved by hand off a disk that was then
// thrown away. No broker can tell it from an outdated copy, so an operator decides.
func (s *seat) untraceable() bool {
	return s != nil && s.movedTo != nil && s.home != nil && s.home.removed
}

func (c *Checker) violation(g Guarantee, format string, args ...any) *Violation {
	return &Violation{Guarantee: c.blame(g), At: c.now, Detail: fmt.Sprintf(format, args...)}
}
