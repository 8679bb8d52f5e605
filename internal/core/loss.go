package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/errcode"
)

// Discard sets a copy aside, if it is still the open one, so that its replica is
// missing. It calls done once that is durable, or has failed. Discarding the
// target of a move ends the move.
func (c *Core) Discard(key assignment.Key, corrupt *Copy, cause error, done func(error)) {
	cause = fmt.Errorf("the host discarded its copy: %w (%w)", cause, errcode.KafkaStorageError)
	switch r, ended := c.replicas[key], corrupt.Err(); {
	case r == nil || ended != nil:
		done(cmp.Or(ended, ErrNoReplica))
	case r.move != nil && r.move.To == corrupt:
		c.CancelMove(r.move, cause)
		done(nil)
	case r.open != corrupt:
		done(c.Unavailable(key))
	default:
		lost := c.loseCopy(r, cause)
		if m := r.move; m != nil {
			// The target has been reported, and is a copy of the same corrupt records.
			lost = append(lost, c.takeCopies(r, only(m.target))...)
			c.endMove(r, cause)
		}
		r.copies.Discard()
		left, worst := len(lost), error(nil)
		for _, f := range lost {
			f.dir.condemn(f.Copy, layout.Stray, func(err error) {
				left, worst = left-1, cmp.Or(worst, err)
				if left == 0 {
					done(worst)
				}
			})
		}
	}
}

// copyGone makes a replica missing whose open folder has vanished.
func (c *Core) copyGone(r *Replica) {
	for _, f := range c.loseCopy(r, errors.Wrapf(errcode.KafkaStorageError, "the folder %s is gone", r.open.Path)) {
		f.dir.replicas--
	}
}

// loseCopy closes a replica's open copy for good, and returns its folder.
func (c *Core) loseCopy(r *Replica, cause error) []placed {
	lost := c.takeCopies(r, only(c.dirOf(r.open.DirID)))
	c.closeCopy(r, cause)
	c.touch(r)
	return lost
}

// AcceptLoss lets a waiting replica go on with an outdated or empty copy.
func (c *Core) AcceptLoss(key assignment.Key) error {
	r := c.replicas[key]
	if r == nil {
		return c.Unavailable(key)
	}
	p := r.partition
	// A fenced broker counts, since it may come back.
	hasCopy := func(id int32) bool {
		dir, _ := p.Dir(id)
		broker, _ := c.view.Broker(id)
		return id != c.cfg.Self.BrokerID && len(broker.Dirs) > 0 && dir.Online(broker.Dirs)
	}
	survivor := slices.IndexFunc(p.Replicas, hasCopy)
	inSync := slices.IndexFunc(p.Replicas, func(id int32) bool {
		// Kafka keeps a replica eligible even when its directory is gone.
		return id != c.cfg.Self.BrokerID && p.InSync(id) || slices.Contains(p.Eligible, id) && hasCopy(id)
	})
	switch {
	case r.service == open || r.copies.State() == assignment.Original && c.servingDir(r.copies.Dir()) != nil ||
		r.wait == nil || errors.Is(r.wait, assignment.Unrecorded):
		return errors.Wrap(errcode.InvalidRequest, "the replica is not lost")
	case errors.Is(r.wait, assignment.Unreadable):
		return errors.Wrap(errcode.InvalidRequest, "a folder that cannot be read may still have it: mend or remove that first")
	case inSync >= 0:
		return errors.Wrapf(errcode.InvalidRequest, "broker %d is in sync: only if its copy is gone too, accept the loss there", p.Replicas[inSync])
	case errors.Is(r.wait, assignment.DirOffline), errors.Is(r.wait, assignment.MayBeThere):
		return errors.Wrap(errcode.InvalidRequest, "an offline directory may still have it: restore, replace or retire that first")
	case survivor >= 0:
		return errors.Wrapf(errcode.InvalidRequest, "broker %d still has a copy, which this would erase: "+
			"hold an unclean election, or unregister that broker if it is gone for good", p.Replicas[survivor])
	}
	r.copies.AcceptLoss()
	c.touch(r)
	return nil
}
