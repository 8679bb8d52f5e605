package sim

import (
	"slices"

	"github.com/logdirs/logdirs/dirid"
)

// identity checks that a disk keeps its ID, and gets one only from an operator.
func (c *Checker) identity(e *Event) {
	d := c.disk(e.Disk)
	if e.Kind == Removed {
		d.removed = true
		return
	}
	if d.holder == nil {
		d.owner = e.Broker
	}
	if d.holder == nil || e.Kind == Attached {
		c.attach(d, c.broker(e.Broker))
	}
	switch {
	case e.Kind == Attached:
	case e.Kind == Formatted:
		d.mayMint, c.formatting = true, true
	case d.id == e.ID:
	case e.ID == dirid.ID{} && !d.named:
		// A power cut may undo a format that had not finished, since nothing relies on it.
		d.id = e.ID
	case d.id != dirid.ID{}:
		c.violate(G7, "the ID of %s has changed from %s to %s", d.name, d.id, e.ID)
	case !d.mayMint && c.formatting:
		c.violate(G7, "%s was given an ID, and no operator asked for that", d.name)
	default:
		d.id = e.ID
		if c.byID[e.ID] == nil {
			c.byID[e.ID] = d
		}
	}
}

func (c *Checker) attach(d *diskTruth, b *brokerTruth) {
	if d.holder != nil {
		d.holder.disks = slices.DeleteFunc(d.holder.disks, func(other *diskTruth) bool { return other == d })
	}
	d.holder, b.disks = b, append(b.disks, d)
}

// twin returns another disk of the same broker with the same ID, or nil.
func (c *Checker) twin(d *diskTruth) *diskTruth {
	for _, other := range d.holder.disks {
		if other != d && other.id == d.id && !other.removed && !d.id.Reserved() {
			return other
		}
	}
	return nil
}

// sent checks that a broker registers its own disks, each once, and notes where
// it says that its replicas are.
func (c *Checker) sent(e *Event) {
	if e.Assign != nil {
		for _, a := range e.Assign.Assignments {
			d := c.byID[a.Dir]
			if d == nil {
				continue
			}
			d.named = true
			if s := c.seat(e.Broker, a.Key); s != nil {
				s.using, s.reported = d, true
			}
		}
	}
	if e.Heartbeat != nil {
		c.checkStarved(e)
		c.checkSuspicion(e)
	}
	if e.Registration == nil {
		return
	}
	b := c.broker(e.Broker)
	b.incarnation, b.unclean = e.Registration.Incarnation, e.Registration.Unclean
	for i, id := range e.Registration.Dirs {
		switch d := c.byID[id]; {
		case len(c.byID) == 0: // No events about disks are being observed.
		case d == nil:
			c.violate(G7, "b%d registered the ID %s, which no disk has", e.Broker, id)
		case d.owner != e.Broker:
			c.violate(G7, "b%d registered %s, which belongs to b%d", e.Broker, d.name, d.owner)
		case c.twin(d) != nil || slices.Contains(e.Registration.Dirs[:i], id):
			c.violate(G7, "b%d accepted the ID of %s, which two of its disks have", e.Broker, d.name)
		default:
			d.named = true
		}
	}
}

// checkOwnership checks that the controller has not accepted a directory's ID from
// a second broker.
func (c *Checker) checkOwnership(b *brokerTruth) {
	if b.registration == nil {
		return
	}
	for _, id := range b.registration.Dirs {
		d := c.byID[id]
		if d == nil || d.owner == b.id {
			continue
		}
		if owner := c.broker(d.owner).registration; owner != nil && slices.Contains(owner.Dirs, id) {
			c.violate(G7, "the ID of %s is registered for both b%d and b%d", d.name, d.owner, b.id)
		}
	}
}
