package core

import (
	"cmp"
	"io/fs"
	"maps"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/layout"
)

// folders is what a directory holds, besides the copies that its replicas know. A scan
// replaces all of it.
type folders struct {
	// replicas counts the current and future copies, those being made included.
	replicas int
	strays   int
	// homedStrays lists the partitions that have a stray with a home.
	homedStrays []assignment.Key
	// unmatched holds what a scan found, until there is metadata to match it with.
	unmatched []layout.Copy
	// condemned names the copies that may still be current on disk but must never serve
	// again, with the state that each is to get. The scan after an outage finishes them.
	condemned map[assignment.Key]sentence
	// homeless lists the replicas whose open copy has no home, as Kafka's have none. They
	// are given one when there is nothing else to do.
	homeless []*Replica

	names
	changes
	unreadables
}

// sentence is what is to become of a condemned copy.
type sentence struct {
	name folderName
	to   layout.State
}

func keyOf(f layout.Copy) assignment.Key {
	return assignment.Key{TopicID: f.TopicID, Index: f.Index}
}

// scanned takes a directory's contents, which replace what was known of them.
func (c *Core) scanned(d *Dir, found []layout.Copy) {
	c.forgetCopies(d)
	d.folders = folders{condemned: d.condemned}
	for _, f := range found {
		switch {
		case f.State == layout.Deleted:
			d.trash = append(d.trash, f)
		case f.Err != nil:
			c.foundUnreadable(d, f)
		case f.State == layout.Stray:
			d.addStray(f)
		default:
			d.foundLive(f)
		}
	}
	// A condemned copy that is neither being cleared away nor unreadable is gone.
	maps.DeleteFunc(d.condemned, func(_ assignment.Key, s sentence) bool { return d.inUse[s.name] == nil && d.unreadable[s.name] == nil })
	if c.tracking() {
		c.matchFolders(d)
	}
}

// foundLive takes a current or future copy that a scan has read.
func (d *Dir) foundLive(f layout.Copy) {
	d.replicas++
	if s, isCondemned := d.condemned[keyOf(f)]; isCondemned && f.State == layout.Current {
		d.condemn(f, s.to, func(error) {})
	} else {
		d.unmatched = append(d.unmatched, f)
	}
}

func (d *Dir) addStray(f layout.Copy) {
	d.strays++
	if len(f.Homes) > 0 {
		d.homedStrays = append(d.homedStrays, keyOf(f))
	}
}

// matchFolders gives each scanned folder to its replica, or sets it aside.
func (c *Core) matchFolders(d *Dir) {
	for _, key := range d.homedStrays {
		if r := c.replicas[key]; r != nil {
			r.copies.FoundStray()
		}
	}
	for _, f := range d.unmatched {
		r := c.replicas[keyOf(f)]
		if r != nil && f.State == layout.Future {
			f.Topic = r.partition.Topic // It may have been cut short, and a new move must wait for this name.
		}
		switch {
		case f.State == layout.Future && copyOf(d, f).Native():
			// A move of ours makes its target current before it reports it, so a future copy
			// of ours is only a duplicate. One of Kafka's may be all that is left.
			d.dispose(f, layout.Deleted)
		case f.State == layout.Future || r == nil || f.Topic != r.partition.Topic || r.hasCopy(d.id):
			d.dispose(f, layout.Stray)
		default:
			r.copies.Found(copyOf(d, f))
			c.touch(r)
		}
	}
	d.unmatched = nil
}

// notCreated takes back a copy that was counted and could not be made. What the layout
// has left of it would otherwise stay as a second copy, since the next try may be elsewhere.
func (d *Dir) notCreated(left layout.Copy, err error) {
	if left.Name == "" || errors.Is(err, fs.ErrExist) {
		d.replicas--
		return
	}
	d.dispose(left, layout.Deleted)
}

// dispose deletes a folder or sets it aside, and keeps trying while the directory serves.
func (d *Dir) dispose(f layout.Copy, to layout.State) {
	if to == layout.Deleted && f.State == layout.Current {
		// A scan would not know that it was deleted, and would set it aside or serve it.
		d.condemn(f, to, func(error) {})
	} else {
		d.clearAway(f, to, func(error) {})
	}
}

// condemn disposes of a current copy, even if its directory goes offline first and
// returns. In that case done gets the directory's error.
func (d *Dir) condemn(f layout.Copy, to layout.State, done func(error)) {
	if d.condemned == nil {
		d.condemned = map[assignment.Key]sentence{}
	}
	d.condemned[keyOf(f)] = sentence{nameOf(f), to}
	d.clearAway(f, to, func(err error) {
		if err == nil {
			delete(d.condemned, keyOf(f))
		}
		done(err)
	})
}

func (d *Dir) clearAway(f layout.Copy, to layout.State, done func(error)) {
	if d.phase != serving {
		done(cmp.Or(d.cause, errLoading))
		return
	}
	d.enqueue(change{kind: clearFolder, folder: f, to: to, done: func(marked layout.Copy, err error) {
		switch {
		case errors.Is(err, fs.ErrNotExist) && d.phase == serving: // Someone else has removed it.
			d.replicas--
			err = nil
		case err == nil:
			d.cleared(marked, to)
		}
		done(err)
	}})
}

// cleared takes note of a folder that has been marked as deleted or set aside.
func (d *Dir) cleared(marked layout.Copy, to layout.State) {
	d.replicas--
	if to == layout.Deleted {
		d.trash = append(d.trash, marked)
	} else {
		d.addStray(marked)
	}
}
