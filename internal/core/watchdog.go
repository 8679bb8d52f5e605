package core

import (
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// handover is one leadership that has to leave an offline directory.
type handover struct {
	from        dirid.ID
	leaderEpoch int32
	// accepted means that the controller has accepted a report of the replica that was
	// queued since this leadership was found.
	accepted bool
}

// leadsOffline holds the replicas that have a handover, by the directory that it is
// from. It has an entry for every directory that has gone offline during the session.
type leadsOffline map[dirid.ID]map[*Replica]struct{}

func (l leadsOffline) watch(id dirid.ID) {
	if l[id] == nil {
		l[id] = map[*Replica]struct{}{}
	}
}

func (l leadsOffline) forget(r *Replica) {
	if r.handover != nil {
		delete(l[r.handover.from], r)
		r.handover = nil
	}
}

// leadsFrom returns the offline directory from which the metadata has a replica leading.
func (c *Core) leadsFrom(r *Replica) (dirid.ID, bool) {
	if r.partition.Leader == c.cfg.Self.BrokerID {
		for _, id := range [...]dirid.ID{r.copies.Dir(), c.recorded(r)} {
			if c.leadsOffline[id] != nil && c.servingDir(id) == nil {
				return id, true
			}
		}
	}
	return dirid.ID{}, false
}

// watchHandover keeps a replica's handover current.
func (c *Core) watchHandover(r *Replica, plan assignment.Plan) {
	from, leads := c.leadsFrom(r)
	if h := r.handover; h != nil && h.from == from && h.leaderEpoch == r.partition.LeaderEpoch {
		return
	}
	c.leadsOffline.forget(r)
	if !leads {
		return
	}
	r.handover = &handover{from: from, leaderEpoch: r.partition.LeaderEpoch}
	c.leadsOffline[from][r] = struct{}{}
	c.monitor.Watchdog.Arm(from, c.now)
	if c.session.Reported(from) && slices.Contains(c.disks.Registered, from) {
		// Kafka ignores a heartbeat that reports all of a broker's directories, and may
		// have elected this replica since.
		c.session.Hurry()
	}
	// The answer to an earlier report says nothing about this leadership.
	c.queue.Drop(r.partition.Key)
	c.report(r, plan)
}

// runWatchdog stops the broker if it has led from an offline directory for too long.
func (c *Core) runWatchdog() {
	if c.Busy() {
		return
	}
	// A directory that has left the registration and leads nothing needs no deadline.
	// Should a late message make it lead again, it gets a new one.
	c.monitor.Watchdog.CancelFunc(func(id dirid.ID) bool {
		return c.tracking() && len(c.leadsOffline[id]) == 0 && !slices.Contains(c.disks.Registered, id)
	})
	if err := c.monitor.Watchdog.Check(c.now, c.unconfirmed); err != nil {
		c.Stop(err)
	}
}

// unconfirmed reports whether the broker leads from an offline directory and no
// reply has confirmed the hand-over.
func (c *Core) unconfirmed(id dirid.ID) bool {
	reported, listed := c.session.Reported(id), slices.Contains(c.disks.Registered, id)
	for r := range c.leadsOffline[id] {
		// A heartbeat evicts only what is recorded on a registered directory. Any other
		// replica needs its own report accepted too.
		if confirmed := reported && (r.handover.accepted || listed && c.recorded(r) == id); !confirmed {
			return true
		}
	}
	return false
}
