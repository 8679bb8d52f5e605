package core

import (
	"slices"

	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/failure"
)

// folderName is what successive replicas, even of different topic IDs, share.
type folderName struct {
	topic     string
	partition int32
}

func nameOf(f layout.Copy) folderName { return folderName{f.Topic, f.Index} }

func (r *replica) name() folderName { return folderName{r.partition.Topic, r.partition.Index} }

// names keeps a newcomer out of a folder while its predecessor may still touch it:
// by a change that is queued or being retried, or by an operation of the host's
// that has not returned.
type names struct {
	inUse  map[folderName]*nameUse
	ending []ending
}

type nameUse struct {
	changes, handles int
	err              error // of a change that keeps failing
	waiting          []*replica
}

// ending is a closed handle with operations in progress.
type ending struct {
	name   folderName
	handle *failure.Handle
}

func (n *names) use(name folderName) *nameUse {
	if n.inUse == nil {
		n.inUse = map[folderName]*nameUse{}
	}
	if n.inUse[name] == nil {
		n.inUse[name] = &nameUse{}
	}
	return n.inUse[name]
}

// await has a replica reconciled when the name's use changes.
func (u *nameUse) await(r *replica) {
	if !slices.Contains(u.waiting, r) {
		u.waiting = append(u.waiting, r)
	}
}

// useChanged wakes those who wait for a name, and frees it if it is unused.
func (c *Core) useChanged(d *dir, name folderName) {
	u := d.inUse[name]
	for _, r := range u.waiting {
		c.touch(r)
	}
	if u.waiting = nil; u.changes == 0 && u.handles == 0 {
		delete(d.inUse, name)
	}
}

// endHandle closes a replica's open copy, and holds its name until it has drained.
func (c *Core) endHandle(r *replica, cause error) {
	handle := r.open.Handle
	handle.Close(cause)
	// A directory that is down drains as a whole before it returns.
	if d := c.servingDir(r.open.DirID); d != nil && !handle.Idle() {
		d.use(r.name()).handles++
		d.ending = append(d.ending, ending{r.name(), handle})
	}
}

func (c *Core) tendEndings(d *dir) {
	d.ending = slices.DeleteFunc(d.ending, func(e ending) bool {
		if !e.handle.Idle() {
			c.polling = true
			return false
		}
		d.inUse[e.name].handles--
		c.useChanged(d, e.name)
		return true
	})
}
