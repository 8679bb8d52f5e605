package controller

import (
	"slices"
	"time"
)

// expiryRetry is how long a decision to fence a broker gets to be applied
// before it is made again.
const expiryRetry = time.Second

// sessions is what only the active controller knows. Applying never reads it.
type sessions struct {
	activeSince   time.Time
	nextPreferred time.Time // zero if turned off
	contacts      map[int32]contact
}

// contact is a broker's last heartbeat.
type contact struct {
	epoch  int64
	heard  time.Time
	offset int64
	retry  time.Time // set once its fencing has been decided
}

// Activate starts every session afresh. Call it when this copy becomes the
// active controller, after applying all committed records.
func (c *Controller) Activate(now time.Time) {
	c.sessions = sessions{activeSince: now, contacts: map[int32]contact{}}
	if c.cfg.PreferredElectionInterval > 0 {
		c.nextPreferred = now.Add(c.cfg.PreferredElectionInterval)
	}
}

func (c *Controller) contactOf(b *broker) contact {
	if last, ok := c.contacts[b.ID]; ok && last.epoch == b.Epoch {
		return last
	}
	return contact{epoch: b.Epoch, heard: c.activeSince, offset: -1}
}

func (c *Controller) expiry(b *broker) time.Time {
	return c.contactOf(b).heard.Add(c.cfg.BrokerSessionTimeout)
}

// fenceAt returns when Tick is next to fence an unfenced broker.
func (c *Controller) fenceAt(b *broker) time.Time {
	if retry := c.contactOf(b).retry; !retry.IsZero() {
		return retry
	}
	return c.expiry(b)
}

func (c *Controller) allActiveReached(offset int64) bool {
	return !slices.ContainsFunc(c.brokerIDs, func(id int32) bool {
		b := c.brokers[id]
		return !b.Fenced && b.drainingAt == 0 && c.contactOf(b).offset < offset
	})
}

// Wake returns when [Controller.Tick] is next due, or the zero time if it
// never is. Only a record that changes a broker can bring it forward. It reads
// the sessions, so it counts as a call that takes the time.
func (c *Controller) Wake() time.Time {
	wake := c.nextPreferred
	for _, id := range c.brokerIDs {
		if b := c.brokers[id]; !b.Fenced {
			if at := c.fenceAt(b); wake.IsZero() || at.Before(wake) {
				wake = at
			}
		}
	}
	return wake
}

// Tick decides to fence the brokers whose sessions have run out or, if there
// are none, to hold the periodic preferred election. Calling it early is harmless.
func (c *Controller) Tick(now time.Time) Decision {
	expired := c.fenceIf(func(b *broker) bool {
		if now.Before(c.fenceAt(b)) {
			return false
		}
		last := c.contactOf(b)
		last.retry = now.Add(expiryRetry)
		c.contacts[b.ID] = last
		return true
	})
	if expired.Record != nil || c.nextPreferred.IsZero() || now.Before(c.nextPreferred) {
		return expired
	}
	c.nextPreferred = now.Add(c.cfg.PreferredElectionInterval)
	for slot := range c.partitions {
		if c.canPrefer(&c.partitions[slot]) {
			return c.propose(&rebalanceOp{})
		}
	}
	return Decision{}
}

// FenceAll decides to fence every broker at once, for a host that knows that
// they all stopped. Each partition's leader stays as the last member of its ISR.
func (c *Controller) FenceAll() Decision {
	return c.fenceIf(func(*broker) bool { return true })
}

func (c *Controller) fenceIf(due func(*broker) bool) Decision {
	var op fenceOp
	for _, id := range c.brokerIDs {
		if b := c.brokers[id]; !b.Fenced && due(b) {
			op.brokers = append(op.brokers, brokerEpoch{id, b.Epoch})
		}
	}
	if len(op.brokers) == 0 {
		return Decision{}
	}
	return c.propose(new(op))
}

type brokerEpoch struct {
	id    int32
	epoch int64
}

// fenceOp fences its brokers together, so that none is elected in place of another.
type fenceOp struct{ brokers []brokerEpoch }

func (op *fenceOp) apply(c *Controller) Result {
	var fenced []int32
	for _, target := range op.brokers {
		if b, err := c.current(target.id, target.epoch); err == nil && !b.Fenced {
			b.fence()
			fenced = append(fenced, b.ID)
		}
	}
	c.review(fenced...)
	return Result{}
}

type rebalanceOp struct{}

func (*rebalanceOp) apply(c *Controller) Result {
	for slot := range c.partitions {
		if p := &c.partitions[slot]; c.canPrefer(p) {
			p.leader = 0
			c.bump(int32(slot), true)
		}
	}
	return Result{}
}
