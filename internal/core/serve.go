package core

import (
	"fmt"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/replication"
)

// Why a partition has no open copy, when nothing is wrong.
var (
	ErrUnrecorded = fmt.Errorf("%w (%w)", assignment.Unrecorded, errcode.NotLeaderOrFollower)
	ErrNoReplica  = errors.Wrap(errcode.NotLeaderOrFollower, "this node holds no replica")
)

// errDirOffline is made once, because a failed disk gives it to thousands of replicas.
var errDirOffline error = marked{failure.ErrOffline, assignment.DirOffline}

// serve opens or closes a replica's copy as its plan says.
func (c *Core) serve(r *Replica, plan assignment.Plan) {
	if r.service == open && r.open.Err() != nil {
		if c.servingDir(r.open.DirID) != nil && r.open.has(interrupted) {
			c.countFailure(r)
			if r.open.has(unrepaired) && r.work == idle {
				c.rest(r) // Opened at once, it would most likely fail again.
			}
		}
		c.closeCopy(r, r.open.Err())
	}
	inUse := r.copies.Dir()
	if plan.Serve && r.inDoubt() && (r.service != open || r.open.DirID != inUse) {
		plan = assignment.Plan{Wait: assignment.Unrecorded}
	}
	switch {
	case !plan.Serve && r.service == open && r.move != nil && r.move.phase == reporting:
		return // The source serves reads until the target takes writes.
	case !plan.Serve:
		c.withhold(r, plan.Wait)
		return
	case r.service == open && r.open.DirID != inUse:
		c.closeCopy(r, errMoved)
	}
	if r.service == open || c.openCopy(r) {
		c.admitWrites(r, plan)
	}
}

// admitWrites sets what the open copy refuses.
func (c *Core) admitWrites(r *Replica, plan assignment.Plan) {
	handle := r.open.handle
	switch {
	case r.move != nil && r.move.phase >= pausing:
		handle.Refuse(failure.Reclaim, errMoving)
	case !plan.Write || r.inDoubt():
		handle.Refuse(failure.Write, ErrUnrecorded)
	default:
		// An eligible replica is elected as if it had every record, so a leader below its
		// minimum takes none, whatever the host would do.
		var refusal error
		if r.partition.Leader == c.cfg.Self.BrokerID && !replication.Writable(r.partition) {
			refusal = replication.ErrNotEnoughReplicas
		}
		handle.Refuse(failure.Write, refusal)
		if len(r.copies.Copies()) > 1 && c.recorded(r) == r.open.DirID {
			// From the first write on, every other copy is outdated. The journal must say which one stays.
			c.act()
			for _, f := range c.takeCopies(r, func(d *Dir) bool { return d.id != r.open.DirID && d.phase == serving }) {
				f.dir.dispose(f.Copy, layout.Stray)
			}
		}
	}
}

// withhold deals with a replica that may not serve.
func (c *Core) withhold(r *Replica, reason assignment.Reason) {
	switch reason {
	case assignment.Unrecorded:
		// That passes within a round trip, so only a host that has the replica open needs
		// to hear of it. A failure to make the folder is the better explanation.
		if !errors.Is(r.wait, errNotCreated) && !errors.Is(r.wait, errHeld) {
			r.wait = ErrUnrecorded
		}
		c.closeCopy(r, ErrUnrecorded)
		return
	case assignment.DirOffline:
		r.wait = errDirOffline
	case assignment.Unreadable:
		r.wait = c.whyUnreadable(r)
	default:
		r.wait = fmt.Errorf("%w (%w)", reason, errcode.KafkaStorageError)
	}
	c.closeCopy(r, r.wait)
	if r.service == unannounced {
		r.service = offline
		c.cfg.Host.Offline(r.partition, r.wait)
	}
}

// openCopy hands the copy in use to the host, and reports whether it could.
func (c *Core) openCopy(r *Replica) bool {
	held, _ := r.copies.Copy(r.copies.Dir())
	d := c.dirOf(held.Dir)
	if c.awaitLetGo(r, d) {
		return false // A write on the old copy could land after the host has recovered the log.
	}
	if r.work == resting {
		return false
	}
	if len(held.Homes) > 0 && !held.Native() {
		c.claim(r, d)
		return false
	}
	empty := r.empty == d
	if empty && c.journalling() && r.journalled.durable == 0 {
		c.act()
		return false // A controller that forgot the topic must be found out before a record depends on it.
	}
	if empty {
		r.empty = nil
	} else if len(held.Homes) == 0 {
		d.homeless = append(d.homeless, r)
	}
	r.service, r.open, r.wait, r.toldEpoch = open, d.open(held.Name), nil, -1
	r.doubtful = nil
	r.open.Clean = empty
	if !empty && r.log == nil {
		r.open.Clean, r.open.Committed = c.leftClean(d, r.partition.Key)
	}
	if r.log != nil {
		r.open.mark(reopened)
	}
	r.open.Log = c.openLog(r)
	c.cfg.Host.Opened(r.partition, r.open, empty)
	c.finishMove(r)
	return true
}

// closeCopy takes a replica's open copy, if it has one, away from the host.
func (c *Core) closeCopy(r *Replica, cause error) {
	if r.service != open {
		return
	}
	c.endCopy(r.open, r.name(), cause)
	if r.open.has(doubted) {
		r.doubtful = r.open
	}
	r.service, r.open, r.wait = offline, nil, cause
	c.cfg.Host.Offline(r.partition, cause)
	if r.move != nil && r.move.phase < reporting {
		c.endMove(r, errors.WithMessage(cause, "the source went offline"))
	}
}

// Unavailable says why a partition has no open copy on this broker.
func (c *Core) Unavailable(key assignment.Key) error {
	switch r := c.replicas[key]; {
	case c.stage == stopped:
		return fmt.Errorf("%w (%w)", c.err, errcode.NotLeaderOrFollower)
	case r == nil:
		return ErrNoReplica
	case r.wait != nil:
		return r.wait
	}
	return ErrUnrecorded
}
