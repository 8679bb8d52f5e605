package nodetest

import (
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/logdirs/logdirs/disk/memdisk"
)

// Disk is a disk in memory whose faults can change while it is in use. Mount its
// [memdisk.Disk] in a [memdisk.FS], and give that to a node. Faults add up until [Disk.Mend].
type Disk struct {
	*memdisk.Disk

	mu       sync.Mutex
	failures []*injection
	hanging  []func(memdisk.Op) bool
	latency  time.Duration
	mended   chan struct{}
}

// injection fails some kinds of operation: left of them after skip have gone well, or all if left is negative.
type injection struct {
	hits       func(memdisk.Op) bool
	errno      syscall.Errno
	skip, left int
}

// NewDisk returns an empty, healthy disk. As on Linux, a failed sync loses what was unsynced.
func NewDisk() *Disk {
	d := &Disk{Disk: memdisk.NewDisk(), mended: make(chan struct{})}
	d.Hook = func(op memdisk.Op, _ string) error { return d.meet(op, false, nil) }
	d.FailedSyncDrops = true
	return d
}

func among(ops ...memdisk.Op) func(memdisk.Op) bool {
	return func(op memdisk.Op) bool { return len(ops) == 0 || slices.Contains(ops, op) }
}

// Fail makes the given kinds of operation return errno, or all if none is given.
func (d *Disk) Fail(errno syscall.Errno, ops ...memdisk.Op) {
	d.fail(injection{hits: among(ops...), errno: errno, left: -1})
}

func (d *Disk) fail(f injection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failures = append(d.failures, &f)
}

// Hang makes the given kinds of operation wait for [Disk.Mend], or all if none is given.
func (d *Disk) Hang(ops ...memdisk.Op) { d.hang(among(ops...)) }

func (d *Disk) hang(hits func(memdisk.Op) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hanging = append(d.hanging, hits)
}

// Slow makes each sync take that long.
func (d *Disk) Slow(latency time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.latency = latency
}

// Mend ends every fault, and lets stuck operations go on.
func (d *Disk) Mend() { d.reset() }

// kill makes every operation fail from now on, those that are stuck included.
func (d *Disk) kill() { d.reset(&injection{hits: among(), errno: syscall.EIO, left: -1}) }

func (d *Disk) reset(failures ...*injection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failures, d.hanging, d.latency = failures, nil, 0
	close(d.mended)
	d.mended = make(chan struct{})
}

// injecting reports whether some operation is still to fail.
func (d *Disk) injecting() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.failures, func(f *injection) bool { return f.left != 0 })
}

var isSync = among(memdisk.OpSync, memdisk.OpSyncDir)

// meet puts an operation through the disk's faults, and has it hang in any case if hangs is set.
// A wait ends early when dead is closed.
func (d *Disk) meet(op memdisk.Op, hangs bool, dead <-chan struct{}) error {
	if op == memdisk.OpClose {
		return nil
	}
	d.mu.Lock()
	hangs = hangs || slices.ContainsFunc(d.hanging, func(hits func(memdisk.Op) bool) bool { return hits(op) })
	latency, mended := d.latency, d.mended
	d.mu.Unlock()
	if hangs || latency > 0 && isSync(op) {
		var done <-chan time.Time
		if !hangs {
			done = time.After(latency)
		}
		select {
		case <-done:
		case <-mended:
		case <-dead:
			return syscall.EIO
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range d.failures {
		switch {
		case f.left == 0 || !f.hits(op):
		case f.skip > 0:
			f.skip--
		default:
			f.left--
			return f.errno
		}
	}
	return nil
}
