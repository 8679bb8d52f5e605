package sim

import (
	"path"
	"path/filepath"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/replication"
)

// obstacle returns what would keep a write from being acknowledged now, or nothing. It follows
// the write's path through the disks and links as they are, not as anybody believes them to be.
func (c *Cluster) obstacle(p *watchedPartition) Cause {
	if p.truth.deleted {
		return ""
	}
	leader := c.replica(p.truth.Leader, p.truth.Key)
	if leader == nil {
		return c.whyNoCopy(p.truth.Leader)
	}
	if cause := leader.storageObstacle(); cause != "" {
		return cause
	}
	if err := leader.log.Leads(replication.NoEpoch); err != nil {
		return causeOf(err)
	}
	// The leader waits for the ISR that it knows of, which may be outdated.
	view := p.views[p.truth.Leader]
	if !replication.Writable(&view) {
		return NotEnoughReplicas
	}
	for _, id := range view.ISR {
		if id != p.truth.Leader && (p.views[id].LeaderEpoch != view.LeaderEpoch || !c.replica(id, view.Key).canFollow(leader)) {
			return FollowerStuck
		}
	}
	return ""
}

// whyNoCopy says why a write finds no open copy at the broker that it is sent to.
func (c *Cluster) whyNoCopy(broker int32) Cause {
	switch {
	case broker == assignment.NoLeader:
		return NoLeader
	case !c.machine(broker).running():
		return BrokerDown
	}
	return NotLeader
}

// canFollow reports false on a nil receiver, which is what a broker without the copy has.
func (r *replica) canFollow(leader *replica) bool {
	if r == nil {
		return false
	}
	own, theirs := &r.process.machine.link, &leader.process.machine.link
	state, _ := r.log.State()
	return state == replication.Ready && (own.dropped|own.muted|own.held|theirs.dropped)&fetches == 0 &&
		max(own.loss, theirs.loss) < 100 && r.storageObstacle() == ""
}

// storageObstacle returns what would keep a record from being stored in the copy, or nothing.
func (r *replica) storageObstacle() Cause {
	if cause := causeOf(r.refusal()); cause != "" {
		return cause
	}
	s := r.process.machine.slotAt(r.folder)
	if s == nil || !s.mounted {
		return StorageError
	}
	switch d := s.disk; {
	case r.working > 0, d.hang == hangAll, d.hang == hangWrites:
		return DiskHung
	case d.dead, d.readOnly, d.deadSyncs && r.process.durability() == replication.Synced,
		!exists(d.mem.Root(), "/"+path.Base(filepath.ToSlash(r.folder))):
		return StorageError
	case d.full:
		return DiskFull
	}
	return ""
}

// refusal returns the error with which this library's broker would turn an append away.
// Any other broker's shows only in that it closes the log.
func (r *replica) refusal() error {
	if r.open == nil {
		return nil
	}
	if err := r.open.Err(); err != nil {
		return err
	}
	for _, dir := range r.process.core.Dirs() {
		if dir.Path() == r.open.Dir {
			if state, _ := dir.State(); state == failure.Full {
				return failure.ErrFull
			}
		}
	}
	return nil
}
