package memdisk

import "slices"

// Clone returns an independent copy with the same capacity, on which the same
// changes are unsynced. It has no hook, open file or lock.
func (d *Disk) Clone() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := cloner{map[*node]*node{}, map[*change]*change{}}
	twin := NewDisk()
	twin.SillyRename, twin.bytes, twin.inodes, twin.seq = d.SillyRename, d.bytes, d.inodes, d.seq
	twin.root, twin.lastFolderMove = c.node(d.root), c.change(d.lastFolderMove)
	twin.restart()
	return twin
}

// cloner maps originals to their copies.
type cloner struct {
	nodes   map[*node]*node
	changes map[*change]*change
}

func (c cloner) node(n *node) *node {
	if n == nil || c.nodes[n] != nil {
		return c.nodes[n]
	}
	twin := &node{mode: n.mode, data: slices.Clone(n.data), writes: slices.Clone(n.writes), undone: slices.Clone(n.undone)}
	c.nodes[n] = twin
	if n.isFolder() {
		twin.entries = make(map[string]*node, len(n.entries))
	}
	for name, child := range n.entries {
		twin.entries[name] = c.node(child)
	}
	twin.linkedBy, twin.changes = c.change(n.linkedBy), c.list(n.changes)
	return twin
}

func (c cloner) change(ch *change) *change {
	if !ch.pending() || c.changes[ch] != nil {
		return c.changes[ch]
	}
	twin := &change{seq: ch.seq}
	c.changes[ch] = twin
	twin.from, twin.to, twin.needs = c.place(ch.from), c.place(ch.to), c.list(ch.needs)
	return twin
}

func (c cloner) list(changes []*change) []*change {
	var twins []*change
	for _, ch := range changes {
		twins = append(twins, c.change(ch))
	}
	return twins
}

func (c cloner) place(p place) place { return place{c.node(p.parent), p.name, c.node(p.node)} }
