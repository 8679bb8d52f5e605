package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// moveByHand moves a replica's folder as an operator does, with mv.
func (c *Cluster) moveByHand(from *slot, a *args) reason {
	m, p := from.machine, c.partition(a.disks[0].holding)
	m.kill(false)
	to := m.slots[a.target]
	switch {
	case to.disk.bare().Has(p.Name()):
		return stage.OnlyKilled + stage.TargetHasIt
	case m.holder(p) != from:
		return stage.OnlyKilled + stage.FolderHasGone
	// The first move may have been recorded, or its report may still be on the way.
	case (p.seat(m.id).movedTo == nil || p.seat(m.id).reported) && from.disk.bare().Unclaimed():
		return stage.OnlyKilled + stage.JustMoved
	case !to.listed || to.disk.full || !to.disk.formatted || to.disk.owner != m || to.disk.id.Reserved():
		return stage.OnlyKilled + stage.UnfitTarget
	}
	c.fired[faultMoveByHand]++
	c.fail(from.disk.bare().Move(p.Name(), to.disk.bare()))
	c.emit(&Event{Kind: MovedByHand, Broker: m.id, Disk: to.disk.name, Key: p.Key})
	return applied
}

// copyByHand leaves a second copy of a replica whose directory is not tracked, as
// an operator's interrupted mv does. The metadata cannot say which is the real one.
func (c *Cluster) copyByHand(from *slot, a *args) reason {
	m, p := from.machine, c.partition(a.disks[0].holding)
	to := m.slots[a.target]
	switch recorded, _ := p.Dir(m.id); {
	case m.running() || recorded != dirid.Migrating || !from.disk.hasHomeless(p):
		return "the broker is running, or the replica is not untracked"
	case to.disk.bare().Has(p.Name()):
		return stage.TargetHasIt
	case !to.listed || !to.sound():
		return "the target is faulty or not in log.dirs"
	}
	c.fail(from.disk.bare().Copy(p.Name(), to.disk.bare()))
	return applied
}

// dropDuplicates is the operator's decision between copies that a broker cannot
// tell apart: it deletes all but the real one.
func (c *Cluster) dropDuplicates(m *machine) {
	for _, p := range c.checker.broker(m.id).held() {
		recorded, _ := p.Dir(m.id)
		if !recorded.Reserved() || p.seat(m.id).home == nil {
			continue
		}
		genuine := m.holder(p)
		for _, s := range m.slots {
			if genuine != nil && s != genuine && s.disk.hasHomeless(p) {
				m.kill(false)
				c.fail(s.disk.bare().Erase(p.Name()))
			}
		}
	}
}

// hasHomeless reports whether the disk has a current folder as Kafka makes them,
// with nothing that says where it belongs.
func (d *drive) hasHomeless(p *partitionTruth) bool {
	return slices.ContainsFunc(d.folders(), func(f layout.Copy) bool { return f.Name == p.Name() && len(f.Homes) == 0 })
}

// erasable returns why a folder may not be deleted, if so. The fault model leaves out
// what no broker can detect: an older folder of Kafka's would pass for this one, moved
// by hand.
func (s *slot) erasable(p *partitionTruth) reason {
	for _, other := range s.machine.slots {
		if other != s && other.disk.hasHomeless(p) {
			return because("%s has an older copy without a home", other.disk.name)
		}
	}
	return applied
}

func (c *Cluster) erase(s *slot, a *args) reason {
	p := c.partition(a.disks[0].holding)
	if why := s.erasable(p); why != applied {
		return why
	}
	c.fired[faultErase]++
	s.machine.kill(false)
	s.disk.destroying(p)
	c.fail(s.disk.bare().Erase(p.Name()))
	return applied
}

// vanish deletes a folder under the running broker.
func (c *Cluster) vanish(s *slot, a *args) reason {
	p := c.partition(a.disks[0].holding)
	switch why := s.erasable(p); {
	case why != applied:
		return why
	case !s.machine.running():
		return notRunning
	case s.disk.stuck != nil: // A write to a deleted file succeeds, and no broker can tell.
		return stuck
	}
	c.fired[faultVanish]++
	s.disk.emit(Troubled) // A broker may blame the whole disk, as Kafka does.
	s.disk.destroying(p)
	c.fail(s.disk.bare().Erase(p.Name()))
	return applied
}

func (*Cluster) mkdir(s *slot, a *args) reason { return s.disk.bare().Mkdir(a.name) }

// untrack takes a stopped broker back to before directories were tracked: its
// replicas are recorded as migrating, and their folders are as Kafka makes them.
func (c *Cluster) untrack(m *machine) reason {
	m.kill(false)
	b := c.checker.broker(m.id)
	copies := copiesOn(m.id, m.bareDisks())
	settled := func(each Copy) bool {
		s := c.checker.seat(m.id, each.Key)
		return s != nil && s.home == c.checker.disk(each.Disk) && s.movedTo == nil
	}
	if b.registration == nil || !c.checker.reachable(b, c.now-time.Second) || slices.ContainsFunc(copies, func(each Copy) bool { return !settled(each) }) ||
		slices.ContainsFunc(m.slots, func(s *slot) bool { return !s.listed || !s.sound() }) {
		return stage.OnlyKilled + "a disk or the link is faulty, or a replica is not where it is recorded"
	}
	c.run(10 * time.Millisecond) // Its last requests land meanwhile.
	if b.registration == nil {
		return stage.OnlyKilled + "it is no longer registered"
	}
	req := assignment.Request{BrokerID: m.id, BrokerEpoch: b.registration.Epoch}
	for _, each := range copies {
		p := c.checker.partitions[each.Key]
		if !settled(each) || c.checker.offline(p, m.id) {
			continue
		}
		c.fired[faultUntrack]++
		req.Assignments = append(req.Assignments, assignment.Assignment{Key: each.Key, Dir: dirid.Migrating})
		root := m.holder(p).disk.mem.Root()
		entries, err := root.ReadDir("/" + p.Name())
		c.fail(err)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), "logdirs.") {
				c.fail(root.Remove("/" + p.Name() + "/" + entry.Name()))
			}
		}
		c.fail(root.SyncDir("/" + p.Name()))
	}
	c.serve(Request{Assign: &req}, func(Response) {})
	c.run(10 * time.Millisecond)
	return unless(req.Assignments != nil, stage.OnlyKilled+"it has no replica online")
}

// copiesOn lists the current copies on a broker's disks.
func copiesOn(broker int32, disks []stage.Disk) []Copy {
	var copies []Copy
	for _, d := range disks {
		for _, f := range d.Folders() {
			if f.State == layout.Current && !f.TopicID.Reserved() {
				copies = append(copies, Copy{broker, d.Name, assignment.Key{TopicID: f.TopicID, Index: f.Index}})
			}
		}
	}
	return copies
}
