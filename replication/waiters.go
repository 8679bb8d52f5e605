package replication

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
)

// waiters is what waits on a log. Its callbacks run under the log's lock.
type waiters struct {
	watchers []*func()
	// turns is in order of arrival.
	turns []chan struct{}
}

type commitWaiter struct {
	offset int64
	done   func(error)
}

// OnCommit calls done once, now or later: with nil when the records that [Log.End] said
// to end at a position are committed, or with an error when the leader epoch ends first.
// done must neither block nor call the log. After cancel it is not called.
func (l *Log) OnCommit(end Position, done func(error)) (cancel func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	leads := l.leader != nil && l.leaderEpoch == end.Epoch
	switch {
	case end.Epoch < 0 || leads && l.state == Ready && end.Offset > l.end().Offset:
		done(errors.Wrapf(errcode.InvalidRequest, "no append has ended at offset %d in leader epoch %d", end.Offset, end.Epoch))
	case l.state == Recovering || l.state == Short:
		done(l.err)
	case end.Offset <= l.committed && (leads || l.at(end.Offset) == end):
		done(nil)
	case l.err != nil:
		done(l.err)
	case !leads:
		done(errDeposed)
	default:
		ld := l.leader
		w, i := &commitWaiter{end.Offset, done}, len(ld.commits)
		for i > 0 && ld.commits[i-1].offset > w.offset {
			i--
		}
		ld.commits = slices.Insert(ld.commits, i, w)
		return func() { remove(l, &ld.commits, w) }
	}
	return func() {}
}

func remove[T comparable](l *Log, list *[]T, item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(*list, item); i >= 0 {
		*list = slices.Delete(*list, i, i+1)
	}
}

func (l *Log) releaseCommits() {
	for ld := l.leader; len(ld.commits) > 0 && ld.commits[0].offset <= l.committed; {
		ld.commits[0].done(nil)
		ld.commits[0], ld.commits = nil, ld.commits[1:]
	}
}

func (ld *leader) failCommits(cause error) {
	for _, each := range ld.commits {
		each.done(cause)
	}
	ld.commits = nil
}

// Watch calls changed whenever the log's offsets, role or state may have changed, until
// stop is called. changed must neither block nor call the log.
func (l *Log) Watch(changed func()) (stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers = append(l.watchers, &changed)
	return func() { remove(l, &l.watchers, &changed) }
}

func (w *waiters) notifyWatchers() {
	for _, changed := range w.watchers {
		(*changed)()
	}
}

// Turn returns a channel that is closed when it is worth calling [Log.BeginAppend] again.
// Whoever gets it must do so, since the turn passes on only when that change ends.
func (l *Log) Turn() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	turn := make(chan struct{})
	busy := errors.Is(l.pauseErr, ErrBusy) || l.pauseErr == nil && l.change.Kind != Nothing
	if l.leading() != nil || !l.leader.writable || !busy {
		close(turn)
	} else {
		l.turns = append(l.turns, turn)
	}
	return turn
}

func (w *waiters) wakeTurns(n int) {
	for ; n > 0 && len(w.turns) > 0; n-- {
		close(w.turns[0])
		w.turns[0], w.turns = nil, w.turns[1:]
	}
}
