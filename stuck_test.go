package logdirs

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/replication"
)

// refuse has every drive of a host fail to create or write the files whose path has a part.
func (h *host) refuse(part string, cause error) {
	for _, d := range h.drives {
		d.on(func(op memdisk.Op, path string) error {
			if (op == memdisk.OpCreate || op == memdisk.OpWrite) && strings.Contains(path, part) {
				return cause
			}
			return nil
		})
	}
}

func TestALeaderWhoseLogKeepsFailingHandsOverAndComesBack(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, _, _ := c.trio(replication.Synced)
		h := one.host
		for try := range 3 {
			pass(3 * time.Second)
			require.EqualValues(t, 1, c.partition(0).Leader, "after %d failures", try)
			_, err := one.Append(func(replication.Position) (int64, error) { return 0, syscall.EFBIG })
			require.ErrorIs(t, err, syscall.EFBIG)
			settle()
			one = h.attach(0)
		}
		pass(3 * time.Second)
		require.EqualValues(t, 2, c.partition(0).Leader)
		assert.NoError(t, h.dir(d1).Err)

		pass(time.Minute)
		dir, _ := c.partition(0).Dir(1)
		assert.Equal(t, h.dir(d1).ID, dir)
	})
}

func TestALeaderThatCannotStoreItsMetadataSaysSoAndHandsOver(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, _, three := c.trio(replication.Synced)
		one.host.refuse("logdirs.metadata", syscall.EACCES)
		require.NoError(t, c.Reassign(t.Context(), one.Partition().Key, []int32{1, 3, 2}))
		settle()
		_, err := one.add("c")
		assert.ErrorIs(t, err, syscall.EACCES)
		assert.Equal(t, errcode.KafkaStorageError, ErrorCode(err))
		pass(20 * time.Second)
		assert.NoError(t, three.Leads(replication.NoEpoch))
	})
}

func TestACleanStopKeepsTheHighWatermark(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Synced)
		one.produce("c")
		three.host.stop()
		two.host.stop()
		one.host.stop()
		one.host.start().stop() // This process never attaches the log.
		one = one.host.start().attach(0)
		settle()
		assert.EqualValues(t, 2, one.Offsets().Committed)
	})
}

func TestAWaitForTheBudgetEndsWithTheLeadership(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, _, _ := c.trio(replication.Synced)
		all, err := one.Acquire(t.Context(), space.DefaultBufferMemory)
		require.NoError(t, err)
		defer all.Release()
		result := make(chan error, 1)
		go func() {
			_, err := one.Acquire(t.Context(), 1)
			result <- err
		}()
		op, err := one.Begin(failure.Read)
		require.NoError(t, err)
		pass(5 * time.Second)
		require.Empty(t, result)
		pass(10 * time.Second)
		assert.Equal(t, errcode.NotLeaderOrFollower, ErrorCode(outcome(t, result)))
		assert.NoError(t, op.End(nil))
	})
}
