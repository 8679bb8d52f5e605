package ondisk

import (
	"syscall"
	"time"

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

// acl implements [aclKeeper].
func (Host) acl(name string) acl {
	var attribute [block]byte
	n, err := unix.Getxattr(name, "system.posix_acl_access", attribute[:])
	if err != nil {
		return nil
	}
	return parseACL(attribute[:n])
}

// startWriting has the disk work on a range while the next one is copied.
func startWriting(f disk.File, offset, length int64) {
	if f, ok := f.(*rawFile); ok {
		_ = unix.SyncFileRange(f.fd, offset, length, unix.SYNC_FILE_RANGE_WRITE) // The sync reports errors.
	}
}
