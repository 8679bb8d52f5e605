package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/failure"
)

const (
	// watchPeriod is how often the host's operations are looked at while there are any. One that
	// spans a whole period is late, which is a reason to probe and no verdict on the disk.
	watchPeriod = 80 * time.Millisecond
	// A probe is slow if it takes slowFactor times the disk's median, outlierFactor times its usual
	// time, and minSlow. One that is still out must pass slowFactor times the usual time.
	slowFactor    = 25
	outlierFactor = 3
	minSlow       = 25 * time.Millisecond
	// A disk is slow once its probes have been for slowSpell, or one is still out after
	// idlePatience. While an operation of the host's is late too, latePatience is enough.
	slowSpell    = 2500 * time.Millisecond
	idlePatience = 700 * time.Millisecond
	latePatience = 250 * time.Millisecond
	// lagFactor is how many of the core's own delays a probe is forgiven, for want of a CPU.
	lagFactor = 4
	// memory is over how many probes a disk's past fades.
	memory = 256
)

// pace judges a disk by its probes, against its own past. A disk that is slow hands over what
// other brokers can take. That makes nothing unavailable, so the verdict may be wrong now and then.
type pace struct {
	// usual is near the top of the disk's recent probe times: it rises fast and falls slowly. It
	// learns nothing from a slow probe.
	usual   time.Duration
	samples int
	// recent is a ring of the times that it has last learnt, for their median. A few outliers
	// raise usual for minutes, and must not hide a disk that has turned slow in every probe.
	recent [31]time.Duration
	// tolerated is a time that no longer counts as slow, because a spell has ended. It fades.
	tolerated time.Duration
	// probeBegan is that of the probe under way, and slowSince that of the first in a run of slow
	// ones, or zero. evidence counts that run's probes, less those that a want of CPU may explain.
	probeBegan, slowSince time.Time
	evidence              int

	slow bool
	// trial keeps a disk that is slow again and again from flapping.
	trial     failure.Probation
	handOvers int64

	// nextWatch is zero while the host has no operation under way. late counts the whole periods
	// that its oldest had lasted at the last watch.
	nextWatch time.Time
	late      int
}

// lag is how late the core has recently been woken. It tells a starved CPU from a slow disk.
type lag struct {
	now, before time.Duration // The worst in this window and in the last.
	windowEnd   time.Time
}

func (l *lag) note(now, due time.Time) {
	if now.After(l.windowEnd) {
		l.now, l.before, l.windowEnd = 0, l.now, now.Add(time.Second)
	}
	if !due.IsZero() {
		l.now = max(l.now, now.Sub(due))
	}
}

func (l *lag) allowance() time.Duration { return lagFactor * max(l.now, l.before) }

func (c *Core) watchPeriod() time.Duration { return min(watchPeriod, c.cfg.StallTimeout/stallTicks) }

// watchHost looks at the ages of the host's operations in a serving directory.
func (c *Core) watchHost(d *Dir) {
	if !d.signs.watched.Load() || c.now.Before(d.nextWatch) {
		return
	}
	first := d.nextWatch.IsZero()
	d.late, d.nextWatch = d.gate.Tick(), c.now.Add(c.watchPeriod())
	if d.late%2 == 1 && !d.doing(probing) {
		c.probe(d)
	}
	if d.late == 0 && !first {
		// An operation counts itself before it reads the sign, so none can begin unwatched.
		d.signs.watched.Store(false)
		if d.gate.Idle() {
			d.nextWatch = time.Time{}
		} else {
			d.signs.watched.Store(true)
		}
	}
}

// overdueAt returns when the probe under way makes the disk slow, or the zero time.
func (c *Core) overdueAt(d *Dir) time.Time {
	if d.phase != serving || d.slow || !d.doing(probing) || !d.is(holdsReplicas) {
		return time.Time{}
	}
	patience := idlePatience
	if d.late > 0 {
		patience = latePatience
	}
	return d.probeBegan.Add(max(patience, slowFactor*d.usual) + c.lag.allowance())
}

func (c *Core) checkOverdue(d *Dir) {
	if at := c.overdueAt(d); !at.IsZero() && !c.now.Before(at) {
		d.slowSince = d.probeBegan
		c.setSlow(d, errors.Errorf("a probe has been out for %s, and one usually takes %s", c.now.Sub(d.probeBegan), d.usual))
	}
}

// timeProbe takes the time of a probe that has passed.
func (c *Core) timeProbe(d *Dir) {
	took, allowance := c.now.Sub(d.probeBegan), c.lag.allowance()
	switch {
	case d.samples == 0 || took < minSlow || took < d.slowLimit():
		if allowance < max(took, minSlow) {
			d.learn(took)
		}
		c.probeWasQuick(d)
	case took >= d.slowLimit()+allowance:
		c.probeWasSlow(d, took)
	case d.evidence > 1 && !d.slow:
		d.evidence-- // The CPU may be to blame. Learning this time could teach that slow is usual.
	default:
		c.probeWasQuick(d)
	}
}

func (c *Core) probeWasQuick(d *Dir) {
	d.slowSince, d.evidence = time.Time{}, 0
	if d.slow && d.trial.Passed(c.now) {
		// If it was only busy, it will be so again. So each spell makes the next less likely.
		d.tolerated, d.usual = 2*d.slowLimit(), 2*d.usual
		c.setSlow(d, nil)
	}
}

func (c *Core) probeWasSlow(d *Dir, took time.Duration) {
	if d.slowSince.IsZero() {
		d.slowSince, d.evidence = d.probeBegan, 0
		if d.slow {
			d.trial.Stalled(c.now)
		}
	}
	d.evidence++
	if !d.slow && d.evidence > 1 && c.now.Sub(d.slowSince) >= slowSpell {
		c.setSlow(d, errors.Errorf("a probe took %s, and half of them take %s at most", took, d.median()))
	}
}

func (p *pace) slowLimit() time.Duration {
	return max(minSlow, slowFactor*p.median(), outlierFactor*p.usual, p.tolerated)
}

func (p *pace) median() time.Duration {
	ring := p.recent
	slices.Sort(ring[:min(p.samples, len(ring))])
	return ring[min(p.samples, len(ring))/2]
}

func (p *pace) learn(took time.Duration) {
	p.tolerated -= p.tolerated / memory
	p.recent[p.samples%len(p.recent)] = took
	p.samples++
	weight := min(p.samples, memory)
	if took > p.usual {
		weight = min(weight, 4)
	}
	p.usual += (took - p.usual) / time.Duration(weight)
}

// setSlow has a directory hand over because of cause, or with nil take its replicas back.
func (c *Core) setSlow(d *Dir, cause error) {
	d.slow = cause != nil
	if d.slow {
		d.handOvers++
		d.trial.Stalled(c.now)
		c.cfg.Host.Warn(fmt.Sprintf("log directory %s is slow, and hands over what other brokers can take", d.path), cause)
	}
	c.monitor.SetSlow(d.id, d.slow)
	c.touchAll()
}
