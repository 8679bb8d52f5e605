package memdisk

import (
	"io/fs"
	"maps"
	"slices"
	"time"
)

// node is a file or a folder, as it is now. Its logs say how to get back to
// what is durable, so a sync only has to forget them.
type node struct {
	mode     fs.FileMode
	parent   *node   // nil for the root and once removed
	linkedBy *change // what put it in parent
	opens    int

	entries map[string]*node
	changes []*change

	data   []byte
	writes []write
	undone []byte // what writes overwrote or cut off, end to end
	locked bool
	silly  string // its .nfsXXXX name while that is busy
}

// write is an unsynced write or truncation.
type write struct {
	offset, saved int // where its bytes in undone came from, and how many
	oldSize       int
}

func newFolder(perm fs.FileMode) *node {
	return &node{mode: fs.ModeDir | perm.Perm(), entries: map[string]*node{}}
}

func (n *node) isFolder() bool { return n.entries != nil }

func (n *node) within(folder *node) bool {
	for n != nil && n != folder {
		n = n.parent
	}
	return n != nil
}

func (n *node) names() []string {
	names := slices.AppendSeq(make([]string, 0, len(n.entries)), maps.Keys(n.entries))
	slices.Sort(names)
	return names
}

// walk visits everything below n, in order of name. visit may remove the node
// that it is given.
func (n *node) walk(visit func(parent, child *node)) {
	for _, name := range n.names() {
		child := n.entries[name]
		visit(n, child)
		child.walk(visit)
	}
}

// remember notes how to undo a change to the bytes from start up to end.
func (n *node) remember(start, end int) {
	start, end = min(start, len(n.data)), min(end, len(n.data))
	n.undone = append(n.undone, n.data[start:end]...)
	n.writes = append(n.writes, write{start, end - start, len(n.data)})
}

func (n *node) resize(size int) {
	if size <= len(n.data) {
		n.data = n.data[:size]
		return
	}
	old := len(n.data)
	if size > cap(n.data) {
		// Doubling copies a growing log far less often than append would.
		n.data = append(make([]byte, 0, max(size, 2*old)), n.data...)
	}
	n.data = n.data[:size]
	clear(n.data[old:])
}

// keepWrites undoes all but the first k writes, and makes those durable.
func (n *node) keepWrites(k int) {
	for _, w := range slices.Backward(n.writes[k:]) {
		rest := len(n.undone) - w.saved
		n.resize(w.oldSize)
		copy(n.data[w.offset:], n.undone[rest:])
		n.undone = n.undone[:rest]
	}
	n.writes, n.undone = n.writes[:0], n.undone[:0]
}

// info is a node's fs.FileInfo and fs.DirEntry.
type info struct {
	name string
	size int64
	mode fs.FileMode
}

func (n *node) info(name string) info { return info{name, int64(len(n.data)), n.mode} }

func (i *info) Name() string               { return i.name }
func (i *info) Size() int64                { return i.size }
func (i *info) Mode() fs.FileMode          { return i.mode }
func (i *info) Type() fs.FileMode          { return i.mode.Type() }
func (i *info) IsDir() bool                { return i.mode.IsDir() }
func (i *info) ModTime() time.Time         { return time.Time{} }
func (i *info) Sys() any                   { return nil }
func (i *info) Info() (fs.FileInfo, error) { return i, nil }
