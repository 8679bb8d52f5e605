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
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/metaprops"
)

const (
	foreign   reason = "the disk is another broker's"
	justMoved reason = "a folder has just been moved to the disk by hand"
	// onlyKilled starts the reason of a step that kills the broker before it looks.
	onlyKilled reason = "the broker is left stopped, but "
)

// slot returns the slot that a step names, by number or by a replica in it.
func (c *Cluster) slot(ref diskRef) (*slot, reason) {
	m := c.machine(ref.broker)
	if ref.holding.topic == "" {
		return m.slots[ref.index], applied
	}
	p := c.partition(ref.holding)
	switch s := m.holder(p); {
	case p == nil:
		return nil, noPartition
	case p.seat(m.id) == nil:
		return nil, because("b%d is no replica of %s", m.id, p.Name())
	case s == nil:
		return nil, because("no disk of b%d holds %s now", m.id, p.Name())
	default:
		return s, applied
	}
}

// onSlot makes a step of an action on a disk.
func onSlot(act func(*Cluster, *slot, *args) reason) action {
	return func(c *Cluster, a *args) reason {
		s, why := c.slot(a.disks[0])
		if s == nil {
			return why
		}
		return act(c, s, a)
	}
}

// fault makes a step of a change that a running broker may notice.
func fault(change func(*drive, *args) reason) action {
	return onSlot(func(_ *Cluster, s *slot, a *args) reason {
		why := change(s.disk, a)
		s.changes++
		s.disk.trouble()
		return why
	})
}

func (d *drive) fill(*args) reason {
	usage, err := d.mem.Root().Usage("/")
	d.owner.cluster.fail(err)
	d.full = true
	d.mem.SetCapacity(max(usage.Bytes-usage.FreeBytes, 1), 0)
	if usage.FreeBytes == 0 {
		return alreadySo
	}
	d.owner.cluster.fired[faultFull]++
	return applied
}

func (c *Cluster) mend(s *slot, _ *args) reason {
	faulty := !s.mounted || !s.disk.healthy()
	s.changes++
	s.mount()
	s.disk.mend()
	return unless(faulty, "the disk has no fault")
}

// restore is the operator's word that a failed disk is well again.
func (c *Cluster) restore(s *slot, done func(error)) reason {
	m := s.machine
	switch {
	case !m.running():
		return notRunning
	case !s.listed:
		return notListed
	}
	s.forgive()
	if op := m.operator(); op != nil {
		op.RestoreDir(s.path, done)
	} else {
		m.kill(false)
		m.start()
	}
	return applied
}

func (s *slot) forgive() {
	if d := s.disk; d.knownBad && d.stuck == nil {
		s.changes++
		d.knownBad, d.knownStuck = false, false
		d.emit(Returned)
	}
}

// blank throws a disk away and puts an empty one in its place.
func (c *Cluster) blank(s *slot, _ *args) reason {
	old := s.disk
	switch {
	case old.owner != s.machine:
		return foreign
	case old.stuck != nil:
		return "an operation is stuck on the disk"
	}
	c.fired[faultBlank]++
	s.machine.identify()
	for _, p := range c.checker.broker(s.machine.id).held() {
		old.destroying(p)
	}
	s.changes++
	s.machine.blanks++
	s.insert(s.newDrive(fmt.Sprintf("%s.new%d", s.name, s.machine.blanks), memdisk.NewDisk()))
	old.dead, old.hang = true, hangNone
	old.trouble()
	old.emit(Removed)
	s.disk.emit(Troubled)
	return applied
}

// replace has the operator put a blank disk into service.
func (c *Cluster) replace(s *slot, done func(error)) reason {
	m, d := s.machine, s.disk
	switch {
	case d.owner != m:
		return foreign
	case !s.listed:
		return notListed
	case !s.mounted || d.hang != hangNone:
		return "the disk is unmounted or hangs"
	}
	m.identify()
	switch op := m.operator(); {
	case d.formatted && (op == nil || m.blanks == 0):
		return "the disk is not blank"
	case op != nil:
		s.forgive()
		d.emit(Formatted)
		op.ReplaceDir(s.path, done)
		// The operator waits for it: no broker can tell a bare mount point from the
		// blank disk that it was told to format.
		c.run(s.disk.slow + 10*time.Millisecond)
	default:
		wasRunning := m.running()
		m.kill(false)
		d.mem.SetCapacity(1<<40, 0)
		d.format(true)
		if d.full = false; wasRunning {
			m.start()
		}
	}
	return applied
}

// indispensable returns why the operator could not do without a disk, if so. The
// fault model leaves out one thing that no broker can detect: taking away a disk
// onto which a folder was just moved by hand, and bringing that folder back later.
func (c *Cluster) indispensable(s *slot) reason {
	truth, id := c.checker.disk(s.disk.name), s.machine.id
	switch {
	case !s.listed:
		return notListed
	case !slices.ContainsFunc(s.machine.slots, func(other *slot) bool { return other != s && other.listed }):
		return "it is the last disk in log.dirs"
	case slices.ContainsFunc(c.checker.broker(id).held(), func(p *partitionTruth) bool { return p.seat(id).movedTo == truth }), s.disk.unclaimed():
		return justMoved
	}
	return applied
}

// folders lists the replicas' folders on the disk.
func (d *drive) folders() []layout.Copy {
	found, err := (layout.Kafka{}).Scan(layout.Dir{FS: d.mem.Root(), Path: "/"})
	d.owner.cluster.fail(err)
	return found
}

// unclaimed reports whether the disk has a folder that was moved there by hand and
// that no broker has opened since.
func (d *drive) unclaimed() bool {
	return slices.ContainsFunc(d.folders(), func(f layout.Copy) bool {
		return f.State == layout.Current && len(f.Homes) > 0 && !(assignment.Copy{Dir: d.id, Homes: f.Homes}).Native()
	})
}

func (c *Cluster) retire(s *slot, _ *args) reason {
	if why := c.indispensable(s); why != applied {
		return why
	}
	return s.machine.operate(func(op Operator) error {
		err := c.count(faultRetire, op.RetireDir(s.path))
		if err == nil {
			s.listed = false
			s.disk.emit(Troubled)
		}
		return err
	})
}

func (c *Cluster) unlist(s *slot, _ *args) reason {
	why := c.indispensable(s)
	if why == applied {
		c.fired[faultUnlist]++
		s.machine.kill(false)
		s.listed = false
	}
	return why
}

func (c *Cluster) list(s *slot, _ *args) reason {
	if !s.listed {
		s.machine.kill(false)
	}
	return set(&s.listed, true)
}

func (c *Cluster) repath(s *slot, _ *args) reason {
	c.fired[faultRepath]++
	s.machine.kill(false)
	mounted := s.mounted
	s.unmount()
	s.changes++
	s.path = fmt.Sprintf("/mnt%d-%s", s.changes, strings.ReplaceAll(s.name, "/", "-"))
	if s.mount(); !mounted {
		s.unmount()
	}
	return applied
}

func (c *Cluster) swap(a, b *slot) reason {
	switch {
	case a == b:
		return "both are the same disk"
	case !a.listed || !b.listed: // the other would go out of service
		return "one of them is not in log.dirs"
	}
	c.fired[faultSwap]++
	a.machine.kill(false)
	b.machine.kill(false)
	da, db := a.disk, b.disk
	a.insert(db)
	b.insert(da)
	return applied
}

// clone starts a broker with a disk and its copy, and takes the copy away again:
// left in use, either would roll the other back.
func (c *Cluster) clone(s *slot, _ *args) reason {
	m := s.machine
	m.kill(false)
	if !s.listed || !s.sound() || s.disk.id.Reserved() {
		return onlyKilled + "the disk is faulty, not in log.dirs, or has no ID"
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
	return applied
}

// moveByHand moves a replica's folder as an operator does, with mv.
func (c *Cluster) moveByHand(from *slot, a *args) reason {
	m, p := from.machine, c.partition(a.disks[0].holding)
	m.kill(false)
	to, name := m.slots[a.target], "/"+p.Name()
	switch {
	case exists(to.disk.mem.Root(), name):
		return onlyKilled + "the target has that folder already"
	case m.holder(p) != from:
		return onlyKilled + "the folder has gone"
	case p.seat(m.id).movedTo == nil && from.disk.unclaimed():
		return onlyKilled + justMoved
	case !to.listed || to.disk.full || !to.disk.formatted || to.disk.owner != m || to.disk.id.Reserved():
		return onlyKilled + "the target is full, another broker's, not in log.dirs, or has no ID"
	}
	c.fired[faultMoveByHand]++
	c.fail(copyFolder(from.disk.mem.Root(), to.disk.mem.Root(), name))
	c.fail(erase(from.disk, name))
	c.emit(&Event{Kind: MovedByHand, Broker: m.id, Disk: to.disk.name, Key: p.Key})
	return applied
}

// erase leaves out what no broker can detect: an older folder of Kafka's would pass
// for this one, moved by hand.
func (c *Cluster) erase(s *slot, a *args) reason {
	p := c.partition(a.disks[0].holding)
	name := p.Name()
	for _, other := range s.machine.slots {
		if other != s && slices.ContainsFunc(other.disk.folders(), func(f layout.Copy) bool { return f.Name == name && len(f.Homes) == 0 }) {
			return because("%s has an older copy without a home", other.disk.name)
		}
	}
	c.fired[faultErase]++
	s.machine.kill(false)
	s.disk.destroying(p)
	c.fail(erase(s.disk, "/"+name))
	return applied
}

func (c *Cluster) mkdir(s *slot, a *args) reason {
	root, name := s.disk.mem.Root(), "/"+a.name
	if exists(root, name) || a.name == metaprops.FileName { // or the disk could never be formatted
		return "the name is taken"
	}
	return refusal("disk", disk.MkdirAll(root, name))
}

func erase(d *drive, name string) error {
	if err := disk.RemoveAll(d.mem.Root(), name); err != nil {
		return err
	}
	return d.mem.Root().SyncDir("/")
}

// untrack takes a stopped broker back to before directories were tracked: its
// replicas are recorded as migrating, and their folders are as Kafka makes them.
func (c *Cluster) untrack(m *machine) reason {
	m.kill(false)
	b := c.checker.broker(m.id)
	copies := c.copies(m)
	settled := func(each Copy) bool {
		s := c.checker.seat(m.id, each.Key)
		return s != nil && s.home == c.checker.disk(each.Disk) && s.movedTo == nil
	}
	if b.registration == nil || !c.checker.reachable(b, c.now-time.Second) || slices.ContainsFunc(copies, func(each Copy) bool { return !settled(each) }) ||
		slices.ContainsFunc(m.slots, func(s *slot) bool { return !s.listed || !s.sound() }) {
		return onlyKilled + "a disk or the link is faulty, or a replica is not where it is recorded"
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
	c.serve(Request{Assign: &req}, func(Response) {})
	c.run(10 * time.Millisecond)
	return unless(req.Assignments != nil, onlyKilled+"it has no replica online")
}

// copies lists the current copies on a machine's disks.
func (c *Cluster) copies(m *machine) []Copy {
	var copies []Copy
	for _, s := range m.slots {
		for _, f := range s.disk.folders() {
			if f.State == layout.Current && !f.TopicID.Reserved() {
				copies = append(copies, Copy{m.id, s.disk.name, assignment.Key{TopicID: f.TopicID, Index: f.Index}})
			}
		}
	}
	return copies
}
