package sim

import (
	"cmp"
	"time"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/metaprops"
)

// verb is a kind of step. Its usage is also its grammar: see parseStep.
type verb struct {
	usage string
	run   func(*Cluster, *args)
}

// verbs lists every step. docs/simulator.md explains them.
func verbs() []verb {
	return []verb{
		{"run DURATION", func(c *Cluster, a *args) { c.run(a.duration) }},
		{"writes NUMBER", func(c *Cluster, a *args) { c.setWriteRate(a.number) }},
		{"write PARTITION", onPartition(func(c *Cluster, p *partitionTruth, _ *args) {
			c.writeTo(p.Leader, p.Key)
			c.run(100 * time.Millisecond)
		})},
		{"show [partitions|brokers|disks]", (*Cluster).show},
		{"heal", func(c *Cluster, _ *args) { c.heal() }},

		{"create TOPIC [REPLICAS...] [partitions=N] [rf=N]", (*Cluster).create},
		{"delete TOPIC", func(c *Cluster, a *args) {
			if id, ok := c.topics[a.name]; ok {
				c.administer(Request{DeleteTopic: &id}, c.count(faultDelete))
			} else {
				c.print("no such topic")
			}
		}},
		{"reassign PARTITION REPLICAS", onPartition(func(c *Cluster, p *partitionTruth, a *args) {
			c.administer(Request{Reassign: &Reassignment{p.Key, a.replicas[0]}}, c.count(faultReassign))
		})},
		{"elect PARTITION preferred|unclean|empty", onPartition((*Cluster).elect)},

		{"start BROKER", onMachines(func(m *machine, _ *args) { m.start() })},
		{"stop BROKER", onMachines((*machine).stop)},
		{"kill BROKER", onMachines(func(m *machine, _ *args) { m.crash(false, 0) })},
		{"crash BROKER [after=N]", onMachines(func(m *machine, a *args) { m.crash(true, a.options["after"]) })},

		{"fail DISK", fault(func(d *drive, _ *args) { d.dead = true })},
		{"readonly DISK", fault(func(d *drive, _ *args) { d.readOnly = true })},
		{"error DISK ERRNO [OPERATION] [count=N]", fault(func(d *drive, a *args) {
			d.errors = append(d.errors, injection{a.name, a.errno, cmp.Or(a.options["count"], 1)})
		})},
		{"fill DISK", fault(func(d *drive, _ *args) { d.fill() })},
		{"hang DISK [writes|one]", fault(func(d *drive, a *args) {
			d.hang = map[string]hang{"": hangAll, "writes": hangWrites, "one": hangOne}[a.word]
		})},
		{"slow DISK LATENCY", fault(func(d *drive, a *args) { d.slow = a.duration })},
		{"unmount DISK", fault(func(d *drive, _ *args) {
			d.slot.unmount()
			d.owner.cluster.fired[faultUnmount]++
		})},
		{"nfs DISK", onSlot(func(_ *Cluster, s *slot, _ *args) { s.disk.mem.SillyRename = true })},
		{"blank DISK", onSlot((*Cluster).blank)},
		{"repair DISK", onSlot((*Cluster).repair)},

		{"restore DISK", onSlot((*Cluster).restore)},
		{"replace DISK", onSlot((*Cluster).replace)},
		{"retire DISK", onSlot((*Cluster).retire)},
		{"cordon DISK", cordon(true)},
		{"uncordon DISK", cordon(false)},
		{"move REPLICA DIR", onReplica(func(c *Cluster, op Operator, p *partitionTruth, a *args) {
			c.fired[faultMove]++
			op.Move(p.Key, c.machine(a.broker).slots[a.target].path)
		})},
		{"cancel REPLICA", onReplica(func(_ *Cluster, op Operator, p *partitionTruth, _ *args) { op.CancelMove(p.Key) })},
		{"accept-loss REPLICA", onReplica(func(c *Cluster, op Operator, p *partitionTruth, _ *args) {
			if op.AcceptLoss(p.Key) {
				c.abandon(p)
			}
		})},

		{"unlist DISK", onSlot((*Cluster).unlist)},
		{"list DISK", onSlot((*Cluster).list)},
		{"repath DISK", onSlot((*Cluster).repath)},
		{"swap DISK DISK", func(c *Cluster, a *args) { c.swap(c.slot(a.disks[0]), c.slot(a.disks[1])) }},
		{"clone DISK", onSlot((*Cluster).clone)},
		{"mv REPLICA DIR", onSlot((*Cluster).carry)},
		{"rm REPLICA", onSlot((*Cluster).erase)},
		{"mkdir DISK NAME", onSlot(func(_ *Cluster, s *slot, a *args) {
			if a.name != metaprops.FileName { // or the disk could never be formatted
				ignore(disk.MkdirAll(s.disk.mem.Root(), "/"+a.name))
			}
		})},
		{"untrack BROKER", onMachines(func(m *machine, _ *args) { m.cluster.untrack(m) })},

		{"drop BROKER [TRAFFIC]", onLinks(func(m *machine, a *args) { m.link.dropped |= a.traffic })},
		{"mute BROKER [TRAFFIC]", onLinks(func(m *machine, a *args) { m.link.muted |= a.traffic })},
		{"hold BROKER [TRAFFIC]", onLinks(func(m *machine, a *args) { m.link.held |= a.traffic })},
		{"pass BROKER [TRAFFIC]", onLinks(func(m *machine, a *args) {
			m.link.dropped, m.link.muted, m.link.held = m.link.dropped&^a.traffic, m.link.muted&^a.traffic, m.link.held&^a.traffic
		})},
		{"release BROKER [shuffled]", onLinks(func(m *machine, a *args) { m.release(a.word != "") })},
		{"noise BROKER LATENCY [loss=N] [repeat=N]", onLinks(func(m *machine, a *args) {
			m.link.delay, m.link.loss, m.link.repeat = a.duration, a.options["loss"], a.options["repeat"]
		})},
		{"connect BROKER", onLinks(func(m *machine, _ *args) { m.reconnect() })},
		{"controller failover|pause|overload|slow|resume", func(c *Cluster, a *args) { c.disturbController(a.word) }},
	}
}

func onPartition(act func(*Cluster, *partitionTruth, *args)) func(*Cluster, *args) {
	return func(c *Cluster, a *args) {
		if p := c.partition(a.partition); p != nil {
			act(c, p, a)
		} else {
			c.print("no such partition")
		}
	}
}

func onMachines(act func(*machine, *args)) func(*Cluster, *args) {
	return func(c *Cluster, a *args) {
		for _, m := range c.machines {
			if a.broker == 0 || a.broker == m.id {
				act(m, a)
			}
		}
	}
}

func onLinks(act func(*machine, *args)) func(*Cluster, *args) {
	return onMachines(func(m *machine, a *args) {
		act(m, a)
		m.relink()
	})
}

func onReplica(act func(*Cluster, Operator, *partitionTruth, *args)) func(*Cluster, *args) {
	return func(c *Cluster, a *args) {
		switch op, p := c.machine(a.broker).operator(), c.partition(a.disks[0].holding); {
		case p == nil:
			c.print("no such partition")
		case op == nil:
			c.print("the broker is not running, or is no sim.Operator")
		default:
			act(c, op, p, a)
		}
	}
}

func cordon(cordoned bool) func(*Cluster, *args) {
	return onSlot(func(c *Cluster, s *slot, _ *args) {
		if op := s.machine.operator(); op != nil {
			c.fired[faultCordon]++
			op.Cordon(s.path, cordoned)
		}
	})
}

// count returns a reply that counts a fault if the controller agreed.
func (c *Cluster) count(fault string) func(Response) {
	return func(resp Response) {
		if resp.Err == nil {
			c.fired[fault]++
		}
	}
}

func (c *Cluster) create(a *args) {
	topic := controller.Topic{ID: c.newID(), Name: a.name, Replicas: a.replicas}
	if a.replicas == nil {
		topic.Partitions = cmp.Or(a.options["partitions"], 1)
		topic.ReplicationFactor = cmp.Or(a.options["rf"], min(3, len(c.machines)))
	}
	var answer *Response
	c.administer(Request{CreateTopic: &topic}, func(resp Response) {
		answer = &resp
		c.count(faultCreate)(resp)
	})
	for deadline := c.now + 10*time.Millisecond; answer == nil && c.now < deadline && c.Err() == nil; {
		c.run(100 * time.Microsecond)
	}
	if answer == nil {
		c.print("the controller has not answered yet")
	} else if answer.Err != nil {
		c.print("%s was not created: %v", a.name, answer.Err)
	}
}

func (c *Cluster) elect(p *partitionTruth, a *args) {
	kind := map[string]controller.ElectionKind{"preferred": controller.Preferred, "unclean": controller.Unclean, "empty": controller.Empty}[a.word]
	c.administer(Request{Elect: &controller.Election{Key: p.Key, Kind: kind}}, func(resp Response) {
		if kind != controller.Preferred && resp.Err == nil && len(resp.Codes) == 1 && resp.Codes[0] == 0 {
			c.abandon(p)
		}
	})
}

func (c *Cluster) abandon(p *partitionTruth) {
	c.fired[faultLoss]++
	c.emit(&Event{Kind: LossAccepted, Key: p.Key})
}

func (m *machine) stop(*args) {
	op := m.operator()
	if op == nil {
		m.kill(false)
		return
	}
	c, p := m.cluster, m.process
	c.fired[faultStop]++
	c.emit(&Event{Kind: Stopping, Broker: m.id})
	op.ShutDown()
	for deadline := c.now + c.checker.BrokerSessionTimeout; !p.dead && c.now < deadline && c.Err() == nil; {
		c.run(10 * time.Millisecond)
	}
	m.kill(false)
}

// crash ends the process now, or in place of a later change to its disks.
func (m *machine) crash(powerLoss bool, after int) {
	switch {
	case !m.running():
	case after > 0:
		m.process.crashIn = after
	default:
		m.cluster.fired[faultKill]++
		m.kill(powerLoss)
	}
}

func (m *machine) reconnect() {
	l := &m.link
	l.dropped, l.muted, l.held, l.loss, l.repeat, l.delay = 0, 0, 0, 0, 0, 0
	m.release(false)
}

func (c *Cluster) disturbController(how string) {
	q := &c.quorum
	if q.paused || how == "pause" {
		c.emit(&Event{Kind: Interrupted})
	}
	q.paused, q.overloaded, q.slow = how == "pause", how == "overload", 0
	switch how {
	case "slow":
		q.slow = 3 * time.Second
	case "failover":
		c.activateController()
	}
	q.active.step()
	for _, m := range c.machines {
		m.relink()
	}
}
