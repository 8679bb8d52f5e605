package core

import (
	"fmt"
	"slices"

	"github.com/pkg/errors"
)

// maxFailures is how many of a replica's copies may fail, each within a stall timeout of the
// last, before the replica hands over.
const maxFailures = 3

// countFailure notes that a failed change has ended a replica's copy, in a directory that serves.
func (c *Core) countFailure(r *Replica) {
	r.failures, r.calmTicks = min(r.failures+1, maxFailures), stallTicks
	c.stuck++
}

// findStuck has each replica hand over that cannot take writes, although its disk passes its
// probes. The other replicas stay as they are.
func (c *Core) findStuck() {
	limit := int(c.cfg.StallTimeout / c.watchPeriod())
	if c.stuck == 0 && !slices.ContainsFunc(c.dirs, func(d *Dir) bool { return d.phase == serving && (d.late >= limit || d.journal.err != nil) }) {
		return
	}
	c.stuck = 0
	for _, r := range c.all {
		if r.calmTicks > 0 {
			r.calmTicks--
		} else {
			r.failures = 0
		}
		cause := c.whyStuck(r, limit)
		if cause != nil || r.failures > 0 {
			c.stuck++
		}
		if stuck := cause != nil; stuck != r.copies.Stuck() {
			r.copies.SetStuck(stuck)
			c.touch(r)
			if stuck {
				c.cfg.Host.Warn(fmt.Sprintf("%s hands over if another broker can take it", r.partition.Name()), cause)
			}
		}
	}
}

// whyStuck returns nil for a replica that is not. limit is the age of an operation that is.
func (c *Core) whyStuck(r *Replica, limit int) error {
	switch {
	case r.failures == maxFailures:
		return errors.New("its log keeps failing")
	case r.service != open:
		return nil
	case r.open.handle.Age() >= limit:
		return errors.Errorf("an operation has not returned for %s", c.cfg.StallTimeout)
	}
	j := &c.dirOf(r.open.DirID).journal
	if j.err != nil && r.journalled.behind() && c.now.Sub(j.failingSince) >= c.cfg.StallTimeout {
		return j.err
	}
	return nil
}
