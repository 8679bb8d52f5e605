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
func (c *Core) Discard(key assignment.Key, open *Copy, cause error, done func(error)) {
	cause = fmt.Errorf("the host discarded its copy: %w (%w)", cause, errcode.KafkaStorageError)
	switch r, ended := c.replicas[key], open.Handle.Err(); {
	case r == nil || ended != nil:
		done(cmp.Or(ended, ErrNoReplica))
	case r.move != nil && r.move.To == open:
		c.CancelMove(r.move, cause)
		done(nil)
	case r.open != open:
		done(c.Unavailable(key))
	default:
		r.Discarded = true
		lost := c.loseCopy(r, cause)
		if m := r.move; m != nil { // its target is level with the copy, and was reported
			lost = append(lost, r.takeFolders(func(f folder) bool { return f.dir == m.target })...)
			c.endMove(r, cause)
		}
		left, worst := len(lost), error(nil)
		for _, f := range lost {
			c.doom(f.dir, f.Copy, layout.Stray, func(err error) {
				if left, worst = left-1, cmp.Or(worst, err); left == 0 {
					done(worst)
				}
			})
		}
	}
}

// copyGone makes a replica missing whose open folder has vanished.
func (c *Core) copyGone(r *replica) {
	for _, f := range c.loseCopy(r, errors.Wrapf(errcode.KafkaStorageError, "the folder %s is gone", r.open.Path)) {
		f.dir.replicas--
	}
}

// loseCopy closes a replica's open copy for good, and returns its folder.
func (c *Core) loseCopy(r *replica, cause error) []placed {
	lost := r.takeFolders(func(f folder) bool { return f.dir.id == r.open.DirID })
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
	hasCopy := func(id int32) bool { // fenced or not
		dir, _ := p.Dir(id)
		broker, _ := c.view.Broker(id)
		return id != c.disks.Broker && len(broker.Dirs) > 0 && dir.Online(broker.Dirs)
	}
	survivor := slices.IndexFunc(p.Replicas, hasCopy)
	inSync := slices.IndexFunc(p.Replicas, func(id int32) bool {
		// Kafka keeps a replica eligible even when its directory is gone.
		return id != c.disks.Broker && p.InSync(id) || slices.Contains(p.Eligible, id) && hasCopy(id)
	})
	switch {
	case r.open != nil || r.wait == nil || errors.Is(r.wait, assignment.Unrecorded):
		return errors.Wrap(errcode.InvalidRequest, "the replica is not lost")
	case inSync >= 0:
		return errors.Wrapf(errcode.InvalidRequest, "broker %d is in sync: only if its copy is gone too, accept the loss there", p.Replicas[inSync])
	case errors.Is(r.wait, assignment.DirOffline), errors.Is(r.wait, assignment.MayBeThere):
		return errors.Wrap(errcode.InvalidRequest, "an offline directory may still have it: restore, replace or retire that first")
	case survivor >= 0:
		return errors.Wrapf(errcode.InvalidRequest, "broker %d still has a copy, which this would erase: "+
			"hold an unclean election, or unregister that broker if it is gone for good", p.Replicas[survivor])
	}
	r.LossAccepted = true
	c.touch(r)
	return nil
}
