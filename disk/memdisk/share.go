package memdisk

import "strings"

const (
	maxRecent     = 256 // names or contents that a disk remembers
	maxSharedSize = 128 // bytes in a file worth looking for among them
)

// recent holds the values that a disk has stored lately, so that it can store
// equal ones once. Replica folders hold much the same small files.
type recent[T any] map[string]T

func (r *recent[T]) add(key string, value T) {
	if *r == nil || len(*r) == maxRecent {
		*r = recent[T]{}
	}
	(*r)[key] = value
}

// ownName returns a copy of a name for n, so that the path that it was cut
// from can be freed.
func (d *Disk) ownName(name string, n *node) string {
	if n.isFolder() { // Their names seldom repeat.
		return strings.Clone(name)
	}
	own, ok := d.names[name]
	if !ok {
		own = strings.Clone(name)
		d.names.add(own, own)
	}
	return own
}

// share freezes the content of a small, synced file, or gives it an equal one.
func (d *Disk) share(n *node) {
	c := n.content
	if c.frozen() || c.unsynced()+len(c.undo.unwritten) > 0 || len(c.data) > maxSharedSize {
		return
	}
	if equal, ok := d.contents[string(c.data)]; ok {
		n.content = equal
		return
	}
	c.undo = nil
	d.contents.add(string(c.data), c)
}
