package nodetest

import (
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/sim"
)

// patience is how long a cluster gets to converge. It outlasts the longest hold of a directory
// that has stalled again and again.
const patience = 10 * time.Minute

// electionWait is how long a partition gets to find a leader before the checker is asked to excuse it.
const electionWait = time.Minute

// heal ends every fault, does what an operator would, and then reads every copy back.
func (c *cluster) heal() {
	defer c.setWriteGap(c.writeGap)
	c.setWriteGap(0)
	for _, m := range c.machines {
		m.connect()
		if m.running() {
			m.process.crashIn.Store(0)
		}
		for _, d := range m.drives {
			m.mend(d)
		}
	}
	served := time.Now()
	c.persist(func() error { return c.converged(&served) })
	c.emit(sim.Event{Kind: sim.Healed})
	for _, p := range c.partitions() {
		if p.Leader == assignment.NoLeader {
			continue // The checker has excused it.
		}
		// Only a leader can be read, so each replica leads in turn, and the present leader last.
		others := slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return id == p.Leader })
		for _, id := range append(others, p.Leader) {
			c.persist(func() error { return c.prove(p, id) })
		}
		c.persist(func() error { return c.controller.Reassign(c.ctx, p.Key, p.Replicas) })
	}
}

// persist nurses the brokers until try succeeds, and breaks G6 if it never does.
func (c *cluster) persist(try func() error) {
	end := time.Now().Add(patience)
	for wait := 50 * time.Millisecond; c.err() == nil; wait = min(2*wait, 30*time.Second) {
		err := try()
		switch {
		case err == nil:
			return
		case time.Now().Before(end):
			for _, m := range c.machines {
				m.nurse()
			}
			c.run(wait)
		case errors.As(err, new(*sim.Violation)):
			c.fail(err)
		default:
			c.fail(c.violation(sim.G6, "%s after every fault has ended, %v", patience, err))
		}
	}
}

// nurse starts a broker, and puts each of its disks that is out back into service.
func (m *machine) nurse() {
	if !m.running() {
		m.format()
		m.start()
	}
	for _, d := range m.drives {
		if !m.serves(d) {
			m.bringBack(d, false)
			m.cluster.run(10 * latency)
			m.bringBack(d, true)
		}
	}
}

// serves reports whether the broker is unfenced, with the disk in service.
func (m *machine) serves(d *drive) bool {
	b := m.broker()
	if b == nil {
		return false
	}
	epoch := b.Node().Summary().Epoch
	c := m.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	known, ok := c.view.Broker(m.id)
	return ok && !known.Fenced && known.Epoch == epoch && slices.Contains(known.Dirs, d.id) && d.failedAt.IsZero()
}

// converged checks G6. served is when a disk was last out of service, which it keeps up to date.
func (c *cluster) converged(served *time.Time) error {
	var copies []sim.Copy
	for _, m := range c.machines {
		for _, d := range m.drives {
			if !m.serves(d) {
				*served = time.Now()
				return errors.Errorf("%s is not back in service", d.name)
			}
			for _, f := range d.folders() {
				if p, ok := c.partition(f.Topic, f.Index); ok && f.State == layout.Current {
					copies = append(copies, sim.Copy{Broker: m.id, Disk: d.name, Key: p.Key})
				}
			}
		}
	}
	for _, p := range c.partitions() {
		switch {
		case p.Leader == assignment.NoLeader && time.Since(*served) < electionWait:
			return errors.Errorf("%s has no leader", p.Name())
		case p.Leader != assignment.NoLeader && (len(p.ISR) < len(p.Replicas) || len(p.Removing) > 0):
			return errors.Errorf("%s has the replicas %v, but only %v are in sync", p.Name(), p.Replicas, p.ISR)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.checker.Converged(copies)
}

// prove has a replica lead, acknowledge a write, and give all its records back.
func (c *cluster) prove(p assignment.Partition, id int32) error {
	if now, _ := c.partition(p.Topic, p.Index); now.Leader != id {
		i := slices.Index(p.Replicas, id)
		err := c.controller.Reassign(c.ctx, p.Key, slices.Concat(p.Replicas[i:], p.Replicas[:i]))
		if err == nil {
			err = c.controller.Elect(c.ctx, controller.Election{Key: p.Key, Kind: controller.Preferred})
		}
		if err != nil {
			return errors.WithMessagef(err, "b%d cannot be made to lead %s", id, p.Name())
		}
		c.run(10 * latency)
	}
	p.Leader = id
	if err := c.wait(c.write(p)); err != nil {
		return errors.WithMessagef(err, "b%d leads %s, but takes no write", id, p.Name())
	}
	return errors.WithMessagef(c.wait(c.audit(p)), "b%d leads %s, but cannot read it", id, p.Name())
}
