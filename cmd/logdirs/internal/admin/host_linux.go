package admin

import (
	"os"
	"syscall"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs/disk"
)

func accessTime(stat *syscall.Stat_t) time.Time { return time.Unix(stat.Atim.Unix()) }

// SameMount implements [FS]. Two mounts of one device, such as a container's
// volumes, do not count.
func (Host) SameMount(a, b string) bool {
	var x, y unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, a, 0, unix.STATX_MNT_ID, &x) == nil &&
		unix.Statx(unix.AT_FDCWD, b, 0, unix.STATX_MNT_ID, &y) == nil &&
		x.Mnt_id == y.Mnt_id && x.Dev_major == y.Dev_major && x.Dev_minor == y.Dev_minor
}

// Flusher implements [FS] with syncfs(2), where that is known to be thorough
// and, as it is since Linux 5.8, to report errors. STATX_MNT_ID came with the
// same release.
func (Host) Flusher(dir string) Flusher {
	var (
		fsStat unix.Statfs_t
		stat   unix.Statx_t
	)
	if unix.Statfs(dir, &fsStat) != nil || unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_MNT_ID, &stat) != nil || stat.Mask&unix.STATX_MNT_ID == 0 {
		return nil
	}
	switch uint32(fsStat.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		// It reports the errors since the descriptor was opened.
		if f, err := os.Open(dir); err == nil {
			return syncfs{f}
		}
	}
	return nil
}

type syncfs struct{ *os.File }

func (s syncfs) Flush() error {
	return errors.Wrapf(unix.Syncfs(int(s.Fd())), "sync the filesystem of %s", s.Name())
}

// startWriting has the disk work on a range while the next one is copied.
func startWriting(f disk.File, offset, length int64) {
	if f, ok := f.(*rawFile); ok {
		_ = unix.SyncFileRange(f.fd, offset, length, unix.SYNC_FILE_RANGE_WRITE) // The sync reports errors.
	}
}
