// Package memdisk is a deterministic disk in memory that can fill up, fail,
// hang and lose power.
//
// A [Disk] is one filesystem, and an [FS] is a machine with disks mounted on
// it. Errors are the ones Linux gives, on every system. Paths are resolved as
// text, from "/", with either kind of slash. There are no links, permission
// checks or times.
package memdisk

import (
	"io/fs"
	"strings"
	"sync"
	"syscall"

	"github.com/logdirs/logdirs/disk"
)

const (
	defaultBytes  = 1 << 40
	defaultInodes = 1 << 26
	maxNameLen    = 255
)

// Disk is one filesystem. It is safe for concurrent use, but its fields may
// be set only while no operation runs.
type Disk struct {
	// Hook, if set, is called before every operation with the path that the
	// caller gave. It runs outside any lock, so it may block. An error fails
	// the operation, which then has no effect, except that a file is closed
	// even if Close fails.
	Hook func(op Op, path string) error

	// SillyRename makes the disk act like an NFS mount: removing or replacing
	// an open file leaves it as .nfsXXXX until its last close. That name can
	// be neither removed nor renamed (EBUSY).
	SillyRename bool
	// FailedSyncDrops makes the disk act like Linux when Hook fails a file's sync with a
	// syscall.Errno. What was unsynced still reads back, and later syncs succeed without
	// it. After a crash or disk.DropCache the older bytes show, or zeros where there were none.
	FailedSyncDrops bool

	mu                    sync.Mutex
	root                  *node
	bytes, inodes         int64
	usedBytes, usedInodes int64
	seq                   uint64 // of the latest change to a folder
	lastFolderMove        *change
	epoch                 uint32 // files opened in an earlier one are dead
	checker               FS

	logs     map[*node][]*change // each folder's unsynced changes, if it has any
	aside    map[*node]place     // the files that have a busy .nfsXXXX name
	names    recent[string]
	contents recent[*content]
}

// NewDisk returns an empty disk of 1 TiB.
func NewDisk() *Disk {
	d := &Disk{root: newFolder(0o755), bytes: defaultBytes, inodes: defaultInodes, usedInodes: 1}
	d.logs, d.aside = map[*node][]*change{}, map[*node]place{}
	d.checker.noHooks = true
	d.checker.mounts.Store(&[]mount{{disk: d}})
	return d
}

// Root returns the disk mounted at "/", without its hook.
func (d *Disk) Root() disk.FS { return &d.checker }

// SetCapacity sets the size of the disk, which may be less than is in use.
// Past it, growing and creating fail with ENOSPC, and overwriting works. A
// file takes its length in bytes, and each file and folder takes an inode.
// With 0 inodes there is no fixed number of them.
func (d *Disk) SetCapacity(bytes, inodes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bytes, d.inodes = bytes, inodes
}

func (d *Disk) freeBytes() int64  { return max(d.bytes-d.usedBytes, 0) }
func (d *Disk) freeInodes() int64 { return max(d.inodes-d.usedInodes, 0) }

// place is where a path leads: the entry name in parent, which holds node or
// nothing. The root has no parent.
type place struct {
	parent *node
	name   string
	node   *node
}

// locate follows a clean path that has no leading slash.
func (d *Disk) locate(rel string) (place, error) {
	p := place{node: d.root}
	for rel != "" {
		switch {
		case p.node == nil:
			return place{}, syscall.ENOENT
		case !p.node.isFolder():
			return place{}, syscall.ENOTDIR
		}
		p.parent = p.node
		p.name, rel, _ = strings.Cut(rel, "/")
		if len(p.name) > maxNameLen {
			return place{}, syscall.ENAMETOOLONG
		}
		p.node = p.parent.get(p.name)
	}
	return p, nil
}

// find is locate for a path that has to exist.
func (d *Disk) find(rel string) (place, error) {
	p, err := d.locate(rel)
	if err == nil && p.node == nil {
		err = syscall.ENOENT
	}
	return p, err
}

func (d *Disk) findFolder(rel string) (*node, error) {
	p, err := d.find(rel)
	if err == nil && !p.node.isFolder() {
		err = syscall.ENOTDIR
	}
	return p.node, err
}

func (d *Disk) create(p place, n *node) error {
	if d.inodes > 0 && d.freeInodes() == 0 {
		return syscall.ENOSPC
	}
	d.link(p, n)
	return nil
}

func (d *Disk) link(p place, n *node) {
	d.usedInodes++
	d.record(place{}, p, n)
}

func (d *Disk) mkdir(rel string, perm fs.FileMode) error {
	p, err := d.locate(rel)
	switch {
	case err != nil:
		return err
	case p.node != nil:
		return syscall.EEXIST
	}
	return d.create(p, newFolder(perm))
}

// makeMountPoint creates a path's folders durably, even on a full disk.
func (d *Disk) makeMountPoint(rel string) {
	at := d.root
	for name := range strings.SplitSeq(rel, "/") {
		if name == "" || !at.isFolder() {
			return
		}
		if at.get(name) == nil {
			d.link(place{parent: at, name: name}, newFolder(0o755))
			d.sync(at)
		}
		at = at.get(name)
	}
}

func (d *Disk) remove(rel string) error {
	p, err := d.find(rel)
	switch {
	case err != nil:
		return err
	case p.parent == nil || d.isAside(p.node):
		return syscall.EBUSY
	case p.node.isFolder() && !p.node.empty():
		return syscall.ENOTEMPTY
	}
	if !d.renameAside(p) {
		d.unlink(p)
	}
	return nil
}

func (d *Disk) unlink(p place) {
	d.record(p, place{}, p.node)
	d.reclaim(p.node)
}

// reclaim frees the space of a node that has neither a name nor an open file.
func (d *Disk) reclaim(n *node) {
	if !n.linked && n.opens == 0 && n != d.root {
		d.usedBytes -= n.size()
		d.usedInodes--
	}
}

func (d *Disk) rename(fromRel, toRel string) error {
	from, err := d.locate(fromRel)
	if err != nil {
		return err
	}
	to, err := d.locate(toRel)
	switch {
	case err != nil:
		return err
	case from.node == nil:
		return syscall.ENOENT
	case to.node != nil && to.node.isFolder():
		return syscall.EEXIST // os.Rename never replaces a folder
	case from.node == to.node:
		return nil
	case from.parent == nil || d.isAside(from.node) || d.isAside(to.node):
		return syscall.EBUSY
	case to.parent.within(from.node):
		return syscall.EINVAL
	case to.node != nil && from.node.isFolder():
		return syscall.ENOTDIR
	}
	if to.node != nil && d.renameAside(to) {
		to.node = nil
	}
	d.record(from, to, from.node)
	if to.node != nil {
		d.reclaim(to.node)
	}
	return nil
}
