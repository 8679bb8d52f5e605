package controller

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// leaveRoomFor adds replicas of no partition, until the cluster can take only n more.
// Their memory is never touched.
func (c *cluster) leaveRoomFor(n int) {
	padded := make([]replica, len(c.replicas)+MaxClusterReplicas-n-c.replicaCount(), MaxClusterReplicas+1000)
	copy(padded, c.replicas)
	c.replicas = padded
}

func sized(name string, partitions, factor int) Topic {
	return Topic{ID: dirid.ID{name[0]}, Name: name, Partitions: partitions, ReplicationFactor: factor}
}

func TestAClusterTakesOnlySoManyReplicas(t *testing.T) {
	c := newCluster(t, 4, 1)
	refused := func(d Decision) {
		t.Helper()
		assert.Nil(t, d.Record)
		require.ErrorIs(t, d.Result.Err, errcode.PolicyViolation)
	}
	refused(c.CreateTopic(sized("huge", MaxPartitions, MaxReplicas)))
	require.ErrorIs(t, c.Commit(c.CreateTopic(sized("huge", math.MaxInt, 2))).Err, errcode.PolicyViolation)

	c.leaveRoomFor(6)
	refused(c.CreateTopic(sized("a", 7, 1)))
	first, second := c.CreateTopic(sized("a", 3, 2)), c.CreateTopic(sized("b", 3, 2))
	c.must(first)
	require.ErrorIs(t, c.Commit(second).Err, errcode.PolicyViolation, "both were decided while there was room")
	require.ErrorIs(t, c.Commit(c.CreateTopic(sized("a", 3, 2))).Err, errcode.TopicAlreadyExists)
	refused(c.CreatePartitions(Growth{Topic: "a", Total: 4}))
	key := assignment.Key{TopicID: dirid.ID{'a'}}
	refused(c.Reassign(key, []int32{0, 1, 2}))
	c.must(c.Reassign(key, []int32{2, 3}))
	c.must(c.DeleteTopic(key.TopicID))
	c.must(second)
}

func TestAClusterTakesOnlySoManyTopics(t *testing.T) {
	c := newCluster(t, 1, 1)
	c.topicByID = make(map[dirid.ID]int32, MaxTopics)
	for n := range MaxTopics - 1 {
		c.topicByID[dirid.ID{0, byte(n >> 16), byte(n >> 8), byte(n)}] = 0
	}
	c.must(c.CreateTopic(sized("a", 1, 1)))
	require.ErrorIs(t, c.CreateTopic(sized("b", 1, 1)).Result.Err, errcode.PolicyViolation)
}

func TestDeletedTopicsOfOtherFactorsDoNotAddUp(t *testing.T) {
	c := newCluster(t, 8, 1)
	var kept []assignment.Partition
	for factor := 4; factor <= 8; factor++ {
		c.must(c.CreateTopic(sized("deleted", minPacking/4, factor)))
		if kept == nil {
			kept = c.Update(everything, c.must(c.CreateTopic(sized("kept", 10, 3))).Changes).Partitions
		}
		c.must(c.DeleteTopic(dirid.ID{'d'}))
		require.Less(t, len(c.replicas), minPacking)
		require.Equal(t, kept, c.Full(everything).Partitions)
	}
}

func TestARecordInFormat1ReplaysPastTheLimits(t *testing.T) {
	c := &cluster{Controller: New(Config{ClusterID: "test", AwaitUpgrade: true}, epoch0), t: t, dirs: 1}
	c.start(0, "")
	stored := c.CreateTopic(sized("a", 2, 1))
	c.leaveRoomFor(0)
	c.must(stored)
	assert.Equal(t, 2, c.Count(everything))
}

func TestAnExcerptIsTheUpdateAtItsOffset(t *testing.T) {
	c := newCluster(t, 3, 1)
	c.must(c.CreateTopic(sized("a", minExcerpt, 2)))
	changes := c.must(c.CreateTopic(sized("b", minExcerpt+1, 3))).Changes
	broker := assignment.Scope{Broker: 1}
	want := []assignment.Update{c.Full(everything), c.Full(broker), c.Update(broker, changes)}
	excerpts := []*Excerpt{c.FullExcerpt(everything), c.FullExcerpt(broker), c.UpdateExcerpt(broker, changes)}
	c.must(c.FenceAll())
	c.must(c.DeleteTopic(dirid.ID{'b'}))
	for i, e := range excerpts {
		assert.Empty(t, e.Partitions, "none is described before it is asked for")
		head := e.Take(100)
		got := e.Rest()
		got.Partitions = append(head, got.Partitions...)
		require.Equal(t, want[i], got)
		assert.Zero(t, e.Left())
	}
}
