package core

import (
	"slices"

	"github.com/logdirs/logdirs/disk/layout"
)

// folderName is what the folders of one partition share, and also those of a topic that
// was deleted and created again.
type folderName struct {
	topic     string
	partition int32
}

func nameOf(f layout.Copy) folderName { return folderName{f.Topic, f.Index} }

// names keeps a new copy out of a folder while a change to the copy before it is queued or
// being retried.
type names struct {
	// inUse has an entry exactly for the names with such a change.
	inUse map[folderName]*nameUse
}

type nameUse struct {
	changes int
	// err is the error of a change that keeps failing.
	err error
	// waiting lists the replicas to reconcile when either of the above changes.
	waiting []*Replica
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
	if u.changes == 0 {
		delete(d.inUse, name)
	}
}
