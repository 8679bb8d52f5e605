package controller

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// ElectionKind says what an election may do.
type ElectionKind uint8

const (
	// Preferred makes the first replica the leader, if it is in sync. It loses
	// nothing.
	Preferred ElectionKind = iota
	// Unclean makes the first available replica the leader and only in-sync
	// member of a leaderless partition. Whatever that replica lacks is lost.
	Unclean
	// Empty starts a partition afresh when no copy of it survives. The last
	// in-sync replica's directory becomes [dirid.Unknown], so its broker creates
	// it empty and leads it. Everything in the partition is lost.
	Empty
)

// String returns the kind's name in lower case.
func (k ElectionKind) String() string {
	return [...]string{Preferred: "preferred", Unclean: "unclean", Empty: "empty", "unknown"}[min(k, Empty+1)]
}

// Election is an operator's request for another leader.
type Election struct {
	assignment.Key
	Kind ElectionKind
	// Pinned refuses the election, with [errcode.InvalidUpdateVersion], unless
	// the partition still has PartitionEpoch and Leader would still win.
	// [Controller.Preview] sets all three.
	Pinned         bool
	PartitionEpoch int32
	Leader         int32
}

// Preview returns the election pinned to what it would do now, or the reason
// why it would be refused. It changes nothing.
func (c *Controller) Preview(e Election) (Election, error) {
	slot, winner, err := c.winner(e)
	if err != nil {
		return Election{}, err
	}
	p := &c.partitions[slot]
	e.Pinned, e.PartitionEpoch, e.Leader = true, p.epoch, c.brokerOf(c.replicasOf(p)[winner])
	return e, nil
}

// Elect decides to hold elections. The answer is Result.Codes.
func (c *Controller) Elect(elections ...Election) Decision {
	return propose(&electOp{elections})
}

// winner returns the position of the replica that an election would choose.
func (c *Controller) winner(e Election) (slot int32, winner int, err error) {
	if slot, err = c.lookUp(e.Key); err != nil {
		return 0, 0, err
	}
	p := &c.partitions[slot]
	replicas := c.replicasOf(p)
	switch {
	case e.Kind > Empty:
		err = errors.WithMessagef(errcode.InvalidRequest, "unknown kind of election %d", e.Kind)
	case e.Pinned && e.PartitionEpoch != p.epoch:
		err = errors.WithMessagef(errcode.InvalidUpdateVersion, "its epoch went from %d to %d", e.PartitionEpoch, p.epoch)
	case p.leader == 0 || p.leader != noLeader && e.Kind != Preferred:
		err = errors.WithMessagef(errcode.ElectionNotNeeded, "broker %d leads it", c.leaderOf(p))
	case e.Kind == Preferred:
		if !c.canPrefer(p) {
			err = errors.WithMessagef(errcode.PreferredLeaderNotAvailable, "broker %d is unavailable or out of sync", c.brokerOf(replicas[0]))
		}
	case e.Kind == Unclean:
		if winner = slices.IndexFunc(replicas, func(rep replica) bool { return c.sites[rep.site].eligible }); winner < 0 {
			err = errors.WithMessage(errcode.EligibleLeadersNotAvailable, "no replica is available")
		}
	default:
		winner = slices.IndexFunc(replicas, seated)
		err = c.checkNoCopy(replicas)
	}
	if err == nil && e.Pinned && e.Leader != c.brokerOf(replicas[winner]) {
		err = errors.WithMessagef(errcode.InvalidUpdateVersion, "broker %d would now win, not %d", c.brokerOf(replicas[winner]), e.Leader)
	}
	if err != nil {
		return 0, 0, errors.WithMessage(err, c.nameOf(slot))
	}
	return slot, winner, nil
}

// checkNoCopy refuses to empty a partition that a registered directory still
// holds, even on a fenced broker, or that has no broker to create it.
func (c *Controller) checkNoCopy(replicas []replica) error {
	for _, rep := range replicas {
		s := &c.sites[rep.site]
		switch b := c.brokers[s.broker]; {
		case b == nil && seated(rep):
			return errors.WithMessagef(errcode.EligibleLeadersNotAvailable, "broker %d, the last in sync, is not registered", s.broker)
		case b != nil && b.online(s.dir) && (seated(rep) || s.dir != dirid.Unknown):
			return errors.WithMessagef(errcode.InvalidRequest, "broker %d still has a copy", s.broker)
		}
	}
	return nil
}

type electOp struct{ elections []Election }

func (op *electOp) apply(c *Controller) Result {
	codes := make([]errcode.Code, len(op.elections))
	for i, e := range op.elections {
		slot, winner, err := c.winner(e)
		if codes[i] = errcode.Of(err); err != nil {
			continue
		}
		p := &c.partitions[slot]
		switch e.Kind {
		case Preferred:
			p.leader = 0
			c.bump(slot, true)
		case Unclean:
			next := slices.Clone(c.replicasOf(p))
			for i := range next {
				next[i].seat = 0
			}
			next[winner].seat = 1
			c.rewrite(slot, next)
		case Empty:
			codes[i] = c.assign(slot, place{dirid.Unknown, c.brokerOf(c.replicasOf(p)[winner])})
		}
	}
	return Result{Codes: codes}
}
