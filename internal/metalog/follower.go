package metalog

import (
	"maps"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
)

// Position is a place in the log: the next offset, and the leader epoch of the
// record before it.
type Position struct {
	Offset int64
	Epoch  int32
}

// Follower is a reader's copy of the metadata log. After an error it is
// unusable.
type Follower struct {
	deliver func(assignment.Update)
	image   *image

	committed Position
	// term is that of the last committed batch, and appliedTerm that of the record at applied. They
	// differ while a transaction is open that an earlier controller began.
	term, appliedTerm Term
	// uncommitted holds the batches fetched beyond the high watermark.
	uncommitted []batch

	inTransaction bool
	transaction   []record

	// applied is the last offset that the image reflects, and delivered the last
	// that the reader was given.
	applied, delivered int64
	// goal is the high watermark that a full update waits for, or 0 if unknown.
	// The states on the way there are history, which a broker must not act on.
	goal int64
}

// NewFollower returns a follower at the start of the log. staticMinISR is the
// min.insync.replicas of topics for which the log has none, and 0 means 1.
func NewFollower(scope assignment.Scope, staticMinISR int32, deliver func(assignment.Update)) *Follower {
	return &Follower{deliver: deliver, image: newImage(scope, staticMinISR), applied: -1, delivered: -1}
}

// IsNode reports whether a broker in the update that is being delivered
// registered with [NodeFeature].
func (f *Follower) IsNode(broker int32) bool { return f.image.isNode[broker] }

// Recovering returns a proposal of the unchanged ISR for each partition that the
// scope's broker leads while marked as recovering, as of the update that is being
// delivered. They are in key order.
func (f *Follower) Recovering() []assignment.ISRChange {
	return slices.SortedFunc(maps.Values(f.image.recovering), func(a, b assignment.ISRChange) int { return a.Compare(b.Key) })
}

// Term returns the term of the last record in the update that is being delivered.
func (f *Follower) Term() Term { return f.appliedTerm }

// Committed returns the term and offset of the last committed record. The offset is -1 at first.
func (f *Follower) Committed() (Term, int64) { return f.term, f.committed.Offset - 1 }

// Next returns the position to fetch from.
func (f *Follower) Next() Position {
	if n := len(f.uncommitted); n > 0 {
		return f.uncommitted[n-1].position()
	}
	return f.committed
}

func (b *batch) position() Position { return Position{b.end(), b.PartitionLeaderEpoch} }

// Waiting reports whether fetched records wait for the high watermark.
func (f *Follower) Waiting() bool { return len(f.uncommitted) > 0 }

// Diverged drops the uncommitted records, which a new leader does not share.
func (f *Follower) Diverged() error {
	if !f.Waiting() {
		return errors.Errorf("the quorum has lost committed metadata below offset %d", f.committed.Offset)
	}
	f.DropUncommitted()
	return nil
}

// DropUncommitted has the records beyond the high watermark fetched again.
func (f *Follower) DropUncommitted() { f.uncommitted = nil }

// Aim notes a high watermark. The first update waits for the first one known.
func (f *Follower) Aim(highWatermark int64) {
	if f.goal == 0 && highWatermark > 0 {
		f.goal = highWatermark
	}
}

// Append takes the reply to a fetch from [Follower.Next], and delivers what has
// been committed. It keeps data, which may end in part of a batch.
func (f *Follower) Append(data []byte, highWatermark int64) error {
	batches, _, err := split(data)
	if err != nil {
		return err
	}
	for _, b := range batches {
		if next := f.Next().Offset; b.FirstOffset != next {
			return errors.Wrapf(ErrCorrupt, "a batch at offset %d where %d is due", b.FirstOffset, next)
		}
		f.uncommitted = append(f.uncommitted, b)
	}
	f.Aim(highWatermark)
	for f.Waiting() && f.uncommitted[0].end() <= highWatermark {
		b := &f.uncommitted[0]
		f.term = f.term.Then(b.term())
		if err := b.each(f.apply); err != nil {
			return err
		}
		if !f.inTransaction {
			f.reach(b.end() - 1)
		}
		f.committed, f.uncommitted = b.position(), f.uncommitted[1:]
	}
	if !f.Waiting() {
		f.uncommitted = nil // This frees the replies that the batches point into.
	}
	f.flush()
	return nil
}

func (f *Follower) apply(offset int64, rec record) error {
	switch {
	case rec.kind == beginTransaction && !f.inTransaction:
		f.inTransaction = true
		f.reach(offset - 1)
		return nil
	case rec.kind == abortTransaction && f.inTransaction:
		f.inTransaction, f.transaction = false, nil
	case rec.kind == endTransaction && f.inTransaction:
		for _, held := range f.transaction {
			if err := f.image.apply(held); err != nil {
				return err
			}
		}
		f.inTransaction, f.transaction = false, nil
	case rec.kind == beginTransaction, rec.kind == abortTransaction, rec.kind == endTransaction:
		return errors.Wrap(ErrCorrupt, "unpaired transaction marker")
	case f.inTransaction:
		if _, needed := rec.kind.newestVersion(); needed {
			f.transaction = append(f.transaction, rec)
		}
		return nil
	default:
		if err := f.image.apply(rec); err != nil {
			return err
		}
	}
	f.reach(offset)
	// A broker must be able to tell the replicas given to it after it registered,
	// which are new, from those that it should already hold.
	if rec.kind == registerBroker && offset+1 >= f.goal {
		f.deliverApplied()
	}
	return nil
}

func (f *Follower) reach(offset int64) { f.applied, f.appliedTerm = offset, f.term }

// flush delivers the image, unless it is still catching up.
func (f *Follower) flush() {
	if f.goal > 0 && f.committed.Offset >= f.goal {
		f.deliverApplied()
	}
}

func (f *Follower) deliverApplied() {
	if f.applied > f.delivered {
		f.delivered = f.applied
		f.deliver(f.image.update(f.applied))
	}
}

// Snapshot is a snapshot on its way in.
type Snapshot struct {
	image *image
	rest  []byte
}

// NewSnapshot starts a snapshot. The follower stays as it is until
// [Follower.Restore], so an unfinished snapshot can be dropped.
func (f *Follower) NewSnapshot() *Snapshot {
	return &Snapshot{image: newImage(f.image.scope, f.image.defaults.static)}
}

// Add takes the snapshot's next bytes, which may end anywhere.
func (s *Snapshot) Add(chunk []byte) error {
	if len(s.rest) > 0 {
		chunk = append(s.rest, chunk...)
	}
	batches, rest, err := split(chunk)
	if err != nil {
		return err
	}
	for _, b := range batches {
		if err := b.each(func(_ int64, rec record) error { return s.image.apply(rec) }); err != nil {
			return err
		}
	}
	if len(rest) < len(chunk) || len(s.rest) == 0 {
		rest = slices.Clone(rest)
	}
	s.rest = rest
	return nil
}

// Restore replaces everything with a whole snapshot that ends at end. The next
// update is a full one.
func (f *Follower) Restore(s *Snapshot, end Position) error {
	if len(s.rest) > 0 {
		return errors.Wrap(ErrCorrupt, "the snapshot ends inside a batch")
	}
	if end.Offset <= f.committed.Offset {
		return errors.Errorf("the quorum offers a snapshot at offset %d, though %d was committed", end.Offset, f.committed.Offset)
	}
	f.image, f.committed, f.term = s.image, end, f.term.Then(Term{Epoch: end.Epoch})
	f.reach(end.Offset - 1)
	f.uncommitted, f.inTransaction, f.transaction = nil, false, nil
	f.flush()
	return nil
}
