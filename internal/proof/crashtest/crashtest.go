// Package crashtest interrupts a piece of disk work at each of its steps, in
// every way that a machine can.
package crashtest

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
)

// Machine is a set of disks in memory.
type Machine struct {
	*memdisk.FS
	mounts []string
}

// NewMachine returns a machine with an empty disk at each of the paths.
func NewMachine(mounts ...string) Machine {
	m := Machine{memdisk.New(), mounts}
	for _, mount := range mounts {
		m.Mount(mount, memdisk.NewDisk())
	}
	return m
}

func (m Machine) clone() Machine {
	c := Machine{memdisk.New(), m.mounts}
	for _, mount := range m.mounts {
		c.Mount(mount, m.DiskAt(mount).Clone())
	}
	return c
}

func (m Machine) each(do func(*memdisk.Disk)) {
	for _, mount := range m.mounts {
		do(m.DiskAt(mount))
	}
}

// PowerCut loses everything that is not synced.
func (m Machine) PowerCut() { m.each(func(d *memdisk.Disk) { d.Crash(nil) }) }

// Fault is a way to interrupt work.
type Fault string

// The faults. After all but Error, the process is gone.
const (
	Error        Fault = "one I/O error"
	Kill         Fault = "kill"
	PowerCut     Fault = "power cut"
	TornPowerCut Fault = "power cut that spares some changes"
)

// Sweep runs work on a fresh copy of base for every fault at every step, and
// calls check with what is left. The last step of each fault is the one after
// the work's end. A failure names the fault and the step.
func Sweep(t *testing.T, base Machine, work func(Machine) error, check func(t *testing.T, m Machine, fault Fault, err error)) {
	t.Helper()
	for _, fault := range []Fault{Error, Kill, PowerCut, TornPowerCut} {
		t.Run(string(fault), func(t *testing.T) {
			var where string
			defer func() {
				if t.Failed() {
					t.Log("interrupted at", where)
				}
			}()
			for step, hit := int64(1), true; hit && !t.Failed(); step++ {
				m := base.clone()
				var steps atomic.Int64
				hook := func(op memdisk.Op, path string) error {
					// A death before a read leaves the same as one before the next change.
					n := steps.Load()
					if fault == Error || op.Mutates() {
						if n = steps.Add(1); n == step {
							where = fmt.Sprintf("step %d, %s %s", step, op, path)
						}
					}
					if n == step || n > step && fault != Error {
						return syscall.EIO
					}
					return nil
				}
				m.each(func(d *memdisk.Disk) { d.Hook = hook })
				err := work(m)
				if hit = steps.Load() >= step; !hit {
					where = "the end"
					require.NoError(t, err)
					require.Greater(t, step, int64(1), "the work touched no disk")
				}
				random := rand.New(rand.NewPCG(1, uint64(step)))
				m.each(func(d *memdisk.Disk) {
					d.Hook = nil
					switch fault {
					case Error:
					case Kill:
						d.Release()
					case PowerCut:
						d.Crash(nil)
					case TornPowerCut:
						d.Crash(func(n int) int { return random.IntN(n + 1) })
					}
				})
				check(t, m, fault, err)
			}
		})
	}
}

// Put durably writes files, given by path, and the folders above them.
func Put(t testing.TB, fsys disk.FS, files map[string]string) {
	t.Helper()
	for name, content := range files {
		require.NoError(t, disk.MkdirAll(fsys, path.Dir(name)))
		require.NoError(t, disk.WriteFile(fsys, name, []byte(content)))
	}
}

// Files returns the content of every file below root, by relative path.
func Files(t testing.TB, fsys disk.FS, root string) map[string]string {
	t.Helper()
	files := map[string]string{}
	var walk func(dir string)
	walk = func(dir string) {
		entries, err := fsys.ReadDir(path.Join(root, dir))
		require.NoError(t, err)
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if entry.Type() == fs.ModeDir {
				walk(name)
				continue
			}
			data, err := disk.ReadFile(fsys, path.Join(root, name), 1<<30)
			require.NoError(t, err)
			files[name] = string(data)
		}
	}
	walk("")
	return files
}
