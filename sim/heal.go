package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/errcode"
)

// patience is how long a cluster gets to converge. It outlasts the longest hold
// of a directory that has stalled again and again.
const patience = 10 * time.Minute

// heal ends every fault, does what an operator would, and checks G6, G8 and G9. Disks
// that were thrown away, and folders that were deleted, stay gone. So does the machine absent,
// if there is one.
func (c *Cluster) heal(absent *machine) {
	var gone int32
	if absent != nil {
		gone = absent.id
		absent.kill(false)
	}
	c.setController("resume")
	c.returnStore()
	for _, m := range c.machines {
		m.reconnect()
		m.relink()
		for _, s := range m.slots {
			for owner := s.disk.owner; owner != m; owner = s.disk.owner {
				other := owner.slots[slices.IndexFunc(owner.slots, func(o *slot) bool { return o.disk.owner != owner })]
				s.listed, other.listed = true, true
				c.swap(s, other)
			}
		}
	}
	for _, m := range c.machines {
		if m.running() {
			m.process.crashIn = 0
		}
		for _, s := range m.slots {
			c.mend(s, nil)
			c.list(s, nil)
		}
	}
	c.clients.unproven = map[assignment.Key]bool{}
	for _, p := range c.checker.live() {
		c.clients.unproven[p.Key] = true
	}
	var err error
	for wait, deadline := time.Second, c.now+patience; c.now < deadline && c.Err() == nil; wait = min(2*wait, 30*time.Second) {
		for _, m := range c.machines {
			if m != absent {
				c.nurse(m)
			}
		}
		c.run(wait)
		for _, p := range c.checker.live() {
			if c.clients.unproven[p.Key] {
				c.writeTo(p.Leader, p.Key)
			}
		}
		c.run(100 * time.Millisecond)
		err = c.converged(gone)
		if err == nil {
			break
		}
	}
	c.clients.unproven = nil
	// Lost records are the graver fault, and often why the cluster did not converge.
	for _, m := range c.machines {
		m.searchAll("after healing")
	}
	c.fail(err)
	if c.Err() == nil {
		c.emit(&Event{Kind: Healed, Broker: gone})
	}
}

// nurse starts a broker, and puts each of its disks that is out back into service.
func (c *Cluster) nurse(m *machine) {
	c.dropDuplicates(m)
	for _, s := range m.slots {
		bad := s.disk.knownBad
		if !m.running() || bad || !c.inService(s.disk) {
			var refusal error
			c.replace(s, func(err error) { refusal = err })
			// A node leaves out the path at which it last saw a retired disk, until that is added.
			if adder, ok := m.operator().(DirAdder); ok && errors.Is(refusal, errcode.LogDirNotFound) {
				adder.AddDir(s.path, func(error) {})
				c.awaitFormat(s.disk)
			}
		}
		// For a broker that is no Operator, restoring is a restart. It is left alone
		// until it has registered, or it would never get that far.
		b := c.checker.broker(m.id)
		if bad || m.operator() != nil || !c.inService(s.disk) && b.joined {
			c.restore(s, func(error) {})
		}
	}
	m.start()
}

// inService reports whether the running process has the disk registered.
func (c *Cluster) inService(d *drive) bool {
	b := c.checker.broker(d.slot.machine.id)
	return b.joined && b.registration != nil && slices.Contains(b.registration.Dirs, d.id)
}

func (c *Cluster) converged(absent int32) error {
	var copies []Copy
	for _, m := range c.machines {
		m.identify()
		b := c.checker.broker(m.id)
		if m.id == absent {
			if b.registration != nil && !b.registration.Fenced {
				return c.checker.unconverged("b%d is gone, and still has a session", m.id)
			}
			continue
		}
		copies = append(copies, c.copies(m)...)
		if !b.joined || b.registration == nil || b.registration.Fenced {
			return c.checker.unconverged("b%d is %s", m.id, c.brokerState(m))
		}
		for _, s := range m.slots {
			if !c.inService(s.disk) {
				return c.checker.unconverged("%s is not back in service", s.disk.name)
			}
			for _, f := range s.disk.folders() {
				if f.State == layout.Future {
					return c.checker.unconverged("%s still holds the unfinished target of a move of %s", s.disk.name, f.TopicPartition())
				}
			}
		}
	}
	for _, p := range c.checker.live() {
		switch {
		case p.Leader == assignment.NoLeader:
		case c.clients.unproven[p.Key] && (len(p.ISR) >= p.minISR() || absent == 0):
			return c.checker.unconverged("%s has a leader, b%d, but takes no write", p.Name(), p.Leader)
		case slices.ContainsFunc(p.Replicas, func(id int32) bool { return id != absent && !p.InSync(id) }):
			return c.checker.unconverged("%s has the replicas %v, but only %v are in sync", p.Name(), p.Replicas, p.ISR)
		}
	}
	if err := c.checker.Converged(copies); err != nil {
		return err
	}
	if v := c.checker.leaderless(absent); v != nil {
		return v
	}
	return nil
}
