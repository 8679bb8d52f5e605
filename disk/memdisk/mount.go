package memdisk

import (
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// FS is a machine's mount table. It implements disk.FS.
type FS struct {
	mu      sync.Mutex              // held to replace mounts
	mounts  atomic.Pointer[[]mount] // later ones cover earlier ones
	noHooks bool
}

type mount struct {
	at   string // as clean returns it
	disk *Disk
}

// New returns a machine with an empty root disk of its own.
func New() *FS {
	m := &FS{}
	m.mounts.Store(&[]mount{{disk: NewDisk()}})
	return m
}

// Mount puts d at path, over whatever is there. It creates the mount point.
func (m *FS) Mount(path string, d *Disk) {
	m.mu.Lock()
	defer m.mu.Unlock()
	under := m.route(path)
	under.disk.mu.Lock()
	under.disk.makeMountPoint(under.rel)
	under.leave()
	m.mounts.Store(new(append(slices.Clone(*m.mounts.Load()), mount{clean(path), d})))
}

// Unmount detaches the disk last mounted at path, if any. It is lazy: open
// files go on working, and the path shows the folder underneath.
func (m *FS) Unmount(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	mounts, at := *m.mounts.Load(), clean(path)
	for i := len(mounts) - 1; i > 0; i-- {
		if mounts[i].at == at {
			m.mounts.Store(new(slices.Concat(mounts[:i], mounts[i+1:])))
			return
		}
	}
}

// DiskAt returns the disk that holds path, which need not exist.
func (m *FS) DiskAt(path string) *Disk { return m.route(path).disk }

// target is what an operation is aimed at.
type target struct {
	disk    *Disk
	name    string // as the caller gave it
	noHooks bool
}

// route is a path, resolved to a disk.
type route struct {
	target
	rel string // from the disk's root
}

func (m *FS) route(name string) route {
	mounts, p := *m.mounts.Load(), clean(name)
	for i := len(mounts) - 1; ; i-- {
		at := mounts[i].at
		switch {
		case at == "":
		case at == p:
			p = ""
		case len(p) > len(at) && p[len(at)] == '/' && p[:len(at)] == at:
			p = p[len(at)+1:]
		default:
			continue
		}
		return route{target{mounts[i].disk, name, m.noHooks}, p}
	}
}

// clean returns the shortest form of a path, without its leading slash. It
// allocates nothing for a path that is already short.
func clean(name string) string {
	p := strings.TrimPrefix(name, "/")
	start := 0
	for i := 0; i <= len(p); i++ {
		if i < len(p) && p[i] != '/' && p[i] != '\\' {
			continue
		}
		if part := p[start:i]; part == "" || part == "." || part == ".." || i < len(p) && p[i] == '\\' {
			return path.Clean("/" + strings.ReplaceAll(p, `\`, "/"))[1:]
		}
		start = i + 1
	}
	return p
}

func (t *target) base() string { return path.Base("/" + clean(t.name)) }

func (t *target) hook(op Op) error {
	switch {
	case t.name == "":
		return syscall.ENOENT
	case t.noHooks || t.disk.Hook == nil:
		return nil
	}
	return t.disk.Hook(op, t.name)
}

// enter calls the hook and then locks the disk, unless it returns an error.
func (t *target) enter(op Op) error {
	if err := t.hook(op); err != nil {
		return op.wrap(t.name, err)
	}
	t.disk.mu.Lock()
	return nil
}

func (t *target) leave() { t.disk.mu.Unlock() }
