package logdirs

import (
	"bytes"
	"context"
	"log/slog"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

func TestHostHearsOfAReplicasWholeLife(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.host(1, 1).start(), c.host(2, 1).start()
		assert.Equal(t, []string{d1 + " online"}, one.news())
		two.news()

		c.create("t", 1, 1, 2)
		assert.Equal(t, []string{"t-0 created", "t-0 leader"}, one.news()[:2])
		assert.Equal(t, []string{"t-0 created", "t-0 follower"}, two.news()[:2])
		r := two.replica(0)
		assert.Equal(t, c.partition(0), r.Partition())

		require.NoError(t, one.Close())
		settle()
		assert.Equal(t, []string{"t-0 follower", "t-0 offline", "stopped"}, one.news())
		assert.Equal(t, []string{"t-0 leader"}, two.news())
		assert.Equal(t, []int32{2}, r.Partition().ISR)

		c.deleteTopic()
		assert.Equal(t, []string{"t-0 removed"}, two.news())
		assert.Equal(t, errcode.NotLeaderOrFollower, ErrorCode(two.write(r, "late")))
		assert.Empty(t, two.folders(d1))
	})
}

func TestBlockedCallbackLosesNoEventAndDelaysNoFailover(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		blocked, unblock := context.WithCancel(t.Context())
		defer unblock()
		one := c.host(1, 2)
		var epochs []int32
		one.cfg.OnEvent = func(e Event) {
			<-blocked.Done()
			if e.Kind == Leader {
				epochs = append(epochs, e.Partition.PartitionEpoch)
			}
			one.note(e)
		}
		one.start()
		c.host(2, 1).start()
		c.create("t", 1, 1, 2)
		var want []int32
		for range 5 {
			for _, isr := range [][]int32{{1}, {1, 2}} {
				c.setISR(isr...)
				settle()
				want = append(want, c.partition(0).PartitionEpoch)
			}
		}
		one.drives[d1].fail(syscall.EIO)
		require.Error(t, one.write(one.replica(0), "x"))
		settle()
		assert.EqualValues(t, 2, c.partition(0).Leader)
		c.deleteTopic()
		require.Empty(t, one.news())

		unblock()
		settle()
		news := one.news()
		assert.Equal(t, "t-0 created", news[2])
		assert.Equal(t, []string{d1 + " failed", "t-0 offline", "t-0 removed"}, news[len(news)-3:])
		assert.IsIncreasing(t, epochs)
		assert.Equal(t, want, epochs[len(epochs)-len(want):])
	})
}

func TestCallbackMayCallTheNode(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2)
		h.cfg.OnEvent = func(e Event) {
			if e.Kind != Created {
				return
			}
			r, err := h.WaitLeader(t.Context(), "t", 0)
			assert.NoError(t, err)
			assert.Same(t, e.Replica, r)
			assert.NoError(t, h.write(r, "x"))
			assert.Len(t, h.Status().Replicas, 1)
			assert.NoError(t, h.Move(t.Context(), "t", 0, d2, h.level))
			assert.NoError(t, h.CordonDir(d1))
			assert.NoError(t, h.Close())
		}
		h.start()
		c.create("t", 1, 1)
		pass(2 * time.Second)
		assert.ErrorIs(t, h.Err(), ErrClosed)
		assert.Equal(t, []string{"t-0"}, h.folders(d2))
	})
}

func TestFailureIsLoggedWithItsCause(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		var log bytes.Buffer
		h := c.host(1, 2)
		h.cfg.Logger, h.cfg.OnEvent = slog.New(slog.NewTextHandler(&log, nil)), nil
		h.start()
		assert.Empty(t, log.String(), "a healthy start is silent")
		h.drives[d2].fail(syscall.EIO)
		pass(2 * time.Second)
		assert.Regexp(t, `level=WARN msg="log directory is failed" node=1 path=.*d2 .*input/output error`, log.String())
	})
}

func TestLookupsCoverOwnReplicasUnlessAllAreAskedFor(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		holder, other, router := c.host(1, 1), c.host(2, 1), c.host(3, 1)
		holder.cfg.Rack, holder.cfg.Listeners = "east", []heartbeat.Listener{{Name: "CLIENT", Host: "one.example", Port: 9092}}
		router.cfg.AllPartitions = true
		for _, h := range []*host{holder, other, router} {
			h.start()
		}
		c.create("t", 2, 1)

		assert.Empty(t, other.Partitions())
		assert.Equal(t, []assignment.Partition{c.partition(0), c.partition(1)}, router.Partitions())
		assert.Len(t, other.Brokers(), 3)
		p, _ := router.Partition("t", 1)
		leader, ok := router.Broker(p.Leader)
		require.True(t, ok)
		assert.Equal(t, "east", leader.Rack)
		assert.Equal(t, []heartbeat.Listener{{Name: "CLIENT", Host: "one.example", Port: 9092}}, leader.Listeners)

		assert.Equal(t, errcode.NotLeaderOrFollower, ErrorCode(other.whyNot(0)))
		assert.Equal(t, errcode.NotLeaderOrFollower, ErrorCode(router.whyNot(0)))
		assert.Equal(t, errcode.UnknownTopicOrPartition, ErrorCode(router.whyNot(2)))
		assert.Empty(t, router.folders(d1))
	})
}

func TestWaitLeaderEndsWithLeadershipTheContextOrTheNode(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.pair()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := two.WaitLeader(ctx, "t", 0)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "the leader is 1")

		time.AfterFunc(time.Second, func() { _ = one.Close() })
		r, err := two.WaitLeader(t.Context(), "t", 0)
		require.NoError(t, err)
		assert.NoError(t, two.write(r, "x"))

		time.AfterFunc(time.Second, func() { _ = two.Close() })
		_, err = two.WaitLeader(t.Context(), "never", 0)
		assert.ErrorIs(t, err, ErrClosed)
	})
}
