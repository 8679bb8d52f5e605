package nodetest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// onDisk makes a step of an action on the disk that it names, by number or by a replica on it.
func onDisk(act func(*drive, *stage.Step) stage.Reason) action {
	return onMachines(func(m *machine, s *stage.Step) stage.Reason {
		d, why := m.driveOf(s)
		if d == nil {
			return why
		}
		return act(d, s)
	})
}

func (m *machine) driveOf(s *stage.Step) (*drive, stage.Reason) {
	c, i, why := m.cluster, s.Disk, stage.Applied
	if s.Topic != "" {
		p, _ := c.partition(s.Topic, s.Index)
		c.locked(func() { i, why = c.judge.Holder(m.id, p.Key, m.disks()) })
	}
	if why != stage.Applied {
		return nil, why
	}
	return m.drives[i], why
}

// fault makes a step of a change that a running broker may notice.
func fault(change func(*drive, *stage.Step) stage.Reason) action {
	return onDisk(func(d *drive, s *stage.Step) stage.Reason {
		d.emit(sim.Troubled)
		return change(d, s)
	})
}

// note adds a fault to the disk's list.
func (d *drive) note(fault string) stage.Reason {
	if slices.Contains(d.faults, fault) {
		return stage.AlreadySo
	}
	d.faults = append(d.faults, fault)
	return stage.Applied
}

func (d *drive) die(s *stage.Step) stage.Reason {
	if s.Choice == "syncs" {
		d.Fail(syscall.EIO, memdisk.OpSync, memdisk.OpSyncDir)
		return d.note("syncs fail")
	}
	d.Fail(syscall.EIO)
	return d.note("dead")
}

func (d *drive) turnReadOnly(*stage.Step) stage.Reason {
	d.fail(injection{hits: memdisk.Op.Mutates, errno: syscall.EROFS, left: -1})
	return d.note("read-only")
}

func (d *drive) injectError(s *stage.Step) stage.Reason {
	hits := func(op memdisk.Op) bool { return s.Name == "" || s.Name == op.String() }
	d.fail(injection{hits: hits, errno: s.Errno, skip: s.Options["after"], left: cmp.Or(s.Options["count"], 1)})
	return stage.Applied
}

func (d *drive) fill(*stage.Step) stage.Reason {
	why, err := d.bare().Fill()
	d.machine.cluster.check(err)
	d.note("full")
	return why
}

func (d *drive) freeze(s *stage.Step) stage.Reason {
	d.delays.Store(true)
	switch s.Choice {
	case "one":
		d.hangOne.Store(true)
		return d.note("one operation hangs")
	case "writes":
		d.hang(memdisk.Op.Mutates)
		return d.note("writes hang")
	}
	d.Hang()
	return d.note("hung")
}

func (d *drive) slowDown(s *stage.Step) stage.Reason {
	const prefix = "slow, "
	d.delays.Store(true)
	d.Slow(s.Duration)
	before := slices.Clone(d.faults)
	d.faults = slices.DeleteFunc(d.faults, func(f string) bool { return strings.HasPrefix(f, prefix) })
	if s.Duration > 0 {
		d.note(prefix + s.Duration.String() + " a sync")
	}
	return stage.Unless(!slices.Equal(before, d.faults), stage.AlreadySo)
}

func (d *drive) unmount(*stage.Step) stage.Reason {
	if d.view != mounted {
		return stage.AlreadySo
	}
	d.setView(unmounted)
	return stage.Applied
}

// overmount makes the path lead to another broker's disk, until it is mended or the process ends.
func (d *drive) overmount(*stage.Step) stage.Reason {
	m, c := d.machine, d.machine.cluster
	if d.view != mounted || !d.inService() {
		return stage.NotInService
	}
	stranger := stage.Disk{Mem: memdisk.NewDisk()}
	c.locked(func() { stranger.ID = c.newID() })
	c.check(stranger.Format(clusterID, int32(len(c.machines)+1)))
	d.emit(sim.Troubled)
	d.setView(covered)
	m.process.fs.Mount(d.path, stranger.Mem)
	return stage.Applied
}

func (d *drive) mend(*stage.Step) stage.Reason {
	faulty := d.fault() != "" || d.injecting()
	d.faults = nil
	d.hangOne.Store(false)
	d.setView(mounted)
	d.SetCapacity(1<<40, 0)
	d.Mend()
	return stage.Unless(faulty, stage.NoFault)
}

// blank throws the disk away, and puts an empty one in its place.
func (d *drive) blank(*stage.Step) stage.Reason {
	m, c := d.machine, d.machine.cluster
	m.blanks++
	m.identify()
	d.emit(sim.Troubled)
	d.setView(unmounted)
	fresh := m.newDrive(fmt.Sprintf("%s.new%d", d.label, m.blanks), d.bay)
	c.locked(func() {
		for _, f := range d.bare().Folders() {
			if f.State == layout.Current {
				d.lose(sim.Destroyed, keyOf(f))
			}
		}
		d.show(sim.DiskStatus{})
		m.drives = slices.Clone(m.drives)
		m.drives[slices.Index(m.drives, d)] = fresh
	})
	d.emit(sim.Removed)
	fresh.emit(sim.Troubled)
	if m.running() {
		m.process.hook(fresh)
	}
	fresh.setView(mounted)
	d.kill()
	return stage.Applied
}

// indispensable returns why the operator could not do without the disk, if so.
func (d *drive) indispensable() (why stage.Reason) {
	if !d.listed {
		return stage.NotListed
	}
	m := d.machine
	kept := slices.DeleteFunc(slices.Clone(m.drives), func(other *drive) bool { return other != d && (!other.listed || other.retired) })
	m.cluster.locked(func() { why = m.cluster.judge.Indispensable(m.id, d.bare(), len(kept)) })
	return why
}

func (d *drive) unlist(*stage.Step) stage.Reason {
	why := d.indispensable()
	if why == stage.Applied {
		d.machine.kill()
		d.listed = false
		d.emit(sim.Retired)
	}
	return why
}

func (d *drive) list(*stage.Step) stage.Reason {
	m := d.machine
	if d.listed && !d.retired {
		return stage.AlreadySo
	}
	m.kill()
	if d.retired {
		for _, each := range m.drives {
			m.cluster.check(each.bare().RemoveRoster())
		}
	}
	d.listed, d.retired = true, false
	return stage.Applied
}

func (d *drive) repath(*stage.Step) stage.Reason {
	d.machine.kill()
	d.path += "-moved"
	return stage.Applied
}

func (d *drive) moveByHand(s *stage.Step) stage.Reason {
	m, c := d.machine, d.machine.cluster
	m.kill()
	p, _ := c.partition(s.Topic, s.Index)
	to := m.drives[s.Dir]
	switch holder, _ := m.driveOf(s); {
	case to.bare().Has(p.Name()):
		return stage.OnlyKilled + stage.TargetHasIt
	case holder != d:
		return stage.OnlyKilled + stage.FolderHasGone
	case d.bare().Unclaimed():
		return stage.OnlyKilled + stage.JustMoved
	case !to.listed || to.retired || slices.Contains(to.faults, "full") || to.id.Reserved():
		return stage.OnlyKilled + stage.UnfitTarget
	}
	c.check(d.bare().Move(p.Name(), to.bare()))
	c.emit(sim.Event{Kind: sim.MovedByHand, Broker: m.id, Disk: to.name, Key: p.Key})
	return stage.Applied
}

func (d *drive) erase(s *stage.Step) stage.Reason {
	c := d.machine.cluster
	d.machine.kill()
	p, _ := c.partition(s.Topic, s.Index)
	c.locked(func() { d.lose(sim.Destroyed, p.Key) })
	c.check(d.bare().Erase(p.Name()))
	return stage.Applied
}
