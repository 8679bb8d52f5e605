package controller

import (
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

var (
	testConfig = Config{ClusterID: "test", PreferredElectionInterval: 5 * time.Second}
	epoch0     = time.Unix(1_000_000, 0)
	everything = assignment.Scope{All: true}
)

func dirOf(broker int32, n int) dirid.ID { return dirid.ID{'d', byte(broker), byte(n)} }

// cluster drives a controller without a log.
type cluster struct {
	*Controller
	t       require.TestingT
	dirs    int
	created uint64
	records []Record
}

// newCluster starts brokers 0 to n-1.
func newCluster(t require.TestingT, brokers, dirs int) *cluster {
	c := &cluster{Controller: New(testConfig, epoch0), t: t, dirs: dirs}
	for id := range int32(brokers) {
		c.start(id, "")
	}
	return c
}

func (c *cluster) must(d Decision) Result {
	if c.records != nil && d.Record != nil {
		c.records = append(c.records, d.Record)
	}
	result := c.Commit(d)
	require.NoError(c.t, result.Err)
	return result
}

func (c *cluster) registration(id int32) heartbeat.Registration {
	req := heartbeat.Registration{BrokerID: id, ClusterID: "test", Incarnation: dirid.ID{'i'}}
	for n := range c.dirs {
		req.Dirs = append(req.Dirs, dirOf(id, n))
	}
	return req
}

func (c *cluster) start(id int32, rack string) {
	req := c.registration(id)
	req.Rack = rack
	c.must(c.Register(epoch0, req))
	c.beat(id, heartbeat.Request{})
}

// restart registers a new incarnation once the last one's session has run out.
func (c *cluster) restart(id int32, unclean bool) {
	req := c.registration(id)
	req.Unclean = unclean
	binary.BigEndian.PutUint64(req.Incarnation[8:], uint64(c.Offset()))
	c.must(c.Register(epoch0.Add(time.Hour), req))
}

func (c *cluster) setMinimum(key assignment.Key, minimum int) {
	c.must(c.AlterTopicSettings(SettingsChange{Topic: c.state(key).Topic, Set: map[string]string{MinInSyncReplicas: strconv.Itoa(minimum)}}))
}

func (c *cluster) reportLog(id int32, key assignment.Key, state assignment.LogState, epoch int32, offset int64) {
	p := c.state(key)
	dir, _ := p.Dir(id)
	log := assignment.LogReport{State: state, LeaderEpoch: p.LeaderEpoch, End: assignment.Position{Epoch: epoch, Offset: offset}}
	c.must(c.AssignReplicasToDirs(assignment.Request{BrokerID: id, BrokerEpoch: c.epoch(id), Assignments: []assignment.Assignment{{Key: key, Dir: dir, Log: log}}}))
}

func (c *cluster) epoch(id int32) int64 {
	b, _ := c.Broker(id)
	return b.Epoch
}

func (c *cluster) beat(id int32, req heartbeat.Request) Result {
	req.BrokerID, req.BrokerEpoch, req.MetadataOffset = id, c.epoch(id), c.Offset()
	return c.must(c.Heartbeat(epoch0, req))
}

func (c *cluster) fail(id int32, dirs ...dirid.ID) Result {
	return c.beat(id, heartbeat.Request{OfflineDirs: dirs})
}

func (c *cluster) create(t Topic) assignment.Key {
	c.created++
	t.ID, t.Name = dirid.ID{'t'}, "topic-"+strconv.FormatUint(c.created, 10)
	binary.BigEndian.PutUint64(t.ID[8:], c.created*0x9e3779b97f4a7c15)
	c.must(c.CreateTopic(t))
	return assignment.Key{TopicID: t.ID}
}

// placed creates one partition, with each replica on its broker's directory 0.
func (c *cluster) placed(brokers ...int32) assignment.Key {
	key := c.create(Topic{Replicas: [][]int32{brokers}})
	for _, id := range brokers {
		c.put(id, key, dirOf(id, 0))
	}
	return key
}

func (c *cluster) put(id int32, key assignment.Key, dir dirid.ID) {
	c.must(c.AssignReplicasToDirs(assignment.Request{
		BrokerID: id, BrokerEpoch: c.epoch(id), Assignments: []assignment.Assignment{{Key: key, Dir: dir}},
	}))
}

func (c *cluster) state(key assignment.Key) assignment.Partition {
	p, ok := c.Partition(key)
	require.True(c.t, ok)
	return p
}

func (c *cluster) proposeISR(key assignment.Key, isr ...int32) errcode.Code {
	return c.must(c.proposal(key, false, isr...)).Codes[0]
}

func (c *cluster) proposal(key assignment.Key, supersedes bool, isr ...int32) Decision {
	p := c.state(key)
	return c.AlterPartition(assignment.ISRRequest{BrokerID: p.Leader, BrokerEpoch: c.epoch(p.Leader), Changes: []assignment.ISRChange{
		{Key: key, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ISR: isr, Supersedes: supersedes},
	}})
}

func (c *cluster) expect(key assignment.Key, leader, leaderEpoch int32, isr ...int32) {
	p := c.state(key)
	assert.Equal(c.t, []any{leader, leaderEpoch, isr}, []any{p.Leader, p.LeaderEpoch, p.ISR}, "leader, its epoch and the ISR")
}

func TestDirectoriesFailOneByOne(t *testing.T) {
	c := newCluster(t, 3, 2)
	key := c.placed(0, 1, 2)
	c.fail(1, dirOf(1, 0))
	c.expect(key, 0, 0, 0, 2)
	assert.Equal(t, errcode.IneligibleReplica, c.proposeISR(key, 0, 1, 2))
	c.fail(0, dirOf(0, 0))
	c.expect(key, 2, 1, 2)
	c.fail(2, dirOf(2, 0))
	c.expect(key, -1, 2, 2)

	offset := c.Offset()
	c.fail(2, dirOf(2, 0))
	assert.Equal(t, offset, c.Offset(), "a repeated report writes nothing")
	c.must(c.Register(epoch0, c.registration(2)))
	c.expect(key, 2, 3, 2)
}

func TestUnfencingDoesNotElectOnADirectoryInTheSameReport(t *testing.T) {
	c := newCluster(t, 1, 2)
	key := c.placed(0)
	c.beat(0, heartbeat.Request{WantFence: true})
	assert.False(t, c.fail(0, dirOf(0, 0)).Heartbeat.Fenced)
	c.expect(key, -1, 1, 0)
	c.put(0, key, dirOf(0, 1))
	c.expect(key, 0, 2, 0)
}

func TestABrokerWithNoDirectoryStaysFenced(t *testing.T) {
	c := newCluster(t, 2, 1)
	key := c.create(Topic{Replicas: [][]int32{{0, 1}}})
	assert.Equal(t, []dirid.ID{dirid.Unknown, dirid.Unknown}, c.state(key).Dirs)
	assert.True(t, c.fail(0, dirOf(0, 0)).Heartbeat.Fenced)
	c.expect(key, 1, 1, 1)
	assert.True(t, c.beat(0, heartbeat.Request{}).Heartbeat.Fenced)
	c.must(c.Register(epoch0, c.registration(0)))
	assert.False(t, c.beat(0, heartbeat.Request{}).Heartbeat.Fenced)
}

func TestAnElectionIsTiedToItsPreview(t *testing.T) {
	c := newCluster(t, 3, 2)
	key := c.placed(0, 1, 2)
	c.setMinimum(key, 1)
	require.Equal(t, errcode.None, c.proposeISR(key, 0))
	c.fail(0, dirOf(0, 0))
	c.beat(1, heartbeat.Request{WantFence: true})
	_, err := c.Preview(Election{Key: key, Kind: Empty})
	require.ErrorContains(t, err, "broker 1 still has a copy")

	plan, err := c.Preview(Election{Key: key, Kind: Unclean})
	require.NoError(t, err)
	assert.EqualValues(t, 2, plan.Leader)
	c.beat(1, heartbeat.Request{})
	assert.Equal(t, []errcode.Code{errcode.InvalidUpdateVersion}, c.must(c.Elect(plan)).Codes, "another broker would win")

	c.fail(1, dirOf(1, 0))
	c.fail(2, dirOf(2, 0))
	plan, err = c.Preview(Election{Key: key, Kind: Empty})
	require.NoError(t, err)
	assert.Equal(t, []errcode.Code{errcode.None, errcode.InvalidUpdateVersion, errcode.InvalidRequest},
		c.must(c.Elect(plan, plan, Election{Key: key, Kind: 9})).Codes)
	c.expect(key, 0, 2, 0)
	assert.Equal(t, dirid.Unknown, c.state(key).Dirs[0])
}

func TestAnExpiryIsNotRepeatedWhileItsRecordIsOnItsWay(t *testing.T) {
	c := newCluster(t, 2, 1)
	key := c.placed(1, 0)
	end := epoch0.Add(heartbeat.DefaultSessionTimeout)
	assert.Nil(t, c.Tick(end.Add(-1)).Record)
	first := c.Tick(end)
	assert.Nil(t, c.Tick(end).Record)
	assert.Equal(t, end.Add(expiryRetry), c.Wake())
	assert.Equal(t, first, c.Tick(c.Wake()))
	assert.Equal(t, []int32{0, 1}, c.must(first).Changes.Brokers)
	c.expect(key, -1, 1, 1)
	assert.Zero(t, c.must(first).Changes)
}

func TestRefusals(t *testing.T) {
	c := newCluster(t, 2, 1)
	id := dirid.ID{'n'}
	c.must(c.CreateTopic(Topic{ID: dirid.ID{'o'}, Name: "a.b", Partitions: 1, ReplicationFactor: 1}))
	topic := func(name string, partitions, factor int) Decision {
		return c.CreateTopic(Topic{ID: id, Name: name, Partitions: partitions, ReplicationFactor: factor})
	}
	register := func(change func(*heartbeat.Registration)) Decision {
		req := c.registration(5)
		change(&req)
		return c.Register(epoch0, req)
	}
	for code, decisions := range map[errcode.Code][]Decision{
		errcode.InvalidTopic: {
			topic("", 1, 1), topic("..", 1, 1), topic("a/b", 1, 1), topic("é", 1, 1), topic(strings.Repeat("a", 250), 1, 1), topic("a_b", 1, 1),
		},
		errcode.TopicAlreadyExists:       {topic("a.b", 1, 1)},
		errcode.InvalidPartitions:        {topic("x", 0, 1), topic("x", -1, 1)},
		errcode.InvalidReplicationFactor: {topic("x", 1, 0), topic("x", 1, 3), topic("x", 1, MaxReplicas+1)},
		errcode.PolicyViolation:          {topic("x", MaxPartitions, 1)},
		errcode.InvalidReplicaAssignment: {c.CreateTopic(Topic{ID: id, Name: "x", Replicas: [][]int32{{0}, {0, 1}}})},
		errcode.InvalidRequest: {
			topic("__cluster_metadata", 1, 1),
			c.CreateTopic(Topic{Name: "x", Partitions: 1, ReplicationFactor: 1}),
			c.CreateTopic(Topic{ID: dirid.ID{'o'}, Name: "x", Partitions: 1, ReplicationFactor: 1}),
			c.CreateTopic(Topic{ID: id, Name: "x", Partitions: 1, Replicas: [][]int32{{0}}}),
			c.Heartbeat(epoch0, heartbeat.Request{BrokerEpoch: c.epoch(0), OfflineDirs: make([]dirid.ID, MaxDirs+1)}),
		},
		errcode.InvalidRegistration: {
			register(func(r *heartbeat.Registration) { r.BrokerID = -1 }),
			register(func(r *heartbeat.Registration) { r.Incarnation = dirid.ID{} }),
			register(func(r *heartbeat.Registration) { r.Rack = strings.Repeat("r", maxAdvertised+1) }),
		},
		errcode.MessageTooLarge: {topic(strings.Repeat("a", MaxRecordSize), 1, 1)},
	} {
		for i, d := range decisions {
			result := c.Commit(d)
			assert.ErrorIs(t, result.Err, code, "case %d", i)
			assert.Zero(t, result.Changes)
		}
	}
	_, found := c.TopicID("a_b")
	assert.False(t, found)
}

func TestTheWidestPartitionSurvivesASnapshot(t *testing.T) {
	c := newCluster(t, MaxReplicas+1, 1)
	key := c.create(Topic{Partitions: 1, ReplicationFactor: MaxReplicas})
	require.ErrorIs(t, c.Commit(c.Reassign(key, []int32{MaxReplicas})).Err, errcode.InvalidReplicaAssignment)
	restored, err := Restore(testConfig, c.Snapshot().Encode(), epoch0)
	require.NoError(t, err)
	p, _ := restored.Partition(key)
	assert.Len(t, p.ISR, MaxReplicas)
	assert.Equal(t, p.Replicas, p.ISR)
}

func TestSpreadUsesEveryRackAndEvensOutLeaders(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		racks := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "d"}), 1, 9).Draw(t, "racks")
		c := newCluster(t, 0, 1)
		for id, rack := range racks {
			c.start(int32(id), rack)
		}
		const fenced, cordoned = 20, 21
		c.must(c.Register(epoch0, c.registration(fenced)))
		c.start(cordoned, "")
		c.beat(cordoned, heartbeat.Request{CordonedDirs: []dirid.ID{dirOf(cordoned, 0)}})
		factor := rapid.IntRange(1, len(racks)+1).Draw(t, "factor")
		for range len(racks) {
			c.create(Topic{Partitions: 2, ReplicationFactor: factor})
		}
		leads := map[int32]int{}
		for _, p := range c.Full(everything).Partitions {
			leads[p.Leader]++
			require.Len(t, slices.Compact(sorted(p.Replicas)), factor)
			require.NotContains(t, p.Replicas, int32(cordoned))
			require.Equal(t, factor > len(racks), slices.Contains(p.Replicas, fenced))
			used := map[string]bool{}
			for _, id := range p.ISR {
				used[racks[id]] = true
			}
			require.Len(t, used, min(factor, len(slices.Compact(sorted(racks)))))
		}
		require.Equal(t, slices.Repeat([]int{2}, len(racks)), slices.Collect(maps.Values(leads)))
	})
}

func TestABrokersLoadFailsOverToAllOthers(t *testing.T) {
	c := newCluster(t, 6, 1)
	c.create(Topic{Partitions: 60, ReplicationFactor: 3})
	c.beat(0, heartbeat.Request{WantFence: true})
	leads := map[int32]int{}
	for _, p := range c.Full(everything).Partitions {
		leads[p.Leader]++
	}
	assert.Equal(t, map[int32]int{1: 12, 2: 12, 3: 12, 4: 12, 5: 12}, leads)
}

func TestChurnLeavesNothingBehind(t *testing.T) {
	c := newCluster(t, 3, 2)
	anchor, moving := c.placed(0), c.placed(0)
	for round := range 300 {
		key := c.create(Topic{Partitions: 10, ReplicationFactor: 2})
		c.must(c.Reassign(key, []int32{0, 1, 2}))
		c.must(c.DeleteTopic(key.TopicID))
		c.put(0, moving, dirid.ID{'x', byte(round), byte(round >> 8)})
		c.put(0, moving, dirOf(0, 0))
	}
	assert.LessOrEqual(t, len(c.topics), 3)
	assert.LessOrEqual(t, len(c.partitions), 12)
	assert.LessOrEqual(t, len(c.replicas), 25)
	assert.LessOrEqual(t, len(c.sites), 5)
	for _, s := range c.sites {
		assert.Less(t, len(s.members), 30)
	}
	assert.ElementsMatch(t, []assignment.Key{anchor, moving}, c.fail(0, dirOf(0, 0)).Changes.Partitions)
}

func TestALateProposalCannotLandAfterOneThatSupersedesIt(t *testing.T) {
	for want, isr := range map[errcode.Code][]int32{errcode.IneligibleReplica: {0, 1}, errcode.None: {0}} {
		c := newCluster(t, 2, 1)
		key := c.placed(0, 1)
		require.Equal(t, errcode.None, c.proposeISR(key, 0))
		late := c.proposal(key, false, 0, 1)
		c.beat(1, heartbeat.Request{WantFence: true})
		result := c.must(c.proposal(key, true, isr...))
		assert.Equal(t, want, result.Codes[0])
		assert.Equal(t, []assignment.Key{key}, result.Changes.Partitions, "the leader hears of the new epoch")
		c.beat(1, heartbeat.Request{})
		assert.Equal(t, errcode.InvalidUpdateVersion, c.must(late).Codes[0])
		c.expect(key, 0, 0, 0)
	}
}
