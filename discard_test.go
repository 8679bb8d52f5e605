package logdirs

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
)

var errCorrupt = errors.New("bad checksum")

func TestDiscardedCopyIsSetAsideAndRebuiltOutsideTheISR(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		old := h.replica(0)
		assert.ErrorIs(t, old.Read(func() error { return old.Discard(t.Context(), errCorrupt) }), errCorrupt)
		assert.Equal(t, errcode.KafkaStorageError, ErrorCode(h.write(old, "late")))
		settle()

		p := c.partition(0)
		assert.Equal(t, []any{int32(2), []int32{2}}, []any{p.Leader, p.ISR})
		assert.Equal(t, []string{"t-0 offline", "t-0 created", "t-0 follower"}, h.news())
		h.put(0, "new")
		h.serves(d1, "new")
		assert.Equal(t, []any{failure.Online, 1, 1}, []any{h.dir(d1).State, h.dir(d1).Replicas, h.dir(d1).Strays})
		assert.EqualValues(t, 1, c.partition(1).Leader)

		assert.ErrorIs(t, old.Discard(t.Context(), nil), errCorrupt)
		h.serves(d1, "new")
	})
}

func TestDiscardedSoleCopyWaitsForADecisionAcrossARestart(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		require.NoError(t, h.replica(0).Discard(t.Context(), errCorrupt))
		disks := h.snapshot(nil)
		assert.ErrorIs(t, h.Status().Replicas[0].Err, assignment.SetAside)
		h.reboot(disks)
		c.restart()
		h.start()
		assert.Equal(t, assignment.NoLeader, c.partition(0).Leader)
		assert.ErrorIs(t, h.whyNot(0), assignment.NoSource)
		require.NoError(t, h.AcceptLoss("t", 0))
		settle()
		assert.EqualValues(t, 1, c.partition(0).Leader)
		assert.Equal(t, 1, h.dir(d1).Strays)
	})
}

func TestDiscardedCopyThatCannotBeRenamedYetDoesNotReturn(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EBUSY, syscall.EIO} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h, _ := c.pair()
			h.drives[d1].fail(errno, memdisk.OpRename)
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			require.Error(t, h.replica(0).Discard(ctx, errCorrupt))
			h.drives[d1].heal()
			require.NoError(t, h.RestoreDir(t.Context(), d1))
			pass(10 * time.Second)
			h.put(0, "new")
			assert.Equal(t, "new", h.content(0), errno)
			assert.Equal(t, 1, h.dir(d1).Strays)
		})
	}
}

func TestDiscardedCopyIsRebuiltWhileAnotherDirectoryIsOffline(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		h.drives[d2].fail(syscall.EIO)
		pass(2 * time.Second)
		require.NoError(t, h.replica(0).Discard(t.Context(), errCorrupt))
		settle()
		h.put(0, "new")
		h.serves(d1, "new")
		assert.ErrorIs(t, h.whyNot(1), failure.ErrOffline)
	})
}

func TestDiscardAtTheEndOfAMoveTakesTheTargetToo(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		source, moved := h.replica(0), make(chan error, 1)
		h.link.hold(updates)
		go func() { moved <- h.Move(t.Context(), "t", 0, d2, h.level) }()
		settle()
		require.Equal(t, h.dir(d2).ID, h.recorded())
		require.NoError(t, source.Discard(t.Context(), errCorrupt))
		assert.ErrorIs(t, <-moved, errCorrupt)
		h.link.mend()
		pass(time.Second)
		assert.Equal(t, []int32{2}, c.partition(0).ISR)
		h.put(0, "new")
		h.serves(d1, "new")
	})
}

func TestDiscardingAMovesTargetEndsOnlyTheMove(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		assert.ErrorIs(t, h.Move(t.Context(), "t", 0, d2, func(_ context.Context, _, to *Replica) error {
			return to.Discard(t.Context(), errCorrupt)
		}), errCorrupt)
		h.serves(d1, "old")
	})
}

func TestACopyOnAFullDiskCanBeElectedAndIsNotErased(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.pair()
		two.drives[d1].SetCapacity(1, 1000)
		pass(2 * time.Second)
		require.Equal(t, []int32{1}, c.partition(0).ISR)
		require.NoError(t, one.replica(0).Discard(t.Context(), errCorrupt))
		settle()
		assert.ErrorContains(t, one.AcceptLoss("t", 0), "broker 2 still has a copy")
		election := controller.Election{Key: c.partition(0).Key, Kind: controller.Empty}
		assert.ErrorContains(t, c.Elect(t.Context(), election), "broker 2 still has a copy")
		election.Kind = controller.Unclean
		require.NoError(t, c.Elect(t.Context(), election))
		settle()
		assert.EqualValues(t, 2, c.partition(0).Leader)
		assert.Equal(t, "old", two.content(0))
	})
}

func TestAcceptLossIsRefusedWhileAnElectionWouldLoseLess(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.pair()
		two.stop()
		require.NoError(t, one.replica(0).Discard(t.Context(), errCorrupt))
		require.NoError(t, one.replica(1).Discard(t.Context(), errCorrupt))
		settle()
		assert.ErrorContains(t, one.AcceptLoss("t", 0), "broker 2 still has a copy")

		two.start()
		require.NoError(t, c.Elect(t.Context(), controller.Election{Key: c.partition(0).Key, Kind: controller.Unclean}))
		settle()
		assert.Equal(t, "old", two.content(0))

		two.stop()
		require.NoError(t, c.Unregister(t.Context(), 2))
		settle()
		assert.NoError(t, one.AcceptLoss("t", 1), "the other broker is gone for good")
	})
}
