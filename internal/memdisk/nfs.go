package memdisk

import "fmt"

// renameAside does what an NFS client does in place of deleting an open file,
// and reports whether that applied.
func (d *Disk) renameAside(p place) bool {
	if !d.SillyRename || p.node.opens == 0 || p.node.isFolder() {
		return false
	}
	for i := d.seq; p.node.silly == ""; i++ {
		if name := fmt.Sprintf(".nfs%024x", i); p.parent.entries[name] == nil {
			p.node.silly = name
		}
	}
	d.record(p, place{parent: p.parent, name: p.node.silly}, p.node)
	return true
}

// closed tidies up after the last open file of n has gone.
func (d *Disk) closed(n *node) {
	if n.silly == "" {
		d.reclaim(n)
		return
	}
	d.unlink(place{n.parent, n.silly, n})
	n.silly = ""
}
