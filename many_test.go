package logdirs

import (
	"context"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/failure"
)

// manyPartitions is enough for one sync of the whole filesystem.
const manyPartitions = 200

// onFlush calls do when a batch of the topic t syncs the whole filesystem.
func (d *drive) onFlush(do func() error) {
	d.on(func(op memdisk.Op, path string) error {
		if name := filepath.Base(path); op == memdisk.OpSyncDir && strings.HasPrefix(name, "t-") && strings.HasSuffix(name, "-delete") {
			return do()
		}
		return nil
	})
}

func TestASlowSyncOfALargeTopicHoldsUpNothingElse(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1).start()
		h.drives[d1].onFlush(func() error { time.Sleep(time.Minute); return nil })
		c.create("t", manyPartitions, 1)
		c.create("small", 1, 1)
		_, err := h.Replica("small", 0)
		require.NoError(t, err)
		require.Error(t, h.whyNot(0), "it is not durable yet")

		pass(50 * time.Second)
		assert.Equal(t, failure.Online, h.dir(d1).State)
		pass(11 * time.Second)
		h.put(manyPartitions-1, "new")
		h.crash()
		assert.Len(t, h.folders(d1), manyPartitions+1)
	})
}

func TestAFailedSyncOfALargeTopicFailsTheDirectory(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2).start()
		h.drives[d1].onFlush(func() error { return syscall.EIO })
		c.create("t", manyPartitions, 1)
		pass(5 * time.Second)
		assert.Equal(t, failure.Failed, h.dir(d1).State)
		assert.Equal(t, manyPartitions, h.dir(d2).Replicas)
	})
}

func TestALargeTopicComesAndGoesWithFewSyncs(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1).start()
		var syncs atomic.Int32
		h.drives[d1].on(func(op memdisk.Op, _ string) error {
			if op == memdisk.OpSync || op == memdisk.OpSyncDir {
				syncs.Add(1)
			}
			return nil
		})
		c.create("t", manyPartitions, 1)
		assert.Len(t, h.folders(d1), manyPartitions)
		c.deleteTopic()
		assert.Empty(t, h.folders(d1))
		assert.Less(t, syncs.Load(), int32(20))
	})
}

// slowLayout takes a second over each copy, and notices calls that overlap.
type slowLayout struct {
	layout.Kafka
	calls      atomic.Int32
	overlapped atomic.Bool
}

func (l *slowLayout) Create(d layout.Dir, r layout.Copy) (layout.Copy, error) {
	if l.calls.Add(1) > 1 {
		l.overlapped.Store(true)
	}
	defer l.calls.Add(-1)
	time.Sleep(time.Second)
	return l.Kafka.Create(d, r)
}

func TestTopicsTakeTurnsInALayoutWithoutBatches(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, own := c.host(1, 1), &slowLayout{}
		h.cfg.Layout = own
		h.start()
		c.create("t", manyPartitions, 1)
		c.create("small", 1, 1)
		pass(70 * time.Second)
		_, err := h.Replica("small", 0)
		require.NoError(t, err)
		require.Error(t, h.whyNot(manyPartitions-1))
		pass(manyPartitions * time.Second)
		assert.Len(t, h.folders(d1), manyPartitions+1)
		assert.False(t, own.overlapped.Load())
	})
}

func TestTheLongestTopicCanBeMoved(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		topic := strings.Repeat("x", 249)
		h := c.host(1, 2).start()
		c.create(topic, 1, 1)
		r, err := h.Replica(topic, 0)
		require.NoError(t, err)
		require.NoError(t, h.write(r, "old"))

		var midway map[string]*memdisk.Disk
		move := func() error {
			return h.Move(t.Context(), topic, 0, d2, func(_ context.Context, from, to *Replica) error {
				text, err := h.read(from)
				if err == nil {
					err = disk.WriteFile(h.fs, logOf(to), []byte(text))
				}
				if midway == nil {
					midway = h.snapshot(nil)
					return context.Canceled
				}
				return err
			})
		}
		require.ErrorIs(t, move(), context.Canceled)
		h.reboot(midway)
		require.Len(t, h.folders(d2), 1)
		c.restart()
		assert.Empty(t, h.start().folders(d2), "the unfinished copy is cleared away")

		require.NoError(t, move())
		settle()
		assert.Equal(t, []string{topic + "-0"}, append(h.folders(d1), h.folders(d2)...))
		r, err = h.Replica(topic, 0)
		require.NoError(t, err)
		text, err := h.read(r)
		require.NoError(t, err)
		assert.Equal(t, []string{d2, "old"}, []string{r.Dir(), text})
	})
}
