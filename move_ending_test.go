package logdirs

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMoveToADirectoryThatIsNeverRegisteredTimesOut(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(1)
		h.link.cut(session)
		h.plug(d2, blankDisk())
		require.NoError(t, h.AddDir(t.Context(), d2))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		require.Error(t, h.Move(ctx, "t", 0, d2, h.level))
		require.InDelta(t, 9, time.Since(began).Seconds(), 1, "it waits for one session timeout")
	})
}

// crowded returns a host with t-0 to t-2 in d1, and nothing in d2.
func (c *rig) crowded() *host {
	h := c.host(1, 2)
	h.cfg.CordonedLogDirs = []string{d2}
	h.start()
	c.create("t", 3, 1)
	for i := range int32(3) {
		h.put(i, "old")
	}
	require.NoError(c.t, h.UncordonDir(d2))
	return h
}

func TestAbandonedDrainKeepsEarlierErrors(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.crowded()
		ctx, cancel := context.WithCancel(t.Context())
		err := h.DrainDir(ctx, d1, h.levelThen(func(call int) error {
			if call == 1 {
				return errCorrupt
			}
			cancel()
			return nil
		}))
		require.ErrorIs(t, err, errCorrupt)
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestAbandonedDrainBlamesNoReplica(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.crowded()
		ctx, cancel := context.WithCancel(t.Context())
		err := h.DrainDir(ctx, d1, h.levelThen(func(int) error { cancel(); return nil }))
		require.EqualError(t, err, "drain "+d1+": context canceled")
		settle()
		require.Len(t, h.folders(d1), 3)
	})
}

func TestDrainNeedNotMoveATopicThatIsCreatedAnewMeanwhile(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.crowded()
		require.NoError(t, h.DrainDir(t.Context(), d1, h.levelThen(func(int) error {
			c.deleteTopic()
			c.create("t", 3, 1)
			return nil
		})))
		settle() // The old folders go once the CopyFunc has let go of them.
		require.Empty(t, h.folders(d1))
		require.Len(t, h.folders(d2), 3)
	})
}
