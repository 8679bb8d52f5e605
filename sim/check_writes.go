package sim

import "slices"

func (c *Checker) admitted(e *Event) {
	d := c.disk(e.Disk)
	if d.failed {
		c.violate(G2, "b%d admitted a write on %s, which it knows to have failed", e.Broker, d.name)
	}
	op := opTruth{number: e.Op, broker: e.Broker, key: e.Key, failures: d.failures, locked: d.locked}
	if s := c.seat(e.Broker, e.Key); s != nil {
		s.using, op.opens = d, s.opens
	}
	c.endOp(e.Op) // A caller may use a number again.
	c.ops[e.Op], d.ops = d, append(d.ops, op)
}

// findOp returns the disk on which a write is under way, or nil, and its place in the disk's list.
func (c *Checker) findOp(number uint64) (*diskTruth, int) {
	d := c.ops[number]
	if d == nil {
		return nil, -1
	}
	return d, slices.IndexFunc(d.ops, func(op opTruth) bool { return op.number == number })
}

// endOp forgets a write, and returns it with its disk, which is nil if it was not under way.
func (c *Checker) endOp(number uint64) (opTruth, *diskTruth) {
	d, i := c.findOp(number)
	if d == nil {
		return opTruth{}, nil
	}
	op := d.ops[i]
	d.ops = slices.Delete(d.ops, i, i+1)
	delete(c.ops, number)
	return op, d
}

// counted checks G2 on a finished write, and then G8 and G5 on its copy.
func (c *Checker) counted(e *Event) {
	op, d := c.endOp(e.Op)
	switch s := c.seat(e.Broker, e.Key); {
	case e.Text != "":
		c.violate(G2, "b%d let a write count whose I/O failed: %s", e.Broker, e.Text)
	case d != nil && d.failures != op.failures:
		c.violate(G2, "b%d let a write count that ended after %s had failed", e.Broker, d.name)
	case s == nil:
	case op.opens > 0 && op.opens == s.unsyncedIn:
		c.violate(G8, "b%d let a write to %s count after a sync had failed, without opening the copy again", e.Broker, c.partitions[e.Key].Name())
	default:
		s.irreplaceable = logOf(e).length() > 0
		s.taken = s.taken && !c.partitions[e.Key].complete(logOf(e))
		c.checkCopy(e)
	}
}

func (c *Checker) unsynced(e *Event) {
	if s := c.seat(e.Broker, e.Key); s != nil {
		s.unsyncedIn = 0
		if d, i := c.findOp(e.Op); d != nil {
			s.unsyncedIn = d.ops[i].opens
		}
	}
}

// opened checks that no old write can land in a log after the host has recovered it.
func (c *Checker) opened(e *Event) {
	s := c.seat(e.Broker, e.Key)
	if s == nil {
		return
	}
	s.opens++
	for _, op := range c.disk(e.Disk).ops {
		if op.key == e.Key {
			c.violate(G2, "b%d opened %s on %s while an earlier write to it was still under way", e.Broker, c.partitions[e.Key].Name(), e.Disk)
		}
	}
}

// locking checks that no write can land on a disk that another process may have taken.
func (c *Checker) locking(e *Event) {
	d := c.disk(e.Disk)
	d.locked = e.Kind == Locked
	for _, op := range d.ops {
		if !d.locked && op.locked {
			c.violate(G2, "b%d unlocked %s while a write to it was still under way", e.Broker, d.name)
		}
	}
}
