package logdirs

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/failure"
)

// A dead device goes on taking writes into the cache, so only the sync may fail.
func TestProbeOfAnIdleDirectoryNoticesAnyOneStepFailing(t *testing.T) {
	for _, op := range []memdisk.Op{memdisk.OpOpen, memdisk.OpRead, memdisk.OpUsage, memdisk.OpCreate, memdisk.OpWrite, memdisk.OpSync, memdisk.OpClose} {
		t.Run(op.String(), func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h, _ := c.pair()
				pass(5 * time.Second) // From then on only probes touch the disk.
				h.drives[d1].fail(syscall.EIO, op)
				pass(3 * time.Second)
				assert.Equal(t, failure.Failed, h.dir(d1).State)
				assert.EqualValues(t, 2, c.partition(0).Leader)
			})
		})
	}
}
