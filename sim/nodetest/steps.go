package nodetest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/replication"
	"github.com/logdirs/logdirs/sim"
)

type action func(*cluster, sim.Step)

// actions has the simulator's steps that apply to a real host. As there, a step that the
// controller or the broker refuses has no effect, so their errors are dropped.
var actions = map[string]action{
	"run": func(c *cluster, s sim.Step) { c.run(s.Duration) },
	"writes": func(c *cluster, s sim.Step) {
		c.setWriteGap(0)
		if s.Number > 0 {
			c.setWriteGap(time.Second / time.Duration(s.Number))
		}
	},
	"write": onPartition(func(c *cluster, p assignment.Partition, _ sim.Step) {
		c.write(p)
		c.run(100 * time.Millisecond)
	}),
	"heal":   func(c *cluster, _ sim.Step) { c.heal() },
	"create": (*cluster).create,
	"delete": func(c *cluster, s sim.Step) { _ = c.controller.DeleteTopic(c.ctx, s.Name) },
	"reassign": onPartition(func(c *cluster, p assignment.Partition, s sim.Step) {
		_ = c.controller.Reassign(c.ctx, p.Key, s.Replicas[0])
	}),
	"cancel-reassign": onPartition(func(c *cluster, p assignment.Partition, _ sim.Step) {
		_ = c.controller.CancelReassignment(c.ctx, p.Key)
	}),
	"elect": onPartition(func(c *cluster, p assignment.Partition, _ sim.Step) {
		_ = c.controller.Elect(c.ctx, controller.Election{Key: p.Key, Kind: controller.Preferred})
	}),

	"start": onMachines(func(m *machine, _ sim.Step) { m.start() }),
	"stop":  onMachines(func(m *machine, _ sim.Step) { m.stop() }),
	"kill":  onMachines(func(m *machine, _ sim.Step) { m.kill() }),
	"crash": onMachines(func(m *machine, s sim.Step) { m.crash(s.Options["after"]) }),

	"fail": fault(func(d *drive, s sim.Step) {
		if s.Choice == "syncs" {
			d.Fail(syscall.EIO, memdisk.OpSync, memdisk.OpSyncDir)
		} else {
			d.Fail(syscall.EIO)
		}
	}),
	"readonly": fault(func(d *drive, _ sim.Step) { d.fail(failure{hits: memdisk.Op.Mutates, errno: syscall.EROFS, left: -1}) }),
	"error": fault(func(d *drive, s sim.Step) {
		hits := func(op memdisk.Op) bool { return s.Name == "" || s.Name == op.String() }
		d.fail(failure{hits: hits, errno: s.Errno, skip: s.Options["after"], left: cmp.Or(s.Options["count"], 1)})
	}),
	"fill": fault(func(d *drive, _ sim.Step) {
		usage, _ := d.Root().Usage("/") // The root is always there.
		d.SetCapacity(usage.Bytes-usage.FreeBytes, 0)
	}),
	"hang": fault(func(d *drive, s sim.Step) {
		d.delays.Store(true)
		d.hang(func(op memdisk.Op) bool { return s.Choice == "" || op.Mutates() })
	}),
	"slow": fault(func(d *drive, s sim.Step) {
		d.delays.Store(true)
		d.Slow(s.Duration)
	}),
	"blank":   onDisk(func(m *machine, d *drive, _ sim.Step) { m.blank(d) }),
	"mend":    onDisk(func(m *machine, d *drive, _ sim.Step) { m.mend(d) }),
	"restore": onDisk(func(m *machine, d *drive, _ sim.Step) { m.bringBack(d, false) }),
	"replace": onDisk(func(m *machine, d *drive, _ sim.Step) { m.bringBack(d, true) }),
	"move":    onMachines((*machine).move),

	"drop":    onLinks((*Link).Drop),
	"mute":    onLinks((*Link).Mute),
	"hold":    onLinks((*Link).Hold),
	"pass":    onLinks((*Link).Pass),
	"release": onMachines(func(m *machine, _ sim.Step) { m.release() }),
	"connect": onMachines(func(m *machine, _ sim.Step) { m.connect() }),
}

// admit refuses a scenario that asks for what the kit cannot do with a real host.
func admit(s *sim.Scenario) error {
	if shape := s.Shape(); shape.NoIDs || shape.Durability != replication.Synced {
		return errors.New("no-ids and unsynced on the cluster line need the simulator")
	}
	for _, step := range s.Steps() {
		var refused string
		switch variant := step.Verb + " " + step.Choice; {
		case actions[step.Verb] == nil:
			refused = step.Verb
		case slices.Contains([]string{"elect unclean", "elect empty", "hang one"}, variant):
			refused = variant
		case (step.Verb == "mute" || step.Verb == "hold") && traffic(step) == fetches:
			refused = step.Verb + " fetch"
		case step.Expect != nil:
			return &sim.LineError{Line: step.Line, Err: errors.New("steps print nothing under nodetest, so take out the > lines")}
		default:
			continue
		}
		return &sim.LineError{Line: step.Line, Err: errors.Errorf("the step %q needs the simulator: nodetest cannot play it on a real host", refused)}
	}
	return nil
}

func onPartition(act func(*cluster, assignment.Partition, sim.Step)) action {
	return func(c *cluster, s sim.Step) {
		if p, ok := c.partition(s.Topic, s.Index); ok {
			act(c, p, s)
		}
	}
}

func onMachines(act func(*machine, sim.Step)) action {
	return func(c *cluster, s sim.Step) {
		for _, m := range c.machines {
			if s.Broker == 0 || s.Broker == m.id {
				act(m, s)
			}
		}
	}
}

func onDisk(act func(*machine, *drive, sim.Step)) action {
	return onMachines(func(m *machine, s sim.Step) {
		holds := func(f layout.Copy) bool {
			return f.Topic == s.Topic && f.Index == s.Index && f.State == layout.Current
		}
		for i, d := range m.drives {
			if s.Topic == "" && i == s.Disk || slices.ContainsFunc(d.folders(), holds) {
				act(m, d, s)
				return
			}
		}
	})
}

func fault(act func(*drive, sim.Step)) action {
	return onDisk(func(m *machine, d *drive, s sim.Step) {
		m.trouble(d)
		act(d, s)
	})
}

func traffic(s sim.Step) Traffic {
	words := strings.Fields(s.Text)
	switch {
	case len(words) > 2:
		return map[string]Traffic{
			"register": Registrations, "heartbeat": Heartbeats, "assign": Assignments, "isr": ISRChanges, "metadata": Metadata, "fetch": fetches,
		}[words[2]]
	case s.Verb == "pass":
		return AllTraffic | fetches
	}
	return AllTraffic
}

func onLinks(act func(*Link, Traffic)) action {
	return onMachines(func(m *machine, s sim.Step) {
		act(m.link, traffic(s))
		m.holding = m.holding || s.Verb == "hold"
		m.relink()
	})
}

// relink tells the checker whether the broker can count on reaching the controller.
func (m *machine) relink() {
	kind := sim.Connected
	if m.holding || m.link.state().faulty()&AllTraffic != 0 {
		kind = sim.Impaired
	}
	m.cluster.emit(sim.Event{Kind: kind, Broker: m.id})
}

func (m *machine) release() {
	m.link.Release()
	m.holding = m.link.state().held != 0
	m.relink()
}

func (m *machine) connect() {
	m.link.Pass(AllTraffic | fetches)
	m.release()
}

func (m *machine) move(s sim.Step) {
	level, dir := m.cluster.host.Copy, m.drives[s.Dir].path
	if level == nil {
		level = logdirs.CopyFiles
	}
	m.operate(func(p *process, n *logdirs.Node) { _ = n.Move(p.alive, s.Topic, s.Index, dir, level) })
}

func (c *cluster) setWriteGap(gap time.Duration) {
	c.writeGap, c.nextWrite = gap, time.Now().Add(gap)
}

func (c *cluster) create(s sim.Step) {
	settings := map[string]string{}
	if c.shape.MinISR > 0 {
		settings[controller.MinInSyncReplicas] = strconv.Itoa(c.shape.MinISR)
	}
	replicas := s.Replicas
	// The controller's own placement would differ from run to run.
	if rf := cmp.Or(s.Options["rf"], min(3, len(c.machines))); replicas == nil && rf <= len(c.machines) {
		replicas = make([][]int32, cmp.Or(s.Options["partitions"], 1))
		for i := range replicas {
			for j := range rf {
				replicas[i] = append(replicas[i], c.machines[(i+j)%len(c.machines)].id)
			}
		}
	}
	_, _ = c.controller.CreateTopicOn(c.ctx, s.Name, replicas, controller.WithSettings(settings))
}
