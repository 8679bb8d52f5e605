package memdisk

// Clone returns an independent copy with the same capacity, on which the same
// changes are unsynced. It has no hook, open file or lock.
func (d *Disk) Clone() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	twin := NewDisk()
	c := cloner{d, twin, map[*node]*node{}, map[*change]*change{}}
	twin.SillyRename, twin.bytes, twin.inodes, twin.seq = d.SillyRename, d.bytes, d.inodes, d.seq
	twin.FailedSyncDrops = d.FailedSyncDrops
	twin.root, twin.lastFolderMove = c.node(d.root), c.change(d.lastFolderMove)
	twin.restart()
	return twin
}

// cloner maps originals to their copies.
type cloner struct {
	from, to *Disk
	nodes    map[*node]*node
	changes  map[*change]*change
}

func (c cloner) node(n *node) *node {
	if n == nil || c.nodes[n] != nil {
		return c.nodes[n]
	}
	twin := &node{content: n.content.clone(), perm: n.perm}
	c.nodes[n] = twin
	if !n.isFolder() {
		return twin
	}
	twin.folder = &folder{}
	for _, e := range n.list() {
		twin.set(e.name, c.node(e.node))
	}
	twin.linkedBy = c.change(n.linkedBy)
	c.to.setLog(twin, c.list(c.from.logs[n]))
	return twin
}

func (c cloner) change(ch *change) *change {
	if !ch.pending() || c.changes[ch] != nil {
		return c.changes[ch]
	}
	twin := &change{seq: ch.seq}
	c.changes[ch] = twin
	twin.node, twin.from, twin.to, twin.needs = c.node(ch.node), c.place(ch.from), c.place(ch.to), c.list(ch.needs)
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
