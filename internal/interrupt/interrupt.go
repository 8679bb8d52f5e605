// Package interrupt stops work on disks in memory at a chosen step, in each way
// that a machine can. Crash tests are built on it.
package interrupt

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"syscall"

	"github.com/logdirs/logdirs/disk/memdisk"
)

// Fault is a way to interrupt work.
type Fault string

// The faults. After all but Error, the process is gone.
const (
	Error        Fault = "one I/O error"
	Kill         Fault = "kill"
	PowerCut     Fault = "power cut"
	TornPowerCut Fault = "power cut that spares some changes"
	// LoneLoss is tried for each file and folder that has unsynced changes. It
	// shows a missing sync between two steps, whose order no disk then keeps.
	LoneLoss Fault = "power cut that spares all but one file or folder"
)

// Faults lists every fault.
func Faults() []Fault { return []Fault{Error, Kill, PowerCut, TornPowerCut, LoneLoss} }

// Disks are those of one machine.
type Disks []*memdisk.Disk

// Clone returns a copy that shares nothing with ds.
func (ds Disks) Clone() (clones Disks) {
	for _, d := range ds {
		clones = append(clones, d.Clone())
	}
	return clones
}

// Crash cuts the power to each disk, as [memdisk.Disk.Crash] does.
func (ds Disks) Crash(keep func(int) int) {
	for _, d := range ds {
		d.Crash(keep)
	}
}

// Outcome is what a fault hit, and what the work returned.
type Outcome struct {
	Where string
	Err   error
	op    memdisk.Op
}

// TheEnd is where work is interrupted if it has fewer steps than asked for.
const TheEnd = "the end"

// LostWrite reports whether the fault hit a write or a sync, which durable work
// must not take for success.
func (o Outcome) LostWrite() bool {
	return o.op == memdisk.OpWrite || o.op == memdisk.OpTruncate || o.op == memdisk.OpSync || o.op == memdisk.OpSyncDir
}

// Run fails one step of work with EIO and, unless the fault is Error, all later
// ones. Steps count from 1.
func (ds Disks) Run(work func() error, fault Fault, step int64) Outcome {
	run := Outcome{Where: TheEnd}
	var steps atomic.Int64
	ds.setHook(func(op memdisk.Op, path string) error {
		// A death before a read leaves the same as one before the next change.
		n := steps.Load()
		if fault == Error || op.Mutates() {
			n = steps.Add(1)
			if n == step {
				run.Where, run.op = fmt.Sprintf("step %d, %s %s", step, op, path), op
			}
		}
		if n == step || n > step && fault != Error {
			return syscall.EIO
		}
		return nil
	})
	defer ds.setHook(nil)
	run.Err = work()
	return run
}

func (ds Disks) setHook(hook func(memdisk.Op, string) error) {
	for _, d := range ds {
		d.Hook = hook
	}
}

// Aftermaths returns each state in which the fault can leave ds, and uses ds up.
func (ds Disks) Aftermaths(fault Fault, step int64) []Disks {
	switch fault {
	case Error:
	case Kill:
		for _, d := range ds {
			d.Release()
		}
	case PowerCut:
		ds.Crash(nil)
	case TornPowerCut:
		random := rand.New(rand.NewPCG(1, uint64(step)))
		ds.Crash(func(n int) int { return random.IntN(n + 1) })
	case LoneLoss:
		return ds.loneLosses()
	}
	return []Disks{ds}
}

func (ds Disks) loneLosses() (all []Disks) {
	for loser := 1; ; loser++ {
		left, unsynced := ds.Clone(), 0
		left.Crash(func(n int) int {
			unsynced++
			if unsynced == loser {
				return 0
			}
			return n
		})
		// To lose the only one that is unsynced is a plain power cut.
		if unsynced < loser || unsynced == 1 {
			return all
		}
		all = append(all, left)
	}
}
