package engine

import (
	"context"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

type noLog struct{ *Machine }

func (noLog) Confirm(context.Context) error { return nil }

func (l noLog) Commit(_ context.Context, record controller.Record) (controller.Result, error) {
	return l.Apply(record)
}

// start returns an active controller with brokers 1 and 2.
func start(t *testing.T) (*Active, controller.Service) {
	m := NewMachine(controller.Config{ClusterID: "test"})
	active := Activate(m, noLog{m}, slog.New(slog.DiscardHandler), true)
	t.Cleanup(func() { active.Stop(context.Canceled) })
	s := API(active)
	for id := range int32(2) {
		epoch, err := s.Register(t.Context(), heartbeat.Registration{BrokerID: id + 1, ClusterID: "test", Incarnation: dirid.ID{1}, Dirs: []dirid.ID{{1, byte(id)}}})
		require.NoError(t, err)
		_, err = s.Heartbeat(t.Context(), heartbeat.Request{BrokerID: id + 1, BrokerEpoch: epoch, MetadataOffset: epoch})
		require.NoError(t, err)
	}
	return active, s
}

// watch returns once the watcher is stuck on handing over its first update.
func watch(t *testing.T, s controller.Service, scope assignment.Scope) <-chan assignment.Update {
	updates := make(chan assignment.Update)
	go func() {
		_ = s.Watch(t.Context(), scope, func(u assignment.Update) {
			select {
			case updates <- u:
			case <-t.Context().Done():
			}
		})
	}()
	synctest.Wait()
	return updates
}

func TestAStuckWatcherCostsBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		active, s := start(t)
		scopes := []assignment.Scope{{Broker: 1}, {All: true}}
		watches := []<-chan assignment.Update{watch(t, s, scopes[0]), watch(t, s, scopes[1])}
		for i := range 100 {
			_, err := s.CreateTopic(t.Context(), strconv.Itoa(i), 100, 2)
			require.NoError(t, err)
			if i > 0 {
				require.NoError(t, s.DeleteTopic(t.Context(), strconv.Itoa(i-1)))
			}
			for _, scope := range scopes {
				pending := active.machine.watchers[scope][0].pending
				require.LessOrEqual(t, len(pending.Partitions)+len(pending.Dropped), minBacklog)
			}
		}
		for _, updates := range watches {
			<-updates
			u := <-updates
			assert.True(t, u.Full)
			assert.Len(t, u.Partitions, 100)
		}
	})
}

func TestAReplicaThatLeavesAndReturnsIsNotRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, s := start(t)
		id, err := s.CreateTopicOn(t.Context(), "orders", [][]int32{{1, 2}, {1, 2}})
		require.NoError(t, err)
		back, gone := assignment.Key{TopicID: id}, assignment.Key{TopicID: id, Index: 1}
		updates := watch(t, s, assignment.Scope{Broker: 2})
		require.NoError(t, s.Reassign(t.Context(), gone, []int32{2, 1}))
		require.NoError(t, s.Reassign(t.Context(), gone, []int32{1}))
		require.NoError(t, s.Reassign(t.Context(), back, []int32{1}))
		require.NoError(t, s.Reassign(t.Context(), back, []int32{1, 2}))
		<-updates
		u := <-updates
		assert.Equal(t, []assignment.Key{gone}, u.RemovedPartitions)
		require.Len(t, u.Partitions, 1)
		assert.Equal(t, []dirid.ID{dirid.Unknown, dirid.Unknown}, u.Partitions[0].Dirs)
	})
}

func TestOnlyBareProgressLingers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, s := start(t)
		id, err := s.CreateTopicOn(t.Context(), "orders", [][]int32{{1}, {2}})
		require.NoError(t, err)
		updates := watch(t, s, assignment.Scope{Broker: 1})
		first := <-updates
		offset := first.Offset
		for i, wait := range []time.Duration{0, minLinger} {
			synctest.Wait()
			since := time.Now()
			b := first.Brokers[i]
			_, err := s.AssignReplicasToDirs(t.Context(), assignment.Request{BrokerID: b.ID, BrokerEpoch: b.Epoch, Assignments: []assignment.Assignment{
				{Key: assignment.Key{TopicID: id, Index: int32(i)}, Dir: b.Dirs[0]},
			}})
			require.NoError(t, err)
			offset++
			assert.Equal(t, offset, (<-updates).Offset)
			assert.Equal(t, wait, time.Since(since))
		}
	})
}

func TestAStormOfRecordsIsMerged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, s := start(t)
		var updates, partitions atomic.Int64
		go func() {
			_ = s.Watch(t.Context(), assignment.Scope{Broker: 1}, func(u assignment.Update) {
				updates.Add(1)
				partitions.Add(int64(len(u.Partitions)))
			})
		}()
		for i := range 100 {
			synctest.Wait()
			_, err := s.CreateTopic(t.Context(), strconv.Itoa(i), 1, 2)
			require.NoError(t, err)
		}
		time.Sleep(turn)
		synctest.Wait()
		assert.EqualValues(t, 1+burst+1, updates.Load(), "the full update, a burst and the rest")
		assert.EqualValues(t, 100, partitions.Load())
	})
}

func TestAPausedControllerDoesNotBlameItsBrokers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		active, s := start(t)
		const timeout = heartbeat.DefaultSessionTimeout
		active.Stop(context.Canceled)
		due := time.Now()
		time.Sleep(2 * timeout)
		decision, due := active.tick(due)
		assert.Nil(t, decision.Record)

		since := time.Now()
		for decision.Record == nil {
			time.Sleep(time.Until(due))
			decision, due = active.tick(due)
		}
		assert.Equal(t, timeout, time.Since(since), "they get one whole session")
		assert.ErrorIs(t, s.Unregister(t.Context(), 1), context.Canceled)
	})
}

func TestFullUpdatesTakeTurnsAndChangesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		active, s := start(t)
		running := watch(t, s, assignment.Scope{Broker: 1})
		<-running
		synctest.Wait()
		require.True(t, active.machine.sending.TryAcquire(maxSending), "an update that was sent holds nothing")
		waiting := watch(t, s, assignment.Scope{All: true})
		_, err := s.CreateTopic(t.Context(), "orders", 1, 2)
		require.NoError(t, err)
		assert.Len(t, (<-running).Partitions, 1)
		active.machine.sending.Release(maxSending)
		assert.Len(t, (<-waiting).Partitions, 1, "it is made when its turn comes")
	})
}
