//go:build !linux

package ondisk

import (
	"io/fs"
	"os"

	"github.com/logdirs/logdirs/disk"
)

func openFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	return disk.OS{}.OpenFile(name, flag, perm)
}

func openFolder(name string) (*os.File, error) { return os.Open(name) }

// SameMount implements [FS].
func (h Host) SameMount(a, b string) bool {
	x, xErr := h.Device(a)
	y, yErr := h.Device(b)
	return xErr == nil && yErr == nil && x == y
}

func startWriting(disk.File, int64, int64) {}
