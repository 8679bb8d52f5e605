package disk

import (
	"io"
	"math"
	"os"

	"github.com/pkg/errors"
	"golang.org/x/sys/windows"
)

const openFlags = 0

func syncDir(name string) error {
	_, err := os.Stat(name)
	return err
}

func usage(name string) (Usage, error) {
	path, err := windows.UTF16PtrFromString(name)
	if err != nil {
		return Usage{}, err
	}
	var free, total uint64
	err = windows.GetDiskFreeSpaceEx(path, &free, &total, nil)
	return Usage{Bytes: int64(total), FreeBytes: int64(free)}, err
}

func lock(f *os.File) (io.Closer, error) {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, math.MaxUint32, math.MaxUint32, new(windows.Overlapped))
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		err = ErrLocked
	}
	return f, err
}
