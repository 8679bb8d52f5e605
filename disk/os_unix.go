//go:build linux || darwin || freebsd

package disk

import (
	"os"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

const openFlags = unix.O_NONBLOCK

func syncDir(name string) error {
	dir, err := os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY|openFlags, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	// Some filesystems, such as squashfs and CIFS, cannot sync a directory.
	if err := dir.Sync(); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

func usage(name string) (Usage, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(name, &stat)
	for errors.Is(err, unix.EINTR) {
		err = unix.Statfs(name, &stat)
	}
	block := blockSize(&stat)
	return Usage{
		Bytes:      int64(stat.Blocks) * block,
		FreeBytes:  max(int64(stat.Bavail), 0) * block,
		Inodes:     int64(stat.Files),
		FreeInodes: int64(stat.Ffree),
	}, err
}

// lockError tells a lock that is taken from locking that failed.
func lockError(err error) error {
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return ErrLocked
	}
	return err
}
