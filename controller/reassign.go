package controller

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// Reassign decides to give a partition other replicas, the preferred leader
// first. The old ones stay until the new ones are in sync. A reassignment
// replaces one that is under way.
func (c *Controller) Reassign(key assignment.Key, replicas []int32) Decision {
	return propose(&reassignOp{key: key, target: replicas})
}

// CancelReassignment decides to drop the replicas that are being added to a
// partition. It is refused if only they are in sync.
func (c *Controller) CancelReassignment(key assignment.Key) Decision {
	return propose(&reassignOp{key: key, cancel: true})
}

type reassignOp struct {
	key    assignment.Key
	target []int32
	cancel bool
}

func (op *reassignOp) apply(c *Controller) Result {
	slot, err := c.lookUp(op.key)
	if err != nil {
		return Result{Err: err}
	}
	var next []replica
	if old := c.replicasOf(&c.partitions[slot]); op.cancel {
		next, err = reverted(old)
	} else {
		next, err = c.merged(old, op.target)
	}
	if err != nil {
		return Result{Err: errors.WithMessagef(err, "reassign %s", c.nameOf(slot))}
	}
	c.rewrite(slot, next)
	return Result{}
}

// lookUp is find for an operator's request, which has one code for any absence.
func (c *Controller) lookUp(key assignment.Key) (int32, error) {
	slot, code := c.find(key)
	if code != errcode.None {
		return 0, errors.WithMessagef(errcode.UnknownTopicOrPartition, "no partition %d of topic %s", key.Index, key.TopicID)
	}
	return slot, nil
}

func (c *Controller) nameOf(slot int32) string {
	p := &c.partitions[slot]
	return assignment.Partition{Key: c.keyOf(p), Topic: c.topics[p.topic].name}.Name()
}

// checkReplicas checks an operator's list of brokers for a partition that has
// the given replicas so far.
func (c *Controller) checkReplicas(brokers []int32, have []replica) error {
	if len(brokers) == 0 || len(brokers) > MaxReplicas {
		return errors.WithMessagef(errcode.InvalidReplicaAssignment, "%d replicas, want 1 to %d", len(brokers), MaxReplicas)
	}
	for i, id := range brokers {
		var problem string
		switch b := c.brokers[id]; {
		case b == nil:
			problem = "is not registered"
		case slices.Contains(brokers[:i], id):
			problem = "is listed twice"
		case b.allCordoned() && c.position(have, id) < 0:
			problem = "has only cordoned directories"
		default:
			continue
		}
		return errors.WithMessagef(errcode.InvalidReplicaAssignment, "broker %d %s", id, problem)
	}
	return nil
}

// merged returns the replicas on the way to target: it, then those to remove.
func (c *Controller) merged(old []replica, target []int32) ([]replica, error) {
	if err := c.checkReplicas(target, old); err != nil {
		return nil, err
	}
	var leaving []replica
	for _, rep := range old {
		if !slices.Contains(target, c.brokerOf(rep)) {
			rep.adding, rep.removing = false, true
			leaving = append(leaving, rep)
		}
	}
	if n := len(target) + len(leaving); n > MaxReplicas {
		return nil, errors.WithMessagef(errcode.InvalidReplicaAssignment, "%d old and new replicas, and the limit is %d", n, MaxReplicas)
	}
	slices.SortFunc(leaving, func(a, b replica) int { return cmp.Compare(c.brokerOf(a), c.brokerOf(b)) })
	next := make([]replica, len(target))
	for i, id := range target {
		if at := c.position(old, id); at >= 0 {
			next[i] = old[at]
			next[i].removing = false
		} else {
			next[i] = replica{site: c.intern(place{dirid.Unknown, id}), adding: true}
		}
	}
	return append(next, leaving...), nil
}

func reverted(old []replica) ([]replica, error) {
	if !slices.ContainsFunc(old, func(rep replica) bool { return rep.adding || rep.removing }) {
		return nil, errcode.NoReassignmentInProgress
	}
	var next []replica
	for _, rep := range old {
		if !rep.adding {
			next = append(next, replica{site: rep.site, seat: rep.seat})
		}
	}
	if !slices.ContainsFunc(next, seated) {
		return nil, errors.WithMessage(errcode.InvalidReplicaAssignment, "only the new replicas are in sync")
	}
	return next, nil
}

func seated(rep replica) bool { return rep.seat != 0 }

// completed ends a reassignment, in place, if the new replicas are in sync and
// one in-sync replica remains. One that lowers the replication factor waits for
// all that remain.
func completed(replicas []replica) []replica {
	var growth, inSync, behind int
	for _, rep := range replicas {
		switch {
		case rep.removing:
			growth--
		case rep.adding && !seated(rep):
			return replicas
		case rep.adding:
			growth++
			inSync++
		case seated(rep):
			inSync++
		default:
			behind++
		}
	}
	if inSync == 0 || growth < 0 && behind > 0 {
		return replicas
	}
	for i := range replicas {
		replicas[i].adding = false
	}
	return slices.DeleteFunc(replicas, func(rep replica) bool { return rep.removing })
}

// rewrite gives a partition new replicas or a new ISR as one change, unless
// they are what it has. It modifies next.
func (t *table) rewrite(slot int32, next []replica) {
	p := &t.partitions[slot]
	next = completed(next)
	closeSeats(next)
	closeSeats(t.replicasOf(p))
	if slices.Equal(next, t.replicasOf(p)) {
		return
	}
	dropped := t.setReplicas(slot, next)
	_, elected := t.settle(p)
	t.bump(slot, dropped || elected)
}

// closeSeats numbers the ISR from 1 without gaps, and returns its size.
func closeSeats(replicas []replica) int {
	var taken uint64
	for _, rep := range replicas {
		if seated(rep) {
			taken |= 1 << (rep.seat - 1)
		}
	}
	for i, rep := range replicas {
		replicas[i].seat = uint8(bits.OnesCount64(taken & (1<<rep.seat - 1)))
	}
	return bits.OnesCount64(taken)
}
