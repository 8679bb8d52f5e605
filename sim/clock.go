package sim

import "time"

// epoch is the wall time at which every run begins.
var epoch = time.Unix(1_000_000_000, 0).UTC()

// clock is the fake time and what is due in it. Timers with equal times run in
// the order in which they were set.
type clock struct {
	now    time.Duration
	timers []timer // a binary heap, typed because it is the simulator's inner loop
	serial uint64
}

type timer struct {
	at     time.Duration
	serial uint64
	due    runner
}

// runner is what a timer runs. The busiest ones are not closures, to spare an
// allocation.
type runner interface{ run() }

type runFunc func()

func (f runFunc) run() { f() }

func (t *timer) before(other *timer) bool {
	return t.at < other.at || t.at == other.at && t.serial < other.serial
}

func (c *clock) after(d time.Duration, run func()) { c.schedule(d, runFunc(run)) }

func (c *clock) schedule(d time.Duration, due runner) {
	c.serial++
	t := timer{c.now + max(d, 0), c.serial, due}
	c.timers = append(c.timers, t)
	i := len(c.timers) - 1
	for ; i > 0 && t.before(&c.timers[(i-1)/2]); i = (i - 1) / 2 {
		c.timers[i] = c.timers[(i-1)/2]
	}
	c.timers[i] = t
}

// next moves to the first timer that is due by limit and returns its runner,
// or returns nil.
func (c *clock) next(limit time.Duration) runner {
	if len(c.timers) == 0 || c.timers[0].at > limit {
		return nil
	}
	first, n := c.timers[0], len(c.timers)-1
	last := c.timers[n]
	c.timers[n], c.timers = timer{}, c.timers[:n]
	for i := 0; n > 0; {
		child := 2*i + 1
		if child+1 < n && c.timers[child+1].before(&c.timers[child]) {
			child++
		}
		if child >= n || last.before(&c.timers[child]) {
			c.timers[i] = last
			break
		}
		c.timers[i], i = c.timers[child], child
	}
	c.now = first.at
	return first.due
}

// alarm calls a function at the last time that it was set for.
type alarm struct {
	at   time.Duration
	set  bool
	ring func()
	fire func()
}

func (a *alarm) reset(c *clock, wake time.Time) {
	if wake.IsZero() {
		a.set = false
		return
	}
	// A process that keeps asking to be woken now must not keep time from passing.
	at := max(wake.Sub(epoch), c.now+time.Millisecond)
	if a.set && a.at == at {
		return
	}
	if a.fire == nil {
		a.fire = func() {
			if a.set && a.at == c.now {
				a.set = false
				a.ring()
			}
		}
	}
	a.at, a.set = at, true
	c.after(at-c.now, a.fire)
}
