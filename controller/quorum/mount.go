package quorum

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/pkg/errors"
	"golang.org/x/sync/semaphore"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/engine"
)

// StateMachine is the controller as a [raft.FSM], for a host with its own raft
// group. The host's FSM hands it the controller's entries and returns what Apply
// returns. It includes the snapshot in its own, and restores it likewise.
type StateMachine struct {
	machine   *engine.Machine
	clusterID string
	logger    engine.Logger
	halted    context.Context
	stop      context.CancelCauseFunc
}

// NewStateMachine returns an empty state machine. Every member of the group
// needs the same cluster ID. A nil logger means [slog.Default].
func NewStateMachine(cfg controller.Config, logger *slog.Logger) *StateMachine {
	cfg.AwaitUpgrade = true
	s := &StateMachine{machine: engine.NewMachine(cfg), clusterID: cfg.ClusterID, logger: engine.NewLogger(logger)}
	s.halted, s.stop = context.WithCancelCause(context.Background())
	return s
}

// Err returns why the state machine halted, or nil. It halts on a record that
// is damaged or too new, since skipping one would set it apart from the others.
// The host should then shut its raft member down.
func (s *StateMachine) Err() error { return context.Cause(s.halted) }

func (s *StateMachine) halt(err error) {
	if s.Err() == nil {
		s.logger.Error("the controller has stopped", "error", err)
	}
	s.stop(err)
}

// Apply applies the record in entry.Data.
func (s *StateMachine) Apply(entry *raft.Log) any {
	if err := s.Err(); err != nil {
		return err
	}
	result, err := s.machine.Apply(entry.Data)
	if err != nil {
		s.halt(errors.WithMessagef(err, "raft entry %d", entry.Index))
		return err
	}
	return result
}

// Snapshot captures the state. Persist writes it to the sink and leaves that open.
func (s *StateMachine) Snapshot() (raft.FSMSnapshot, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	return snapshot{s.machine.Snapshot()}, nil
}

type snapshot struct{ state *controller.Snapshot }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	_, err := sink.Write(s.state.Encode())
	return errors.Wrap(err, "write the controller's snapshot")
}

func (snapshot) Release() {}

// Restore replaces the state with a snapshot, which it reads to the end.
func (s *StateMachine) Restore(source io.ReadCloser) error {
	data, err := io.ReadAll(source)
	if err != nil {
		return errors.Wrap(err, "read the controller's snapshot")
	}
	return s.machine.Restore(data)
}

// maxInFlight bounds the calls that wait for raft.
const maxInFlight = 16384

// These mean that a call had no effect, and can be sent again.
var (
	errNotActive = errors.New("not the active controller")
	errBusy      = errors.New("the controller is busy")
)

// Mount makes a state machine the active controller whenever its raft member
// leads. It is the [net/http.Handler] that a [Client] talks to, for paths under
// /logdirs/. The host's server authenticates callers. One that has shown it a
// certificate is held to that certificate's units: see [MemberUnit].
type Mount struct {
	machine *StateMachine
	raft    *raft.Raft
	wrap    func(record []byte) []byte
	member  *Member // nil in a host's group

	upgraded upgradedBrokers

	active   atomic.Pointer[engine.Active]
	inFlight *semaphore.Weighted
	buffered *semaphore.Weighted // bytes of bulky requests
	bulky    chan struct{}
	stop     context.CancelFunc
	stopped  chan struct{}

	// One barrier is with raft at a time, and the calls behind it share the next.
	barring     chan struct{}
	nextBarrier atomic.Pointer[barrier]
}

// Mount attaches the state machine to the raft member that feeds it. If wrap is
// not nil, it turns each record into an entry that the host's FSM can tell from
// its own. Close the mount before shutting raft down.
func (s *StateMachine) Mount(r *raft.Raft, wrap func(record []byte) []byte) *Mount {
	return s.mount(r, wrap, nil)
}

func (s *StateMachine) mount(r *raft.Raft, wrap func(record []byte) []byte, member *Member) *Mount {
	m := &Mount{machine: s, raft: r, wrap: wrap, member: member, barring: make(chan struct{}, 1), stopped: make(chan struct{})}
	m.inFlight, m.buffered, m.bulky = semaphore.NewWeighted(maxInFlight), semaphore.NewWeighted(maxBuffered), make(chan struct{}, maxBulky)
	var ctx context.Context
	ctx, m.stop = context.WithCancel(s.halted)
	go m.follow(ctx)
	return m
}

// Close ends the watches, and waits for the calls that raft has.
func (m *Mount) Close() {
	m.stop()
	<-m.stopped
	if m.member == nil {
		m.machine.logger.Flush()
	}
}

// follow observes raft, which leaves its one leader channel to the host.
func (m *Mount) follow(ctx context.Context) {
	defer close(m.stopped)
	changed := make(chan raft.Observation, 1)
	observer := raft.NewObserver(changed, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.RaftState)
		return ok
	})
	m.raft.RegisterObserver(observer)
	defer m.raft.DeregisterObserver(observer)
	for ctx.Err() == nil {
		if t := (term{m, m.raft.CurrentTerm()}); t.current() {
			t.lead(ctx, changed)
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	// Raft may never answer a call that it has when it shuts down. Holding every
	// permit also keeps new calls away.
	_ = m.inFlight.Acquire(context.Background(), maxInFlight)
}

// term is the log during one spell of leadership.
type term struct {
	*Mount
	number uint64
}

func (t term) current() bool {
	return t.raft.State() == raft.Leader && t.raft.CurrentTerm() == t.number
}

func (t term) lead(ctx context.Context, changed <-chan raft.Observation) {
	if t.await(ctx, func() raft.Future { return t.raft.Barrier(0) }) != nil {
		pause(ctx, 10*time.Millisecond) // A transfer of leadership refuses barriers while it lasts.
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	var upgrading sync.WaitGroup
	defer upgrading.Wait()
	defer cancel()
	if err := t.upgradeIfNew(ctx); err != nil {
		pause(ctx, 10*time.Millisecond)
		return
	}
	t.upgraded.reset()
	if t.member != nil {
		upgrading.Go(func() { t.upgradeWhenReady(ctx) })
	}
	active := engine.Activate(t.machine.machine, t, t.machine.logger.Logger, true)
	t.active.Store(active)
	t.machine.logger.Info("became the active controller", "term", t.number)
	for ctx.Err() == nil && t.current() {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	t.active.Store(nil)
	active.Stop(errNotActive)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// await waits for a call to raft, which knows no contexts.
func (m *Mount) await(ctx context.Context, call func() raft.Future) error {
	if !m.inFlight.TryAcquire(1) {
		return errBusy
	}
	done := make(chan error, 1)
	go func() {
		defer m.inFlight.Release(1)
		done <- call().Error()
	}()
	select {
	case err := <-done:
		if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipTransferInProgress) {
			return errNotActive
		}
		return errors.WithStack(err)
	case <-ctx.Done():
		return errors.WithStack(ctx.Err())
	}
}

func (t term) Commit(ctx context.Context, record controller.Record) (controller.Result, error) {
	if !t.current() {
		return controller.Result{}, errNotActive
	}
	if t.wrap != nil {
		record = t.wrap(record)
	}
	var future raft.ApplyFuture
	if err := t.await(ctx, func() raft.Future {
		future = t.raft.Apply(record, 0)
		return future
	}); err != nil {
		return controller.Result{}, err
	}
	result, ok := future.Response().(controller.Result)
	if !ok {
		return result, errors.Errorf("the record was committed but not applied: %v", future.Response())
	}
	return result, nil
}

// Confirm asks a majority, since a deposed leader does not know that it is.
func (t term) Confirm(ctx context.Context) error {
	// VerifyLeader counts members without a vote, and a commit does not. One can
	// also be added while it runs.
	var err error
	commit := t.hasNonvoter()
	if !commit {
		err = t.await(ctx, t.raft.VerifyLeader)
	}
	if commit || err == nil && t.hasNonvoter() {
		err = t.barrier(ctx)
	}
	if err != nil || !t.current() {
		return cmp.Or(ctx.Err(), errNotActive)
	}
	return nil
}

func (m *Mount) hasNonvoter() bool {
	return slices.ContainsFunc(m.raft.GetConfiguration().Configuration().Servers, func(s raft.Server) bool { return s.Suffrage != raft.Voter })
}

type barrier struct {
	done chan struct{}
	err  error
}

// barrier waits for the commit of an empty entry that is appended after the call.
func (m *Mount) barrier(ctx context.Context) error {
	b := m.nextBarrier.Load()
	for ; b == nil; b = m.nextBarrier.Load() {
		if fresh := (&barrier{done: make(chan struct{})}); m.nextBarrier.CompareAndSwap(nil, fresh) {
			b = fresh
			go m.commitBarrier(context.WithoutCancel(ctx), b)
			break
		}
	}
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return errors.WithStack(ctx.Err())
	}
}

func (m *Mount) commitBarrier(ctx context.Context, b *barrier) {
	m.barring <- struct{}{}
	m.nextBarrier.Store(nil)
	b.err = m.await(ctx, func() raft.Future { return m.raft.Barrier(0) })
	<-m.barring
	close(b.done)
}
