package sim

import (
	"io"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/metaprops"
)

// noticeFault is how long a broker that probes may take to notice a fault, with a
// little slack for the probe's own latency.
const noticeFault = 2*time.Second + 50*time.Millisecond

type hang uint8

const (
	hangNone hang = iota
	hangAll
	hangWrites // only changes hang, as on a frozen filesystem
	hangOne    // only the next write of records hangs
)

// drive is a physical disk and its faults.
type drive struct {
	name  string
	mem   *memdisk.Disk
	owner *machine // the one for which it was made
	slot  *slot    // where it is now
	// id and metaFile are as [machine.identify] last read them.
	id        dirid.ID
	metaFile  []byte
	formatted bool
	clone     bool
	shown     DiskStatus

	dead, readOnly bool
	deadSyncs      bool // only syncs fail: the kernel's cache takes the rest
	lockedByOther  bool
	otherLock      io.Closer
	full           bool
	hang           hang
	slow           time.Duration
	slowUntil      time.Duration // when the last slow work ends
	errors         []injection
	stuck          []*job

	// knownBad means that the running process has had a fatal error from the disk, or
	// the time to notice one. knownStuck is the same for an operation that hangs.
	knownBad, knownStuck bool
}

// injection fails the next few operations of a kind.
type injection struct {
	op    string
	errno syscall.Errno
	skip  int // how many go well first
	left  int
}

func (s *slot) newDrive(name string, mem *memdisk.Disk) *drive {
	d := &drive{name: name, mem: mem, owner: s.machine}
	mem.Hook, mem.FailedSyncDrops = d.hook, true
	s.machine.made = append(s.machine.made, d)
	return d
}

func (d *drive) format(withID bool) {
	c, id := d.owner.cluster, d.owner.id
	cluster := clusterID
	props := metaprops.Properties{Version: 1, ClusterID: &cluster, NodeID: &id}
	if withID {
		props.DirectoryID = c.newID()
	}
	c.fail(disk.WriteFile(d.mem.Root(), "/"+metaprops.FileName, props.Marshal()))
	d.formatted = true
	c.emit(&Event{Kind: Formatted, Broker: id, Disk: d.name})
}

func (d *drive) healthy() bool {
	return !d.dead && !d.deadSyncs && !d.lockedByOther && !d.readOnly && !d.full && d.hang == hangNone && d.slow == 0 && d.errors == nil && d.stuck == nil
}

func (d *drive) emit(kind EventKind) {
	m := d.slot.machine
	m.cluster.emit(&Event{Kind: kind, Broker: m.id, Disk: d.name})
}

// trouble notes a fault. If it is one that a probe shows, and the disk is in
// service, the broker has only so long to notice.
func (d *drive) trouble() {
	d.emit(Troubled)
	s, c := d.slot, d.slot.machine.cluster
	p := s.machine.process
	if c.sys.NoProbes || d.slow > 0 || c.now < d.slowUntil || d.errors != nil || d.hang != hangNone || d.stuck != nil || !c.inService(d) {
		return
	}
	changes := s.changes
	c.after(noticeFault, func() {
		if s.changes == changes && s.machine.process == p && s.machine.running() && (d.dead || d.deadSyncs || d.readOnly || !s.mounted || s.disk != d) {
			d.knownBad = true
			d.emit(Failed)
		}
	})
}

// hook runs before each of the broker's operations on the disk.
func (d *drive) hook(op memdisk.Op, name string) error {
	m := d.slot.machine
	p := m.process
	if p == nil || p.dead {
		return errDead
	}
	if p.crashIn > 0 && op.Mutates() {
		p.crashIn--
		if p.crashIn == 0 {
			m.cluster.fired[faultCrashMidway]++
			p.end(&Event{Kind: Killed, Broker: m.id}, true)
			return errDead
		}
	}
	if op == memdisk.OpClose {
		if strings.HasSuffix(name, disk.LockFile) {
			d.emit(Unlocked)
		}
		return nil
	}
	if d.hang != hangNone && d.hangs(op, name) {
		d.suspend()
		if p.dead {
			return errDead
		}
	}
	errno, fault := d.errno(op)
	if errno == 0 {
		if op == memdisk.OpLock && !d.lockedByOther {
			d.emit(Locked)
		}
		d.watchRemoval(op, name)
		return nil
	}
	m.cluster.fired[fault]++
	if op == memdisk.OpSync {
		d.syncFailing(name)
	}
	sync := op == memdisk.OpSync || op == memdisk.OpSyncDir
	if errno == syscall.EIO || errno == syscall.EROFS || sync && errno != syscall.ENOSPC && errno != syscall.EDQUOT {
		d.knownBad = true
		d.emit(Failed)
	}
	return errno
}

func (d *drive) errno(op memdisk.Op) (syscall.Errno, string) {
	switch {
	case d.dead:
		return syscall.EIO, faultDead
	case d.deadSyncs && (op == memdisk.OpSync || op == memdisk.OpSyncDir):
		return syscall.EIO, faultDeadSyncs
	case d.readOnly && op.Mutates():
		return syscall.EROFS, faultReadOnly
	}
	for i := range d.errors {
		switch e := &d.errors[i]; {
		case e.left == 0 || e.op != "" && e.op != op.String():
		case e.skip > 0:
			e.skip--
		default:
			e.left--
			return e.errno, faultError
		}
	}
	return 0, ""
}

func (d *drive) hangs(op memdisk.Op, name string) bool {
	switch {
	case d.slot.machine.job == nil:
		return false
	case d.hang == hangOne && op == memdisk.OpWrite && path.Base(name) == recordsFile:
		d.hang = hangNone
		return true
	}
	return d.hang == hangAll || d.hang == hangWrites && op.Mutates()
}

// suspend stops the running job until the disk is mended.
func (d *drive) suspend() {
	m := d.slot.machine
	j, c := m.job, m.cluster
	c.fired[faultHang]++
	d.stuck = append(d.stuck, j)
	waiting := true
	// This library's broker probes when the host is late, and goes by that probe.
	if !c.sys.NoProbes && (j.by == byBroker || !c.library) {
		c.after(c.timeouts.noticeStuck(), func() {
			if waiting && m.running() {
				d.knownStuck = true
				d.emit(Failed)
			}
		})
	}
	j.yield(struct{}{})
	waiting = false
}

func (d *drive) resumeStuck() {
	stuck := d.stuck
	d.stuck = nil
	for _, j := range stuck {
		j.resume()
	}
}

// mend ends every fault of the disk. A stalled directory may now return, and a
// failed one once the operator restores it.
func (d *drive) mend() {
	d.dead, d.readOnly, d.hang, d.slow, d.errors = false, false, hangNone, 0, nil
	d.deadSyncs, d.lockedByOther = false, false
	d.renewOtherLock()
	if d.full {
		d.full = false
		d.mem.SetCapacity(1<<40, 0)
	}
	d.resumeStuck()
	if d.knownStuck && !d.knownBad {
		d.emit(Returned)
	}
	d.knownStuck = false
}

// renewOtherLock makes another process hold the disk's lock, or not, as the steps
// have asked. The fake disk drops every lock when the broker's process ends.
func (d *drive) renewOtherLock() {
	if d.otherLock != nil {
		_ = d.otherLock.Close() // It may have been dropped already.
		d.otherLock = nil
	}
	if d.lockedByOther {
		lock, err := d.mem.Root().Lock("/" + disk.LockFile)
		d.otherLock = lock
		d.owner.cluster.fail(err)
	}
}
