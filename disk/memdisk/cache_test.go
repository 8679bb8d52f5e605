package memdisk_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
)

func TestAFailedSyncLeavesItsDataInTheCacheOnly(t *testing.T) {
	write := func(f disk.File, text string, offset int64) {
		_, err := f.WriteAt([]byte(text), offset)
		require.NoError(t, err)
	}
	for want, then := range map[string]func(*memdisk.Disk, disk.File){
		"aXYZe":       func(*memdisk.Disk, disk.File) {},
		"ab\x00\x00e": func(d *memdisk.Disk, _ disk.File) { d.Crash(nil) },
		"ab!\x00e": func(_ *memdisk.Disk, f disk.File) {
			write(f, "!", 2) // This one is still to be synced.
			require.NoError(t, disk.DropCache(f))
		},
		"abY\x00e": func(d *memdisk.Disk, f disk.File) {
			write(f, "Y", 2)
			require.NoError(t, f.Sync())
			write(f, "?", 3)
			require.NoError(t, disk.DropCache(f))
			d.Crash(nil)
		},
		"ab": func(d *memdisk.Disk, f disk.File) {
			require.NoError(t, f.Truncate(2))
			require.NoError(t, f.Sync())
			d.Crash(nil)
		},
	} {
		machine := memdisk.New()
		d := machine.DiskAt("/")
		d.FailedSyncDrops = true
		require.NoError(t, disk.WriteFile(machine, "/f", []byte("ab")))
		f, err := machine.OpenFile("/f", os.O_RDWR, 0)
		require.NoError(t, err)
		write(f, "XYZ", 1)
		d.Hook = func(memdisk.Op, string) error { return syscall.ENOSPC }
		require.ErrorIs(t, f.Sync(), syscall.ENOSPC)
		d.Hook = nil
		write(f, "e", 4)
		require.NoError(t, f.Sync())

		then(d, f)
		got, err := disk.ReadFile(d.Clone().Root(), "/f", 10)
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}
}
