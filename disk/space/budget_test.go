package space_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/errcode"
)

func take(t *testing.T, b *space.Budget, n int64) space.Grant {
	t.Helper()
	g, err := b.Acquire(t.Context(), n)
	require.NoError(t, err)
	return g
}

// queue starts an Acquire and lets it get as far as it can.
func queue(ctx context.Context, b *space.Budget, n int64) chan error {
	result := make(chan error, 1)
	go func() {
		_, err := b.Acquire(ctx, n)
		result <- err
	}()
	synctest.Wait()
	return result
}

func TestCallersWaitInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := space.NewBudget(10, time.Minute)
		held := take(t, b, 8)
		large, small := queue(t.Context(), b, 9), queue(t.Context(), b, 2)
		assert.Empty(t, small, "it would fit, but came later")
		held.Release()
		assert.NoError(t, <-large)
		assert.ErrorIs(t, <-small, errcode.RequestTimedOut)
		assert.EqualValues(t, 9, b.Pending())
	})
}

func TestWaitingEndsWithATypedTimeout(t *testing.T) {
	for _, maxBlock := range []time.Duration{0, space.DefaultMaxBlock} {
		synctest.Test(t, func(t *testing.T) {
			b, start := space.NewBudget(10, maxBlock), time.Now()
			take(t, b, 10)
			_, err := b.Acquire(t.Context(), 1)
			var timeout *space.TimeoutError
			require.ErrorAs(t, err, &timeout)
			assert.Equal(t, space.TimeoutError{Bytes: 1, Waited: maxBlock}, *timeout)
			assert.Equal(t, errcode.RequestTimedOut, errcode.Of(err))
			assert.Equal(t, maxBlock, time.Since(start))
		})
	}
}

func TestACancelledWaiterLetsTheNextOneBy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := space.NewBudget(10, time.Minute)
		take(t, b, 8)
		ctx, cancel := context.WithCancel(t.Context())
		large, small := queue(ctx, b, 9), queue(t.Context(), b, 2)
		cancel()
		assert.ErrorIs(t, <-large, context.Canceled)
		assert.NoError(t, <-small)
	})
}

func TestImpossibleRequestsFailAtOnce(t *testing.T) {
	b := space.NewBudget(10, time.Hour)
	_, err := b.Acquire(t.Context(), 11)
	assert.ErrorIs(t, err, errcode.MessageTooLarge)
	_, err = b.Acquire(t.Context(), -1)
	assert.ErrorIs(t, err, errcode.InvalidRequest)
	assert.Zero(t, b.Pending())
}

func TestShutWakesWaitersEvenIfReopenedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, offline, start := space.NewBudget(10, time.Minute), errors.New("offline"), time.Now()
		held := take(t, b, 10)
		first, second := queue(t.Context(), b, 5), queue(t.Context(), b, 10)
		b.Reopen() // changes nothing while open
		b.Shut(offline)
		held.Release()
		_, err := b.Acquire(t.Context(), 1)
		assert.ErrorIs(t, err, offline)
		b.Reopen()
		assert.ErrorIs(t, <-first, offline)
		assert.ErrorIs(t, <-second, offline)
		take(t, b, 10)
		assert.Zero(t, time.Since(start))
	})
}

func TestReleasingTwiceIsHarmless(t *testing.T) {
	b := space.NewBudget(10, 0)
	first, second := take(t, b, 3), take(t, b, 4)
	first.Release()
	first.Release()
	assert.EqualValues(t, 4, b.Pending())
	stray := second
	second.Release()
	stray.Release()
	assert.Zero(t, b.Pending())
}

func TestABusyBudgetIsNeverOverdrawnAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := space.NewBudget(20, 5*time.Millisecond)
		var group sync.WaitGroup
		for n := range int64(16) {
			group.Go(func() {
				for range 100 {
					g, _ := b.Acquire(t.Context(), n)
					assert.LessOrEqual(t, b.Pending(), int64(20))
					time.Sleep(time.Millisecond)
					g.Release()
				}
			})
		}
		for range 30 {
			time.Sleep(7 * time.Millisecond)
			b.Shut(nil)
			b.Reopen()
		}
		group.Wait()
		assert.Zero(t, b.Pending())
		take(t, b, 20)
	})
}

func TestAcquireAllocatesNothingUnlessItWaits(t *testing.T) {
	b := space.NewBudget(10, time.Minute)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		g := take(t, b, 10)
		g.Release()
	}))
}

func BenchmarkBudget(b *testing.B) {
	budget := space.NewBudget(space.DefaultBufferMemory, space.DefaultMaxBlock)
	b.ReportAllocs()
	for b.Loop() {
		g, err := budget.Acquire(context.Background(), 1024)
		if err != nil {
			b.Fatal(err)
		}
		g.Release()
	}
}
