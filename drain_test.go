package logdirs

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
)

func TestCordonedDirectoryServesButTakesNothingNew(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2)
		h.cfg.CordonedLogDirs = []string{d1 + "/"}
		h.start()
		c.create("t", 1, 1)
		assert.Equal(t, []dirid.ID{h.dir(d1).ID}, c.registration(1).CordonedDirs)

		require.NoError(t, h.UncordonDir(d1))
		settle()
		assert.Empty(t, c.registration(1).CordonedDirs)
		require.NoError(t, h.CordonDir(d2))
		c.create("u", 2, 1)
		assert.Equal(t, []string{"u-0", "u-1"}, h.folders(d1))
		assert.Equal(t, []string{"t-0"}, h.folders(d2))
		assert.Equal(t, []dirid.ID{h.dir(d2).ID}, c.registration(1).CordonedDirs)
		h.put(0, "x")
		assert.ErrorIs(t, h.CordonDir("/elsewhere"), errcode.LogDirNotFound)
	})
}

func TestDrainGoesOnPastAFailureAndContinuesWhenCalledAgain(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 3)
		h.cfg.CordonedLogDirs = []string{d2, d3}
		h.start()
		c.create("t", 4, 1)
		for i := range int32(4) {
			h.put(i, "old")
		}
		assert.ErrorContains(t, h.DrainDir(t.Context(), d1, h.level), "every other directory is cordoned")
		require.NoError(t, h.UncordonDir(d2))
		require.NoError(t, h.UncordonDir(d3))

		err := h.DrainDir(t.Context(), d1, func(ctx context.Context, from, to *Replica) error {
			if from.Partition().Index == 1 {
				return errCut
			}
			return h.level(ctx, from, to)
		})
		assert.ErrorIs(t, err, errCut)
		assert.ErrorContains(t, err, "t-1")
		settle()
		assert.Equal(t, []string{"t-1"}, h.folders(d1))
		assert.ErrorContains(t, h.RetireDir(d1), "drain it first")

		require.NoError(t, h.DrainDir(t.Context(), d1, h.level))
		require.NoError(t, h.RetireDir(d1))
		settle()
		assert.False(t, h.locked(d1))
		assert.Len(t, c.registration(1).Dirs, 2)
		for i := range int32(4) {
			assert.Equal(t, "old", h.content(i))
			assert.EqualValues(t, 1, c.partition(i).Leader)
		}
	})
}

func TestDrainCutShortByCloseIsNoSuccess(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(3)
		// A stuck write keeps the stopped node waiting to unlock its directory.
		h.drives[d2].hang(memdisk.OpSync)
		go h.write(h.replica(1), "stuck") //nolint:errcheck // it ends with the test
		settle()
		assert.ErrorIs(t, h.DrainDir(t.Context(), d1, func(context.Context, *Replica, *Replica) error { return h.Close() }), ErrClosed)
	})
}

func TestUncordonEndsADrain(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		c.create("u", 1, 1)
		err := h.DrainDir(t.Context(), d1, h.levelThen(func(int) error { return h.UncordonDir(d1) }))
		assert.ErrorContains(t, err, "uncordoned")
		settle()
		assert.Equal(t, []string{"u-0"}, h.folders(d1))
	})
}
