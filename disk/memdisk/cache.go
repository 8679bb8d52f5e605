package memdisk

import (
	"maps"
	"slices"
	"syscall"

	"github.com/pkg/errors"
)

// syncFailed does to a file what Linux does when writing it back fails, if the disk is set to.
func (f *file) syncFailed(cause error) {
	f.disk.mu.Lock()
	defer f.leave()
	if f.disk.FailedSyncDrops && !f.dead() && errors.As(cause, new(syscall.Errno)) {
		f.node.content.forgetUnsynced()
	}
}

// DropCache makes the file read as it is on the disk, apart from writes that a sync can still
// save. It is for disk.DropCache, and a hook sees it as an [OpRead].
func (f *file) DropCache() error {
	if err := f.enter(OpRead); err != nil {
		return err
	}
	defer f.leave()
	f.node.content.dropCache()
	return nil
}

// forgetUnsynced takes the unsynced writes for synced, and notes what the disk has in their place.
func (c *content) forgetUnsynced() {
	if c.unsynced() == 0 {
		return
	}
	durable := c.clone()
	durable.keepWrites(0)
	durable.dropCache()
	durable.resize(len(c.data))
	*c.undo = undoLog{unwritten: map[int]byte{}}
	for i, onDisk := range durable.data {
		if onDisk != c.data[i] {
			c.undo.unwritten[i] = onDisk
		}
	}
}

func (c *content) dropCache() {
	if c.frozen() {
		return
	}
	for i, onDisk := range c.undo.unwritten {
		if !covers(c.undo.writes, i) {
			c.data[i] = onDisk
			delete(c.undo.unwritten, i)
		}
	}
}

// written notes that some writes have reached the disk.
func (u *undoLog) written(writes []write) {
	if len(u.unwritten) > 0 {
		maps.DeleteFunc(u.unwritten, func(i int, _ byte) bool { return covers(writes, i) })
	}
}

// covers reports whether any of the writes has overwritten or cut off a byte.
func covers(writes []write, i int) bool {
	return slices.ContainsFunc(writes, func(w write) bool { return w.offset <= i && i < w.offset+w.saved })
}
