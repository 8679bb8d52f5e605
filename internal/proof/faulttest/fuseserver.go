//go:build linux

package faulttest

import (
	"slices"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/pkg/errors"
)

// faultyFS runs in the keeper. It wraps go-fuse's loopback filesystem at the
// protocol's level.
type faultyFS struct {
	fuse.RawFileSystem

	mu      sync.Mutex
	faults  []order
	healed  chan struct{}
	written map[uint64]bool // by file handle

	nfs nfsState
}

func newFaultyFS() *faultyFS {
	return &faultyFS{
		healed:  make(chan struct{}),
		written: map[uint64]bool{},
		nfs:     nfsState{opens: map[uint64]int{}, aside: map[uint64]entry{}},
	}
}

func (f *faultyFS) mount(s site) error {
	root, err := fs.NewLoopbackRoot(s.store())
	if err != nil {
		return errors.WithStack(err)
	}
	var never time.Duration
	options := &fs.Options{EntryTimeout: &never, AttrTimeout: &never, MountOptions: fuse.MountOptions{
		FsName:               "faulttest",
		DirectMountStrict:    true,
		DisableXAttrs:        true,
		DisabledCapabilities: fuse.CAP_PASSTHROUGH,
		ExtraCapabilities:    fuse.CAP_DIRECT_IO_ALLOW_MMAP,
	}}
	f.RawFileSystem = fs.NewNodeFS(root, options)
	server, err := fuse.NewServer(f, s.home(), &options.MountOptions)
	if err != nil {
		return errors.Wrap(err, "mount FUSE")
	}
	go server.Serve()
	return errors.WithStack(server.WaitMount())
}

func (f *faultyFS) apply(o order) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case o.Heal:
		close(f.healed)
		f.faults, f.healed = nil, make(chan struct{})
	case o.SillyRename:
		f.nfs.on.Store(true)
	default:
		f.faults = slices.DeleteFunc(f.faults, func(old order) bool { return o.Delay > 0 && old.Delay > 0 && old.Ops == o.Ops })
		f.faults = append(f.faults, o)
	}
}

// unless runs an operation after any delay, unless it is to fail. A delay
// ignores the kernel's interrupts, as a hung disk does.
func (f *faultyFS) unless(op Ops, run func() fuse.Status) fuse.Status {
	var delay time.Duration
	status := fuse.OK
	f.mu.Lock()
	f.faults = slices.DeleteFunc(f.faults, func(o order) (spent bool) {
		if o.Ops&op == 0 {
			return false
		}
		delay = max(delay, o.Delay)
		if o.Errno == 0 || !status.Ok() {
			return false
		}
		status = fuse.Status(o.Errno)
		return o.Once
	})
	healed := f.healed
	f.mu.Unlock()

	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-healed:
		}
	}
	if !status.Ok() {
		return status
	}
	return run()
}

type cancel = <-chan struct{}

func (f *faultyFS) Lookup(c cancel, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	return f.unless(Lookup, func() fuse.Status { return f.RawFileSystem.Lookup(c, in, name, out) })
}

func (f *faultyFS) GetAttr(c cancel, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	return f.unless(Lookup, func() fuse.Status { return f.RawFileSystem.GetAttr(c, in, out) })
}

func (f *faultyFS) StatFs(c cancel, in *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	return f.unless(Lookup, func() fuse.Status { return f.RawFileSystem.StatFs(c, in, out) })
}

func (f *faultyFS) OpenDir(c cancel, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return f.unless(Open, func() fuse.Status { return f.RawFileSystem.OpenDir(c, in, out) })
}

func (f *faultyFS) Open(c cancel, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	status := f.unless(Open, func() fuse.Status { return f.RawFileSystem.Open(c, in, out) })
	return f.opened(status, in.NodeId, out)
}

func (f *faultyFS) Create(c cancel, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	status := f.unless(Create, func() fuse.Status { return f.RawFileSystem.Create(c, in, name, out) })
	return f.opened(status, out.NodeId, &out.OpenOut)
}

func (f *faultyFS) opened(status fuse.Status, node uint64, out *fuse.OpenOut) fuse.Status {
	if status.Ok() {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
		f.countOpen(node, +1)
	}
	return status
}

func (f *faultyFS) Mkdir(c cancel, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return f.unless(Create, func() fuse.Status { return f.RawFileSystem.Mkdir(c, in, name, out) })
}

func (f *faultyFS) Read(c cancel, in *fuse.ReadIn, buf []byte) (result fuse.ReadResult, status fuse.Status) {
	status = f.unless(Read, func() fuse.Status {
		result, status = f.RawFileSystem.Read(c, in, buf)
		return status
	})
	return result, status
}

func (f *faultyFS) Write(c cancel, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	return f.Writev(c, in, [][]byte{data})
}

func (f *faultyFS) Writev(c cancel, in *fuse.WriteIn, data [][]byte) (n uint32, status fuse.Status) {
	f.mu.Lock()
	f.written[in.Fh] = true
	f.mu.Unlock()
	status = f.unless(Write, func() fuse.Status {
		n, status = f.RawFileSystem.Writev(c, in, data)
		return status
	})
	return n, status
}

func (f *faultyFS) SetAttr(c cancel, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	return f.unless(Write, func() fuse.Status { return f.RawFileSystem.SetAttr(c, in, out) })
}

func (f *faultyFS) Fsync(c cancel, in *fuse.FsyncIn) fuse.Status {
	return f.unless(SyncFile, func() fuse.Status { return f.RawFileSystem.Fsync(c, in) })
}

func (f *faultyFS) FsyncDir(c cancel, in *fuse.FsyncIn) fuse.Status {
	return f.unless(SyncDir, func() fuse.Status { return f.RawFileSystem.FsyncDir(c, in) })
}

func (f *faultyFS) Flush(c cancel, in *fuse.FlushIn) fuse.Status {
	var op Ops
	f.mu.Lock()
	if f.written[in.Fh] {
		op = Close
	}
	f.mu.Unlock()
	return f.unless(op, func() fuse.Status { return f.RawFileSystem.Flush(c, in) })
}

func (f *faultyFS) Release(c cancel, in *fuse.ReleaseIn) {
	f.mu.Lock()
	delete(f.written, in.Fh)
	f.mu.Unlock()
	f.countOpen(in.NodeId, -1)
	f.RawFileSystem.Release(c, in)
}

func (f *faultyFS) Rmdir(c cancel, in *fuse.InHeader, name string) fuse.Status {
	return f.unless(Remove, func() fuse.Status { return f.RawFileSystem.Rmdir(c, in, name) })
}

func (f *faultyFS) Unlink(c cancel, in *fuse.InHeader, name string) fuse.Status {
	return f.unless(Remove, func() fuse.Status {
		if moved, status := f.renameAside(entry{in.NodeId, name}); moved || !status.Ok() {
			return status
		}
		return f.RawFileSystem.Unlink(c, in, name)
	})
}

func (f *faultyFS) Rename(c cancel, in *fuse.RenameIn, from, to string) fuse.Status {
	return f.unless(Rename, func() fuse.Status {
		if _, status := f.renameAside(entry{in.Newdir, to}); !status.Ok() {
			return status
		}
		return f.RawFileSystem.Rename(c, in, from, to)
	})
}
