package memdisk

import "fmt"

// renameAside does what an NFS client does in place of deleting an open file,
// and reports whether that applied.
func (d *Disk) renameAside(p place) bool {
	if !d.SillyRename || p.node.opens == 0 || p.node.isFolder() {
		return false
	}
	aside := place{parent: p.parent}
	for i := d.seq; aside.name == "" || p.parent.get(aside.name) != nil; i++ {
		aside.name = fmt.Sprintf(".nfs%024x", i)
	}
	d.record(p, aside, p.node)
	aside.node = p.node
	d.aside[p.node] = aside
	return true
}

func (d *Disk) isAside(n *node) bool { return d.aside[n].node != nil }

// closed tidies up after the last open file of n has gone.
func (d *Disk) closed(n *node) {
	n.content.trim()
	if !d.isAside(n) {
		d.reclaim(n)
		return
	}
	d.unlink(d.aside[n])
	delete(d.aside, n)
}
