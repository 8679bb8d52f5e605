package logdirs

import (
	"syscall"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/memdisk"
)

var errCorrupt = errors.New("bad checksum")

func TestDiscardedCopyIsSetAsideAndRebuiltOutsideTheISR(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		old := h.replica(0)
		assert.ErrorIs(t, old.Read(func() error { return old.Discard(errCorrupt) }), errCorrupt)
		assert.Equal(t, errcode.KafkaStorageError, ErrorCode(h.write(old, "late")))
		settle()

		p := c.partition(0)
		assert.Equal(t, []any{int32(2), []int32{2}}, []any{p.Leader, p.ISR})
		assert.Equal(t, []string{"t-0 offline", "t-0 created", "t-0 follower"}, h.news())
		h.put(0, "new")
		h.serves(d1, "new")
		assert.Equal(t, []any{failure.Online, 1, 1}, []any{h.dir(d1).State, h.dir(d1).Replicas, h.dir(d1).Strays})
		assert.EqualValues(t, 1, c.partition(1).Leader)

		assert.ErrorIs(t, old.Discard(nil), errCorrupt)
		h.serves(d1, "new")
	})
}

func TestDiscardedSoleCopyWaitsForADecisionAcrossARestart(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		require.NoError(t, h.replica(0).Discard(errCorrupt))
		settle()
		h.crash()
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
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		h.drives[d1].fail(syscall.EBUSY, memdisk.OpRename)
		require.NoError(t, h.replica(0).Discard(errCorrupt))
		pass(3 * time.Second)
		h.drives[d1].heal()
		pass(10 * time.Second)
		h.put(0, "new")
		assert.Equal(t, "new", h.content(0))
		assert.Equal(t, 1, h.dir(d1).Strays)
	})
}

func TestAcceptLossIsRefusedWhileAnElectionWouldLoseLess(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.pair()
		two.stop()
		require.NoError(t, one.replica(0).Discard(errCorrupt))
		require.NoError(t, one.replica(1).Discard(errCorrupt))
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
