//go:build kafka

package kraft_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/kraft"
)

// shared is one controller for many tests, each with brokers of its own.
type shared struct {
	*kafkatest.Cluster
	client *kraft.Client
	all    *view
}

func newShared(t *testing.T, c *kafkatest.Cluster) shared {
	client := connect(t, kraft.Config{ClusterID: c.ID, Controllers: c.Addrs()})
	return shared{c, client, watch(t, client, assignment.Scope{All: true})}
}

func (s shared) join(t *testing.T, id int32) *broker { return newBroker(t, s.client, s.ID, id).join(t) }

func TestAgainstOneController(t *testing.T) {
	// Eligible leader replicas are on by default only from Kafka 4.1.
	c := startKafka(t, kafkatest.Options{FormatArgs: []string{"--feature", "eligible.leader.replicas.version=1"}})
	s := newShared(t, c)
	t.Run("lifecycle", s.lifecycle)
	t.Run("refused registrations", s.refusedRegistrations)
	t.Run("cordoned directories", s.cordon)
	t.Run("assignments and an offline directory", s.offlineDirectory)
	t.Run("ISR changes and eligible replicas", s.isrChanges)
	t.Run("partitions enter and leave the scope", s.scope)
	t.Run("topics and their settings", s.topics)
	t.Run("a removed replica stays eligible", s.removedButEligible)
	t.Run("a vacant replica is offline", s.vacant)
	t.Run("creating topics and partitions", s.creating)
	t.Run("wrong cluster", s.wrongCluster)
}

func (s shared) lifecycle(t *testing.T) {
	b := newBroker(t, s.client, s.ID, 1)
	require.NoError(t, b.register(t.Context()))
	require.Equal(t, assignment.Broker{
		ID: 1, Epoch: b.epoch, Incarnation: b.Incarnation, Fenced: true, Rack: "east",
		Dirs:      slices.SortedFunc(slices.Values(b.Dirs), dirid.ID.Compare),
		Listeners: []heartbeat.Listener{{Name: "PLAINTEXT", Host: "127.0.0.1", Port: 9092}},
	}, s.all.broker(t, 1, func(assignment.Broker) bool { return true }))

	req := b.request(heartbeat.Request{})
	req.MetadataOffset = -1
	resp, err := s.client.Heartbeat(t.Context(), req)
	require.NoError(t, err)
	require.Equal(t, heartbeat.Response{Fenced: true}, resp)

	s.all.change(func() { req.MetadataOffset = s.all.offset })
	resp, err = s.client.Heartbeat(t.Context(), req)
	require.NoError(t, err)
	require.Equal(t, heartbeat.Response{CaughtUp: true}, resp, "the delivered offset is enough to be unfenced")
	s.all.broker(t, 1, func(b assignment.Broker) bool { return !b.Fenced })

	epoch := b.epoch
	b.Dirs = append(b.Dirs, newID(t))
	require.NoError(t, b.register(t.Context()))
	require.Equal(t, epoch, b.epoch)
	s.all.broker(t, 1, func(b assignment.Broker) bool { return len(b.Dirs) == 3 && !b.Fenced })

	createTopic(t, s.Cluster, "lifecycle", nil, []int32{1})
	require.False(t, b.beat(t, heartbeat.Request{WantShutDown: true}).ShouldShutDown)
	s.all.broker(t, 1, func(b assignment.Broker) bool { return b.ShuttingDown })
	require.True(t, b.beat(t, heartbeat.Request{WantShutDown: true}).ShouldShutDown)

	require.NoError(t, s.Unregister(t.Context(), 1))
	s.all.await(t, "the registration to go", func() bool { _, ok := s.all.brokers[1]; return !ok })
	_, err = s.client.Heartbeat(t.Context(), req)
	require.ErrorIs(t, err, errcode.StaleBrokerEpoch)
}

func (s shared) refusedRegistrations(t *testing.T) {
	first := s.join(t, 10)
	require.ErrorIs(t, newBroker(t, s.client, s.ID, 10).register(t.Context()), errcode.DuplicateBrokerRegistration)
	clone := newBroker(t, s.client, s.ID, 11)
	clone.Dirs = first.Dirs
	require.ErrorIs(t, clone.register(t.Context()), errcode.InvalidRegistration)
}

func (s shared) cordon(t *testing.T) {
	b := s.join(t, 20)
	b.beat(t, heartbeat.Request{CordonedDirs: b.Dirs[:1], WantFence: true})
	want := b.Dirs[:1]
	if !kafkatest.AtLeast(4, 3) {
		want = nil
	}
	s.all.broker(t, 20, func(b assignment.Broker) bool { return b.Fenced && slices.Equal(b.CordonedDirs, want) })
	b.beat(t, heartbeat.Request{})
	s.all.broker(t, 20, func(b assignment.Broker) bool { return !b.Fenced && b.CordonedDirs == nil })
}

func (s shared) offlineDirectory(t *testing.T) {
	b, _, _ := s.join(t, 30), s.join(t, 31), s.join(t, 32)
	keys := createTopic(t, s.Cluster, "offline", nil, []int32{30, 31}, []int32{30, 31}, []int32{31, 32}, []int32{30, 31})
	require.Equal(t, []errcode.Code{
		errcode.None, errcode.None, errcode.UnknownTopicID, errcode.NotLeaderOrFollower, errcode.UnknownTopicOrPartition, errcode.None,
	}, b.assign(t,
		assignment.Assignment{Key: keys[0], Dir: b.Dirs[0]},
		assignment.Assignment{Key: keys[1], Dir: b.Dirs[1]},
		assignment.Assignment{Key: assignment.Key{TopicID: newID(t)}, Dir: b.Dirs[0]},
		assignment.Assignment{Key: keys[2], Dir: b.Dirs[0]},
		assignment.Assignment{Key: assignment.Key{TopicID: keys[0].TopicID, Index: 9}, Dir: b.Dirs[0]},
		assignment.Assignment{Key: keys[3], Dir: b.Dirs[1]},
	).Codes)
	require.Empty(t, b.assign(t).Codes)

	start := time.Now()
	b.beat(t, heartbeat.Request{OfflineDirs: b.Dirs[:1]})
	require.Equal(t, assignment.Partition{
		Key: keys[0], Topic: "offline", Replicas: []int32{30, 31}, Dirs: []dirid.ID{b.Dirs[0], dirid.Unknown},
		ISR: []int32{31}, Leader: 31, LeaderEpoch: 1, PartitionEpoch: 2, MinISR: 1,
	}, s.all.partition(t, keys[0], 2))
	t.Log("from heartbeat to new leader:", time.Since(start))
	s.all.broker(t, 30, func(now assignment.Broker) bool { return slices.Equal(now.Dirs, b.Dirs[1:]) })
	require.EqualValues(t, 30, s.all.partition(t, keys[1], 1).Leader, "the healthy directory keeps leading")

	b.assign(t, assignment.Assignment{Key: keys[3], Dir: dirid.Lost})
	require.EqualValues(t, 31, s.all.partition(t, keys[3], 3).Leader)
}

func (s shared) isrChanges(t *testing.T) {
	b, other := s.join(t, 40), s.join(t, 41)
	key := createTopic(t, s.Cluster, "isr", twoInSync, []int32{40, 41})[0]
	alter := func(change assignment.ISRChange) errcode.Code {
		change.Key = key
		resp, err := s.client.AlterPartition(t.Context(), assignment.ISRRequest{BrokerID: 40, BrokerEpoch: b.epoch, Changes: []assignment.ISRChange{change}})
		require.NoError(t, err)
		return resp.Codes[0]
	}
	require.Equal(t, errcode.None, alter(assignment.ISRChange{ISR: []int32{40}}))
	p := s.all.partition(t, key, 1)
	require.Equal(t, [][]int32{{40}, {41}}, [][]int32{p.ISR, p.Eligible})
	require.Equal(t, errcode.InvalidUpdateVersion, alter(assignment.ISRChange{ISR: []int32{40, 41}}))

	// A new minimum makes Kafka forget who was eligible, in one record for the topic.
	require.NoError(t, s.SetTopic(t.Context(), "isr", minISR, new("1")))
	p = s.all.partition(t, key, 2)
	require.Empty(t, p.Eligible)

	grow := assignment.ISRChange{PartitionEpoch: p.PartitionEpoch, ISR: []int32{40, 41}, BrokerEpochs: []int64{b.epoch, other.epoch + 1}}
	require.Equal(t, errcode.IneligibleReplica, alter(grow))
	grow.BrokerEpochs[1] = other.epoch
	require.Equal(t, errcode.None, alter(grow), "Kafka derived the same partition epoch")
	require.Equal(t, []int32{40, 41}, s.all.partition(t, key, 3).ISR)
}

func (s shared) scope(t *testing.T) {
	s.join(t, 50)
	s.join(t, 51)
	keys := createTopic(t, s.Cluster, "scope", nil, []int32{50}, []int32{51})
	own := watch(t, s.client, assignment.Scope{Broker: 51})
	holds := func(n int) { own.await(t, "partitions", func() bool { return len(own.partitions) == n }) }
	holds(1)

	require.NoError(t, s.Reassign(t.Context(), "scope", 0, []int32{51}))
	p := own.partition(t, keys[0], 1)
	require.Equal(t, s.all.partition(t, keys[0], 1), p)
	require.Equal(t, [][]int32{{50}, {51}, {50}}, [][]int32{p.ISR, p.Adding, p.Removing})
	require.NoError(t, s.Reassign(t.Context(), "scope", 0, nil))
	holds(1)
	require.NoError(t, s.DeleteTopic(t.Context(), "scope"))
	holds(0)
}

func (s shared) creating(t *testing.T) {
	s.join(t, 90)
	s.join(t, 91)
	ctx := t.Context()
	id, err := s.client.CreateTopic(ctx, "made", 3, 2, controller.WithSettings(twoInSync))
	require.NoError(t, err)
	require.NoError(t, s.client.CreatePartitions(ctx, "made", 4))
	require.NoError(t, s.client.CreatePartitions(ctx, "made", 5, []int32{91, 90}))
	p := s.all.partition(t, assignment.Key{TopicID: id, Index: 4}, 0)
	require.Equal(t, []int32{91, 90}, p.Replicas)
	require.EqualValues(t, 2, p.MinISR)
	s.all.change(func() {
		require.Equal(t, assignment.Topic{ID: id, Name: "made", Partitions: 5, Settings: twoInSync}, s.all.topics[id])
	})

	_, err = s.client.CreateTopic(ctx, "made", 1, 1)
	require.ErrorIs(t, err, errcode.TopicAlreadyExists)
	_, err = s.client.CreateTopic(ctx, "wide", 1, 1000)
	require.ErrorIs(t, err, errcode.InvalidReplicationFactor)
	_, err = s.client.CreateTopic(ctx, "odd", 1, 1, controller.WithSettings(map[string]string{"retention.ms": "soon"}))
	require.ErrorIs(t, err, errcode.InvalidConfig)
	require.ErrorContains(t, err, "retention.ms", "Kafka's explanation is kept")
	require.ErrorIs(t, s.client.CreatePartitions(ctx, "made", 5), errcode.InvalidPartitions)
	require.ErrorIs(t, s.client.CreatePartitions(ctx, "absent", 5), errcode.UnknownTopicOrPartition)
}

func (s shared) wrongCluster(t *testing.T) {
	requireRefused(t, kraft.Config{ClusterID: "other", Controllers: s.Addrs()}, errcode.InconsistentClusterID)
	require.ErrorIs(t, newBroker(t, s.client, "other", 60).register(t.Context()), errcode.InconsistentClusterID)
}

// requireRefused checks that both of the calls with which a node starts fail.
func requireRefused(t *testing.T, cfg kraft.Config, want errcode.Code) {
	t.Helper()
	client := connect(t, cfg)
	err := newBroker(t, client, cfg.ClusterID, 99).register(t.Context())
	require.ErrorIs(t, err, want)
	t.Log(err)
	err = client.Watch(t.Context(), assignment.Scope{}, func(assignment.Update) { t.Error("got an update") })
	require.ErrorIs(t, err, want)
}

func TestMetadataVersionWithoutDirectories(t *testing.T) {
	c := startKafka(t, kafkatest.Options{FormatArgs: []string{"--release-version", "3.6-IV2"}})
	client := connect(t, kraft.Config{ClusterID: c.ID, Controllers: c.Addrs()})
	b := newBroker(t, client, c.ID, 1)
	err := b.register(t.Context())
	require.ErrorIs(t, err, errcode.UnsupportedVersion)
	require.ErrorContains(t, err, "3.7-IV2")

	upgrade := kmsg.NewPtrUpdateFeaturesRequest()
	upgrade.FeatureUpdates = []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "metadata.version", MaxVersionLevel: 17, UpgradeType: 1}}
	resp, err := upgrade.RequestWith(t.Context(), c)
	require.NoError(t, err)
	require.NoError(t, kafkatest.Refusal(resp.ErrorCode, resp.ErrorMessage))
	require.Eventually(t, func() bool { return b.register(t.Context()) == nil }, patience, 10*time.Millisecond)
	b.join(t)
	key := createTopic(t, c, "old", nil, []int32{1})[0]
	b.assign(t, assignment.Assignment{Key: key, Dir: b.Dirs[1]})
	v := watch(t, client, assignment.Scope{Broker: 1})
	require.Equal(t, b.Dirs[1:], v.partition(t, key, 1).Dirs)

	// The registration does not hold the cluster back from this release's features.
	_, err = c.Tool(t.Context(), kafkatest.Features, "--bootstrap-controller", c.Addrs()[0], "upgrade", "--metadata", kafkatest.Version()[:3])
	require.NoError(t, err)
	b.beat(t, heartbeat.Request{OfflineDirs: b.Dirs[1:]})
	require.Equal(t, assignment.NoLeader, v.partition(t, key, 2).Leader)
}
