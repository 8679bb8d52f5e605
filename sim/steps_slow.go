package sim

import (
	"time"

	"github.com/logdirs/logdirs/internal/core"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

const (
	// A disk with this latency is over a hundred times slower than a sound one.
	verySlow = 300 * time.Millisecond
	// How long this library's broker may take to suspect such a disk, and one that hangs.
	noticeSlow = 5 * time.Second
	noticeHung = 2 * time.Second
	// warmUp is how long it must have run to know a disk's usual pace.
	warmUp = 2500 * time.Millisecond
)

// onlySlow reports whether the disk has no fault but that it, or a write of the host's, takes long.
func (d *drive) onlySlow() bool {
	rest := *d
	rest.slow = 0
	if rest.hang == hangOne {
		rest.hang = hangNone
	}
	return d.slot.mounted && rest.healthy()
}

// awaitSuspicion gives the broker only so long to suspect a disk that was sound until now. A
// later spell may take longer, since each makes the broker more patient.
func (d *drive) awaitSuspicion() {
	s, c := d.slot, d.slot.machine.cluster
	wait := noticeSlow
	switch {
	case !c.library || !c.inService(d) || c.checker.disk(d.name).troubled || c.now-c.checker.broker(s.machine.id).started < warmUp:
		return
	case d.hang == hangAll || d.hang == hangWrites:
		wait = noticeHung
	case d.slow < verySlow:
		return
	}
	p, changes := s.machine.process, s.changes
	c.after(wait, func() {
		if s.changes == changes && !p.dead {
			c.fired[faultSuspected]++
			d.emit(Suspected)
		}
	})
}

// busy has the host keep one operation on a replica going, as a compaction does.
func (c *Cluster) busy(a *args) reason {
	p := c.partition(a.disks[0].holding)
	switch {
	case p == nil:
		return noPartition
	case !c.library:
		return notLibrary
	}
	r := c.replica(a.broker, p.Key)
	if r == nil {
		return stage.NoOpenCopy
	}
	op, err := r.open.Begin(core.Reclaim)
	if err != nil {
		return refusal("broker", err)
	}
	c.fired[faultBusy]++
	r.process.machine.slotAt(r.folder).disk.emit(Slowed)
	c.after(a.duration, func() {
		_ = op.End(nil) // Nothing rests on it.
	})
	return applied
}
