package replication

import (
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
)

var (
	errNoLeader    = errors.Wrap(errcode.LeaderNotAvailable, "no other broker leads the partition")
	errStaleAnswer = errors.Wrap(errcode.FencedLeaderEpoch, "the log or its leader has changed since the fetch")
)

// promise is the furthest that a replica's fetches have claimed to reach in one leader
// epoch. Any of them may still be on its way to the leader.
type promise struct {
	offset      int64
	leaderEpoch int32
	// matched means that the leader has found the log to be a prefix of its own. Otherwise
	// the leader's log may never reach the offset.
	matched bool
}

// promises is a log's state as a follower.
type promises struct {
	// own is this copy's promise, and owed is that of the copies before it. owed is zero once
	// this copy has made it good.
	own, owed promise
	// leaderCommitted is the high watermark in the last answer that matched.
	leaderCommitted int64
	// incoming describes the records of a Replicate that is under way.
	incoming []Position
}

// outstanding returns the promise that a further copy would have to make good.
func (p *promises) outstanding(leaderEpoch int32) promise {
	var furthest promise
	for _, each := range [...]promise{p.owed, p.own} {
		if each.leaderEpoch == leaderEpoch && each.offset > furthest.offset {
			furthest = each
		}
	}
	return furthest
}

// Behind reports whether the replica's fetches in a leader epoch have promised records
// that the copy in use is not known to hold. For a closed log, that is any next copy. A
// replacement must not be recorded while it is behind: a late fetch would let it into the ISR.
func (l *Log) Behind(leaderEpoch int32) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == Closed {
		return l.outstanding(leaderEpoch).offset > 0
	}
	return l.owed.leaderEpoch == leaderEpoch && l.owed.offset > 0
}

// following returns nil if the log may act as a follower.
func (l *Log) following() error {
	switch {
	case l.err != nil:
		return l.err
	case l.leader != nil || l.leaderID == assignment.NoLeader:
		return errNoLeader
	case l.change.Kind != Nothing || l.held != l.end().Offset:
		return ErrBusy
	}
	return nil
}

// Follows returns nil while the log is open and in the given leader epoch, so that the answer to
// a fetch of that epoch is still worth waiting for.
func (l *Log) Follows(leaderEpoch int32) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil && l.leaderEpoch != leaderEpoch {
		return errStaleAnswer
	}
	return l.err
}

// NextFetch returns what a follower is to ask next, and of which broker.
func (l *Log) NextFetch() (fetch Fetch, leader int32, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.following(); err != nil {
		return Fetch{}, assignment.NoLeader, err
	}
	if l.own.leaderEpoch != l.leaderEpoch {
		l.own = promise{leaderEpoch: l.leaderEpoch}
	}
	// Records of this epoch can only have come from this leader.
	l.own.offset, l.own.matched = l.held, l.own.matched || l.end().Epoch == l.leaderEpoch
	return Fetch{Partition: l.key, Follower: l.set.cfg.Broker, BrokerEpoch: l.brokerEpoch, LeaderEpoch: l.leaderEpoch, From: l.end()}, l.leaderID, nil
}

// BeginFollow takes the leader's answer to a fetch, and says what the follower is to do.
// batches has the end of each batch of records that came with it, and must not change
// until the change has ended. An answer to a fetch that is no longer current is refused.
func (l *Log) BeginFollow(fetch Fetch, answer Answer, batches []Position) (Change, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.following(); err != nil {
		return Change{}, err
	}
	end := l.end()
	if fetch.Partition != l.key || fetch.LeaderEpoch != l.leaderEpoch || fetch.From != end {
		return Change{}, errStaleAnswer
	}
	switch answer.Outcome {
	case Matched:
	case Diverged, OutOfRange:
		return l.beginTruncate(answer)
	default:
		return Change{}, errors.Wrapf(errcode.InvalidRequest, "the answer has the unknown outcome %d", answer.Outcome)
	}
	if err := l.check(batches, l.leaderEpoch, errcode.CorruptMessage); err != nil {
		return Change{}, err
	}
	l.own.matched, l.leaderCommitted = true, answer.Committed
	if len(batches) == 0 && !l.owed.matched && end.Offset >= answer.Committed {
		// The leader has no more, so the earlier copy's fetch was past its end and void.
		l.settle()
	}
	l.catchUp()
	if len(batches) == 0 {
		l.notifyWatchers()
		return Change{}, nil
	}
	l.change, l.incoming = Change{Kind: Replicate, At: end}, batches
	return l.change, nil
}

// beginTruncate cuts the log to where it may agree with the leader's. The next fetch shows
// whether it does.
func (l *Log) beginTruncate(answer Answer) (Change, error) {
	end := l.end().Offset
	to := min(answer.Diverging.Offset, l.endOf(answer.Diverging.Epoch).Offset)
	if answer.Outcome == OutOfRange {
		to = answer.Start
	}
	// A log with records is out of range only if it ends before the leader's starts. In any
	// other case starting again would drop records that the leader has too.
	if to < 0 || to == end && len(l.ends) == 0 || answer.Outcome == OutOfRange && to <= end && len(l.ends) > 0 {
		return Change{}, errors.Wrapf(errcode.InvalidRequest, "the answer would have a log that ends at offset %d start again at %d", end, to)
	}
	l.change, l.kept = Change{Kind: Truncate, At: Position{Epoch: NoEpoch, Offset: to}}, min(to, end)
	if to > end {
		l.kept = 0
	}
	l.own = promise{leaderEpoch: l.leaderEpoch}
	return l.change, nil
}

// catchUp does what follows from holding more of a log that matches the leader's.
func (l *Log) catchUp() {
	if !l.own.matched || l.own.leaderEpoch != l.leaderEpoch {
		return
	}
	l.committed = max(l.committed, min(l.leaderCommitted, l.held))
	if l.held >= l.owed.offset {
		l.settle()
	}
}

// settle clears what the copies before this one promised.
func (l *Log) settle() {
	if l.owed.offset > 0 {
		l.owed = promise{}
		l.set.report(l)
	}
}
