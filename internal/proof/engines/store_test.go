package engines

import (
	"context"
	"math"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
)

// fakePlace is a folder on a disk in memory, without a node.
type fakePlace struct {
	context.Context
	fs       disk.FS
	end      func()
	released chan struct{}
}

func (p *fakePlace) Path() string          { return "/disk" }
func (p *fakePlace) FS() disk.FS           { return p.fs }
func (p *fakePlace) Hold() (func(), error) { return func() { close(p.released) }, nil }
func (p *fakePlace) Reopen(error)          { p.end() }

// withStore opens a store on d, uses it if that has worked, and waits until it is closed.
func withStore(t *testing.T, d *memdisk.Disk, use func(*keys)) error {
	machine := memdisk.New()
	machine.Mount("/disk", d)
	p := &fakePlace{fs: machine, released: make(chan struct{})}
	p.Context, p.end = context.WithCancel(t.Context())
	k := &keys{store: &store{place: p}}
	err := k.store.open()
	if err == nil {
		use(k)
	}
	p.end()
	<-p.released
	return err
}

// A real fault strikes wherever Pebble happens to be. This fails each of its calls in turn, from
// opening through flushes and compactions to closing, and then cuts the power.
func TestAnyOneCallMayFail(t *testing.T) {
	record := Record{Value: strings.Repeat("x", 10<<10)}
	for failAt := int64(1); ; failAt++ {
		d := memdisk.NewDisk()
		var calls atomic.Int64
		d.Hook = func(memdisk.Op, string) error {
			if calls.Add(1) == failAt {
				return syscall.ENOSPC
			}
			return nil
		}
		const records = 30
		acked := 0
		err := withStore(t, d, func(k *keys) {
			for acked < records && k.write(int64(acked), record) == nil && k.Sync() == nil {
				acked++
			}
		})

		after := d.Clone()
		after.Hook = nil
		after.Crash(nil)
		require.NoError(t, withStore(t, after, func(k *keys) {
			kept, err := k.read(0, math.MaxInt64)
			require.NoError(t, err, "call %d failed", failAt)
			require.GreaterOrEqual(t, len(kept), acked, "call %d failed", failAt)
		}), "call %d failed", failAt)

		if calls.Load() < failAt {
			require.NoError(t, err)
			require.Equal(t, records, acked)
			require.Greater(t, failAt, int64(3*records), "the calls were not counted")
			return
		}
	}
}
