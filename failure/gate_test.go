package failure_test

import (
	"io"
	"io/fs"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
)

var (
	errHeld     = errors.New("held")
	errEnded    = errors.New("ended")
	errStuck    = errors.New("stuck")
	errUnsynced = &fs.PathError{Op: "sync", Err: syscall.ENOSPC}
)

func nothing() error { return nil }

func failing(err error) func() error { return func() error { return err } }

func stateOf(g *failure.Gate) failure.State {
	state, _ := g.State()
	return state
}

func TestGateFollowsItsModel(t *testing.T) {
	type handle struct {
		*failure.Handle
		held, closed bool
	}
	type operation struct {
		failure.Op
		handle *handle
	}
	rapid.Check(t, func(t *rapid.T) {
		var (
			gate    *failure.Gate
			state   failure.State
			handles []*handle
			running []operation
		)
		renew := func(*rapid.T) {
			gate, state, running = new(failure.Gate), failure.Online, nil
			handles = []*handle{{Handle: gate.Open()}, {Handle: gate.Open()}}
		}
		renew(t)
		pick := func(t *rapid.T) *handle { return handles[rapid.IntRange(0, len(handles)-1).Draw(t, "handle")] }
		begin := func(t *rapid.T) {
			h, access := pick(t), rapid.SampledFrom([]failure.Access{failure.Read, failure.Reclaim, failure.Write}).Draw(t, "access")
			op, err := h.Begin(access)
			refused := state.Offline() || h.closed || access == failure.Write && (h.held || state == failure.Full)
			require.Equal(t, refused, err != nil)
			if err == nil {
				running = append(running, operation{op, h})
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"begin": begin, "begin more": begin, "renew": renew,
			"end": func(t *rapid.T) {
				if len(running) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(running)-1).Draw(t, "operation")
				op, result := running[i], rapid.SampledFrom([]error{nil, io.EOF, syscall.ENOSPC, errUnsynced, syscall.EIO}).Draw(t, "result")
				running = slices.Delete(running, i, i+1)
				err := op.End(result)
				if result == nil {
					require.Equal(t, state.Offline() || op.handle.closed, err != nil, "acknowledged exactly while the handle lives")
					return
				}
				require.ErrorIs(t, err, result)
				state = max(state, map[error]failure.State{syscall.ENOSPC: failure.Full, errUnsynced: failure.Full, syscall.EIO: failure.Failed}[result])
				op.handle.closed = op.handle.closed || errors.Is(result, errUnsynced)
			},
			"hold": func(t *rapid.T) {
				h, reason := pick(t), rapid.SampledFrom([]error{nil, errHeld}).Draw(t, "reason")
				h.Refuse(failure.Write, reason)
				h.held = reason != nil
			},
			"close": func(t *rapid.T) {
				h := pick(t)
				h.Close(rapid.SampledFrom([]error{nil, errEnded}).Draw(t, "reason"))
				h.closed, handles = true, append(handles, &handle{Handle: gate.Open()})
			},
			"degrade": func(t *rapid.T) {
				to := failure.State(rapid.IntRange(0, 3).Draw(t, "state"))
				gate.Degrade(to, errStuck)
				state = max(state, to)
			},
			"resume": func(*rapid.T) {
				gate.Resume()
				if state == failure.Full {
					state = failure.Online
				}
			},
			"tick": func(*rapid.T) { gate.Tick() },
			"": func(t *rapid.T) {
				require.Equal(t, state, stateOf(gate))
				require.Equal(t, len(running) == 0, gate.Idle())
				for _, h := range handles {
					require.Equal(t, state.Offline() || h.closed, h.Err() != nil)
					require.Equal(t, slices.ContainsFunc(running, func(op operation) bool { return op.handle == h }), !h.Idle())
				}
			},
		})
	})
}

func TestTickGivesTheAgeOfTheOldestOperation(t *testing.T) {
	const exactUpTo = 14
	type operation struct {
		failure.Op
		ticks int
	}
	rapid.Check(t, func(t *rapid.T) {
		var gate failure.Gate
		var running []operation // oldest first
		for range 100 {
			if rapid.Bool().Draw(t, "begin") {
				h := gate.Open()
				op, err := h.Begin(failure.Write)
				require.NoError(t, err)
				h.Close(errEnded) // that must not hide it
				running = append(running, operation{Op: op})
			}
			if i := rapid.IntRange(0, 3*len(running)).Draw(t, "end"); i < len(running) {
				require.ErrorIs(t, running[i].End(nil), errEnded)
				running = slices.Delete(running, i, i+1)
			}
			want, got := 0, gate.Tick()
			if len(running) > 0 {
				want = running[0].ticks
			}
			if want > exactUpTo {
				require.Greater(t, got, exactUpTo)
				return
			}
			require.Equal(t, want, got)
			for i := range running {
				running[i].ticks++
			}
		}
	})
}

func TestRefusalKeepsTheFirstCause(t *testing.T) {
	notified := 0
	gate := failure.Gate{Notify: func() { notified++ }}
	gate.Report(syscall.EROFS)
	gate.Report(syscall.EIO)
	gate.Degrade(failure.Stalled, errStuck)
	err := gate.Open().Do(failure.Read, nothing)
	for _, want := range []error{syscall.EROFS, failure.ErrOffline, errcode.KafkaStorageError} {
		assert.ErrorIs(t, err, want)
	}
	assert.Equal(t, 1, notified)
}

func TestOneDirectorysErrorCostsNoOther(t *testing.T) {
	for _, cause := range []error{syscall.EIO, syscall.ENOSPC} {
		var from, to failure.Gate
		err := to.Open().Do(failure.Write, func() error { return from.Open().Do(failure.Read, failing(cause)) })
		assert.ErrorIs(t, err, cause)
		assert.NotEqual(t, failure.Online, stateOf(&from))
		assert.Equal(t, failure.Online, stateOf(&to))
	}
}

func TestStalledGateIsNotFailedByItsOwnRefusal(t *testing.T) {
	var gate failure.Gate
	gate.Degrade(failure.Stalled, nil)
	refusal := gate.Open().Do(failure.Read, nothing)
	require.Equal(t, failure.ErrOffline, refusal)
	gate.Degrade(failure.Failed, errors.Wrap(refusal, "reread the ID"))
	assert.Equal(t, failure.Stalled, stateOf(&gate))
	gate.Report(syscall.EIO)
	assert.Equal(t, failure.Failed, stateOf(&gate))
}

func TestASuspectErrorIsReportedOnce(t *testing.T) {
	for result, want := range map[error]bool{nil: false, io.EOF: false, fs.ErrNotExist: true, errUnsynced: false} {
		var gate failure.Gate
		require.ErrorIs(t, gate.Open().Do(failure.Write, failing(result)), result)
		assert.Equal(t, want, gate.Suspected(), "%v", result)
		assert.False(t, gate.Suspected())
	}
}

func TestPanicLeavesNoOperationLookingStuck(t *testing.T) {
	gate := failure.Gate{Classify: func(error) failure.Verdict { panic("in the classifier") }}
	for _, io := range []func() error{func() error { panic("in the I/O") }, failing(io.EOF)} {
		assert.Panics(t, func() { _ = gate.Open().Do(failure.Write, io) })
		assert.True(t, gate.Idle())
	}
}

func TestNothingSlipsPastAGateThatWasSeenShutAndIdle(t *testing.T) {
	for range 200 {
		var gate failure.Gate
		var writes atomic.Int64
		var writers sync.WaitGroup
		for range 4 {
			h := gate.Open()
			writers.Go(func() {
				for h.Do(failure.Write, func() error {
					if writes.Add(1) == 500 {
						return syscall.EIO
					}
					return nil
				}) == nil {
					runtime.Gosched()
				}
			})
		}
		for stateOf(&gate) == failure.Online || !gate.Idle() {
			gate.Tick()
			runtime.Gosched()
		}
		seen := writes.Load()
		writers.Wait()
		require.Equal(t, seen, writes.Load())
	}
}

func TestAdmissionAndRefusalAllocateNothing(t *testing.T) {
	var gate failure.Gate
	h := gate.Open()
	for _, want := range []error{nil, failure.ErrOffline} {
		var err error
		assert.Zero(t, testing.AllocsPerRun(100, func() { err = h.Do(failure.Write, nothing) }))
		assert.ErrorIs(t, err, want)
		gate.Report(syscall.EIO)
	}
}
