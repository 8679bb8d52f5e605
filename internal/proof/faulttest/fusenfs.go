//go:build linux

package faulttest

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// nfsState is what an NFS client knows about open files, by node ID.
type nfsState struct {
	on    atomic.Bool
	mu    sync.Mutex
	opens map[uint64]int
	aside map[uint64]entry
}

type entry struct {
	folder uint64
	name   string
}

// renameAside hides the file at e, which is about to be deleted, if it is open.
func (f *faultyFS) renameAside(e entry) (moved bool, status fuse.Status) {
	in := fuse.InHeader{NodeId: e.folder}
	var found fuse.EntryOut
	if !f.nfs.on.Load() || !f.RawFileSystem.Lookup(nil, &in, e.name, &found).Ok() {
		return false, fuse.OK
	}
	defer f.Forget(found.NodeId, 1)
	f.nfs.mu.Lock()
	defer f.nfs.mu.Unlock()
	if _, ok := f.nfs.aside[found.NodeId]; ok {
		return false, fuse.EBUSY
	}
	if f.nfs.opens[found.NodeId] == 0 {
		return false, fuse.OK
	}
	hidden := fmt.Sprintf(".nfs%024x", found.NodeId)
	status = f.RawFileSystem.Rename(nil, &fuse.RenameIn{InHeader: in, Newdir: e.folder}, e.name, hidden)
	if status.Ok() {
		f.nfs.aside[found.NodeId] = entry{e.folder, hidden}
	}
	return status.Ok(), status
}

// countOpen deletes a hidden file once nothing has it open.
func (f *faultyFS) countOpen(node uint64, delta int) {
	f.nfs.mu.Lock()
	defer f.nfs.mu.Unlock()
	f.nfs.opens[node] += delta
	if f.nfs.opens[node] > 0 {
		return
	}
	delete(f.nfs.opens, node)
	if e, ok := f.nfs.aside[node]; ok {
		delete(f.nfs.aside, node)
		f.RawFileSystem.Unlink(nil, &fuse.InHeader{NodeId: e.folder}, e.name)
	}
}
