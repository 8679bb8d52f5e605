package guard

import (
	"context"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

// Source measures one disk, or a pool of disks taken as one.
type Source interface {
	// Measure returns the latest figure. An error counts as short of space. A
	// guard makes one call at a time, and survives one that never returns.
	Measure(ctx context.Context) (Figure, error)
}

// Figure is a measurement of free space.
type Figure struct {
	disk.Usage
	// Time is when it was taken, by this machine's clock. Zero means just now.
	Time time.Time
}

func (f Figure) validate() error {
	switch {
	case f.Bytes <= 0:
		return errors.Errorf("the disk's size is given as %d bytes", f.Bytes)
	case f.FreeBytes < 0 || f.FreeBytes > f.Bytes:
		return errors.Errorf("%d of %d bytes cannot be free", f.FreeBytes, f.Bytes)
	case f.Inodes < 0 || f.Inodes > 0 && (f.FreeInodes < 0 || f.FreeInodes > f.Inodes):
		return errors.Errorf("%d of %d inodes cannot be free", f.FreeInodes, f.Inodes)
	}
	return nil
}

// Path returns the source for the filesystem that holds path. Name a folder
// inside a mount: it vanishes if the disk is unmounted, where the mount point
// would go on to show the free space of its parent.
func Path(fsys disk.FS, path string) Source { return pathSource{fsys, path} }

type pathSource struct {
	fsys disk.FS
	path string
}

func (s pathSource) Measure(context.Context) (Figure, error) {
	usage, err := s.fsys.Usage(s.path)
	return Figure{Usage: usage}, errors.WithStack(err)
}
