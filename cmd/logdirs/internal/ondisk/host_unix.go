//go:build linux || darwin || freebsd

package ondisk

import (
	"io/fs"
	"strconv"
	"syscall"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs/disk"
)

func attributesOf(info fs.FileInfo) attributes {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return plainAttributes(info)
	}
	return attributes{uid: int(stat.Uid), gid: int(stat.Gid), allocated: stat.Blocks * 512, accessed: accessTime(stat)}
}

// Device implements [FS].
func (Host) Device(name string) (string, error) {
	var stat unix.Stat_t
	if err := unix.Stat(name, &stat); err != nil {
		return "", &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	return strconv.FormatUint(uint64(stat.Dev), 10), nil //nolint:unconvert // Its type differs between systems.
}

// Writable implements [FS].
func (Host) Writable(name string) error { return unix.Access(name, unix.W_OK) }

// extents returns the parts of a file that are not holes.
func extents(f disk.File, size int64) ([]extent, error) {
	seeker, ok := f.(interface {
		Seek(offset int64, whence int) (int64, error)
	})
	if !ok || size <= block {
		return []extent{{0, size}}, nil
	}
	var parts []extent
	for at := int64(0); at < size; {
		start, err := seeker.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTSUP) {
			return []extent{{0, size}}, nil
		}
		if err == nil {
			at, err = seeker.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return nil, errors.WithStack(err)
		}
		parts = append(parts, extent{start, min(at, size)})
	}
	return parts, nil
}
