package memdisk

import (
	"cmp"
	"slices"
)

// change is an unsynced creation (no from), removal (no to) or rename. It is
// in the log of each folder that it touches.
type change struct {
	seq      uint64
	from, to place // with what they held before
	needs    []*change
}

// record makes a change that leaves n at to, and logs it.
func (d *Disk) record(from, to place, n *node) *change {
	d.seq++
	c := &change{seq: d.seq, from: from, to: to}
	if from.parent != nil {
		delete(from.parent.entries, from.name)
		from.parent.changes = append(from.parent.changes, c)
	}
	if to.node != nil {
		to.node.parent = nil
	}
	n.parent = to.parent
	if to.parent == nil {
		return c
	}
	to.parent.entries[to.name] = n
	if to.parent == from.parent {
		return c
	}
	to.parent.changes = append(to.parent.changes, c)
	if from.parent != nil {
		// A move must not survive into a folder that does not, nor out of
		// order with other moves of folders, which could tie them in a loop.
		for folder := to.parent; folder != nil; folder = folder.parent {
			c.needs = append(c.needs, folder.linkedBy)
		}
		if n.isFolder() {
			c.needs = append(c.needs, d.lastFolderMove)
			d.lastFolderMove = c
		}
	}
	return c
}

func (c *change) pending() bool { return c != nil && c.seq != 0 }

// commit makes c durable, with all that came before it in its folders.
func (c *change) commit() {
	if !c.pending() {
		return
	}
	was := *c
	*c = change{}
	for _, need := range was.needs {
		need.commit()
	}
	for _, folder := range [...]*node{was.from.parent, was.to.parent} {
		for folder != nil && len(folder.changes) > 0 && folder.changes[0].seq <= was.seq {
			first := folder.changes[0]
			folder.changes = folder.changes[1:]
			first.commit()
		}
	}
}

func (n *node) commitChanges() {
	if len(n.changes) > 0 {
		n.changes[len(n.changes)-1].commit()
	}
}

func (c *change) undo() {
	for _, p := range [...]place{c.to, c.from} {
		switch {
		case p.parent == nil:
			continue
		case p.node == nil:
			delete(p.parent.entries, p.name)
		default:
			p.parent.entries[p.name] = p.node
		}
		p.parent.changes = nil
	}
	*c = change{}
}

// Crash cuts the power. For each folder and then each file with n unsynced
// changes, in a fixed order, keep(n) says how many of the first survive. A nil
// keep keeps none. Open files and locks die.
//
// A file's data needs File.Sync, and its name needs SyncDir. Each write and
// rename survives whole or not at all: a rename between two folders survives
// if either keeps or syncs it. keep must not use the disk.
func (d *Disk) Crash(keep func(n int) int) {
	kept := func(n int) int {
		if keep == nil || n == 0 {
			return 0
		}
		return min(max(keep(n), 0), n)
	}
	d.mu.Lock()
	defer d.mu.Unlock()

	var lost []*change
	for _, folder := range d.folders() {
		if k := kept(len(folder.changes)); k > 0 {
			folder.changes[k-1].commit()
		}
		lost = append(lost, folder.changes...)
	}
	slices.SortFunc(lost, func(a, b *change) int { return cmp.Compare(b.seq, a.seq) })
	for _, c := range lost {
		c.undo() // does nothing if it has been committed or undone since
	}
	d.root.walk(func(_, n *node) { n.keepWrites(kept(len(n.writes))) })
	d.restart()
}

// folders lists every folder that exists or that a crash could bring back.
func (d *Disk) folders() []*node {
	all, seen := []*node{d.root}, map[*node]bool{d.root: true}
	add := func(n *node) {
		if n != nil && n.isFolder() && !seen[n] {
			seen[n] = true
			all = append(all, n)
		}
	}
	for i := 0; i < len(all); i++ {
		for _, name := range all[i].names() {
			add(all[i].entries[name])
		}
		for _, c := range all[i].changes {
			add(c.from.node)
			add(c.from.parent)
			add(c.to.parent)
		}
	}
	return all
}

// Release is the death of the process without a loss of power: open files and
// locks die, and what was unsynced stays so.
func (d *Disk) Release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.root.walk(func(_, n *node) {
		if n.silly != "" {
			d.closed(n)
		}
	})
	d.restart()
}

// restart ends every open file and counts what is left.
func (d *Disk) restart() {
	d.epoch++
	d.usedBytes, d.usedInodes, d.root.opens = 0, 1, 0
	d.root.walk(func(parent, n *node) {
		n.parent, n.opens, n.locked, n.silly = parent, 0, false, ""
		d.usedBytes += int64(len(n.data))
		d.usedInodes++
	})
}
