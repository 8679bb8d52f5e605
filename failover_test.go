package logdirs

import (
	"context"
	"io"
	"io/fs"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
)

// kill fails the disk under a replica and has the node notice at once.
func (h *host) kill(index int32) {
	h.t.Helper()
	r := h.replica(index)
	h.drives[r.Dir()].fail(syscall.EIO)
	require.ErrorIs(h.t, h.write(r, "lost"), failure.ErrOffline)
	pass(0)
}

func TestLeadershipLeavesAFailedDirectoryAtOnce(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.pair()
		r := one.replica(0)
		one.kill(0)
		assert.Equal(t, []int32{2}, c.partition(0).ISR)
		assert.Equal(t, []string{"t-0 leader"}, two.news())
		assert.Equal(t, []string{d1 + " failed", "t-0 offline"}, one.news())
		assert.ErrorIs(t, one.dir(d1).Err, syscall.EIO)

		one.drives[d1].heal()
		pass(5 * time.Minute)
		err := r.Read(func() error { t.Error("I/O was admitted"); return nil })
		assert.Equal(t, errcode.KafkaStorageError, ErrorCode(err))
		assert.Equal(t, errcode.KafkaStorageError, ErrorCode(one.whyNot(0)))
		assert.Equal(t, []string{"t-1"}, one.folders(d2), "it is not made again elsewhere")
		assert.EqualValues(t, 1, c.partition(1).Leader)
		one.put(1, "more")
	})
}

func TestWriteThatEndsAfterTheFailureIsNotAcknowledged(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		assert.ErrorIs(t, h.replica(0).Write(func() error { h.kill(0); return nil }), failure.ErrOffline)
	})
}

func TestIdleDiskIsOfflineWithinTwoSeconds(t *testing.T) {
	for name, spoil := range map[string]func(*host){
		"dead":       func(h *host) { h.drives[d1].fail(syscall.EIO) },
		"read-only":  func(h *host) { h.drives[d1].fail(syscall.EROFS, memdisk.OpCreate, memdisk.OpWrite) },
		"sync fails": func(h *host) { h.drives[d1].fail(syscall.EINVAL, memdisk.OpSync) },
		"stale":      func(h *host) { h.drives[d1].fail(syscall.ESTALE) },
		"unmounted":  func(h *host) { h.fs.Unmount(d1) },
		"other disk": func(h *host) { h.fs.Mount(d1, h.drives[d2].Clone()) },
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h, _ := c.pair() // its writes spare the next probe a write
				spoil(h)
				pass(2 * time.Second)
				assert.Equal(t, failure.Failed, h.dir(d1).State)
				assert.Equal(t, []int32{2, 1}, []int32{c.partition(0).Leader, c.partition(1).Leader})
				h.fs.Unmount(d1)
				h.fs.Unmount(d1)
				bare, err := h.fs.ReadDir(d1)
				require.NoError(t, err)
				assert.Empty(t, bare, "nothing lands on the mount point")
			})
		})
	}
}

func TestErrorsThatAreNotTheDisksFailOnlyTheOperation(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		for _, err := range []error{io.EOF, context.Canceled, fs.ErrClosed, fs.ErrNotExist, syscall.ESTALE, syscall.EBUSY, errCut} {
			assert.Equal(t, err, h.replica(0).Write(func() error { return err }))
			pass(2 * time.Second)
		}
		for _, limit := range []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM} {
			h.drives[d1].fail(limit, memdisk.OpOpen, memdisk.OpCreate)
			assert.ErrorIs(t, h.write(h.replica(0), "x"), limit)
			pass(15 * time.Second)
		}
		var met atomic.Bool
		h.drives[d1].on(func(memdisk.Op, string) error {
			if met.Swap(true) {
				return nil
			}
			return syscall.ESTALE
		})
		pass(2 * time.Second)
		assert.Empty(t, h.news())
		h.serves(d1, "old")
	})
}

func TestNodeWithNoDirectoryLeftIsFencedAndWaits(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1).start()
		c.create("t", 1, 1)
		h.put(0, "old")
		epoch := h.Status().Epoch
		h.kill(0)
		pass(2 * time.Minute)
		assert.Equal(t, heartbeat.Fenced, h.Status().Phase)
		assert.Equal(t, assignment.NoLeader, c.partition(0).Leader)

		h.drives[d1].heal()
		require.NoError(t, h.RestoreDir(t.Context(), d1))
		settle()
		h.serves(d1, "old")
		assert.EqualValues(t, 1, c.partition(0).Leader)
		assert.Equal(t, epoch, h.Status().Epoch)
	})
}

func TestMetadataDirectoryStopsTheNodeOnlyByFailing(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2)
		h.cfg.LogDirs, h.cfg.MetadataLogDir = []string{d1}, d2
		h.start()
		c.create("t", 2, 1)
		assert.Empty(t, h.folders(d2))
		thaw := h.drives[d2].hang()
		pass(time.Minute)
		thaw()
		h.drives[d2].SetCapacity(1, 1)
		pass(time.Minute)
		require.NoError(t, h.Err())

		r := h.replica(0)
		h.drives[d2].fail(syscall.EIO)
		pass(2 * time.Second)
		assert.ErrorIs(t, h.Close(), syscall.EIO)
		assert.Equal(t, errcode.KafkaStorageError, ErrorCode(h.write(r, "x")))
	})
}

func TestWatchdogKeepsTheFirstDeadlineAndShutsEveryGate(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 3).start()
		c.create("t", 3, 1)
		first, healthy, began := h.dir(d1).ID, h.replica(2), time.Now()
		h.link.cut(everything)
		h.kill(0)
		assert.Equal(t, began.Add(30*time.Second), h.dir(d1).Deadline)
		pass(29 * time.Second)
		h.kill(1)
		assert.ErrorIs(t, h.Status().ControllerErr, errCut)
		<-h.Done()
		assert.Equal(t, 30*time.Second, time.Since(began))

		var timeout *failure.TimeoutError
		require.ErrorAs(t, h.Close(), &timeout)
		assert.Equal(t, first, timeout.Dir)
		assert.Equal(t, errcode.NotLeaderOrFollower, ErrorCode(h.write(healthy, "x")), "clients must retry elsewhere")
		h.link.sent()
		pass(time.Minute)
		beats, _ := h.link.sent()
		assert.Empty(t, beats)
	})
}

func TestWatchdogSparesANodeThatOnlyFollowsThere(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		_, follower := c.pair()
		follower.link.cut(everything)
		follower.kill(0)
		pass(2 * time.Minute)
		require.NoError(t, follower.Err())
		follower.link.mend()
		pass(5 * time.Second)
		assert.Equal(t, heartbeat.Running, follower.Status().Phase)
		assert.NoError(t, follower.Status().ControllerErr)
		assert.Equal(t, []dirid.ID{follower.dir(d2).ID}, c.registration(2).Dirs)
	})
}

func TestEveryHeartbeatNamesEveryOfflineDirectory(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(3)
		h.kill(0)
		h.kill(1)
		h.link.sent()
		pass(10 * time.Second)
		beats, _ := h.link.sent()
		require.Len(t, beats, 5)
		for _, beat := range beats {
			assert.ElementsMatch(t, []dirid.ID{h.dir(d1).ID, h.dir(d2).ID}, beat.OfflineDirs)
		}
	})
}

func TestRemovedRegistrationEndsReplicasUntilTheNodeHasRegisteredAgain(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		old := h.replica(0)
		require.NoError(t, c.Unregister(t.Context(), 1))
		settle()
		assert.Equal(t, errcode.NotLeaderOrFollower, ErrorCode(h.write(old, "x")), "clients must retry")
		assert.Error(t, h.DrainDir(t.Context(), d2, h.level), "nothing was moved")
		pass(5 * time.Second)
		h.serves(d1, "old")
	})
}
