package disk

import (
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

//nolint:unconvert // The field's type differs between processors.
func blockSize(stat *unix.Statfs_t) int64 { return int64(stat.Frsize) }

// lock takes an open file description lock. It conflicts with the JVM's POSIX
// lock, which flock(2) does not, and unlike that lock it is not lost when this
// process closes another descriptor of the file.
func lock(f *os.File) (io.Closer, error) {
	if err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return nil, lockError(err)
	}
	dir, err := os.Open(filepath.Dir(f.Name()))
	if err != nil {
		_ = unlock(f) // err is the one to report
		return nil, err
	}
	if claimed(dir, filepath.Base(f.Name())) {
		_ = heldLock{f, dir}.Close() // ErrLocked is the one to report
		return nil, ErrLocked
	}
	return heldLock{f, dir}, nil
}

// claimed marks name as locked on the directory itself, where deleting the
// file cannot undo it, and reports whether someone else has too. A directory
// takes only shared locks, hence the two steps. Where it takes none, the lock
// on the file stands alone.
func claimed(dir *os.File, name string) bool {
	mark := unix.Flock_t{Type: unix.F_RDLCK, Start: int64(crc32.ChecksumIEEE([]byte(name))), Len: 1}
	if unix.FcntlFlock(dir.Fd(), unix.F_OFD_SETLK, &mark) != nil {
		return false
	}
	mark.Type = unix.F_WRLCK
	return unix.FcntlFlock(dir.Fd(), unix.F_OFD_GETLK, &mark) == nil && mark.Type != unix.F_UNLCK
}

type heldLock struct{ file, dir *os.File }

// Close unlocks first: a child process shares the descriptors from its fork until
// its exec, and closing them here would leave it holding the lock.
func (l heldLock) Close() error { return errors.Join(unlock(l.dir), unlock(l.file)) }

func unlock(f *os.File) error {
	_ = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}) // closing releases it too
	return f.Close()
}
