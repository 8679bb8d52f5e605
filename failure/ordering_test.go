package failure_test

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/failure"
)

// The end of a move relies on this: it refuses writes, waits until the handle is
// idle, and then takes the files for final. The window for a write to slip in is
// a few instructions wide, so the test opens and shuts one handle as fast as it
// can. The time only limits the search on a busy machine.
func TestNoWriteStartsAfterItsHandleWasSeenRefusingAndIdle(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 2)))
	var (
		gate           failure.Gate
		h              = gate.Open()
		paused         = errors.New("paused")
		final, stop    atomic.Bool
		tries, slipped atomic.Int64
		writer         sync.WaitGroup
	)
	writer.Go(func() {
		for ; !stop.Load(); tries.Add(1) {
			if op, err := h.Begin(failure.Write); err == nil {
				if final.Load() {
					slipped.Add(1)
				}
				_ = op.End(nil)
			}
		}
	})
	await := func(done func() bool) {
		for !done() {
			runtime.Gosched()
		}
	}
	awaitTries := func(n int64) {
		from := tries.Load()
		await(func() bool { return tries.Load() >= from+n })
	}
	limit := time.Now().Add(2 * time.Second)
	for round := 0; round < 50_000 && slipped.Load() == 0 && time.Now().Before(limit); round++ {
		h.Refuse(failure.Write, paused)
		await(h.Idle)
		final.Store(true)
		awaitTries(1)
		final.Store(false)
		h.Refuse(failure.Write, nil)
		awaitTries(2)
	}
	stop.Store(true)
	writer.Wait()
	require.Zero(t, slipped.Load())
}
