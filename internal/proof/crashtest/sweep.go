package crashtest

import (
	"maps"
	"path"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/interrupt"
)

// Fault is a way to interrupt work.
type Fault = interrupt.Fault

// The faults, as package interrupt describes them.
const (
	Error        = interrupt.Error
	Kill         = interrupt.Kill
	PowerCut     = interrupt.PowerCut
	TornPowerCut = interrupt.TornPowerCut
	LoneLoss     = interrupt.LoneLoss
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
	for _, fault := range interrupt.Faults() {
		t.Run(string(fault), func(t *testing.T) {
			var run interrupt.Outcome
			defer func() {
				if t.Failed() {
					t.Log("interrupted at", run.Where)
				}
			}()
			for step := int64(1); run.Where != interrupt.TheEnd && !t.Failed(); step++ {
				m := base.clone()
				run = m.disks().Run(func() error { return work(m) }, fault, step)
				switch {
				case run.Where == interrupt.TheEnd:
					require.NoError(t, run.Err)
					require.Greater(t, step, int64(1), "the work touched no disk")
					m.RequireDurable(t)
				case run.LostWrite():
					require.Error(t, run.Err, "the work hid the failure")
				}
				if fault == Error && run.Err != nil {
					require.ErrorContains(t, run.Err, syscall.EIO.Error(), "the error does not name its cause")
				}
				for _, left := range m.disks().Aftermaths(fault, step) {
					check(t, m.with(left), fault, run.Err)
				}
			}
		})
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
