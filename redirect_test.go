package logdirs

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
)

// redirect returns the answer to a write to t-0 that has failed, and how long that took.
func (h *host) redirect(cause error) (Redirection, time.Duration) {
	ctx, cancel := context.WithTimeout(h.t.Context(), time.Second)
	defer cancel()
	start := time.Now()
	return h.Redirect(ctx, "t", 0, cause), time.Since(start)
}

// failWrite has a write to t-0 meet an error of the disk.
func (h *host) failWrite(errno syscall.Errno) error {
	h.drives[d1].fail(errno, memdisk.OpWrite)
	err := h.write(h.replica(0), "x")
	require.Error(h.t, err)
	return err
}

var storageError = Redirection{errcode.KafkaStorageError, -1, -1}

func TestARefusedWriteIsSentToTheNextLeaderAsSoonAsThereIsOne(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EIO, syscall.ENOSPC} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			one, _ := c.pair()
			one.link.hold(updates)
			time.AfterFunc(30*time.Millisecond, one.link.mend)
			answer, took := one.redirect(one.failWrite(errno))
			assert.Equal(t, Redirection{errcode.NotLeaderOrFollower, 2, c.partition(0).LeaderEpoch}, answer, errno)
			assert.Equal(t, 30*time.Millisecond, took, errno)
		})
	}
}

func TestARefusalWaitsOnlyWhileAHandOverCanBeExpected(t *testing.T) {
	for name, tc := range map[string]struct {
		start func(*rig) *host
		waits time.Duration
	}{
		"no other replica": {func(c *rig) *host {
			h := c.single(2)
			h.link.hold(everything)
			return h
		}, 0},
		"a controller that is known to be away": {func(c *rig) *host {
			one, _ := c.pair()
			one.link.cut(everything)
			pass(3 * time.Second)
			return one
		}, 0},
		"a controller that does not answer": {func(c *rig) *host {
			one, _ := c.pair()
			one.link.hold(everything)
			return one
		}, time.Second},
	} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := tc.start(c)
			answer, took := h.redirect(h.failWrite(syscall.EIO))
			assert.Equal(t, storageError, answer, name)
			assert.Equal(t, tc.waits, took, name)
		})
	}
}

func TestOtherRefusalsAreAnsweredAtOnce(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.pair()
		toOne := Redirection{errcode.NotLeaderOrFollower, 1, c.partition(0).LeaderEpoch}
		for _, tc := range []struct {
			at    *host
			cause error
			want  Redirection
		}{
			{two, errcode.NotLeaderOrFollower, toOne},
			{one, one.replica(0).Leads(-1), toOne}, // Its log is not attached yet.
			{one, syscall.EMFILE, storageError},
			{two, errcode.MessageTooLarge, Redirection{errcode.MessageTooLarge, -1, -1}},
		} {
			answer, took := tc.at.redirect(tc.cause)
			assert.Equal(t, tc.want, answer, tc.cause)
			assert.Zero(t, took, tc.cause)
		}
		assert.Equal(t, storageError, one.Redirect(t.Context(), "unknown", 0, syscall.EIO))
	})
}
