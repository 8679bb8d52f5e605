package logdirs

import (
	"context"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/failure"
)

// until returns how long it takes for a directory to reach a state.
func (h *host) until(path string, state failure.State) time.Duration {
	h.t.Helper()
	began := time.Now()
	for h.dir(path).State != state {
		require.Less(h.t, time.Since(began), 2*time.Minute, "%s is not %s", path, state)
		pass(250 * time.Millisecond)
	}
	return time.Since(began)
}

func TestHungDiskIsOfflineWithinTwelveSecondsAndBlocksNothing(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		pass(2 * time.Second) // the reserve file is made meanwhile
		var stuck atomic.Int32
		h.drives[d1].on(func(op memdisk.Op, _ string) error {
			if op == memdisk.OpSync {
				stuck.Add(1)
				<-t.Context().Done()
			}
			return nil
		})
		assert.InDelta(t, 11, h.until(d1, failure.Stalled).Seconds(), 1)
		assert.EqualValues(t, 2, c.partition(0).Leader)

		pass(5 * time.Minute)
		assert.EqualValues(t, 2, stuck.Load(), "one probe and one write of the journal, and they do not pile up")
		assert.EqualValues(t, 1, c.partition(1).Leader)
		h.put(1, "more")
		assert.ErrorContains(t, h.RestoreDir(t.Context(), d1), "has not returned")

		began := time.Now()
		require.NoError(t, h.Close())
		assert.Less(t, time.Since(began), 1500*time.Millisecond)
		assert.True(t, h.locked(d1), "the stuck write could still land")
		assert.False(t, h.locked(d2))
	})
}

func TestLockIsReleasedWhenTheStuckOperationReturnsAfterClose(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		thaw := h.drives[d1].hang(memdisk.OpSync)
		h.until(d1, failure.Stalled)
		h.stop()
		thaw()
		pass(time.Second)
		assert.False(t, h.locked(d1))
	})
}

func TestSlowDiskStaysOnline(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		h.drives[d1].on(func(op memdisk.Op, _ string) error {
			if op == memdisk.OpSync {
				time.Sleep(9 * time.Second)
			}
			return nil
		})
		// Writes overlap, so that some operation is running at every moment.
		r, written := h.replica(0), make(chan error)
		for range 60 {
			go func() { written <- h.write(r, "x") }()
			pass(700 * time.Millisecond)
		}
		for range 60 {
			require.NoError(t, <-written)
		}
		pass(time.Minute)
		assert.Empty(t, h.news())
		h.drives[d1].heal()
		pass(10 * time.Second)
	})
}

func TestOpenDoesNotWaitForAHungDisk(t *testing.T) {
	for name, ops := range map[string][]memdisk.Op{"reading": nil, "locking": {memdisk.OpLock}, "scanning": {memdisk.OpReadDir}} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.single(2)
				h.stop()
				thaw, began := h.drives[d1].hang(ops...), time.Now()
				require.NoError(t, FormatOnce(t.Context(), h.cfg))
				h.start()
				assert.Less(t, time.Since(began), 3*time.Second)
				assert.Equal(t, "old", h.content(1))
				assert.Equal(t, failure.Stalled, h.dir(d1).State)

				pass(time.Minute)
				thaw()
				h.until(d1, failure.Online)
				h.serves(d1, "old")
				assert.EqualValues(t, 1, c.partition(0).Leader)
			})
		})
	}
}

func TestStalledDirectoryReturnsAfterAHoldThatDoubles(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		for _, hold := range []float64{5, 10, 20} {
			old := h.replica(0)
			thaw := h.drives[d1].hang()
			h.until(d1, failure.Stalled)
			thaw()
			assert.InDelta(t, hold+1, h.until(d1, failure.Online).Seconds(), 1)
			assert.ErrorIs(t, h.write(old, "x"), failure.ErrOffline)
			h.serves(d1, "old")
			assert.EqualValues(t, 1, c.partition(0).Leader)
		}
	})
}

func TestOneStuckWriteKeepsAStalledDirectoryOfflineThoughProbesPass(t *testing.T) {
	for name, tc := range map[string]struct {
		result error
		want   failure.State
	}{"it lands": {nil, failure.Online}, "it fails": {syscall.EIO, failure.Failed}} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.single(2)
				r, written := h.replica(0), make(chan error, 1)
				go func() { written <- r.Write(func() error { time.Sleep(time.Minute); return tc.result }) }()
				time.AfterFunc(12*time.Second, h.drives[d1].hang())
				pass(12 * time.Second)
				assert.Equal(t, failure.Stalled, h.dir(d1).State)
				pass(47 * time.Second)
				assert.Error(t, h.whyNot(0))
				assert.ErrorIs(t, <-written, failure.ErrOffline)
				pass(10 * time.Second)
				assert.Equal(t, tc.want, h.dir(d1).State)
			})
		})
	}
}

func TestStallOfBrokersAndALongerOneOfTheControllerStopsNoNode(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.pair()
		for _, h := range []*host{one, two} {
			time.AfterFunc(15*time.Second, h.drives[d1].hang())
			time.AfterFunc(15*time.Second, h.drives[d2].hang())
			h.link.hold(everything)
			time.AfterFunc(45*time.Second, h.link.mend)
		}
		pass(time.Minute)
		one.serves(d1, "old")
		two.serves(d1, "old")
		assert.Contains(t, []int32{1, 2}, c.partition(0).Leader)
	})
}

func TestOperatorsCallOnAHungDiskEndsWithItsContext(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		h.plug(d3, blankDisk())
		thaw := h.drives[d3].hang()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.ErrorIs(t, h.AddDir(ctx, d3), context.DeadlineExceeded)
		h.put(0, "x")
		thaw()
		settle()
		assert.Equal(t, failure.Online, h.dir(d3).State)
	})
}
