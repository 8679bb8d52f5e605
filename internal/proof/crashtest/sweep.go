package crashtest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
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

// Sweep runs work on a fresh copy of base for every fault at every step, and
// calls check with what is left. The last step of each fault is the one after
// the work's end. A failure names the fault and the step.
//
// Sweep itself checks what all durable work promises: it fails if a write or a
// sync does, its error names the cause, and once it has succeeded, a power cut
// changes nothing.
func Sweep(t *testing.T, base Machine, work func(Machine) error, check func(t *testing.T, m Machine, fault Fault, err error)) {
	t.Helper()
	for _, fault := range []Fault{Error, Kill, PowerCut, TornPowerCut, LoneLoss} {
		t.Run(string(fault), func(t *testing.T) {
			var run interruption
			defer func() {
				if t.Failed() {
					t.Log("interrupted at", run.where)
				}
			}()
			for step := int64(1); run.where != theEnd && !t.Failed(); step++ {
				m := base.clone()
				run = m.interrupt(work, fault, step)
				switch {
				case run.where == theEnd:
					require.NoError(t, run.err)
					require.Greater(t, step, int64(1), "the work touched no disk")
					m.RequireDurable(t)
				case slices.Contains([]memdisk.Op{memdisk.OpWrite, memdisk.OpTruncate, memdisk.OpSync, memdisk.OpSyncDir}, run.op):
					require.Error(t, run.err, "the work hid the failure")
				}
				if fault == Error && run.err != nil {
					require.ErrorContains(t, run.err, syscall.EIO.Error(), "the error does not name its cause")
				}
				for _, left := range m.aftermaths(fault, step) {
					check(t, left, fault, run.err)
				}
			}
		})
	}
}

// interruption is what a fault hit, and what the work returned.
type interruption struct {
	where string
	op    memdisk.Op
	err   error
}

// theEnd is where work is interrupted if it has fewer steps than asked for.
const theEnd = "the end"

// interrupt fails one step of work and, unless the fault is Error, all later ones.
func (m Machine) interrupt(work func(Machine) error, fault Fault, step int64) interruption {
	run := interruption{where: theEnd}
	var steps atomic.Int64
	hook := func(op memdisk.Op, path string) error {
		// A death before a read leaves the same as one before the next change.
		n := steps.Load()
		if fault == Error || op.Mutates() {
			if n = steps.Add(1); n == step {
				run.where, run.op = fmt.Sprintf("step %d, %s %s", step, op, path), op
			}
		}
		if n == step || n > step && fault != Error {
			return syscall.EIO
		}
		return nil
	}
	m.each(func(d *memdisk.Disk) { d.Hook = hook })
	run.err = work(m)
	m.each(func(d *memdisk.Disk) { d.Hook = nil })
	return run
}

// aftermaths returns each machine that the fault can leave of m, and uses m up.
func (m Machine) aftermaths(fault Fault, step int64) []Machine {
	switch fault {
	case Error:
	case Kill:
		m.each((*memdisk.Disk).Release)
	case PowerCut:
		m.PowerCut()
	case TornPowerCut:
		random := rand.New(rand.NewPCG(1, uint64(step)))
		m.each(func(d *memdisk.Disk) { d.Crash(func(n int) int { return random.IntN(n + 1) }) })
	case LoneLoss:
		return m.loneLosses()
	}
	return []Machine{m}
}

func (m Machine) loneLosses() (all []Machine) {
	for loser := 1; ; loser++ {
		left, unsynced := m.clone(), 0
		left.each(func(d *memdisk.Disk) {
			d.Crash(func(n int) int {
				unsynced++
				if unsynced == loser {
					return 0
				}
				return n
			})
		})
		// To lose the only one that is unsynced is a plain power cut.
		if unsynced < loser || unsynced == 1 {
			return all
		}
		all = append(all, left)
	}
}

// RequireDurable fails the test if a power cut now would change any file but a
// lock file.
func (m Machine) RequireDurable(t testing.TB) {
	t.Helper()
	cut := m.clone()
	cut.PowerCut()
	for _, mount := range m.mounts {
		now, after := Files(t, m, mount), Files(t, cut, mount)
		for _, files := range []map[string]string{now, after} {
			maps.DeleteFunc(files, func(name, _ string) bool { return path.Base(name) == disk.LockFile })
		}
		require.Equal(t, now, after, "a power cut would change %s", mount)
	}
}
