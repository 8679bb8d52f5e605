package logdirs

import (
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/memdisk"
)

// The error is one that does not fail the directory, so the node must clear up
// what it began there. Syncs are spared, since any error of theirs does fail it.
func TestMoveLeavesOneCopyWhicheverStepOnTheTargetFails(t *testing.T) {
	failedMoves := 0
	for step, reached := int32(1), true; reached; step++ {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := c.host(1, 2).start()
			c.create("t", 1, 1)
			h.put(0, "old")
			pass(2500 * time.Millisecond) // The reserve is made, and no probe is due.
			var steps atomic.Int32
			h.drives[d2].on(func(op memdisk.Op, _ string) error {
				if op.Mutates() && op != memdisk.OpSync && op != memdisk.OpSyncDir && steps.Add(1) == step {
					return syscall.EMFILE
				}
				return nil
			})
			err := h.Move(t.Context(), "t", 0, d2, h.level)
			reached = steps.Load() >= step
			h.drives[d2].heal()
			pass(10 * time.Second)

			holder, other := d2, d1
			if err != nil {
				failedMoves++
				holder, other = d1, d2
			}
			require.Empty(t, h.folders(other), "step %d: %v", step, err)
			h.serves(holder, "old")
			require.NoError(t, h.Move(t.Context(), "t", 0, other, h.level), "step %d", step)
			h.serves(other, "old")
		})
	}
	require.Greater(t, failedMoves, 5)
}
