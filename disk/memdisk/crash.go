package memdisk

import (
	"cmp"
	"slices"
	"strings"
)

// change is an unsynced creation (no from), removal (no to) or rename. It is
// in the log of each folder that it touches.
type change struct {
	seq      uint64
	node     *node
	from, to place // with what they held before
	needs    []*change
}

// record makes a change that leaves n at to, and logs it.
func (d *Disk) record(from, to place, n *node) {
	d.seq++
	c := &change{seq: d.seq, node: n, from: from, to: to}
	if from.parent != nil {
		from.parent.unset(from.name)
		d.logs[from.parent] = append(d.logs[from.parent], c)
	}
	if to.node != nil {
		to.node.moveTo(nil)
	}
	n.moveTo(to.parent)
	if to.parent == nil {
		return
	}
	to.parent.set(d.ownName(to.name, n), n)
	if n.isFolder() {
		n.linkedBy = c
	}
	if to.parent == from.parent {
		return
	}
	d.logs[to.parent] = append(d.logs[to.parent], c)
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
}

func (d *Disk) setLog(folder *node, log []*change) {
	if len(log) == 0 {
		delete(d.logs, folder)
		return
	}
	d.logs[folder] = log
}

func (c *change) pending() bool { return c != nil && c.seq != 0 }

// end empties a pending change, so that it keeps nothing alive, and returns
// what it was.
func (c *change) end() change {
	was := *c
	*c = change{}
	if n := was.node; n.isFolder() && n.linkedBy == c {
		n.linkedBy = nil
	}
	return was
}

// commit makes c durable, with all that came before it in its folders.
func (d *Disk) commit(c *change) {
	if !c.pending() {
		return
	}
	was := c.end()
	for _, need := range was.needs {
		d.commit(need)
	}
	for _, folder := range [...]*node{was.from.parent, was.to.parent} {
		for log := d.logs[folder]; len(log) > 0 && log[0].seq <= was.seq; log = d.logs[folder] {
			d.setLog(folder, log[1:])
			d.commit(log[0])
		}
	}
}

// keepChanges makes the first k changes to a folder durable.
func (d *Disk) keepChanges(folder *node, k int) {
	if k > 0 {
		d.commit(d.logs[folder][k-1])
	}
}

// sync makes a file's data or a folder's names durable.
func (d *Disk) sync(n *node) {
	if n.isFolder() {
		d.keepChanges(n, len(d.logs[n]))
		return
	}
	n.content.keepWrites(n.content.unsynced())
}

func (d *Disk) undo(c *change) {
	if !c.pending() {
		return
	}
	was := c.end()
	for _, p := range [...]place{was.to, was.from} {
		switch {
		case p.parent == nil:
			continue
		case p.node == nil:
			p.parent.unset(p.name)
		default:
			p.parent.set(strings.Clone(p.name), p.node)
		}
		delete(d.logs, p.parent)
	}
}

// Crash cuts the power. For each folder and then each file with n unsynced
// changes, in a fixed order, keep(n) says how many of the first survive. A nil
// keep keeps none. Open files and locks die.
//
// A file's data needs File.Sync, and its name needs SyncDir. Each write and
// rename survives whole or not at all: a rename between two folders survives
// if either keeps or syncs it. keep must not use the disk.
func (d *Disk) Crash(keep func(n int) int) { d.crash(keep, false) }

// CrashTorn is like [Disk.Crash], but also tears the first write that a file loses. For one of
// n bytes, keep(n-1) says how many of the first survive. A write over older bytes tears only at
// a multiple of 512 in the file, since a disk writes each sector whole.
func (d *Disk) CrashTorn(keep func(n int) int) { d.crash(keep, true) }

func (d *Disk) crash(keep func(n int) int, tears bool) {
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
		d.keepChanges(folder, kept(len(d.logs[folder])))
		lost = append(lost, d.logs[folder]...)
	}
	slices.SortFunc(lost, func(a, b *change) int { return cmp.Compare(b.seq, a.seq) })
	for _, c := range lost {
		d.undo(c) // does nothing if it has been committed or undone since
	}
	clear(d.logs) // Any that are left belong to folders that are gone.
	d.root.walk(func(_, n *node) {
		whole := kept(n.content.unsynced())
		if tears && whole < n.content.unsynced() {
			n.content.tear(whole, kept)
			whole++
		}
		n.content.keepWrites(whole)
		n.content.dropCache()
	})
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
		for _, e := range all[i].list() {
			add(e.node)
		}
		for _, c := range d.logs[all[i]] {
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
		if d.isAside(n) {
			d.closed(n)
		}
	})
	d.restart()
}

// restart ends every open file and counts what is left.
func (d *Disk) restart() {
	d.epoch++
	d.usedBytes, d.usedInodes, d.root.opens = 0, 1, 0
	clear(d.aside)
	d.root.walk(func(parent, n *node) {
		n.moveTo(parent)
		n.opens, n.locked = 0, false
		d.usedBytes += n.size()
		d.usedInodes++
	})
}
