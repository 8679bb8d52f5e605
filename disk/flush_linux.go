package disk

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// openFlusher uses syncfs(2), where that is known to be thorough and, as it is
// since Linux 5.8, to report errors. STATX_MNT_ID came with the same release.
func openFlusher(dir string) Flusher {
	var (
		fsStat unix.Statfs_t
		stat   unix.Statx_t
	)
	if unix.Statfs(dir, &fsStat) != nil || unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_MNT_ID, &stat) != nil || stat.Mask&unix.STATX_MNT_ID == 0 {
		return nil
	}
	switch uint32(fsStat.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		if f, err := os.Open(dir); err == nil {
			return syncfs{f}
		}
	}
	return nil
}

type syncfs struct{ *os.File }

// Flush words its error as [os.File.Sync] does, so that it is judged as a failed sync.
func (s syncfs) Flush() error {
	if err := unix.Syncfs(int(s.Fd())); err != nil {
		return &fs.PathError{Op: "sync", Path: s.Name(), Err: err}
	}
	return nil
}
