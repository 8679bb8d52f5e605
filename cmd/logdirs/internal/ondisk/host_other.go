//go:build !linux && !darwin && !freebsd

package ondisk

import (
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/logdirs/logdirs/disk"
)

func attributesOf(info fs.FileInfo) attributes { return plainAttributes(info) }

// Device implements [FS].
func (Host) Device(name string) (string, error) {
	return strings.ToUpper(filepath.VolumeName(absolute(name))), nil
}

// Writable implements [FS]. Here only writing would tell.
func (Host) Writable(string) error { return nil }

func extents(_ disk.File, size int64) ([]extent, error) { return []extent{{0, size}}, nil }
