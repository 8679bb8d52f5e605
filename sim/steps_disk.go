package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/memdisk"
)

// A step that does not apply, such as moving a folder that is not there, does
// nothing. So any part of a scenario is a scenario too, which Shrink relies on.

// slot returns the slot that a step names, by number or by a replica in it.
func (c *Cluster) slot(ref diskRef) *slot {
	m := c.machine(ref.broker)
	if ref.holding.topic != "" {
		return m.holder(c.partition(ref.holding))
	}
	return m.slots[ref.index]
}

// onSlot makes a step of an action on a disk.
func onSlot(act func(*Cluster, *slot, *args)) func(*Cluster, *args) {
	return func(c *Cluster, a *args) {
		if s := c.slot(a.disks[0]); s != nil {
			act(c, s, a)
		} else {
			c.print("no disk holds that replica")
		}
	}
}

// fault makes a step of a change that a running broker may notice.
func fault(set func(*drive, *args)) func(*Cluster, *args) {
	return onSlot(func(_ *Cluster, s *slot, a *args) {
		set(s.disk, a)
		s.changes++
		s.disk.trouble()
	})
}

func (d *drive) fill() {
	usage, err := d.mem.Root().Usage("/")
	d.owner.cluster.fail(err)
	d.full = true
	d.mem.SetCapacity(max(usage.Bytes-usage.FreeBytes, 1), 0)
	d.owner.cluster.fired[faultFull]++
}

func (c *Cluster) repair(s *slot, _ *args) {
	s.changes++
	s.mount()
	s.disk.repair()
}

// restore is the operator's word that a failed disk is well again.
func (c *Cluster) restore(s *slot, _ *args) {
	if m := s.machine; m.running() && s.listed {
		s.forgive()
		if op := m.operator(); op != nil {
			op.RestoreDir(s.path)
		} else {
			m.restart()
		}
	}
}

func (s *slot) forgive() {
	if d := s.disk; d.knownBad && d.stuck == nil {
		s.changes++
		d.knownBad, d.knownStuck = false, false
		d.emit(Returned)
	}
}

func (m *machine) restart() {
	m.kill(false)
	m.start()
}

// blank throws a disk away and puts an empty one in its place.
func (c *Cluster) blank(s *slot, _ *args) {
	old := s.disk
	if old.owner != s.machine || old.stuck != nil {
		return
	}
	c.fired[faultBlank]++
	s.machine.identify()
	s.changes++
	s.machine.blanks++
	s.insert(s.newDrive(fmt.Sprintf("%s.new%d", s.name, s.machine.blanks), memdisk.NewDisk()))
	old.dead, old.hang = true, hangNone
	old.trouble()
	old.emit(Removed)
	s.disk.emit(Troubled)
}

// replace has the operator put a blank disk into service.
func (c *Cluster) replace(s *slot, _ *args) {
	m, d := s.machine, s.disk
	if d.owner != m || !s.mounted || !s.listed || d.hang != hangNone {
		return
	}
	m.identify()
	switch op := m.operator(); {
	case op != nil && d.formatted && m.blanks == 0:
	case op != nil:
		s.forgive()
		d.emit(Formatted)
		op.ReplaceDir(s.path)
		// The operator waits for it: no broker can tell a bare mount point from the
		// blank disk that it was told to format.
		c.run(s.disk.slow + 10*time.Millisecond)
	case !d.formatted:
		wasRunning := m.running()
		m.kill(false)
		d.mem.SetCapacity(1<<40, 0)
		d.format(true)
		if d.full = false; wasRunning {
			m.start()
		}
	}
}

// mayTakeOut reports whether the operator could do without a disk. The fault
// model leaves out one thing that no broker can detect: taking away a disk onto
// which a folder was just carried, and bringing that folder back later.
func (c *Cluster) mayTakeOut(s *slot) bool {
	truth, id := c.checker.disk(s.disk.name), s.machine.id
	return s.listed && slices.ContainsFunc(s.machine.slots, func(other *slot) bool { return other != s && other.listed }) &&
		!slices.ContainsFunc(c.checker.broker(id).held(), func(p *partitionTruth) bool { return p.seat(id).carried == truth }) &&
		!s.disk.unclaimed()
}

// unclaimed reports whether the disk has a folder that was carried there and that
// no broker has opened since.
func (d *drive) unclaimed() bool {
	entries, _ := (layout.Kafka{}).Scan(layout.Dir{FS: d.mem.Root(), Path: "/"})
	return slices.ContainsFunc(entries, func(f layout.Copy) bool {
		return f.State == layout.Current && len(f.Homes) > 0 && !(assignment.Copy{Dir: d.id, Homes: f.Homes}).Native()
	})
}

func (c *Cluster) retire(s *slot, _ *args) {
	if op := s.machine.operator(); op != nil && c.mayTakeOut(s) && op.RetireDir(s.path) {
		c.fired[faultRetire]++
		s.listed = false
		s.disk.emit(Troubled)
	}
}

func (c *Cluster) unlist(s *slot, _ *args) {
	if c.mayTakeOut(s) {
		c.fired[faultUnlist]++
		s.machine.kill(false)
		s.listed = false
	}
}

func (c *Cluster) list(s *slot, _ *args) {
	if !s.listed {
		s.machine.kill(false)
		s.listed = true
	}
}

func (c *Cluster) repath(s *slot, _ *args) {
	c.fired[faultRepath]++
	s.machine.kill(false)
	mounted := s.mounted
	s.unmount()
	s.changes++
	s.path = fmt.Sprintf("/mnt%d-%s", s.changes, strings.ReplaceAll(s.name, "/", "-"))
	if s.mount(); !mounted {
		s.unmount()
	}
}

func (c *Cluster) swap(a, b *slot) {
	// Swapping with a slot that is not listed would take a disk out of service.
	if a == nil || b == nil || a == b || !a.listed || !b.listed {
		return
	}
	c.fired[faultSwap]++
	a.machine.kill(false)
	b.machine.kill(false)
	da, db := a.disk, b.disk
	a.insert(db)
	b.insert(da)
}

// clone starts a broker with a disk and its copy, and takes the copy away again:
// left in use, either would roll the other back.
func (c *Cluster) clone(s *slot, _ *args) {
	m := s.machine
	m.kill(false)
	if !s.listed || !s.sound() || s.disk.id.Reserved() {
		return
	}
	c.fired[faultClone]++
	s.changes++
	extra := &slot{machine: m, name: s.name + ".copy", path: "/copy", listed: true}
	extra.insert(extra.newDrive(fmt.Sprintf("%s.copy%d", s.disk.name, s.changes), s.disk.mem.Clone()))
	extra.disk.clone = true
	extra.disk.emit(Formatted)
	m.slots = append(m.slots, extra)
	m.start()
	c.run(time.Second)
	m.kill(false)
	extra.unmount()
	extra.disk.emit(Removed)
	m.slots = m.slots[:len(m.slots)-1]
}

// carry moves a replica's folder as an operator does, with mv.
func (c *Cluster) carry(from *slot, a *args) {
	m, p := from.machine, c.partition(a.disks[0].holding)
	m.kill(false)
	to, name := m.slots[a.target], "/"+p.Name()
	if exists(to.disk.mem.Root(), name) || m.holder(p) != from || p.seat(m.id).carried == nil && from.disk.unclaimed() ||
		!to.listed || to.disk.full || !to.disk.formatted || to.disk.owner != m || to.disk.id.Reserved() {
		return
	}
	c.fired[faultCarry]++
	c.fail(copyFolder(from.disk.mem.Root(), to.disk.mem.Root(), name))
	c.fail(erase(from.disk, name))
	c.emit(&Event{Kind: MovedByHand, Broker: m.id, Disk: to.disk.name, Key: p.Key})
}

func (c *Cluster) erase(s *slot, a *args) {
	c.fired[faultErase]++
	s.machine.kill(false)
	c.fail(erase(s.disk, "/"+c.partition(a.disks[0].holding).Name()))
}

func erase(d *drive, name string) error {
	if err := disk.RemoveAll(d.mem.Root(), name); err != nil {
		return err
	}
	return d.mem.Root().SyncDir("/")
}

// untrack takes a stopped broker back to before directories were tracked: its
// replicas are recorded as migrating, and their folders are as Kafka makes them.
func (c *Cluster) untrack(m *machine) {
	m.kill(false)
	b := c.checker.broker(m.id)
	copies := c.copies(m)
	settled := func(each Copy) bool {
		s := c.checker.seat(m.id, each.Key)
		return s != nil && s.home == c.checker.disk(each.Disk) && s.carried == nil
	}
	if b.registration == nil || !c.checker.reachable(b, c.now-time.Second) || slices.ContainsFunc(copies, func(each Copy) bool { return !settled(each) }) ||
		slices.ContainsFunc(m.slots, func(s *slot) bool { return !s.listed || !s.sound() }) {
		return
	}
	c.run(10 * time.Millisecond) // for its last requests to land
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
	c.administer(Request{Assign: &req}, func(Response) {})
	c.run(10 * time.Millisecond)
}

// copies lists the current copies on a machine's disks.
func (c *Cluster) copies(m *machine) []Copy {
	var copies []Copy
	for _, s := range m.slots {
		found, err := (layout.Kafka{}).Scan(layout.Dir{FS: s.disk.mem.Root(), Path: "/"})
		c.fail(err)
		for _, f := range found {
			if f.State == layout.Current && !f.TopicID.Reserved() {
				copies = append(copies, Copy{m.id, s.disk.name, assignment.Key{TopicID: f.TopicID, Index: f.Index}})
			}
		}
	}
	return copies
}
