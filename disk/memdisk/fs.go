package memdisk

import (
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/logdirs/logdirs/disk"
)

var _ disk.FS = (*FS)(nil)

// OpenFile implements disk.FS.
func (m *FS) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	r, op := m.route(name), openOp(flag)
	if err := r.enter(op); err != nil {
		return nil, err
	}
	defer r.leave()
	f, err := r.open(flag, perm)
	if err != nil {
		return nil, op.wrap(name, err)
	}
	return f, nil
}

// Stat implements disk.FS.
func (m *FS) Stat(name string) (fs.FileInfo, error) {
	r := m.route(name)
	if err := r.enter(OpStat); err != nil {
		return nil, err
	}
	defer r.leave()
	p, err := r.disk.find(r.rel)
	if err != nil {
		return nil, OpStat.wrap(name, err)
	}
	if p.parent == nil {
		p.name = r.base()
	}
	return &entryInfo{p.name, p.node.attrs()}, nil
}

// ReadDir implements disk.FS.
func (m *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	r := m.route(name)
	if err := r.enter(OpReadDir); err != nil {
		return nil, err
	}
	defer r.leave()
	folder, err := r.disk.findFolder(r.rel)
	if err != nil {
		return nil, OpReadDir.wrap(name, err)
	}
	list := folder.list()
	infos, entries := make([]entryInfo, len(list)), make([]fs.DirEntry, len(list))
	for i, e := range list {
		infos[i] = entryInfo{e.name, e.node.attrs()}
		entries[i] = &infos[i]
	}
	return entries, nil
}

// Mkdir implements disk.FS.
func (m *FS) Mkdir(name string, perm fs.FileMode) error {
	r := m.route(name)
	if err := r.enter(OpMkdir); err != nil {
		return err
	}
	defer r.leave()
	return OpMkdir.wrap(name, r.disk.mkdir(r.rel, perm))
}

// Rename implements disk.FS. Between two disks it fails with EXDEV.
func (m *FS) Rename(from, to string) error {
	if err := rename(m.route(from), m.route(to)); err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

func rename(from, to route) error {
	switch err := from.hook(OpRename); {
	case err != nil:
		return err
	case to.name == "":
		return syscall.ENOENT
	case from.disk != to.disk:
		return syscall.EXDEV
	}
	from.disk.mu.Lock()
	defer from.leave()
	return from.disk.rename(from.rel, to.rel)
}

// Remove implements disk.FS.
func (m *FS) Remove(name string) error {
	r := m.route(name)
	if err := r.enter(OpRemove); err != nil {
		return err
	}
	defer r.leave()
	return OpRemove.wrap(name, r.disk.remove(r.rel))
}

// SyncDir implements disk.FS.
func (m *FS) SyncDir(name string) error {
	r := m.route(name)
	if err := r.enter(OpSyncDir); err != nil {
		return err
	}
	defer r.leave()
	folder, err := r.disk.findFolder(r.rel)
	if err != nil {
		return OpOpen.wrap(name, err)
	}
	r.disk.sync(folder)
	return nil
}

// Lock implements disk.FS.
func (m *FS) Lock(name string) (io.Closer, error) {
	r := m.route(name)
	if err := r.enter(OpLock); err != nil {
		return nil, err
	}
	defer r.leave()
	f, err := r.open(os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, OpLock.wrap(name, err)
	}
	if f.node.locked {
		f.close()
		return nil, &fs.PathError{Op: "lock", Path: name, Err: disk.ErrLocked}
	}
	f.node.locked, f.holdsLock = true, true
	return f, nil
}

// Usage implements disk.FS.
func (m *FS) Usage(name string) (disk.Usage, error) {
	r := m.route(name)
	if err := r.enter(OpUsage); err != nil {
		return disk.Usage{}, err
	}
	defer r.leave()
	d := r.disk
	if _, err := d.find(r.rel); err != nil {
		return disk.Usage{}, OpUsage.wrap(name, err)
	}
	return disk.Usage{Bytes: d.bytes, FreeBytes: d.freeBytes(), Inodes: d.inodes, FreeInodes: d.freeInodes()}, nil
}
