package sim

import (
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
)

// handover is G3's demand that some leaderships leave a failed disk. It lapses if the
// disk returns, which a change in its count of failures shows.
type handover struct {
	broker   *brokerTruth
	disk     *diskTruth
	failures int
	since    time.Duration
	led      []leadership
}

type leadership struct {
	partition *partitionTruth
	epoch     int32
}

func (c *Checker) health(e *Event) {
	b, d := c.broker(e.Broker), c.disk(e.Disk)
	if d.holder == nil {
		d.owner = b.id
		c.attach(d, b)
	}
	if e.Kind == Returned {
		d.failed = false
		return
	}
	d.faulty = d.faulty || e.Kind != Slowed
	if !d.troubled {
		d.troubled, d.troubledAt = true, e.At
	}
	if e.Kind == Failed && !d.failed && b.running {
		d.failed = true
		d.failures++
		c.expectHandover(b, d, b.held())
	}
}

// heldOn returns the disk from which the process would serve a replica.
func (s *seat) heldOn() *diskTruth {
	if s.using != nil {
		return s.using
	}
	return s.home
}

// mayBeHome reports whether the recorded disk is sound, and nobody has taken the copy from it.
func (s *seat) mayBeHome() bool {
	return s.home != nil && !s.home.failed && !s.home.removed && s.movedTo == nil && !s.taken
}

// expectHandover starts G3's clock for what the broker knows it leads from d.
func (c *Checker) expectHandover(b *brokerTruth, d *diskTruth, among []*partitionTruth) {
	if !b.joined { // The metadata is still about an earlier process.
		return
	}
	h := handover{broker: b, disk: d, failures: d.failures, since: c.now}
	for _, p := range among {
		if s := p.seat(b.id); s != nil && s.knows && s.heldOn() == d {
			h.led = append(h.led, leadership{p, s.leadEpoch})
		}
	}
	if h.led != nil {
		c.prompt, c.bounded = append(c.prompt, h), append(c.bounded, h)
	}
}

func (c *Checker) delivered(b *brokerTruth, u *assignment.Update) {
	b.seen, b.starvedAt = u.Offset, 0
	for i := range u.Partitions {
		next := &u.Partitions[i]
		s := c.seat(b.id, next.Key)
		if s == nil {
			continue
		}
		news := next.Leader == b.id && (!s.knows || s.leadEpoch != next.LeaderEpoch)
		s.knows, s.leadEpoch = next.Leader == b.id, next.LeaderEpoch
		s.seesNoLeader = next.Leader == assignment.NoLeader
		s.seesOtherInSync = slices.ContainsFunc(next.ISR, func(id int32) bool { return id != b.id })
		if !s.seesNoLeader && !next.InSync(b.id) {
			s.irreplaceable = false
		}
		if d := s.heldOn(); news && d != nil && d.failed {
			c.expectHandover(b, d, []*partitionTruth{c.partitions[next.Key]})
		}
	}
}

// advance moves the clock, and checks the deadlines that it passes.
func (c *Checker) advance(now time.Duration) {
	for len(c.prompt) > 0 && c.prompt[0].since+c.Prompt < now {
		// The link must have been sound for a while: a request that was lost before the
		// failure holds up the report until it times out.
		if h := c.prompt[0]; c.reachable(h.broker, h.since-c.BrokerSessionTimeout) {
			c.checkHandover(h, c.Prompt, "although the controller answers")
		}
		c.prompt = c.prompt[1:]
	}
	bound := c.LogDirFailureTimeout + c.BrokerSessionTimeout + c.Prompt
	for len(c.bounded) > 0 && c.bounded[0].since+bound < now {
		if h := c.bounded[0]; c.interrupted < h.since {
			c.checkHandover(h, bound, "past the watchdog's timeout and the session's")
		}
		c.bounded = c.bounded[1:]
	}
	for len(c.reliefs) > 0 && c.reliefs[0].since+c.Prompt < now {
		c.checkRelief(c.reliefs[0])
		c.reliefs = c.reliefs[1:]
	}
	c.now = max(c.now, now)
}

// reachable reports whether the controller has answered a broker promptly since
// a given time.
func (c *Checker) reachable(b *brokerTruth, since time.Duration) bool {
	since = max(since, 0)
	return !b.impaired && b.impairedUntil < since && c.interrupted < since
}

func (c *Checker) checkHandover(h handover, after time.Duration, why string) {
	if !h.disk.failed || h.disk.failures != h.failures {
		return
	}
	for _, l := range h.led {
		p := l.partition
		s := p.seat(h.broker.id)
		// A broker goes back to the source if a move's target fails before it is recorded. It
		// reports nothing to a controller on a wrong store, so then no event shows that.
		if s == nil || c.displaced && s.mayBeHome() {
			continue
		}
		if s.heldOn() == h.disk && p.Leader == h.broker.id && p.LeaderEpoch == l.epoch {
			c.now = h.since + after
			c.violate(G3, "b%d still leads %s from %s, %s after it knew of the failure, %s", p.Leader, p.Name(), h.disk.name, after, why)
		}
	}
}

func (c *Checker) lifecycle(e *Event) {
	b := c.broker(e.Broker)
	switch e.Kind {
	case Stopping:
		b.stopping = true
		return
	case Exited:
		if !b.stopping && !c.mayExit(b) {
			c.violate(G4, "b%d stopped without need: %s", b.id, e.Text)
		}
	default:
	}
	b.running, b.stopping, b.joined, b.started = e.Kind == Started, false, false, e.At
	b.incarnation, b.unfencedAt, b.starvedAt = [16]byte{}, 0, 0
	for number := range c.ops {
		if d, i := c.findOp(number); d.ops[i].broker == b.id {
			c.endOp(number)
		}
	}
	for _, d := range b.disks {
		d.troubled, d.faulty, d.failed, d.locked = false, false, false, false
	}
	for _, p := range b.held() {
		s := p.seat(b.id)
		s.using, s.knows = nil, false
	}
}

// mayExit reports whether a broker has a reason to refuse to start, or its
// watchdog a reason to fire.
func (c *Checker) mayExit(b *brokerTruth) bool {
	if !b.joined || b.registration == nil || b.registration.Fenced && !c.reachable(b, b.started) {
		unusable := func(d *diskTruth) bool { return d.removed || d.troubled }
		misplaced := func(d *diskTruth) bool { return d.troubled && (d.owner != b.id || c.twin(d) != nil) }
		allBad := !slices.ContainsFunc(b.disks, func(d *diskTruth) bool { return !unusable(d) })
		if allBad || slices.ContainsFunc(b.disks, misplaced) || !c.reachable(b, b.started) {
			return true
		}
	}
	for _, d := range b.disks {
		if !d.troubled || c.now-d.troubledAt < c.LogDirFailureTimeout || c.reachable(b, d.troubledAt-c.BrokerSessionTimeout) {
			continue
		}
		// It may not have heard yet that a partition was taken from it.
		if b.seen < b.lostAt || slices.ContainsFunc(b.held(), func(p *partitionTruth) bool {
			s := p.seat(b.id)
			return s.knows && (s.home == d || s.using == d || s.home == nil)
		}) {
			return true
		}
	}
	return false
}

// fenced checks that a broker with a healthy directory has not lost its session.
func (c *Checker) fenced(b *brokerTruth) {
	if !b.running || b.stopping || !c.reachable(b, c.now-2*c.BrokerSessionTimeout) {
		return
	}
	for _, d := range b.disks {
		if !d.troubled && !d.removed && slices.Contains(b.registration.Dirs, d.id) {
			c.violate(G4, "b%d was fenced, although %s is healthy and the controller answers", b.id, d.name)
		}
	}
}
