package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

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
	for wait, deadline := time.Second, c.now+stage.Patience; c.now < deadline && c.Err() == nil; wait = min(2*wait, 30*time.Second) {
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
func (c *Cluster) inService(d *drive) bool { return c.checker.broker(d.slot.machine.id).serves(d.id) }

func (b *brokerTruth) serves(dir dirid.ID) bool {
	return b.joined && b.registration != nil && slices.Contains(b.registration.Dirs, dir)
}

func (c *Cluster) converged(absent int32) error {
	err := c.judge().Recovered(absent, func(id int32) []stage.Disk {
		c.machine(id).identify()
		return c.machine(id).bareDisks()
	})
	if err != nil {
		return err
	}
	for _, p := range c.checker.live() {
		if p.Leader != assignment.NoLeader && c.clients.unproven[p.Key] && (len(p.ISR) >= p.minISR() || absent == 0) {
			return c.checker.unconverged("%s has a leader, b%d, but takes no write", p.Name(), p.Leader)
		}
	}
	return nil
}

func (j judge) Recovered(absent int32, disksOf func(int32) []stage.Disk) error {
	var copies []Copy
	for id := int32(1); int(id) <= j.size; id++ {
		disks, b := disksOf(id), j.broker(id)
		if id == absent {
			if b.registration != nil && !b.registration.Fenced {
				return j.unconverged("b%d is gone, and still has a session", id)
			}
			continue
		}
		if err := j.brokerRecovered(b, disks); err != nil {
			return err
		}
		copies = append(copies, copiesOn(id, disks)...)
	}
	for _, p := range j.live() {
		if p.Leader != assignment.NoLeader && slices.ContainsFunc(p.Replicas, func(id int32) bool { return id != absent && !p.InSync(id) }) {
			return j.unconverged("%s has the replicas %v, but only %v are in sync", p.Name(), p.Replicas, p.ISR)
		}
	}
	if err := j.Converged(copies); err != nil {
		return err
	}
	if v := j.leaderless(absent); v != nil {
		return v
	}
	return nil
}

func (j judge) brokerRecovered(b *brokerTruth, disks []stage.Disk) error {
	if !b.joined || b.registration == nil || b.registration.Fenced {
		return j.unconverged("b%d is %s", b.id, b.state())
	}
	for _, d := range disks {
		if !b.serves(d.ID) {
			return j.unconverged("%s is not back in service", d.Name)
		}
		for _, f := range d.Folders() {
			if f.State == layout.Future {
				return j.unconverged("%s still holds the unfinished target of a move of %s", d.Name, f.TopicPartition())
			}
		}
	}
	return nil
}
