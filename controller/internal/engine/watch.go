package engine

import (
	"context"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/heartbeat"
)

// watcher remembers which things changed since its last update, not how. Its
// own goroutine may use it under the read lock.
type watcher struct {
	scope   assignment.Scope
	full    bool // the next update is a full one, so nothing is pending
	pending controller.Changes
	records int // how many are merged in pending, which has repeats only if several are
	// news means that the scope changed, and progress that only the offset did.
	news, progress chan struct{}
}

const (
	// minBacklog is the number of pending changes that any watcher may have. Past
	// that and twice its scope, a full update is the cheaper way to catch up.
	minBacklog = 4096
	// maxBacklog is the most that one may have, since only full updates take turns.
	maxBacklog = 1 << 20
	// maxSending bounds the bytes of the full updates that are sent at a time.
	maxSending = 512 << 20
)

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// startWatchersAfresh has every watcher get a full update next.
func (m *Machine) startWatchersAfresh() {
	for _, group := range m.watchers {
		for _, w := range group {
			w.full, w.pending = true, controller.Changes{}
			signal(w.news)
		}
	}
}

func (m *Machine) publish(changes controller.Changes) {
	if len(m.watchers) == 0 {
		return
	}
	if len(changes.Partitions) > maxBacklog {
		m.startWatchersAfresh()
		return
	}
	for rep := range m.state.Replicas(changes.Partitions) {
		for _, w := range m.watchers[assignment.Scope{Broker: rep.Broker}] {
			if !w.full {
				w.pending.Partitions = append(w.pending.Partitions, rep.Key)
			}
		}
	}
	for _, rep := range changes.Dropped {
		for _, w := range m.watchers[assignment.Scope{Broker: rep.Broker}] {
			if !w.full {
				w.pending.Dropped = append(w.pending.Dropped, rep)
			}
		}
	}
	for scope, group := range m.watchers {
		for _, w := range group {
			if w.full {
				continue
			}
			w.records++
			w.pending.History = w.pending.History || changes.History
			if scope.All {
				w.pending.Partitions = append(w.pending.Partitions, changes.Partitions...)
			}
			w.pending.Brokers = append(w.pending.Brokers, changes.Brokers...)
			w.pending.Topics = append(w.pending.Topics, changes.Topics...)
			switch n := len(w.pending.Brokers) + len(w.pending.Topics) + len(w.pending.Partitions) + len(w.pending.Dropped); {
			case n == 0:
				signal(w.progress)
				continue
			case n > maxBacklog, n > minBacklog && n > 2*m.state.Count(scope):
				w.full, w.pending = true, controller.Changes{}
			}
			signal(w.news)
		}
	}
}

// next returns what brings a watcher up to date, and the bytes of m.sending that the
// caller must release once it has been sent.
func (m *Machine) next(ctx context.Context, w *watcher, paced bool) (update *controller.Excerpt, held int64, err error) {
	m.mu.RLock()
	if w.full && paced {
		held = min(m.state.ExcerptSize(w.scope), maxSending)
		m.mu.RUnlock()
		if m.sending.Acquire(ctx, held) != nil {
			return nil, 0, context.Cause(ctx)
		}
		m.mu.RLock()
	}
	defer m.mu.RUnlock()
	full, changes, merged := w.full, w.pending, w.records > 1
	w.full, w.pending, w.records = false, controller.Changes{}, 0
	if full {
		return m.state.FullExcerpt(w.scope), held, nil
	}
	slices.Sort(changes.Brokers)
	changes.Brokers = slices.Compact(changes.Brokers)
	if merged {
		changes.Topics, changes.Partitions, changes.Dropped = unique(changes.Topics), unique(changes.Partitions), unique(changes.Dropped)
	}
	return m.state.UpdateExcerpt(w.scope, changes), 0, nil
}

// unique drops repeats, in place.
func unique[T comparable](items []T) []T {
	seen := make(map[T]struct{}, len(items))
	return slices.DeleteFunc(items, func(item T) bool {
		before := len(seen)
		seen[item] = struct{}{}
		return len(seen) == before
	})
}

// A paced watcher gets a burst of updates at once, and from then on one for each
// turn that all watchers could take. That caps what a storm of records costs,
// such as a thousand nodes starting, each of which concerns every other.
const (
	burst = 8
	turn  = 500 * time.Microsecond
	// minLinger is the least that a paced update waits if it only advances the offset.
	minLinger = 100 * time.Millisecond
)

// watch feeds apply until ctx ends.
func (m *Machine) watch(ctx context.Context, scope assignment.Scope, paced bool, apply func(*controller.Excerpt)) error {
	scope.Since = heartbeat.Mark{} // The full update has the history to check it against.
	if scope.All {
		scope.Broker = 0
	}
	w := &watcher{scope: scope, full: true, news: make(chan struct{}, 1), progress: make(chan struct{}, 1)}
	defer m.subscribe(w)()
	var spentUntil time.Time // when the whole burst is available again
	for offset := int64(-1); ctx.Err() == nil; {
		update, held, err := m.next(ctx, w, paced)
		if err != nil {
			return err
		}
		if update.Full || update.Offset != offset {
			offset = update.Offset
			apply(update)
		}
		if held > 0 {
			m.sending.Release(held)
		}
		var linger time.Duration
		if paced {
			round := time.Duration(m.watching.Load()) * turn
			spent := max(time.Until(spentUntil), 0) + round
			spentUntil, linger = time.Now().Add(spent), max(minLinger, 4*round)
			pause(ctx, spent-burst*round, nil)
		}
		select {
		case <-ctx.Done():
		case <-w.news:
		case <-w.progress:
			pause(ctx, linger, w.news)
		}
	}
	return context.Cause(ctx)
}

func pause(ctx context.Context, d time.Duration, interrupt <-chan struct{}) {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-interrupt:
		case <-time.After(d):
		}
	}
}

func (m *Machine) subscribe(w *watcher) (unsubscribe func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watchers[w.scope] = append(m.watchers[w.scope], w)
	m.watching.Add(1)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.watching.Add(-1)
		m.watchers[w.scope] = slices.DeleteFunc(m.watchers[w.scope], func(other *watcher) bool { return other == w })
		if len(m.watchers[w.scope]) == 0 {
			delete(m.watchers, w.scope)
		}
	}
}
