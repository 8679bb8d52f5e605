package memdisk

import "io/fs"

// node is a file or a folder, as it is now. A simulated cluster has millions,
// so what few of them need at a time is kept in tables of the [Disk].
type node struct {
	content *content // never nil
	*folder          // nil for a file
	opens   int32
	perm    uint16
	linked  bool // a folder holds it
	locked  bool
}

func newFile(perm fs.FileMode) *node { return &node{content: noContent, perm: uint16(perm.Perm())} }

func newFolder(perm fs.FileMode) *node {
	return &node{content: noContent, folder: &folder{}, perm: uint16(perm.Perm())}
}

func (n *node) isFolder() bool { return n.folder != nil }
func (n *node) size() int64    { return int64(len(n.content.data)) }

// moveTo notes which folder holds n: none, once it is removed.
func (n *node) moveTo(parent *node) {
	n.linked = parent != nil
	if n.isFolder() {
		n.parent = parent
	}
}

func (n *node) within(folder *node) bool {
	for n != nil && n != folder {
		n = n.parent
	}
	return n != nil
}

// walk visits everything below n, in order of name. visit may remove the node
// that it is given.
func (n *node) walk(visit func(parent, child *node)) {
	if !n.isFolder() {
		return
	}
	for _, e := range n.list() {
		visit(n, e.node)
		e.node.walk(visit)
	}
}
