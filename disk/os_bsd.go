//go:build darwin || freebsd

package disk

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

func blockSize(stat *unix.Statfs_t) int64 { return int64(stat.Bsize) }

// lock uses flock(2), which on these systems conflicts with the JVM's POSIX
// lock and belongs to the descriptor, not the process.
func lock(f *os.File) (io.Closer, error) {
	return heldLock{f}, lockError(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB))
}

type heldLock struct{ file *os.File }

// Close unlocks first: a child process shares the descriptor from its fork until
// its exec, and closing it here would leave it holding the lock.
func (l heldLock) Close() error {
	_ = unix.Flock(int(l.file.Fd()), unix.LOCK_UN) // closing releases it too
	return l.file.Close()
}
