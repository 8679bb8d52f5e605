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
	return c.propose(&reassignOp{key: key, target: replicas})
}

// CancelReassignment decides to drop the replicas that are being added to a
// partition. It is refused if the ISR needs them to reach its minimum.
func (c *Controller) CancelReassignment(key assignment.Key) Decision {
	return c.propose(&reassignOp{key: key, cancel: true})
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
	p := &c.partitions[slot]
	if old := c.replicasOf(p); op.cancel {
		next, err = reverted(old, int(p.minISR))
	} else {
		next, err = c.merged(old, op.target)
	}
	if err != nil {
		return Result{Err: errors.WithMessagef(err, "reassign %s", c.nameOf(slot))}
	}
	c.rewrite(slot, next)
	return Result{}
}

// lookUp finds a partition for an operator, who gets the same code whether the
// topic or only the partition is missing.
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

func reassigning(rep replica) bool { return rep.adding || rep.removing }

// reverted returns the replicas from before a reassignment.
func reverted(old []replica, minISR int) ([]replica, error) {
	if !slices.ContainsFunc(old, reassigning) {
		return nil, errcode.NoReassignmentInProgress
	}
	var next []replica
	for _, rep := range old {
		if !rep.adding {
			rep.removing = false
			next = append(next, rep)
		}
	}
	if inSync := countFunc(next, seated); inSync < minISR && countFunc(next, candidate) < countFunc(old, candidate) {
		return nil, errors.WithMessagef(errcode.InvalidReplicaAssignment,
			"without the new replicas, %d would be in sync, and the minimum is %d", inSync, minISR)
	}
	return next, nil
}

// canFinish reports whether a reassignment is under way and may end. The new
// replicas must be in sync. Old ones are dropped only once the minimum of those that
// remain are in sync, or all of them if the replication factor falls.
func (r *rows) canFinish(p *partition, replicas []replica) bool {
	var adding, removing, inSync, behind int
	var led, dropsListed bool
	for _, rep := range replicas {
		led = led || seated(rep) && r.isUsable(rep)
		switch {
		case rep.removing:
			removing++
			dropsListed = dropsListed || rep.standing != unlisted
		case rep.adding && !seated(rep):
			return false
		case rep.adding:
			adding++
			inSync++
		case seated(rep):
			inSync++
		default:
			behind++
		}
	}
	switch {
	case removing == 0:
		return adding > 0
	case dropsListed && !led: // The last member of the ISR may never come back.
		return false
	case adding < removing:
		return behind == 0 && inSync > 0
	}
	return inSync >= min(r.topics[p.topic].minISR(), inSync+behind)
}

// finished returns the replicas after a reassignment. It modifies its argument.
func finished(replicas []replica) []replica {
	for i := range replicas {
		replicas[i].adding = false
	}
	return slices.DeleteFunc(replicas, func(rep replica) bool { return rep.removing })
}

// finishReassignment ends a partition's reassignment if it can. The caller then
// settles the partition and raises its epochs.
func (t *table) finishReassignment(slot int32) (done, dropped bool) {
	p := &t.partitions[slot]
	if !t.canFinish(p, t.replicasOf(p)) {
		return false, false
	}
	return true, t.setReplicas(slot, finished(slices.Clone(t.replicasOf(p))))
}

// rewrite gives a partition new replicas or a new ISR as one change, unless
// they are what it has. It modifies next.
func (c *Controller) rewrite(slot int32, next []replica) {
	p := &c.partitions[slot]
	if c.canFinish(p, next) {
		next = finished(next)
	}
	closeSeats(next)
	closeSeats(c.replicasOf(p))
	if slices.Equal(next, c.replicasOf(p)) {
		return
	}
	dropped := c.setReplicas(slot, next)
	_, newLeader := c.settle(slot)
	c.bump(slot, dropped || newLeader)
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
