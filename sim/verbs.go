package sim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// verb is a kind of step. Its usage is also its grammar: see parseStep.
type verb struct {
	usage string
	run   action
}

func (v *verb) name() string {
	name, _, _ := strings.Cut(v.usage, " ")
	return name
}

type action func(*Cluster, *args) reason

// verbs lists every step. docs/simulator.md explains them.
func verbs() []verb {
	return []verb{
		{"run DURATION", always(func(c *Cluster, a *args) { c.run(a.duration) })},
		{"writes NUMBER", func(c *Cluster, a *args) reason { return c.setWriteRate(a.number) }},
		{"write PARTITION", onPartition((*Cluster).writeOnce)},
		{"show [partitions|brokers|disks]", always((*Cluster).show)},
		{"heal", always(func(c *Cluster, _ *args) { c.heal(nil) })},
		{"outlive BROKER", func(c *Cluster, a *args) reason {
			if a.broker == 0 {
				return stage.NobodyLeft
			}
			c.fired[faultOutlive]++
			c.heal(c.machine(a.broker))
			return applied
		}},

		{"create TOPIC [REPLICAS...] [partitions=N] [rf=N]", (*Cluster).create},
		{"delete TOPIC", func(c *Cluster, a *args) reason {
			id, ok := c.topics[a.name]
			if !ok {
				return stage.NoTopic
			}
			return c.ask(c.request(assignment.Key{TopicID: id}), func() { c.fired[faultDelete]++ })
		}},
		{"reassign PARTITION REPLICAS", onPartition(func(c *Cluster, p *partitionTruth, _ *args) reason {
			step, before := c.current(), p.PartitionEpoch
			return c.ask(c.request(p.Key), func() {
				c.fired[faultReassign]++
				step.why = unless(p.PartitionEpoch != before, alreadySo)
			})
		})},
		{"cancel-reassign PARTITION", onPartition(func(c *Cluster, p *partitionTruth, _ *args) reason {
			return c.ask(c.request(p.Key), func() { c.fired[faultCancelReassign]++ })
		})},
		{"elect preferred|unclean|empty PARTITION", onPartition((*Cluster).elect)},

		{"start BROKER", onMachines(func(m *machine, _ *args) reason {
			before := m.process
			m.start()
			return unless(m.process != before, stage.Running)
		})},
		{"stop BROKER", onMachines((*machine).stop)},
		{"unregister BROKER", onMachines(func(m *machine, _ *args) reason {
			return m.cluster.ask(Request{Unregister: new(m.id)}, func() { m.cluster.fired[faultUnregister]++ })
		})},
		{"impostor BROKER [DISK]", onMachines((*machine).impostor)},
		{"kill BROKER", onMachines(func(m *machine, _ *args) reason { return m.crash(false, 0) })},
		{"crash BROKER [after=N]", onMachines(func(m *machine, a *args) reason { return m.crash(true, a.options["after"]) })},

		{"fail DISK [syncs]", fault(func(d *drive, a *args) reason {
			if a.word == "syncs" {
				return stage.Set(&d.deadSyncs, true)
			}
			return stage.Set(&d.dead, true)
		})},
		{"readonly DISK", fault(func(d *drive, _ *args) reason { return stage.Set(&d.readOnly, true) })},
		{"error DISK ERRNO [OPERATION] [count=N] [after=N]", fault(func(d *drive, a *args) reason {
			d.errors = append(d.errors, injection{op: a.name, errno: a.errno, skip: a.options["after"], left: cmp.Or(a.options["count"], 1)})
			return applied
		})},
		{"fill DISK", fault((*drive).fill)},
		{"hang DISK [writes|one]", fault(func(d *drive, a *args) reason {
			return stage.Set(&d.hang, map[string]hang{"": hangAll, "writes": hangWrites, "one": hangOne}[a.word])
		})},
		{"slow DISK LATENCY", fault(func(d *drive, a *args) reason { return stage.Set(&d.slow, a.duration) })},
		{"busy REPLICA LATENCY", (*Cluster).busy},
		{"unmount DISK", fault(func(d *drive, _ *args) reason {
			if !d.slot.mounted {
				return alreadySo
			}
			d.slot.unmount()
			d.owner.cluster.fired[faultUnmount]++
			return applied
		})},
		{"overmount DISK", onSlot((*Cluster).overmount)},
		{"vanish REPLICA", onSlot((*Cluster).vanish)},
		{"nfs DISK", onSlot(func(_ *Cluster, s *slot, _ *args) reason { return stage.Set(&s.disk.mem.SillyRename, true) })},
		{"blank DISK", onSlot((*Cluster).blank)},
		{"mend DISK", onSlot((*Cluster).mend)},

		{"restore DISK", onSlot(func(c *Cluster, s *slot, _ *args) reason { return c.restore(s, c.current().brokerAnswered) })},
		{"replace DISK", onSlot(func(c *Cluster, s *slot, _ *args) reason { return c.replace(s, c.current().brokerAnswered) })},
		{"add DISK", onSlot((*Cluster).add)},
		{"retire DISK", onSlot((*Cluster).retire)},
		{"cordon DISK", cordon(Operator.CordonDir)},
		{"uncordon DISK", cordon(Operator.UncordonDir)},
		{"move REPLICA DIR", onReplica(func(c *Cluster, op Operator, p *partitionTruth, a *args) error {
			return c.count(faultMove, op.Move(p.Key, c.machine(a.broker).slots[a.target].path))
		})},
		{"cancel REPLICA", onReplica(func(_ *Cluster, op Operator, p *partitionTruth, _ *args) error { return op.CancelMove(p.Key) })},
		{"discard REPLICA", onReplica((*Cluster).discard)},
		{"accept-loss REPLICA", onReplica(func(c *Cluster, op Operator, p *partitionTruth, a *args) error {
			if c.controllers.wrong != nil {
				return errors.New(string(displaced))
			}
			err := op.AcceptLoss(p.Key)
			if err == nil {
				c.lossAccepted(p, a.broker)
			} else {
				c.fired[faultLossRefused]++
			}
			return err
		})},

		{"unlist DISK", onSlot((*Cluster).unlist)},
		{"list DISK", onSlot((*Cluster).list)},
		{"repath DISK", onSlot((*Cluster).repath)},
		{"swap DISK DISK", onSlot(func(c *Cluster, s *slot, a *args) reason {
			other, why := c.slot(a.disks[1])
			if other == nil {
				return why
			}
			return c.swap(s, other)
		})},
		{"clone DISK", onSlot((*Cluster).clone)},
		{"mv REPLICA DIR", onSlot((*Cluster).moveByHand)},
		{"cp REPLICA DIR", onSlot((*Cluster).copyByHand)},
		{"lock DISK", onSlot((*Cluster).lock)},
		{"rm REPLICA", onSlot((*Cluster).erase)},
		{"mkdir DISK NAME", onSlot((*Cluster).mkdir)},
		{"untrack BROKER", onMachines(func(m *machine, _ *args) reason { return m.cluster.untrack(m) })},

		{"drop BROKER [TRAFFIC]", onLinks(func(m *machine, a *args) { m.link.dropped |= a.traffic })},
		{"mute BROKER [TRAFFIC]", onLinks(func(m *machine, a *args) { m.link.muted |= a.traffic })},
		{"hold BROKER [TRAFFIC]", onLinks(func(m *machine, a *args) { m.link.held |= a.traffic })},
		{"pass BROKER [TRAFFIC]", onLinks(func(m *machine, a *args) {
			passed := a.traffic
			if passed == allTraffic {
				passed |= fetches
			}
			m.link.dropped, m.link.muted, m.link.held = m.link.dropped&^passed, m.link.muted&^passed, m.link.held&^passed
		})},
		{"release BROKER [shuffled]", onMachines(func(m *machine, a *args) reason {
			held := m.link.holding() > 0
			m.release(a.word != "")
			m.relink()
			return unless(held, stage.NothingHeld)
		})},
		{"noise BROKER LATENCY [loss=N] [repeat=N]", onLinks(func(m *machine, a *args) {
			m.link.delay, m.link.loss, m.link.repeat = a.duration, a.options["loss"], a.options["repeat"]
		})},
		{"connect BROKER", onLinks(func(m *machine, _ *args) { m.reconnect() })},
		{"controller failover|pause|overload|slow|resume", func(c *Cluster, a *args) reason { return c.setController(a.word) }},
		{"store backup|restore|blank|foreign|return", (*Cluster).changeStore},
		{"recover [with-backup]", (*Cluster).recoverStore},
	}
}

func always(act func(*Cluster, *args)) action {
	return func(c *Cluster, a *args) reason {
		act(c, a)
		return applied
	}
}

func onPartition(act func(*Cluster, *partitionTruth, *args) reason) action {
	return func(c *Cluster, a *args) reason {
		if p := c.partition(a.partition); p != nil {
			return act(c, p, a)
		}
		return noPartition
	}
}

// onMachines makes a step that has an effect if it has one on any of its brokers.
func onMachines(act func(*machine, *args) reason) action {
	return func(c *Cluster, a *args) reason {
		var whys []reason
		for _, m := range c.machines {
			if a.broker == 0 || a.broker == m.id {
				whys = append(whys, act(m, a))
			}
		}
		return stage.Any(whys)
	}
}

func onLinks(act func(*machine, *args)) action {
	return onMachines(func(m *machine, a *args) reason {
		before := m.link
		act(m, a)
		changed := m.link.linkFaults != before.linkFaults || m.link.holding() != before.holding()
		m.relink()
		return unless(changed, alreadySo)
	})
}

// operate makes an operator's call to the running broker.
func (m *machine) operate(call func(Operator) error) reason {
	if !m.running() {
		return notRunning
	}
	if op := m.operator(); op != nil {
		return refusal("broker", call(op))
	}
	return "the broker is no sim.Operator"
}

func onReplica(act func(*Cluster, Operator, *partitionTruth, *args) error) action {
	return func(c *Cluster, a *args) reason {
		m, p := c.machine(a.broker), c.partition(a.disks[0].holding)
		if p == nil {
			return noPartition
		}
		return m.operate(func(op Operator) error { return act(c, op, p, a) })
	}
}

func cordon(call func(Operator, string) error) action {
	return onSlot(func(c *Cluster, s *slot, _ *args) reason {
		return s.machine.operate(func(op Operator) error { return c.count(faultCordon, call(op, s.path)) })
	})
}

// count counts a fault unless it was refused with err, which it returns.
func (c *Cluster) count(fault string, err error) error {
	if err == nil {
		c.fired[fault]++
	}
	return err
}

// ask sends an operator's request to the controller. The step does not wait for
// the answer, but a refusal is put down to it.
func (c *Cluster) ask(req Request, agreed func()) reason {
	if c.controllers.paused {
		return stage.Paused
	}
	if c.controllers.wrong != nil {
		return displaced
	}
	p := c.current()
	p.waiting = true
	c.serve(req, func(resp Response) {
		err := stage.Answer(resp)
		p.waiting, p.why = false, refusal("controller", err)
		if err == nil {
			agreed()
		}
	})
	return applied
}

func (c *Cluster) writeOnce(p *partitionTruth, _ *args) reason {
	admitted := c.writeTo(p.Leader, p.Key)
	c.run(100 * time.Millisecond)
	return unless(admitted, stage.NotAdmitted)
}

func (c *Cluster) request(key assignment.Key) Request { return c.current().request(c.shape, key) }

// request returns what the step asks of the controller about a partition or, with only the
// key's TopicID, about a topic.
func (s *step) request(shape Shape, key assignment.Key) Request {
	switch s.verb.name() {
	case "delete":
		return Request{DeleteTopic: &key.TopicID}
	case "reassign":
		return Request{Reassign: &Reassignment{Key: key, Replicas: s.replicas[0]}}
	case "cancel-reassign":
		return Request{CancelReassignment: &key}
	case "elect":
		kinds := map[string]controller.ElectionKind{"preferred": controller.Preferred, "unclean": controller.Unclean, "empty": controller.Empty}
		return Request{Elect: &controller.Election{Key: key, Kind: kinds[s.word]}}
	}
	topic := controller.Topic{ID: key.TopicID, Name: s.name, Replicas: s.replicas}
	if shape.MinISR > 0 {
		topic.Settings = map[string]string{controller.MinInSyncReplicas: strconv.Itoa(shape.MinISR)}
	}
	if s.replicas == nil {
		topic.Partitions = cmp.Or(s.options["partitions"], 1)
		topic.ReplicationFactor = cmp.Or(s.options["rf"], min(3, shape.Brokers))
	}
	return Request{CreateTopic: &topic}
}

func (c *Cluster) create(*args) reason {
	p, why := c.current(), c.ask(c.request(assignment.Key{TopicID: c.newID()}), func() { c.fired[faultCreate]++ })
	// The wait is short, so that later steps can meet a slow or paused controller.
	for deadline := c.now + 10*time.Millisecond; (p.waiting || why != applied) && c.now < deadline && c.Err() == nil; {
		c.run(100 * time.Microsecond)
	}
	if p.waiting {
		c.print("the controller has not answered yet")
	}
	return why
}

func (c *Cluster) elect(p *partitionTruth, a *args) reason {
	return c.ask(c.request(p.Key), func() {
		if a.word != "preferred" {
			c.lossAccepted(p, 0)
		}
	})
}

// discard counts as destroying the copy, since the host has found it corrupt.
func (c *Cluster) discard(op Operator, p *partitionTruth, a *args) error {
	err := c.count(faultDiscard, op.Discard(p.Key))
	if err == nil {
		for _, d := range c.machine(a.broker).drives() {
			d.destroying(p)
		}
	}
	return err
}

func (c *Cluster) lossAccepted(p *partitionTruth, broker int32) {
	c.fired[faultLoss]++
	c.emit(&Event{Kind: LossAccepted, Broker: broker, Key: p.Key})
}

func (m *machine) stop(*args) reason {
	c, p, running := m.cluster, m.process, m.running()
	if op := m.operator(); op != nil {
		c.fired[faultStop]++
		c.emit(&Event{Kind: Stopping, Broker: m.id})
		op.ShutDown()
		for deadline := c.now + c.checker.BrokerSessionTimeout; !p.dead && c.now < deadline && c.Err() == nil; {
			c.run(10 * time.Millisecond)
		}
	}
	m.kill(false)
	return unless(running, notRunning)
}

// crash ends the process now, or in place of a later change to its disks. The power can
// fail while none runs, too.
func (m *machine) crash(powerLoss bool, after int) reason {
	switch {
	case !m.running() && powerLoss && after == 0:
		m.kill(false) // This cleans up after a process that has just ended.
		m.cutPower()
	case !m.running():
		return notRunning
	case after > 0:
		m.process.crashIn = after
	default:
		m.cluster.fired[faultKill]++
		m.kill(powerLoss)
	}
	return applied
}

// impostor registers another process under the broker's ID, as happens when its
// machine is cloned. That process may also claim a disk of another broker's.
func (m *machine) impostor(a *args) reason {
	c := m.cluster
	own := c.checker.broker(m.id).registration
	if own == nil || len(own.Dirs) == 0 {
		return "the broker has no directory registered"
	}
	req := heartbeat.Registration{BrokerID: m.id, ClusterID: clusterID, Incarnation: c.newID(), Dirs: slices.Clone(own.Dirs)}
	if a.disks != nil {
		s, why := c.slot(a.disks[0])
		if s == nil {
			return why
		}
		// The controller cannot know whose a disk is unless it stays registered.
		if s.machine == m || !s.sound() || !c.inService(s.disk) || !c.checker.reachable(c.checker.broker(s.machine.id), c.now-time.Second) {
			return "the disk is not in service on another broker"
		}
		req.Dirs = append(req.Dirs, s.disk.id)
		if own.Fenced {
			c.fired[faultForeignDir]++
		}
	}
	return c.ask(Request{Register: &req}, func() {
		if m.running() && c.checker.broker(m.id).joined {
			c.fired[faultImpostor]++
		}
	})
}

func (m *machine) reconnect() {
	m.link.linkFaults = linkFaults{}
	m.release(false)
}

func (c *Cluster) setController(how string) reason {
	s, before := &c.controllers, c.controllers
	if s.paused || how == "pause" {
		c.emit(&Event{Kind: Interrupted})
	}
	s.paused, s.overloaded, s.slow = how == "pause", how == "overload", 0
	switch how {
	case "slow":
		s.slow = 3 * time.Second
	case "failover":
		c.activateController()
	}
	s.active.step()
	c.relinkAll()
	return unless(s.active != before.active || s.paused != before.paused || s.overloaded != before.overloaded || s.slow != before.slow, alreadySo)
}
