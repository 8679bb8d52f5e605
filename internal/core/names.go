package core

import (
	"slices"

	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/failure"
)

// folderName is what the folders of one partition share, and also those of a topic that
// was deleted and created again.
type folderName struct {
	topic     string
	partition int32
}

func nameOf(f layout.Copy) folderName { return folderName{f.Topic, f.Index} }

// names keeps a new copy out of a folder while the copy before it may still touch that:
// by a change that is queued or being retried, or by an operation of the host's that has
// not returned.
type names struct {
	// inUse has an entry exactly for the names with a change or an ending handle.
	inUse  map[folderName]*nameUse
	ending []ending
}

type nameUse struct {
	changes, handles int
	// err is the error of a change that keeps failing.
	err error
	// waiting lists the replicas to reconcile when any of the above changes.
	waiting []*Replica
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

func (u *nameUse) await(r *Replica) {
	if !slices.Contains(u.waiting, r) {
		u.waiting = append(u.waiting, r)
	}
}

// useChanged wakes the replicas that wait for a name, and frees it if it is unused.
func (c *Core) useChanged(d *Dir, name folderName) {
	u := d.inUse[name]
	for _, r := range u.waiting {
		c.touch(r)
	}
	u.waiting = nil
	if u.changes == 0 && u.handles == 0 {
		delete(d.inUse, name)
	}
}

// endHandle closes the handle of a replica's open copy, and holds the folder's name until
// the host's operations on it have returned.
func (c *Core) endHandle(r *Replica, cause error) {
	handle := r.open.handle
	r.open.close(cause)
	// A directory that is down waits for all its I/O before it returns.
	if d := c.servingDir(r.open.DirID); d != nil && !handle.Idle() {
		d.use(r.name()).handles++
		d.ending = append(d.ending, ending{r.name(), handle})
	}
}

func (c *Core) tendEndings(d *Dir) {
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
