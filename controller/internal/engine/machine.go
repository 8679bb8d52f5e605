// Package engine runs the controller's state machine for concurrent callers.
// It is all that the packages local and quorum share: they add only a log.
//
// A [Machine] applies committed records and feeds watchers. An [Active] decides
// on requests for as long as its machine is the active controller. [API] turns
// anything that answers a [Request] into a controller.Service.
package engine

import (
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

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
	// sending counts the bytes of the full updates that are on their way to paced watchers.
	sending *semaphore.Weighted
	// begun is the term that Restart has begun, until an Active takes it.
	begun dirid.ID
}

// NewMachine returns a machine with no brokers or topics.
func NewMachine(cfg controller.Config) *Machine {
	if cfg.BrokerSessionTimeout <= 0 {
		cfg.BrokerSessionTimeout = heartbeat.DefaultSessionTimeout
	}
	return &Machine{
		cfg: cfg, state: controller.New(cfg, time.Now()), watchers: map[assignment.Scope][]*watcher{}, sending: semaphore.NewWeighted(maxSending),
	}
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

// halted returns why the state has halted, or nothing.
func (m *Machine) halted() string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if err := m.state.Halted(); err != nil {
		return err.Error()
	}
	return ""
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
	m.startWatchersAfresh()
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

// Stats counts what the state holds.
func (m *Machine) Stats() controller.Stats {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.Stats()
}
