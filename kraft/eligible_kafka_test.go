//go:build kafka

package kraft_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/kraft"
	"github.com/logdirs/logdirs/replication"
)

const minISR = "min.insync.replicas"

var twoInSync = map[string]string{minISR: "2"}

// TestRestartsAndRecovery has short sessions, because Kafka accepts a new process only
// once the session of the last has timed out.
func TestRestartsAndRecovery(t *testing.T) {
	c := kafkatest.New(t, kafkatest.Options{
		FormatArgs: []string{"--feature", "eligible.leader.replicas.version=1"},
		Settings:   map[string]string{"broker.session.timeout.ms": "4000", "broker.heartbeat.interval.ms": "2000"},
	})
	s := newShared(t, c)
	t.Run("only an unclean restart ends eligibility", s.restarts)
	// In Kafka 4.0, each of a node's assignments empties the eligible replicas.
	if kafkatest.AtLeast(4, 1) {
		t.Run("a node stays eligible unless it may have lost records", s.nodeRestarts)
	}
	t.Run("a node ends its recovery with nobody to add to the ISR", s.nodeRecovers)
	t.Run("disks die that held a deleted partition without an ISR", s.unreportableFailure)
}

func (s shared) restarts(t *testing.T) {
	first, second := s.join(t, 1), s.join(t, 2)
	key := createTopic(t, s.Cluster, "restarts", twoInSync, []int32{1, 2})[0]
	second.beat(t, heartbeat.Request{WantFence: true})
	first.beat(t, heartbeat.Request{WantFence: true})
	p := s.all.partition(t, key, 2)
	require.Equal(t, [][]int32{nil, {1, 2}, {1}}, [][]int32{p.ISR, p.Eligible, p.LastKnown})

	require.Equal(t, []int32{1}, s.restart(t, second, true, key).Eligible, "each try says unclean, not only the first")
	require.Equal(t, []int32{1}, s.restart(t, first, false, key).Eligible)
	require.Equal(t, []int32{1}, s.restart(t, first, false, key).Eligible, "a process that was never unfenced")
	p = s.restart(t, first, true, key)
	require.Empty(t, p.Eligible)
	if !kafkatest.AtLeast(4, 1) {
		require.Empty(t, p.LastKnown, "Kafka 4.0 has forgotten the last leader by now, so it elects nobody")
		return
	}
	require.Equal(t, []int32{1}, p.LastKnown)

	// Kafka elects the last known leader, although it may have lost records.
	first.beat(t, heartbeat.Request{})
	p = s.all.partition(t, key, p.PartitionEpoch+1)
	require.EqualValues(t, 1, p.Leader)
	require.Empty(t, p.LastKnown)
	require.True(t, s.recovering(t, first.epoch, p), "a watch by another client leaves the mark alone")
	watch(t, first.client, assignment.Scope{Broker: 1})
	p = s.all.partition(t, key, p.PartitionEpoch+1)
	require.False(t, s.recovering(t, first.epoch, p))

	require.NoError(t, first.register(t.Context()))
	require.Equal(t, p, s.asOfRegistration(t, first, key), "registering again, still as unclean, is no second restart")
	first.beat(t, heartbeat.Request{WantFence: true})
	require.Equal(t, []int32{1}, s.restart(t, first, false, key).Eligible, "the process after an unclean one is clean again")
}

// restart registers a new process with a client of its own, and returns a partition's
// state after that.
func (s shared) restart(t *testing.T, b *broker, unclean bool, key assignment.Key) assignment.Partition {
	t.Helper()
	b.client = connect(t, kraft.Config{ClusterID: s.ID, Controllers: s.Addrs()})
	b.Incarnation, b.Unclean = newID(t), unclean
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for errors.Is(b.register(ctx), errcode.DuplicateBrokerRegistration) {
		time.Sleep(100 * time.Millisecond)
	}
	return s.asOfRegistration(t, b, key)
}

// asOfRegistration reads a partition through a new watch, which begins with everything
// that Kafka has answered for.
func (s shared) asOfRegistration(t *testing.T, b *broker, key assignment.Key) assignment.Partition {
	t.Helper()
	v := watch(t, s.client, assignment.Scope{All: true})
	v.broker(t, b.BrokerID, func(got assignment.Broker) bool { return got.Incarnation == b.Incarnation })
	return v.partition(t, key, 0)
}

// recovering asks Kafka whether a leader is marked as recovering. It proposes to keep
// the mark, which changes nothing if it is set and is invalid if it is not.
func (s shared) recovering(t *testing.T, brokerEpoch int64, p assignment.Partition) bool {
	t.Helper()
	req := kmsg.AlterPartitionRequest{BrokerID: p.Leader, BrokerEpoch: brokerEpoch, Topics: []kmsg.AlterPartitionRequestTopic{{
		TopicID: p.TopicID, Partitions: []kmsg.AlterPartitionRequestTopicPartition{{
			Partition: p.Index, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, LeaderRecoveryState: 1,
			NewEpochISR: []kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{{BrokerID: p.Leader, BrokerEpoch: -1}},
		}},
	}}}
	resp, err := req.RequestWith(t.Context(), s.Cluster)
	require.NoError(t, err)
	require.Zero(t, resp.ErrorCode)
	code := errcode.Code(resp.Topics[0].Partitions[0].ErrorCode)
	require.Contains(t, []errcode.Code{errcode.None, errcode.InvalidRequest}, code)
	return code == errcode.None
}

// topics follows a topic's settings and size, through the log and in a new reader.
func (s shared) topics(t *testing.T) {
	for id := range int32(3) {
		s.join(t, 70+id)
	}
	key := createTopic(t, s.Cluster, "topics", map[string]string{"retention.ms": "5"}, []int32{70, 71, 72})[0]
	expect := func(want int32, settings map[string]string) {
		t.Helper()
		for _, v := range []*view{s.all, watch(t, s.client, assignment.Scope{Broker: 70})} {
			v.await(t, "the minimum", func() bool { return v.partitions[key].MinISR == want })
			v.change(func() {
				assert.Equal(t, assignment.Topic{ID: key.TopicID, Name: "topics", Partitions: 1, Settings: settings}, v.topics[key.TopicID])
				assert.Zero(t, v.partitions[key].PartitionEpoch)
			})
		}
	}
	expect(1, map[string]string{"retention.ms": "5"})
	require.NoError(t, s.SetDefault(t.Context(), "", minISR, new("2")))
	expect(2, map[string]string{"retention.ms": "5"})
	require.NoError(t, s.SetTopic(t.Context(), "topics", minISR, new("9")))
	expect(3, map[string]string{"retention.ms": "5", minISR: "9"})
	require.NoError(t, s.SetTopic(t.Context(), "topics", "retention.ms", nil))
	require.NoError(t, s.SetTopic(t.Context(), "topics", minISR, nil))
	expect(2, nil)
	require.NoError(t, s.SetDefault(t.Context(), "", minISR, new("1")))
	expect(1, nil)

	require.NoError(t, s.DeleteTopic(t.Context(), "topics"))
	s.all.await(t, "the topic to go", func() bool { _, ok := s.all.topics[key.TopicID]; return !ok })
}

// removedButEligible pins what Kafka does with a broker that it still lists as eligible
// when that is made a replica again, and what a node does about it.
func (s shared) removedButEligible(t *testing.T) {
	s.join(t, 80)
	old, next := s.join(t, 81), s.join(t, 82)
	key := s.removeAndAddAgain(t, "removed", 81, old.epoch, 82)
	next.beat(t, heartbeat.Request{WantFence: true})
	require.EqualValues(t, 81, s.all.partition(t, key, 5).Leader, "until it reports, it is elected although it has copied nothing")

	// In Kafka 4.0, each of a node's assignments empties the eligible replicas.
	if !kafkatest.AtLeast(4, 1) {
		return
	}
	n, next := s.startNode(t, 83, replication.Synced), s.join(t, 84)
	key = s.removeAndAddAgain(t, "removed-node", 83, n.Status().Epoch, 84)
	s.all.await(t, "the node to report LOST", func() bool { dir, _ := s.all.partitions[key].Dir(83); return dir == dirid.Lost })
	next.beat(t, heartbeat.Request{WantFence: true})
	p := s.all.partitionWhere(t, key, func(p assignment.Partition) bool { return p.Leader != 84 })
	require.EqualValues(t, assignment.NoLeader, p.Leader)
	require.Contains(t, p.Eligible, int32(83), "only its directory keeps it from being elected")
}

// removeAndAddAgain moves a partition from old to next, and starts adding old to it again.
func (s shared) removeAndAddAgain(t *testing.T, topic string, old int32, oldEpoch int64, next int32) assignment.Key {
	// Kafka caps the minimum of both partitions by the replicas of partition 0.
	key := createTopic(t, s.Cluster, topic, twoInSync, []int32{80, old}, []int32{old, 80})[1]
	require.NoError(t, s.Reassign(t.Context(), topic, 1, []int32{old}))
	require.NoError(t, s.Reassign(t.Context(), topic, 1, []int32{next}))
	// A node's report of its directory may overtake the proposal.
	for code, epoch := errcode.InvalidUpdateVersion, int32(0); code != errcode.NewLeaderElected; {
		require.Equal(t, errcode.InvalidUpdateVersion, code)
		p := s.all.partitionWhere(t, key, func(p assignment.Partition) bool { return len(p.Adding) > 0 && p.PartitionEpoch > epoch })
		require.EqualValues(t, 1, p.MinISR, "the replica that is being added does not count")
		resp, err := s.client.AlterPartition(t.Context(), assignment.ISRRequest{BrokerID: old, BrokerEpoch: oldEpoch, Changes: []assignment.ISRChange{
			{Key: key, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ISR: []int32{old, next}},
		}})
		require.NoError(t, err)
		code, epoch = resp.Codes[0], p.PartitionEpoch
	}
	p := s.all.partitionWhere(t, key, func(p assignment.Partition) bool { return p.Leader == next })
	require.Equal(t, [][]int32{{next}, {next}}, [][]int32{p.Replicas, p.ISR})
	require.Contains(t, p.Eligible, old, "a healthy partition lists a broker that has no copy")
	require.EqualValues(t, 1, p.MinISR)
	require.NoError(t, s.Reassign(t.Context(), topic, 1, []int32{next, old}))
	return key
}

// vacant pins that Kafka records a reserved ID which it does not use itself, and takes it for offline.
func (s shared) vacant(t *testing.T) {
	first, second := s.join(t, 85), s.join(t, 86)
	key := createTopic(t, s.Cluster, "vacant", twoInSync, []int32{85, 86})[0]
	resp := first.assign(t, assignment.Assignment{Key: key, Dir: assignment.Vacant, IfSpare: true})
	require.Equal(t, []errcode.Code{errcode.None}, resp.Codes)
	p := s.all.partitionWhere(t, key, func(p assignment.Partition) bool { return p.Leader == 86 })
	require.Equal(t, assignment.Vacant, p.Dirs[0])
	require.Equal(t, []int32{86}, p.ISR, "Kafka does not hear of IfSpare, and goes below the minimum")

	second.beat(t, heartbeat.Request{WantFence: true})
	p = s.all.partitionWhere(t, key, func(p assignment.Partition) bool { return p.Leader != 86 })
	require.EqualValues(t, assignment.NoLeader, p.Leader)
}

// TestMinISRWithoutEligibleReplicas covers the defaults that Kafka allows only while
// eligible leader replicas are off.
func TestMinISRWithoutEligibleReplicas(t *testing.T) {
	c := startKafka(t, kafkatest.Options{FormatArgs: []string{"--feature", "eligible.leader.replicas.version=0"}})
	client := connect(t, kraft.Config{ClusterID: c.ID, Controllers: c.Addrs(), MinISR: 2})
	replicas := []int32{1, 2, 3, 4}
	for _, id := range replicas {
		newBroker(t, client, c.ID, id).join(t)
	}
	key := createTopic(t, c, "orders", nil, replicas)[0]
	one, two := watch(t, client, assignment.Scope{Broker: 1}), watch(t, client, assignment.Scope{Broker: 2})
	expect := func(v *view, want int32) {
		t.Helper()
		v.await(t, "the minimum", func() bool { return v.partitions[key].MinISR == want })
	}
	expect(one, 2)
	require.NoError(t, c.SetDefault(t.Context(), "1", minISR, new("4")))
	require.NoError(t, c.SetDefault(t.Context(), "", minISR, new("3")))
	expect(one, 4)
	expect(two, 3)
	require.NoError(t, c.SetDefault(t.Context(), "", minISR, nil))
	expect(two, 2)
}
