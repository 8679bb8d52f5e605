package core

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// maxReconciled bounds a step, so that a heartbeat never waits for many replicas.
const maxReconciled = 1024

// replicaSet holds the replicas that the metadata gives this broker.
type replicaSet struct {
	// replicas is nil unless the view shows this process's registration.
	replicas map[assignment.Key]*Replica
	// all has the same replicas, in an order that does not depend on the map's.
	all []*Replica
	// touched lists those that are to be reconciled.
	touched []*Replica
	// resting lists those that are to be reconciled at the next probe.
	resting []*Replica
	// pausing lists the moves that wait for the host's writes to return.
	pausing []*Move
	// stuck is above zero if [Core.findStuck] has replicas to look at again.
	stuck int
	// givingUp holds the replicas that are to be given up, until the metadata shows it.
	// The broker does not ask to be unfenced while there are any.
	givingUp map[*Replica]struct{}
}

// tracking reports whether the replicas follow the metadata.
func (s *replicaSet) tracking() bool { return s.replicas != nil }

// Busy reports whether replicas are waiting to be reconciled.
func (s *replicaSet) Busy() bool { return len(s.touched) > 0 }

// touch has a replica reconciled.
func (s *replicaSet) touch(r *Replica) {
	if !r.touched && r.service != removed {
		r.touched, s.touched = true, append(s.touched, r)
	}
}

func (s *replicaSet) touchAll() {
	for _, r := range s.all {
		s.touch(r)
	}
}

// rest keeps a replica from changing folders until the next probe.
func (s *replicaSet) rest(r *Replica) {
	r.work, s.resting = resting, append(s.resting, r)
}

func (s *replicaSet) retryReplicas() {
	for _, r := range s.resting {
		if r.work == resting {
			r.work = idle
		}
		s.touch(r)
	}
	s.resting = reset(s.resting)
}

// reconcile brings a batch of the touched replicas up to date.
func (c *Core) reconcile() {
	if !c.Busy() {
		// Reconciling a replica may ask for another step, so doing it at each would never rest.
		c.pausing = slices.DeleteFunc(c.pausing, func(m *Move) bool {
			over := m.replica.move != m || m.phase != pausing || m.From.handle.Idle()
			if over {
				c.touch(m.replica)
			}
			return over
		})
	}
	n := min(len(c.touched), maxReconciled)
	batch := c.touched[:n:n]
	c.touched = c.touched[n:]
	for _, r := range batch {
		r.touched = false
		if r.service != removed {
			c.reconcileReplica(r)
		}
	}
	clear(batch)
	c.polling = c.polling || len(c.pausing) > 0
}

// loadReplicas starts from the first metadata that shows this registration.
// Earlier states say nothing about the disks: a replica that they lack may
// have come back.
func (c *Core) loadReplicas() {
	c.replicas, c.givingUp = map[assignment.Key]*Replica{}, map[*Replica]struct{}{}
	for _, p := range c.view.Partitions() {
		if slices.Contains(p.Replicas, c.cfg.Self.BrokerID) {
			c.addReplica(c.view.Shared(p.Key), assignment.Replica{})
		}
	}
	for _, d := range c.dirs {
		c.matchFolders(d)
	}
	if c.acted == (heartbeat.Mark{}) && len(c.all) > 0 {
		c.act() // Whoever had the directories before has acted, and kept no journal.
	}
}

func (c *Core) addReplica(p *assignment.Partition, copies assignment.Replica) {
	r := &Replica{copies: copies, partition: p, index: int32(len(c.all))}
	c.replicas[p.Key], c.all = r, append(c.all, r)
	c.touch(r)
}

var errRemoved = errors.Wrap(errcode.NotLeaderOrFollower, "the replica was removed from this node")

func (c *Core) partitionChanged(key assignment.Key) {
	p := c.view.Shared(key)
	member := p != nil && slices.Contains(p.Replicas, c.cfg.Self.BrokerID)
	switch r := c.replicas[key]; {
	case member && r == nil:
		c.addReplica(p, assignment.NewReplica())
	case member:
		r.partition = p
		c.touch(r)
	case r != nil:
		announced := r.service != unannounced
		c.removeReplica(r, errRemoved)
		if announced {
			c.cfg.Host.Removed(r.partition)
		}
		// This process has seen the replica leave, so its folders may be deleted.
		c.act()
		for _, f := range c.takeCopies(r, anyDir) {
			f.dir.dispose(f.Copy, layout.Deleted)
			if c.byName[heldName{f.dir.path, r.name()}] != nil {
				f.dir.journal.outdated = true
			}
		}
	}
}

func (c *Core) removeReplica(r *Replica, cause error) {
	if r.open != nil {
		c.endCopy(r.open, r.name(), cause)
	}
	c.endMove(r, cause)
	c.queue.Drop(r.partition.Key)
	c.leadsOffline.forget(r)
	delete(c.givingUp, r)
	delete(c.replicas, r.partition.Key)
	last := len(c.all) - 1
	c.all[r.index], c.all[last].index = c.all[last], r.index
	c.all[last], c.all = nil, c.all[:last]
	r.service, r.open = removed, nil
}

// forgetReplicas closes every replica. Their folders are matched with the metadata again
// when that shows this process's registration.
func (c *Core) forgetReplicas(cause error) {
	for _, r := range slices.Clone(c.all) {
		c.closeCopy(r, cause)
		c.removeReplica(r, cause)
		for _, f := range c.takeCopies(r, anyDir) {
			if f.dir.phase == serving {
				f.dir.unmatched = append(f.dir.unmatched, f.Copy)
			}
		}
	}
	c.replicas, c.touched = nil, nil
	// What the last process left clean may have been written to since.
	c.predecessor = dirid.ID{}
}

// forgetCopies drops what is known of a directory's contents.
func (c *Core) forgetCopies(d *Dir) {
	for _, r := range c.all {
		if r.hasCopy(d.id) {
			c.takeCopies(r, only(d))
		}
	}
}
