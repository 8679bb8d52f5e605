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
	// Unclean makes the usable replica with the longest reported log the leader and
	// only in-sync member of a leaderless partition. Whatever it lacks is lost.
	Unclean
	// Empty starts a partition afresh when no copy of it survives. The last
	// in-sync replica's directory becomes [dirid.Unknown], so its broker creates
	// it empty and leads it. If the ISR is empty, an eligible or last known replica
	// takes that part. Everything in the partition is lost.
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
	// Comparison is set by the preview of an unclean election. Electing ignores it.
	Comparison *Comparison `json:",omitzero"`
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
	e.Comparison = nil
	if e.Kind == Unclean {
		e.Comparison = c.compare(slot, winner)
	}
	return e, nil
}

// Elect decides to hold elections. The answer is Result.Codes.
func (c *Controller) Elect(elections ...Election) Decision {
	return c.propose(&electOp{elections})
}

// winner returns the position of the replica that an election would choose.
func (c *Controller) winner(e Election) (slot int32, winner int, err error) {
	slot, err = c.lookUp(e.Key)
	if err != nil {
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
		winner = int(c.longestLog(slot, func(replica) bool { return true }))
		if winner == noLeader {
			err = errors.WithMessage(errcode.EligibleLeadersNotAvailable, "no replica is available")
		}
	default:
		winner = c.emptyWinner(replicas)
		err = c.checkNoCopy(replicas, winner)
	}
	if err == nil && e.Pinned && e.Leader != c.brokerOf(replicas[winner]) {
		err = errors.WithMessagef(errcode.InvalidUpdateVersion, "broker %d would now win, not %d", c.brokerOf(replicas[winner]), e.Leader)
	}
	if err != nil {
		return 0, 0, errors.WithMessage(err, c.nameOf(slot))
	}
	return slot, winner, nil
}

// emptyWinner returns the position of the last member of the ISR. If there is none,
// it picks an eligible or last known replica, on an active broker if it can.
func (c *Controller) emptyWinner(replicas []replica) int {
	for _, fits := range []func(rep replica, b *broker) bool{
		func(rep replica, _ *broker) bool { return seated(rep) },
		func(rep replica, b *broker) bool { return candidate(rep) && b != nil && b.active() },
		func(rep replica, b *broker) bool { return candidate(rep) && b != nil },
	} {
		if i := slices.IndexFunc(replicas, func(rep replica) bool { return fits(rep, c.brokers[c.brokerOf(rep)]) }); i >= 0 {
			return i
		}
	}
	return slices.IndexFunc(replicas, candidate)
}

// checkNoCopy refuses to empty a partition that a registered directory still
// holds, even on a fenced broker, or that has no broker to create it.
func (c *Controller) checkNoCopy(replicas []replica, winner int) error {
	for i, rep := range replicas {
		s := &c.sites[rep.site]
		switch b := c.brokers[s.broker]; {
		case b == nil && i == winner:
			return errors.WithMessagef(errcode.EligibleLeadersNotAvailable, "broker %d, the last in sync, is not registered", s.broker)
		case b != nil && b.online(s.dir) && (candidate(rep) || s.dir != dirid.Unknown):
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
		codes[i] = errcode.Of(err)
		if err != nil {
			continue
		}
		p := &c.partitions[slot]
		switch e.Kind {
		case Preferred:
			p.leader = 0
			c.bump(slot, true)
		case Unclean:
			next := slices.Clone(c.replicasOf(p))
			startOver(next, winner)
			c.rewrite(slot, next)
		case Empty:
			replicas := c.replicasOf(p)
			startOver(replicas, winner)
			c.forgetReports(slot)
			codes[i] = c.assign(slot, c.brokers[c.brokerOf(replicas[winner])], &assignment.Assignment{Dir: dirid.Unknown})
		}
	}
	return Result{Codes: codes}
}

// startOver makes one replica's log the partition's history. No other stays eligible
// or last known, because what it holds is no longer what counts as committed.
func startOver(replicas []replica, winner int) {
	for i := range replicas {
		replicas[i].seat, replicas[i].standing = 0, unlisted
	}
	replicas[winner].seat = 1
}
