package sim

import (
	"slices"
	"time"

	"github.com/logdirs/logdirs/internal/core"
)

// DiskStatus is a disk's condition, and what its broker makes of it. It is for
// showing a run: the checker does not go by what a broker believes.
type DiskStatus struct {
	// Fault says what is wrong with the disk, such as "hung", or is empty.
	Fault string
	// Offline means that the broker has taken the disk out of service, and Deadline,
	// unless it is zero, is that of its watchdog. Only this library's broker tells them.
	Offline  bool
	Deadline time.Duration
}

// showDisks tells [System.Status] of each of the machine's disks that has changed.
func (m *machine) showDisks() {
	c := m.cluster
	if c.sys.Status == nil {
		return
	}
	for _, d := range m.made {
		if status := d.status(); status != d.shown {
			d.shown = status
			c.sys.Status(c.now, d.name, status)
		}
	}
}

func (d *drive) status() DiskStatus {
	status, m := DiskStatus{Fault: d.fault()}, d.slot.machine
	if d.clone || !m.running() || m.process.core == nil {
		return status
	}
	broker := m.process.core
	status.Offline = slices.ContainsFunc(broker.OfflineDirs(), func(dir *core.Dir) bool {
		// A directory that failed before its ID was read is known only by its path.
		if dir.ID().Reserved() {
			return m.slotAt(dir.Path()) == d.slot && d.slot.disk == d
		}
		return dir.ID() == d.id
	})
	if deadline := broker.DeadlineOf(d.id); !deadline.IsZero() && !d.id.Reserved() {
		status.Deadline = deadline.Sub(epoch)
	}
	return status
}

// fault returns the gravest of the disk's faults.
func (d *drive) fault() string {
	switch {
	case d.slot.disk != d || d.clone:
		return "" // It has been thrown away, or is about to be.
	case !d.slot.mounted:
		return "unmounted"
	case d.hang == hangAll:
		return "hung"
	case d.dead:
		return "dead"
	case d.hang == hangWrites:
		return "writes hang"
	case d.hang == hangOne || d.stuck != nil:
		return "one operation hangs"
	case d.readOnly:
		return "read-only"
	case d.deadSyncs:
		return "syncs fail"
	case d.lockedByOther:
		return "locked by another process"
	case d.full:
		return "full"
	case d.slow > 0:
		return "slow, up to " + d.slow.String()
	}
	return ""
}
