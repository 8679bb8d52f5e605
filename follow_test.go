package logdirs

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// keepFetching runs a follower's loop, and returns a channel that is closed when that returns.
func (l *records) keepFetching(fetch FetchFunc) <-chan struct{} {
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		l.KeepFetching(fetch)
	}()
	return returned
}

// among fetches from whichever of the brokers 1, 2 and so on leads.
func (l *records) among(brokers ...*records) FetchFunc {
	return func(ctx context.Context, from assignment.Broker, fetch replication.Fetch) error {
		var sent []byte
		leader := brokers[from.ID-1]
		answer, err := leader.WaitFetch(ctx, 10*time.Second, fetch, func(until int64) error {
			data, err := leader.bytes()
			if err == nil {
				sent = data[recordBytes*fetch.From.Offset : recordBytes*until]
			}
			return err
		})
		if err != nil {
			return err
		}
		return l.Follow(fetch, answer, ends(sent, fetch.From.Offset), func() error { return l.writeAt(fetch.From.Offset, sent) })
	}
}

func TestFollowersKeepFetchingThroughAChangeOfLeader(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Synced)
		assert.Same(t, one, one.Log())
		ended := one.keepFetching(one.among(one, two, three))
		two.keepFetching(two.among(one, two, three))
		three.keepFetching(three.among(one, two, three))
		settle()
		require.NoError(t, outcome(t, one.produce("c")), "a fetch that waits is answered at once")

		one.host.stop()
		<-ended
		require.NoError(t, outcome(t, two.produce("d")))
		assert.Equal(t, "abcd", three.letters())
	})
}

func TestAFetchThatHangsEndsWithItsEpochOrTheLagTime(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, _, three := c.trio(replication.Synced)
		asked := make(chan int32, 10)
		three.keepFetching(func(ctx context.Context, leader assignment.Broker, _ replication.Fetch) error {
			asked <- leader.ID
			<-ctx.Done()
			return ctx.Err()
		})
		pass(replication.DefaultLagTime + time.Second)
		one.host.stop()
		settle()
		require.Len(t, asked, 3)
		assert.Equal(t, []int32{1, 1, 2}, []int32{<-asked, <-asked, <-asked})
	})
}

func TestAFollowerThatCannotFetchBacksOff(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		_, two, _ := c.trio(replication.Synced)
		var tries atomic.Int32
		two.keepFetching(func(context.Context, assignment.Broker, replication.Fetch) error {
			tries.Add(1)
			return errcode.RequestTimedOut
		})
		pass(20 * time.Second)
		assert.InDelta(t, 27, tries.Load(), 2)
	})
}

func TestALongPollWaitsOnlyWhileThereIsNothingToSay(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, _ := c.trio(replication.Synced)
		poll := func(fetch replication.Fetch) (time.Duration, replication.Outcome, errcode.Code) {
			start := time.Now()
			answer, err := one.WaitFetch(t.Context(), time.Second, fetch, func(int64) error { return nil })
			return time.Since(start), answer.Outcome, errcode.Of(err)
		}
		all := func(values ...any) []any { return values }
		fetch := two.nextFetch()
		assert.Equal(t, all(time.Second, replication.Matched, errcode.None), all(poll(fetch)))
		fetch.From.Offset++
		assert.Equal(t, all(time.Duration(0), replication.Diverged, errcode.None), all(poll(fetch)))
		fetch.LeaderEpoch++
		assert.Equal(t, all(time.Second, replication.Outcome(0), errcode.UnknownLeaderEpoch), all(poll(fetch)))
	})
}

func TestALateFetchForADeletedTopicCountsForNothing(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, _ := c.trio(replication.Synced)
		late := two.nextFetch()
		require.NoError(t, c.DeleteTopic(t.Context(), "t"))
		c.create("t", 1, 1, 2)
		one, two = one.host.attach(0), two.host.attach(0)
		committed := one.produce("xy")

		_, _, err := one.serve(late, diskSize)
		require.ErrorIs(t, err, errcode.InconsistentTopicID)
		settle()
		assert.Empty(t, committed)

		// Nor does an answer from the old topic reach the new one's log.
		late.From = two.nextFetch().From
		assert.Error(t, two.Follow(late, replication.Answer{Outcome: replication.Matched}, nil, nil))
	})
}
