package replication

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
)

// State is how far a [Log] has come. It only moves forward.
type State uint8

const (
	// Recovering waits for [Log.Recovered].
	Recovering State = iota
	// Ready leads or follows, as the metadata says.
	Ready
	// Short was recovered with fewer records than the same copy held earlier in this
	// process. It does nothing, and the broker has to give the replica up as lost.
	Short
	// Closed does nothing.
	Closed
)

// The refusals that pass by themselves. Clients retry after each.
var (
	// ErrBusy means that another change to the log has not ended yet.
	ErrBusy = errors.Wrap(errcode.NotLeaderOrFollower, "another change to the log is under way")
	// ErrNotEnoughReplicas means that nothing could be committed now.
	ErrNotEnoughReplicas = errors.Wrap(errcode.NotEnoughReplicas, "the ISR is below min.insync.replicas")

	errRecovering     = errors.Wrap(errcode.NotLeaderOrFollower, "the log has not been recovered yet")
	errNotLeader      = errors.Wrap(errcode.NotLeaderOrFollower, "this broker does not lead the partition")
	errOtherPartition = errors.Wrap(errcode.InconsistentTopicID, "the fetch names another topic ID or partition than the log's")
	errClosed         = errors.Wrap(errcode.NotLeaderOrFollower, "the log is closed")
	errDeposed        = errors.Wrap(errcode.NotLeaderOrFollower, "the leader epoch has ended, and the records may or may not be kept")
)

// Log is what is known of the records in one open copy of a partition, and the role that
// the copy plays. It is safe for concurrent use.
type Log struct {
	set         *Set
	brokerEpoch int64
	key         assignment.Key
	// place is the log's in the lists of its Set.
	place

	mu sync.Mutex
	// err is why the log refuses. It is nil exactly while the state is Ready.
	err error
	// pauseErr is set from Pause to Resume, and is what an append gets meanwhile.
	pauseErr error
	heldUp   bool // An append has got it.
	state    State

	// These are the partition's, as of the last update.
	leaderID, leaderEpoch, partitionEpoch int32
	// leader is set exactly while this broker leads the partition and the log is not closed.
	leader *leader
	// serving is one more than the leader epoch once that leader has inherited the log, and
	// otherwise zero. Like syncingTo it changes under the lock, but may be read without.
	serving atomic.Int64
	// proposal is the one for the ISR that was made in this partition epoch, if any. It
	// passes on to the next copy's log, since it may land whatever becomes of this one.
	proposal *proposal

	history
	// committed <= held <= the end of history. All three go back only by truncation.
	committed, held int64
	// kept is the offset that this copy must reach when it is next recovered. It follows
	// held, but is lowered before a truncation begins.
	kept int64
	// change is the one under way, and syncingTo is where the sync under way will reach, or
	// zero. A truncation never overlaps a sync.
	change    Change
	syncingTo atomic.Int64

	promises
	waiters
}

// Update takes the partition's latest metadata. Only the goroutine that owns the [Set]
// may call it.
func (l *Log) Update(p *assignment.Partition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == Closed {
		return
	}
	if p.PartitionEpoch != l.partitionEpoch {
		// The proposal shows in this metadata, or can no longer land.
		l.proposal = nil
	}
	if p.LeaderEpoch != l.leaderEpoch || p.Leader != l.leaderID {
		l.endRole(errDeposed)
	}
	l.leaderID, l.leaderEpoch, l.partitionEpoch = p.Leader, p.LeaderEpoch, p.PartitionEpoch
	if p.Leader == l.set.cfg.Broker {
		l.lead(p)
	}
	l.wakeTurns(len(l.turns))
	l.notifyWatchers()
}

// Pause keeps a leader from appending, and from committing any record of its own epoch, until
// [Log.Resume]. An append is refused with refusal or, if that is nil, waits its turn. A broker
// pauses before an update that it has yet to store.
func (l *Log) Pause(refusal error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pauseErr = cmp.Or(refusal, ErrBusy)
	l.wakeTurns(len(l.turns))
}

// HoldsUp reports whether a pause is holding up an append or a commit. [Set.Changed] lists the log
// when an append begins to wait.
func (l *Log) HoldsUp() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.heldUp || l.leader != nil && l.end().Offset > max(l.committed, l.leader.inherited) && l.leader.inherited >= 0
}

// Resume ends a pause, if there is one.
func (l *Log) Resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pauseErr != nil {
		l.pauseErr, l.heldUp = nil, false
		l.wakeTurns(len(l.turns))
		l.moved()
	}
}

// endRole fails whatever waits on the present leader epoch.
func (l *Log) endRole(cause error) {
	if ld := l.leader; ld != nil {
		l.leader = nil
		l.serving.Store(0)
		ld.failCommits(cause)
	}
}

// Recovered tells the log what the copy holds, all of which must be synced. It fails with
// INVALID_REQUEST if no log could hold that, and turns [Short] if the copy held more before.
func (l *Log) Recovered(c Contents) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.state == Ready:
		return errors.Wrap(errcode.InvalidRequest, "the log has been recovered already")
	case l.state != Recovering:
		return l.err
	}
	found, err := historyOf(c)
	if err != nil {
		return err
	}
	l.set.report(l)
	end := found.end().Offset
	if end < l.kept {
		l.state = Short
		l.err = errors.Wrapf(errcode.KafkaStorageError, "the log reached offset %d, and now ends at %d", l.kept, end)
		return l.err
	}
	l.state, l.err, l.history, l.held, l.kept = Ready, nil, found, end, end
	l.committed = min(max(l.committed, c.Committed, c.Start), end)
	l.moved()
	return nil
}

// Close ends the log: what waits on it fails with cause, as does every later call. Call
// it when the copy goes out of service, and after any I/O error that leaves the records
// in doubt. Only the first cause is kept.
func (l *Log) Close(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == Closed {
		return
	}
	// A waiting write would take a nil cause for its commit.
	l.state, l.err = Closed, cmp.Or(cause, errClosed)
	l.endRole(l.err)
	l.wakeTurns(len(l.turns))
	l.notifyWatchers()
}

// State returns the log's state and, unless that is [Ready], why it refuses.
func (l *Log) State() (State, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state, l.err
}

// Offsets returns how far the log reaches. They are zero until it is recovered.
func (l *Log) Offsets() Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := Offsets{Start: l.start, Committed: min(l.committed, l.held), Held: l.held, End: l.end().Offset}
	if l.leader != nil {
		o.Inherited = max(l.leader.inherited, 0)
	}
	return o
}

// EndOfEpoch answers Kafka's OffsetForLeaderEpoch: it returns the latest epoch up to the
// given one that has records, and where they end.
func (l *Log) EndOfEpoch(epoch int32) Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.endOf(epoch)
}

// Report returns what to tell the controller of the log while the partition has no leader,
// so that it can compare the copies. It says nothing of a log that was never recovered.
func (l *Log) Report(leaderEpoch int32) assignment.LogReport {
	l.mu.Lock()
	defer l.mu.Unlock()
	report := assignment.LogReport{State: assignment.LogAvailable, LeaderEpoch: leaderEpoch, End: l.at(l.held)}
	if end := l.end(); end.Offset == l.held {
		report.End = end // This has the last epoch even if every record has been trimmed.
	}
	switch {
	case l.state == Ready && l.change.Kind != Truncate:
		return report
	case l.state == Closed && l.held > 0:
		report.State = assignment.LogUnavailable
		return report
	}
	return assignment.LogReport{}
}

// Trim moves the log start offset forward, before the broker deletes the records below it.
// It refuses to pass the committed offset.
func (l *Log) Trim(start int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.err != nil:
		return l.err
	case start > l.committed:
		return errors.Wrapf(errcode.OffsetOutOfRange, "offset %d is past the committed offset %d", start, l.committed)
	case start > l.start:
		l.trim(start)
	}
	return nil
}

// moved does all that follows from a change to the log's end, or to what is held.
func (l *Log) moved() {
	if l.leader != nil {
		l.advance()
	} else if l.leaderID == assignment.NoLeader {
		l.set.report(l)
	}
	l.notifyWatchers()
}
