package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

func dropCache(f File) error {
	if file, ok := f.(interface{ Fd() uintptr }); ok {
		return os.NewSyscallError("fadvise", unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
	}
	return nil
}
