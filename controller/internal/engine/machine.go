// Package engine runs the controller's state machine for concurrent callers.
// It is all that the packages local and quorum share: they add only a log.
//
// A [Machine] applies committed records and feeds watchers. An [Active] decides
// on requests for as long as its machine is the active controller. [API] turns
// anything that answers a [Request] into a controller.Service.
package engine

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// Machine is a state machine behind locks, with its watchers.
type Machine struct {
	cfg controller.Config

	// deciding guards the sessions. It is taken before mu, which deciding only
	// read-locks, so that snapshots and updates do not hold up heartbeats.
	deciding sync.Mutex
	mu       sync.RWMutex
	state    *controller.Controller
	watchers map[assignment.Scope][]*watcher
	watching atomic.Int64
	// begun is the term that Restart has begun, until an Active takes it.
	begun dirid.ID
}

// NewMachine returns a machine with no brokers or topics.
func NewMachine(cfg controller.Config) *Machine {
	if cfg.BrokerSessionTimeout <= 0 {
		cfg.BrokerSessionTimeout = heartbeat.DefaultSessionTimeout
	}
	return &Machine{cfg: cfg, state: controller.New(cfg, time.Now()), watchers: map[assignment.Scope][]*watcher{}}
}

// Apply applies the next committed record.
func (m *Machine) Apply(record controller.Record) (controller.Result, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	result, err := m.state.Apply(record)
	if err == nil {
		m.publish(result.Changes)
	}
	return result, err
}

// Restart begins a term and fences every broker, without a log. The caller stores a snapshot, or
// the records that it returns, before anyone reads the state. The next [Active] keeps that term.
func (m *Machine) Restart() []controller.Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	var records []controller.Record
	commit := func(d controller.Decision) {
		if d.Record != nil {
			m.state.Commit(d)
			records = append(records, d.Record)
		}
	}
	m.begun = newTerm()
	commit(m.state.BeginTerm(m.begun))
	commit(m.state.FenceAll())
	return records
}

func newTerm() (id dirid.ID) {
	_, _ = rand.Read(id[:]) // It never fails.
	return id
}

// Offset returns the offset of the last applied record.
func (m *Machine) Offset() int64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.Offset()
}

// Format returns the newest format among the applied records.
func (m *Machine) Format() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.Format()
}

// BrokerIDs returns the registered brokers, in rising order.
func (m *Machine) BrokerIDs() []int32 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.BrokerIDs()
}

// Upgrade returns the record that moves the state to the latest format, or nil.
func (m *Machine) Upgrade() controller.Record {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.Upgrade().Record
}

// Snapshot captures the state.
func (m *Machine) Snapshot() *controller.Snapshot {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.Snapshot()
}

// Restore replaces the state with an encoded snapshot.
func (m *Machine) Restore(snapshot []byte) error {
	state, err := controller.Restore(m.cfg, snapshot, time.Now())
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = state
	for _, group := range m.watchers {
		for _, w := range group {
			w.full, w.pending = true, controller.Changes{}
			signal(w.news)
		}
	}
	return nil
}

// decide runs f with the sessions to itself.
func (m *Machine) decide(f func(c *controller.Controller, now time.Time)) {
	m.deciding.Lock()
	defer m.deciding.Unlock()
	m.mu.RLock()
	defer m.mu.RUnlock()
	f(m.state, time.Now())
}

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

// minBacklog is the number of pending changes that any watcher may have. Past
// that and twice its scope, a full update is the cheaper way to catch up.
const minBacklog = 4096

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

func (m *Machine) publish(changes controller.Changes) {
	if len(m.watchers) == 0 {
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
			case n > minBacklog && n > 2*m.state.Count(scope):
				w.full, w.pending = true, controller.Changes{}
			}
			signal(w.news)
		}
	}
}

// next returns what brings a watcher up to date.
func (m *Machine) next(w *watcher) assignment.Update {
	m.mu.RLock()
	full, changes, merged := w.full, w.pending, w.records > 1
	w.full, w.pending, w.records = false, controller.Changes{}, 0
	if full && w.scope.All {
		// Copying holds up the next record a tenth as long as describing would.
		snapshot := m.state.Snapshot()
		m.mu.RUnlock()
		return snapshot.Full()
	}
	defer m.mu.RUnlock()
	if full {
		return m.state.Full(w.scope)
	}
	slices.Sort(changes.Brokers)
	changes.Brokers = slices.Compact(changes.Brokers)
	if merged {
		changes.Topics, changes.Partitions, changes.Dropped = unique(changes.Topics), unique(changes.Partitions), unique(changes.Dropped)
	}
	return m.state.Update(w.scope, changes)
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
func (m *Machine) watch(ctx context.Context, scope assignment.Scope, paced bool, apply func(assignment.Update)) error {
	scope.Since = heartbeat.Mark{} // The full update has the history to check it against.
	if scope.All {
		scope.Broker = 0
	}
	w := &watcher{scope: scope, full: true, news: make(chan struct{}, 1), progress: make(chan struct{}, 1)}
	defer m.subscribe(w)()
	var spentUntil time.Time // when the whole burst is available again
	for offset := int64(-1); ctx.Err() == nil; {
		if update := m.next(w); update.Full || update.Offset != offset {
			offset = update.Offset
			apply(update)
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
