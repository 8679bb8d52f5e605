package guard

import (
	"context"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

// Source measures one disk, or the disks of a cluster's nodes.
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
	// Nodes, if there are any, take the place of Usage. Each of their disks is
	// judged on its own, since a sum would hide one that is full.
	Nodes []Node
}

// Node is one machine's part of a [Figure].
type Node struct {
	// ID is the same in every measurement. Name is for people, and defaults to it.
	ID, Name string
	// Disks are the node's disks by path. A node that did not answer has none,
	// and its last figures count until they are stale.
	Disks map[string]disk.Usage
}

func validateUsage(u disk.Usage) error {
	switch {
	case u.Bytes <= 0:
		return errors.Errorf("the disk's size is given as %d bytes", u.Bytes)
	case u.FreeBytes < 0 || u.FreeBytes > u.Bytes:
		return errors.Errorf("%d of %d bytes cannot be free", u.FreeBytes, u.Bytes)
	case u.Inodes < 0 || u.Inodes > 0 && (u.FreeInodes < 0 || u.FreeInodes > u.Inodes):
		return errors.Errorf("%d of %d inodes cannot be free", u.FreeInodes, u.Inodes)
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
