package core

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/errcode"
)

// maxReconciled bounds a step, so that a heartbeat never waits for many replicas.
const maxReconciled = 1024

// replicaSet holds the replicas that the metadata gives this broker.
type replicaSet struct {
	replicas map[assignment.Key]*replica
	all      []*replica // in an order that does not depend on the map's
	dirty    []*replica
	parked   []*replica // waiting for a retry
	draining []*replica // waiting for a handle's operations to end
	givingUp int
	// exposed holds, for each offline directory, the replicas led from it.
	exposed map[dirid.ID]map[*replica]bool
	watched []dirid.ID // the directories for which the watchdog is armed
}

type replica struct {
	assignment.Replica
	folders   []folder              // parallel to Copies
	partition *assignment.Partition // the view's
	index     int                   // in all, or -1 once removed

	open *Copy
	// told is the partition epoch that the host last heard of, or -1.
	told        int32
	toldOffline bool
	known       bool // the host has heard of the replica

	wait     error // why it does not serve
	move     *Move
	changing bool // its folder is being made or claimed
	// unsettled means that a report of another directory may still land, until
	// the controller accepts a later one.
	unsettled bool

	givingUp   bool
	exposedOn  dirid.ID
	exposedAt  int32 // leader epoch
	handedOver bool

	dirty, parked, draining bool
}

// folder is where one of a replica's copies lies.
type folder struct {
	name  string
	dir   *dir
	fresh bool // made by this process and not opened yet
}

// addFolder returns the copy to add with the folder.
func (r *replica) addFolder(d *dir, f layout.Copy) assignment.Copy {
	r.folders = append(r.folders, folder{name: f.Name, dir: d})
	return assignment.Copy{Dir: d.id, Homes: f.Homes}
}

// placed is a copy as its directory's layout knows it.
type placed struct {
	layout.Copy
	dir *dir
}

func (r *replica) placed(i int) placed {
	p := r.partition
	return placed{layout.Copy{
		Topic: p.Topic, Index: p.Index, TopicID: p.TopicID, Name: r.folders[i].name, Homes: r.Copies[i].Homes,
	}, r.folders[i].dir}
}

func (r *replica) placedIn(id dirid.ID) placed {
	return r.placed(slices.IndexFunc(r.Copies, func(c assignment.Copy) bool { return c.Dir == id }))
}

func (r *replica) folderIn(id dirid.ID) *folder {
	for i := range r.folders {
		if r.Copies[i].Dir == id {
			return &r.folders[i]
		}
	}
	return nil
}

// takeFolders removes the folders that match, and returns them.
func (r *replica) takeFolders(match func(folder) bool) (taken []placed) {
	for i := len(r.folders) - 1; i >= 0; i-- {
		if match(r.folders[i]) {
			taken = append(taken, r.placed(i))
			r.folders, r.Copies = slices.Delete(r.folders, i, i+1), slices.Delete(r.Copies, i, i+1)
		}
	}
	return taken
}

func everyFolder(folder) bool { return true }

// Busy reports whether replicas are waiting to be reconciled.
func (c *Core) Busy() bool { return len(c.dirty) > 0 }

func (c *Core) touch(r *replica) {
	if !r.dirty && r.index >= 0 {
		r.dirty, c.dirty = true, append(c.dirty, r)
	}
}

func (c *Core) touchAll() {
	for _, r := range c.all {
		c.touch(r)
	}
}

// park has a replica reconciled again at the next probe.
func (c *Core) park(r *replica) {
	if !r.parked {
		r.parked, c.parked = true, append(c.parked, r)
	}
}

func (c *Core) retryReplicas() {
	for _, r := range c.parked {
		r.parked = false
		c.touch(r)
	}
	c.parked = reset(c.parked)
}

// awaitDrain has a replica reconciled again shortly.
func (c *Core) awaitDrain(r *replica) {
	if c.polling = true; !r.draining {
		r.draining, c.draining = true, append(c.draining, r)
	}
}

func (c *Core) reconcile() {
	if !c.Busy() {
		for _, r := range c.draining {
			r.draining = false
			c.touch(r)
		}
		c.draining = reset(c.draining)
	}
	n := min(len(c.dirty), maxReconciled)
	batch := c.dirty[:n:n]
	c.dirty = c.dirty[n:]
	for i, r := range batch {
		if events := &c.out.Events; len(*events) == maxKept/8 && cap(*events) < n-i {
			*events = slices.Grow(*events, n-i) // a burst: once, and not by doubling
		}
		if r.dirty = false; r.index >= 0 {
			c.reconcileReplica(r)
		}
	}
	clear(batch)
	c.polling = c.polling || len(c.draining) > 0
}

// loadReplicas starts from the first metadata that shows this registration.
// Earlier states say nothing about the disks: a replica that they lack may
// have come back.
func (c *Core) loadReplicas() {
	c.replicas, c.exposed = map[assignment.Key]*replica{}, map[dirid.ID]map[*replica]bool{}
	for _, p := range c.view.Partitions() {
		if _, member := p.Dir(c.disks.Broker); member {
			c.addReplica(c.view.Shared(p.Key))
		}
	}
	for _, d := range c.dirs {
		c.sortFolders(d)
	}
}

func (c *Core) addReplica(p *assignment.Partition) *replica {
	r := &replica{partition: p, index: len(c.all), told: -1}
	c.replicas[p.Key], c.all = r, append(c.all, r)
	c.touch(r)
	return r
}

var errRemoved = errors.Wrap(errcode.NotLeaderOrFollower, "the replica was removed from this node")

func (c *Core) partitionChanged(key assignment.Key) {
	p := c.view.Shared(key)
	member := p != nil && slices.Contains(p.Replicas, c.disks.Broker)
	switch r := c.replicas[key]; {
	case member && r == nil:
		c.addReplica(p).New = true
	case member:
		r.partition = p
		c.touch(r)
	case r != nil:
		open := r.open
		c.removeReplica(r, errRemoved)
		if r.known {
			c.emit(Event{Kind: Removed, Partition: *r.partition, Copy: open})
		}
		for _, f := range r.takeFolders(everyFolder) {
			c.discard(f.dir, f.Copy, layout.Deleted)
		}
	}
}

func (c *Core) removeReplica(r *replica, cause error) {
	if r.open != nil {
		c.endHandle(r, cause)
	}
	c.endMove(r, cause)
	c.queue.Drop(r.partition.Key)
	c.setGivingUp(r, false)
	delete(c.exposed[r.exposedOn], r)
	delete(c.replicas, r.partition.Key)
	last := len(c.all) - 1
	c.all[r.index], c.all[last].index = c.all[last], r.index
	c.all[last], c.all = nil, c.all[:last]
	r.index = -1
}

// forgetReplicas closes every replica and leaves its folders to be sorted again.
func (c *Core) forgetReplicas(cause error) {
	for _, r := range slices.Clone(c.all) {
		c.closeCopy(r, cause)
		c.removeReplica(r, cause)
		for _, f := range r.takeFolders(everyFolder) {
			f.dir.unsorted = append(f.dir.unsorted, f.Copy)
		}
	}
	for _, d := range c.dirs {
		if d.phase != serving {
			d.unsorted = nil
		}
	}
	c.current, c.dirty = false, nil
}

// forgetCopies drops what is known of a directory's contents.
func (c *Core) forgetCopies(d *dir) {
	for _, r := range c.all {
		r.takeFolders(func(f folder) bool { return f.dir == d })
	}
}

func (c *Core) setGivingUp(r *replica, givingUp bool) {
	if r.givingUp {
		c.givingUp--
	}
	if r.givingUp = givingUp; givingUp {
		c.givingUp++
	}
}
