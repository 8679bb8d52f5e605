package nodetest

import (
	"cmp"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/replication"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// action gives a step its effect on real processes, or says why it has none.
type action func(*cluster, *stage.Step) stage.Reason

// actions has each of the simulator's steps that is not in [refusals].
var actions = map[string]action{
	"run":    always(func(c *cluster, s *stage.Step) { c.run(s.Duration) }),
	"writes": (*cluster).setWriteRate,
	"write":  onPartition((*cluster).writeOnce),
	"show":   always((*cluster).show),
	"heal":   always(func(c *cluster, _ *stage.Step) { c.heal(0) }),
	"outlive": func(c *cluster, s *stage.Step) stage.Reason {
		if s.Broker == 0 {
			return stage.NobodyLeft
		}
		c.heal(s.Broker)
		return stage.Applied
	},

	"create":   (*cluster).create,
	"delete":   (*cluster).delete,
	"reassign": onPartition((*cluster).reassign),
	"cancel-reassign": onPartition(func(c *cluster, p assignment.Partition, s *stage.Step) stage.Reason {
		return c.ask(s, s.Request(p.Key), nil)
	}),
	"elect": onPartition((*cluster).elect),
	"controller": func(c *cluster, s *stage.Step) (why stage.Reason) {
		c.locked(func() { why = c.quorum.change(s.Choice) })
		return why
	},

	"start": onMachines(func(m *machine, _ *stage.Step) stage.Reason { return m.start() }),
	"stop":  onMachines(func(m *machine, _ *stage.Step) stage.Reason { return m.stop() }),
	"kill":  onMachines(func(m *machine, _ *stage.Step) stage.Reason { return m.kill() }),
	"crash": onMachines(func(m *machine, s *stage.Step) stage.Reason { return m.crash(s.Options["after"]) }),
	"unregister": onMachines(func(m *machine, s *stage.Step) stage.Reason {
		return m.cluster.ask(s, controller.Request{Unregister: &m.id}, nil)
	}),

	"fail":      fault((*drive).die),
	"readonly":  fault((*drive).turnReadOnly),
	"error":     fault((*drive).injectError),
	"fill":      fault((*drive).fill),
	"hang":      fault((*drive).freeze),
	"slow":      fault((*drive).slowDown),
	"unmount":   fault((*drive).unmount),
	"overmount": onDisk((*drive).overmount),
	"nfs":       onDisk(func(d *drive, _ *stage.Step) stage.Reason { return stage.Set(&d.SillyRename, true) }),
	"blank":     onDisk((*drive).blank),
	"mend":      onDisk((*drive).mend),
	"busy":      onOpenCopy((*process).busy),

	"restore":     onDisk((*drive).restore),
	"replace":     onDisk((*drive).replace),
	"add":         onDisk((*drive).add),
	"retire":      onDisk((*drive).retire),
	"cordon":      onDisk((*drive).cordon),
	"uncordon":    onDisk((*drive).cordon),
	"move":        onReplica((*process).move),
	"cancel":      onReplica((*process).cancelMove),
	"discard":     onOpenCopy((*process).discard),
	"accept-loss": onReplica((*process).acceptLoss),

	"unlist": onDisk((*drive).unlist),
	"list":   onDisk((*drive).list),
	"repath": onDisk((*drive).repath),
	"mv":     onDisk((*drive).moveByHand),
	"rm":     onDisk((*drive).erase),
	"mkdir":  onDisk(func(d *drive, s *stage.Step) stage.Reason { return d.bare().Mkdir(s.Name) }),

	"drop": onLinks(func(l *Link, s *stage.Step) { l.Drop(Traffic(s.Traffic)) }),
	"mute": onLinks(func(l *Link, s *stage.Step) { l.Mute(Traffic(s.Traffic)) }),
	"hold": onLinks(func(l *Link, s *stage.Step) { l.Hold(Traffic(s.Traffic)) }),
	"pass": onLinks(func(l *Link, s *stage.Step) {
		l.Pass(Traffic(s.Traffic))
		if Traffic(s.Traffic) == AllTraffic {
			l.Pass(fetches)
		}
	}),
	"noise": onLinks(func(l *Link, s *stage.Step) { l.setNoise(noise{s.Duration, s.Options["loss"], s.Options["repeat"]}) }),
	"release": onMachines(func(m *machine, _ *stage.Step) stage.Reason {
		defer m.link.Release()
		return stage.Unless(m.link.state().delayed > 0, stage.NothingHeld)
	}),
	"connect": onLinks(func(l *Link, _ *stage.Step) { l.reconnect() }),
}

// refusals has the steps that the kit does not play, and why.
var refusals = map[string]string{
	"swap":     nodeAlone,
	"clone":    nodeAlone,
	"lock":     nodeAlone,
	"cp":       nodeAlone,
	"untrack":  nodeAlone,
	"impostor": "it tests the controller, and no host takes part",
	"vanish":   "a host goes on writing to the deleted files that it has open, and nobody can tell (use rm or discard)",
	"store":    noStore,
	"recover":  noStore,
}

const (
	nodeAlone = "it tests which disks and folders a node accepts, before the host gets a replica"
	noStore   = "the kit's controller has no store to lose"
)

// admit refuses a scenario that asks for what the kit does not do with a real host.
func admit(steps []*stage.Step) error {
	for _, s := range steps {
		if actions[s.Verb] == nil {
			return &sim.LineError{Line: s.Line, Err: errors.Errorf("the step %q needs the simulator: %s", s.Verb, cmp.Or(refusals[s.Verb], "the kit lacks it"))}
		}
	}
	return nil
}

func always(act func(*cluster, *stage.Step)) action {
	return func(c *cluster, s *stage.Step) stage.Reason {
		act(c, s)
		return stage.Applied
	}
}

func onPartition(act func(*cluster, assignment.Partition, *stage.Step) stage.Reason) action {
	return func(c *cluster, s *stage.Step) stage.Reason {
		if p, ok := c.partition(s.Topic, s.Index); ok {
			return act(c, p, s)
		}
		return stage.NoPartition
	}
}

func onMachines(act func(*machine, *stage.Step) stage.Reason) action {
	return func(c *cluster, s *stage.Step) stage.Reason {
		var whys []stage.Reason
		for _, m := range c.machines {
			if s.Broker == 0 || s.Broker == m.id {
				whys = append(whys, act(m, s))
			}
		}
		return stage.Any(whys)
	}
}

func onLinks(act func(*Link, *stage.Step)) action {
	return onMachines(func(m *machine, s *stage.Step) stage.Reason {
		before := m.link.state()
		act(m.link, s)
		return stage.Unless(m.link.state().linkFaults != before.linkFaults || s.Verb == "connect" && before.delayed > 0, stage.AlreadySo)
	})
}

func (c *cluster) setWriteRate(s *stage.Step) stage.Reason {
	if s.Number == 0 {
		return c.setWriteGap(0)
	}
	return c.setWriteGap(time.Second / time.Duration(s.Number))
}

// writeOnce also reads the partition, so that a record which is not committed yet cannot show unnoticed.
func (c *cluster) writeOnce(p assignment.Partition, _ *stage.Step) stage.Reason {
	result := c.write(p, p.Leader)
	c.run(100 * time.Millisecond)
	// Without syncs, what a client has read may be lost although it was never acknowledged.
	if now, _ := c.partition(p.Topic, p.Index); c.shape.Durability == replication.Synced && now.Key == p.Key {
		if view := c.viewOf(now.Leader, now); view.Key == now.Key && view.LeaderEpoch == now.LeaderEpoch {
			c.audit(now, false)
		}
	}
	if len(result) == 0 {
		return stage.Applied
	}
	// After any other error the record may have been stored.
	return stage.Unless(!turnedAway(<-result), stage.NotAdmitted)
}

func (c *cluster) show(s *stage.Step) {
	c.locked(func() {
		if s.Choice != "disks" {
			s.Printed = c.judge.Show(s.Choice)
			return
		}
		for _, m := range c.machines {
			for _, d := range m.disks() {
				s.Printed = append(s.Printed, d.Show(func(layout.Copy) string { return "" })...)
			}
		}
	})
}

// ask sends an operator's request to the controller. The step does not wait for the answer, but
// a refusal is put down to it. agreed, if set, is called under mu, and may find that nothing has changed.
func (c *cluster) ask(s *stage.Step, req controller.Request, agreed func() stage.Reason) (why stage.Reason) {
	c.locked(func() {
		if c.quorum.pace == paused {
			why = stage.Paused
			return
		}
		s.Waiting = true
		c.quorum.serve(req, func(result controller.Result) {
			answer := stage.Refusal("controller", stage.Answer(result))
			if answer == stage.Applied && agreed != nil {
				answer = agreed()
			}
			c.later(func() { s.Waiting, s.Why = false, answer })
		})
	})
	return why
}

func (c *cluster) create(s *stage.Step) stage.Reason {
	var key assignment.Key
	c.locked(func() { key.TopicID = c.newID() })
	why := c.ask(s, s.Request(key), nil)
	c.settle()
	if s.Waiting {
		s.Printed = []string{"the controller has not answered yet"}
	}
	return why
}

func (c *cluster) delete(s *stage.Step) stage.Reason {
	if p, ok := c.partition(s.Name, 0); ok {
		return c.ask(s, s.Request(p.Key), nil)
	}
	return stage.NoTopic
}

func (c *cluster) reassign(p assignment.Partition, s *stage.Step) stage.Reason {
	return c.ask(s, s.Request(p.Key), func() stage.Reason {
		now, _ := c.view.Partition(p.Key)
		return stage.Unless(now.PartitionEpoch != p.PartitionEpoch, stage.AlreadySo)
	})
}

func (c *cluster) elect(p assignment.Partition, s *stage.Step) stage.Reason {
	return c.ask(s, s.Request(p.Key), func() stage.Reason {
		if s.Choice != "preferred" {
			c.observe(sim.Event{Kind: sim.LossAccepted, Key: p.Key})
		}
		return stage.Applied
	})
}
