package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

const (
	foreign reason = "the disk is another broker's"
	stuck   reason = "an operation is stuck on the disk"
)

// slot returns the slot that a step names, by number or by a replica in it.
func (c *Cluster) slot(ref diskRef) (*slot, reason) {
	m := c.machine(ref.broker)
	if ref.holding.topic == "" {
		return m.slots[ref.index], applied
	}
	p := c.partition(ref.holding)
	if p == nil {
		return nil, noPartition
	}
	i, why := c.judge().Holder(m.id, p.Key, m.bareDisks())
	if why != applied {
		return nil, why
	}
	return m.slots[i], applied
}

// onSlot makes a step of an action on a disk.
func onSlot(act func(*Cluster, *slot, *args) reason) action {
	return func(c *Cluster, a *args) reason {
		s, why := c.slot(a.disks[0])
		if s == nil {
			return why
		}
		defer s.disk.owner.showDisks()
		return act(c, s, a)
	}
}

// fault makes a step of a change that a running broker may notice.
func fault(change func(*drive, *args) reason) action {
	return onSlot(func(c *Cluster, s *slot, a *args) reason {
		why := change(s.disk, a)
		s.changes++
		s.disk.awaitSuspicion()
		if c.library && s.disk.onlySlow() {
			s.disk.emit(Slowed)
		} else {
			s.disk.trouble()
		}
		return why
	})
}

func (d *drive) fill(*args) reason {
	c := d.owner.cluster
	why, err := d.bare().Fill()
	c.fail(err)
	d.full = true
	if why == applied {
		c.fired[faultFull]++
	}
	return why
}

func (c *Cluster) mend(s *slot, _ *args) reason {
	faulty := !s.mounted || !s.disk.healthy()
	s.changes++
	s.mount()
	s.disk.mend()
	if s.machine.running() && s.restoring == s.machine.process {
		s.forgive()
	}
	s.disk.owner.showDisks()
	return unless(faulty, stage.NoFault)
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
		s.restoring = m.process
		op.RestoreDir(s.path, func(err error) {
			s.restoring = nil
			done(err)
		})
	} else {
		m.kill(false)
		m.start()
	}
	return applied
}

// forgive tells the checker that the operator lets the broker use a failed disk again.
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
		return stuck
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
		return stage.Unreachable
	}
	m.identify()
	switch op := m.operator(); {
	case d.formatted && (op == nil || m.blanks == 0):
		return stage.NotBlank
	case op != nil:
		s.forgive()
		d.emit(Formatted)
		op.ReplaceDir(s.path, done)
		c.awaitFormat(d)
	default:
		wasRunning := m.running()
		m.kill(false)
		d.mem.SetCapacity(1<<40, 0)
		d.format(true)
		d.full = false
		if wasRunning {
			m.start()
		}
	}
	return applied
}

// add has the operator put a disk that is not in log.dirs into service.
func (c *Cluster) add(s *slot, _ *args) reason {
	m, d, step := s.machine, s.disk, c.current()
	adder, ok := m.operator().(DirAdder)
	switch {
	case !m.running():
		return notRunning
	case !ok:
		return "the broker is no sim.DirAdder"
	case s.listed:
		return stage.Listed
	case d.owner != m:
		return foreign
	case !s.mounted || d.hang != hangNone:
		return stage.Unreachable
	}
	m.identify()
	s.forgive()
	d.emit(Formatted)
	answered := false
	adder.AddDir(s.path, func(err error) {
		answered = true
		step.brokerAnswered(err)
		if err == nil {
			c.fired[faultAdd]++
			s.listed, s.retired = true, false
		}
	})
	// A broker may first wait a second for the lock of a directory that it retired there.
	for deadline := c.now + time.Second; !answered && c.now < deadline && c.Err() == nil; {
		c.run(10 * time.Millisecond)
	}
	c.awaitFormat(d)
	return step.why
}

// awaitFormat has the operator wait while the broker may be formatting a disk: no
// broker can tell a bare mount point from the blank disk that it was told to format.
func (c *Cluster) awaitFormat(d *drive) { c.run(d.slow + 10*time.Millisecond) }

// overmount makes a path lead to a disk that belongs to another broker. It lasts
// until the slot is mended or the process ends.
func (c *Cluster) overmount(s *slot, _ *args) reason {
	if !s.mounted || !c.inService(s.disk) {
		return stage.NotInService
	}
	stranger := stage.Disk{ID: c.newID(), Mem: memdisk.NewDisk()}
	c.fail(stranger.Format(clusterID, maxBrokers+1))
	c.fired[faultOvermount]++
	s.unmount()
	s.machine.fs.Mount(s.path, stranger.Mem)
	s.covered = true
	s.changes++
	s.disk.trouble()
	return applied
}

func (c *Cluster) lock(s *slot, _ *args) reason {
	s.machine.kill(false)
	return stage.Set(&s.disk.lockedByOther, true)
}

// indispensable returns why the operator could not do without a disk, if so.
func (c *Cluster) indispensable(s *slot) reason {
	if !s.listed {
		return notListed
	}
	listed := slices.DeleteFunc(slices.Clone(s.machine.slots), func(other *slot) bool { return !other.listed })
	return c.judge().Indispensable(s.machine.id, s.disk.bare(), len(listed))
}

func (d *drive) folders() []layout.Copy { return d.bare().Folders() }

func (c *Cluster) retire(s *slot, _ *args) reason {
	if why := c.indispensable(s); why != applied {
		return why
	}
	return s.machine.operate(func(op Operator) error {
		err := c.count(faultRetire, op.RetireDir(s.path))
		if err == nil {
			s.listed, s.retired = false, true
			s.disk.emit(Retired)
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
		s.disk.emit(Retired)
	}
	return why
}

func (c *Cluster) list(s *slot, _ *args) reason {
	if !s.listed || s.retired {
		s.machine.kill(false)
	}
	if s.retired {
		s.retired = false
		c.removeRosters(s.machine)
	}
	return stage.Set(&s.listed, true)
}

func (c *Cluster) removeRosters(owner *machine) {
	for _, m := range c.machines {
		for _, s := range m.slots {
			if s.disk.owner == owner {
				c.fail(s.disk.bare().RemoveRoster())
			}
		}
	}
}

func (c *Cluster) repath(s *slot, _ *args) reason {
	c.fired[faultRepath]++
	s.machine.kill(false)
	mounted := s.mounted
	s.unmount()
	s.changes++
	s.path = fmt.Sprintf("/mnt%d-%s", s.changes, strings.ReplaceAll(s.name, "/", "-"))
	s.mount()
	if !mounted {
		s.unmount()
	}
	return applied
}

func (c *Cluster) swap(a, b *slot) reason {
	switch {
	case a == b:
		return "both are the same disk"
	case !a.listed || !b.listed: // The other disk would go out of service.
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

// clone starts a broker with a disk and its copy, and takes the copy away again. If
// it stayed, it could later pass for the disk with older data, which no broker can detect.
func (c *Cluster) clone(s *slot, _ *args) reason {
	m := s.machine
	m.kill(false)
	if !s.listed || !s.sound() || s.disk.id.Reserved() {
		return stage.OnlyKilled + "the disk is faulty, not in log.dirs, or has no ID"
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
