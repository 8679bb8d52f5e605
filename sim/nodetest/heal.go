package nodetest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/replication"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// lingeringLatency is that of the hosts' connections once a cluster has been slow to heal. A follower
// that fetches again at once, and for ever, would otherwise take minutes of real time to give up on.
const lingeringLatency = 50 * time.Millisecond

// heal ends every fault, does what an operator would, and then reads every copy back. The
// broker absent, unless that is zero, is gone for good.
func (c *cluster) heal(absent int32) {
	defer c.setWriteGap(c.writeGap)
	c.setWriteGap(0)
	c.locked(func() { c.quorum.change("resume") })
	for _, m := range c.machines {
		m.link.reconnect()
		if m.id == absent {
			m.kill()
		} else if m.running() {
			m.process.crashIn.Store(0)
		}
		for _, d := range m.drives {
			d.mend(nil)
		}
		c.settle()
		for _, d := range m.drives {
			d.list(nil)
		}
	}
	c.persist(absent, func() error { return c.recovered(absent) })
	c.emit(sim.Event{Kind: sim.Healed, Broker: absent})
	for _, p := range c.partitions() {
		switch {
		case p.Leader == assignment.NoLeader: // The checker has excused it.
		case absent == 0:
			c.proveEach(p)
		case replication.Writable(&p):
			c.persist(absent, func() error { return c.prove(p) })
		}
	}
}

// persist nurses the brokers until try succeeds, and breaks G6 if it never does.
func (c *cluster) persist(absent int32, try func() error) {
	end := time.Now().Add(stage.Patience)
	defer c.wireLatency.Store(int64(latency))
	for wait := 50 * time.Millisecond; c.err() == nil; wait = min(2*wait, 30*time.Second) {
		err := try()
		switch {
		case err == nil:
			return
		case time.Now().Before(end):
			for _, m := range c.machines {
				if m.id != absent {
					m.nurse()
				}
			}
			if wait > 15*time.Second {
				c.wireLatency.Store(int64(lingeringLatency))
			}
			c.run(wait)
		case errors.As(err, new(*sim.Violation)):
			c.fail(fmt.Errorf("%w%s", err, c.diagnosis()))
		default:
			c.fail(fmt.Errorf("%w%s", c.violation(sim.G6, "%s after every fault has ended, %v", stage.Patience, err), c.diagnosis()))
		}
	}
}

// diagnosis says how each node sees its replicas, and what it last warned of, since many a host's
// fault shows only in that a replica never gets back in sync.
func (c *cluster) diagnosis() string {
	var text strings.Builder
	for _, m := range c.machines {
		if p := m.serving(); p != nil {
			for _, status := range p.node.Status().Replicas {
				fmt.Fprintf(&text, "\n  b%d/%s: %s", m.id, status.Partition.Name(), p.describe(status))
			}
		}
		c.locked(func() {
			for _, warning := range m.warnings {
				fmt.Fprintf(&text, "\n  b%d warned at %s", m.id, warning)
			}
		})
	}
	return text.String()
}

func (p *process) describe(status logdirs.ReplicaStatus) string {
	r, err := p.node.Replica(status.Partition.Topic, status.Partition.Index)
	if err != nil {
		return cmp.Or(status.Err, err).Error()
	}
	role := "it leads"
	if err := r.Leads(replication.NoEpoch); err != nil {
		role = err.Error()
	}
	return fmt.Sprintf("%+v, %s", r.Offsets(), role)
}

// nurse starts a broker, and puts each of its disks that is out back into service. A refusal
// leaves it out, which heal reports.
func (m *machine) nurse() {
	for _, d := range m.drives {
		if m.running() && m.serving() == nil && d.formatted() || d.inService() && !d.failed() {
			continue
		}
		var outcome stage.Step
		d.replace(&outcome)
		// A node leaves out the path at which it last saw a retired disk, until that is added.
		if p := m.serving(); p != nil && !p.lists(d) {
			d.takeIn(p, &outcome, p.node.AddDir, nil)
		}
		d.restore(&outcome)
	}
	m.start()
}

func (d *drive) failed() (failed bool) {
	d.machine.cluster.locked(func() { failed = !d.failedAt.IsZero() })
	return failed
}

func (c *cluster) recovered(absent int32) (err error) {
	for _, m := range c.machines {
		m.identify()
		if m.id != absent && m.serving() == nil {
			return errors.Errorf("b%d has not started", m.id)
		}
		// The controller may not have heard yet of a failure from before the mending.
		if i := slices.IndexFunc(m.drives, (*drive).failed); i >= 0 {
			return errors.Errorf("%s is not back in service", m.drives[i].name)
		}
	}
	c.locked(func() {
		err = c.judge.Recovered(absent, func(id int32) []stage.Disk { return c.machines[id-1].disks() })
	})
	return err
}

// proveEach has each replica lead in turn, since only a leader can be read, and the present leader last.
func (c *cluster) proveEach(p assignment.Partition) {
	others := slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return id == p.Leader })
	for _, id := range append(others, p.Leader) {
		c.persist(0, func() error {
			if err := c.appoint(p, id); err != nil {
				return errors.WithMessagef(err, "b%d cannot be made to lead %s", id, p.Name())
			}
			return c.prove(p)
		})
	}
	c.persist(0, func() error {
		return c.order(controller.Request{Reassign: &controller.Reassignment{Key: p.Key, Replicas: p.Replicas}})
	})
}

func (c *cluster) appoint(p assignment.Partition, id int32) error {
	if now, _ := c.partition(p.Topic, p.Index); now.Leader == id {
		return nil
	}
	i := slices.Index(p.Replicas, id)
	err := c.order(controller.Request{Reassign: &controller.Reassignment{Key: p.Key, Replicas: slices.Concat(p.Replicas[i:], p.Replicas[:i])}})
	if err == nil {
		err = c.order(controller.Request{Elect: &controller.Election{Key: p.Key, Kind: controller.Preferred}})
	}
	c.run(10 * latency)
	return err
}

// order makes a request of the controller, and waits for the answer.
func (c *cluster) order(req controller.Request) error {
	result, err := c.quorum.call(req)
	return cmp.Or(err, stage.Answer(result))
}

// prove has a partition's leader acknowledge a write, and give all its records back.
func (c *cluster) prove(p assignment.Partition) error {
	p, _ = c.partition(p.Topic, p.Index)
	if err := c.wait(c.write(p, p.Leader)); err != nil {
		return errors.WithMessagef(err, "b%d leads %s, but takes no write", p.Leader, p.Name())
	}
	return errors.WithMessagef(c.wait(c.audit(p, true)), "b%d leads %s, but cannot read it", p.Leader, p.Name())
}
