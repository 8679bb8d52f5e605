package space_test

import (
	"bytes"
	"compress/flate"
	"io/fs"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/disk/space"
)

const reservePath = "/logdirs.reserve"

// occupied is what the reserve would take on a filesystem that compresses.
func occupied(t *testing.T, fsys disk.FS) int64 {
	t.Helper()
	data, err := disk.ReadFile(fsys, reservePath, gib)
	require.NoError(t, err)
	var packed bytes.Buffer
	w, err := flate.NewWriter(&packed, flate.BestSpeed)
	require.NoError(t, err)
	_, err = w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return int64(min(packed.Len(), len(data)))
}

func TestReserveOccupiesItsSizeWhateverWasThere(t *testing.T) {
	for name, prepare := range map[string]func(disk.FS) error{
		"nothing":       func(disk.FS) error { return nil },
		"a smaller one": func(fsys disk.FS) error { return space.Reserve(fsys, "/", 5) },
		"a hole":        func(fsys disk.FS) error { return disk.WriteFile(fsys, reservePath, make([]byte, 100*kib)) },
	} {
		t.Run(name, func(t *testing.T) {
			fsys := memdisk.New()
			require.NoError(t, prepare(fsys))
			require.NoError(t, space.Reserve(fsys, "/", 100*kib))
			assert.Equal(t, 100*kib, occupied(t, fsys))
		})
	}
}

func TestReserveWritesNothingTheSecondTime(t *testing.T) {
	fsys := memdisk.New()
	require.NoError(t, space.Reserve(fsys, "/", 100*kib))
	fsys.DiskAt("/").Hook = func(op memdisk.Op, _ string) error {
		assert.False(t, op.Mutates(), op)
		return nil
	}
	for _, size := range []int64{100 * kib, kib, 0} {
		assert.NoError(t, space.Reserve(fsys, "/", size))
	}
}

func TestReserveLeavesNothingWithoutRoom(t *testing.T) {
	late := func(when memdisk.Op) func(*memdisk.Disk) {
		return func(d *memdisk.Disk) {
			d.Hook = func(op memdisk.Op, _ string) error { return map[memdisk.Op]error{when: syscall.ENOSPC}[op] }
		}
	}
	for name, fill := range map[string]func(*memdisk.Disk){
		"bytes":    func(d *memdisk.Disk) { d.SetCapacity(99*kib, 10) },
		"inodes":   func(d *memdisk.Disk) { d.SetCapacity(gib, 1) },
		"on sync":  late(memdisk.OpSync),
		"on close": late(memdisk.OpClose),
	} {
		t.Run(name, func(t *testing.T) {
			fsys := memdisk.New()
			fill(fsys.DiskAt("/"))
			assert.ErrorIs(t, space.Reserve(fsys, "/", 100*kib), syscall.ENOSPC)
			_, err := fsys.Stat(reservePath)
			assert.ErrorIs(t, err, fs.ErrNotExist)
		})
	}
}

func TestReleaseLetsACheckpointThrough(t *testing.T) {
	fsys := memdisk.New()
	fsys.DiskAt("/").SetCapacity(8*kib, 2)
	require.NoError(t, space.Reserve(fsys, "/", 8*kib))
	require.ErrorIs(t, disk.WriteFile(fsys, "/checkpoint", []byte("0\n0\n")), syscall.ENOSPC)
	require.NoError(t, space.Unreserve(fsys, "/"))
	assert.NoError(t, space.Unreserve(fsys, "/"))
	assert.NoError(t, disk.WriteFile(fsys, "/checkpoint", []byte("0\n0\n")))

	fsys.DiskAt("/").Hook = func(memdisk.Op, string) error { return syscall.EIO }
	assert.ErrorIs(t, space.Unreserve(fsys, "/"), syscall.EIO)
	assert.ErrorIs(t, space.Reserve(fsys, "/", kib), syscall.EIO)
}
