package sim

func (c *Checker) admitted(e *Event) {
	d := c.disk(e.Disk)
	if d.failed {
		c.violate(G2, "b%d admitted a write on %s, which it knows to have failed", e.Broker, d.name)
	}
	op := opTruth{broker: e.Broker, key: e.Key, disk: d, failures: d.failures, locked: d.locked}
	if s := c.seat(e.Broker, e.Key); s != nil {
		s.using, op.opens = d, s.opens
	}
	c.ops[e.Op] = op
}

// counted checks G2 on a finished write, and then G8 and G5 on its copy.
func (c *Checker) counted(e *Event) {
	op, known := c.ops[e.Op]
	delete(c.ops, e.Op)
	switch s := c.seat(e.Broker, e.Key); {
	case e.Text != "":
		c.violate(G2, "b%d let a write count whose I/O failed: %s", e.Broker, e.Text)
	case known && op.disk.failures != op.failures:
		c.violate(G2, "b%d let a write count that ended after %s had failed", e.Broker, op.disk.name)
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
		s.unsyncedIn = c.ops[e.Op].opens
	}
}

// opened checks that no old write can land in a log after the host has recovered it.
func (c *Checker) opened(e *Event) {
	s := c.seat(e.Broker, e.Key)
	if s == nil {
		return
	}
	s.opens++
	for _, op := range c.ops {
		if op.key == e.Key && op.disk.name == e.Disk {
			c.violate(G2, "b%d opened %s on %s while an earlier write to it was still under way", e.Broker, c.partitions[e.Key].Name(), e.Disk)
		}
	}
}

// locking checks that no write can land on a disk that another process may have taken.
func (c *Checker) locking(e *Event) {
	d := c.disk(e.Disk)
	d.locked = e.Kind == Locked
	for _, op := range c.ops {
		if !d.locked && op.disk == d && op.locked {
			c.violate(G2, "b%d unlocked %s while a write to it was still under way", e.Broker, d.name)
		}
	}
}
