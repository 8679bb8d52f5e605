package controller

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

type settings = map[string]string

func TestSettingsChangeOnlyWhereAsked(t *testing.T) {
	c := newCluster(t, 3, 1)
	given := settings{"retention.ms": "-1", "cleanup.policy": "compact, delete"}
	key := c.create(Topic{Partitions: 2, ReplicationFactor: 3, Settings: given})
	assert.Len(t, given, 2, "the caller's map is left alone")
	before := c.Full(everything).Topics[0]
	alter := func(set settings, remove ...string) assignment.Update {
		return c.Update(everything, c.must(c.AlterTopicSettings(SettingsChange{Topic: before.Name, Set: set, Remove: remove})).Changes)
	}

	update := alter(settings{"host.own": "x"}, "retention.ms", "never.set")
	assert.Equal(t, settings{"cleanup.policy": "compact, delete", "host.own": "x", MinInSyncReplicas: "2"}, update.Topics[0].Settings)
	assert.Empty(t, update.Partitions)
	assert.Equal(t, "-1", before.Settings["retention.ms"], "a reader's map is left alone")
	assert.Empty(t, alter(settings{"host.own": "x"}).Topics)

	update = alter(settings{MinInSyncReplicas: "1000"})
	require.Len(t, update.Partitions, 2)
	assert.EqualValues(t, 3, update.Partitions[0].MinISR)
	assert.Equal(t, "2", alter(nil, MinInSyncReplicas).Topics[0].Settings[MinInSyncReplicas])

	c.must(c.DeleteTopic(key.TopicID))
	assert.Zero(t, c.settingsSize)
}

func TestBadSettingsAreRefused(t *testing.T) {
	c := newCluster(t, 1, 1)
	name := c.state(c.placed(0)).Topic
	many := settings{}
	for i := range MaxSettings {
		many[strconv.Itoa(i)] = ""
	}
	for want, bad := range map[string]settings{
		`min.insync.replicas is "0", want a whole number from 1`: {MinInSyncReplicas: "0"},
		`retention.ms is "7d"`:               {"retention.ms": "7d"},
		`cleanup.policy is "compact,"`:       {"cleanup.policy": "compact,"},
		`min.cleanable.dirty.ratio is "NaN"`: {"min.cleanable.dirty.ratio": "NaN"},
		"only an operator starts an unclean": {"unclean.leader.election.enable": "true"},
		`setting "a b": a name is`:           {"a b": ""},
		"want UTF-8 text":                    {"a": "\xff"},
		"bytes, and the limit is 65536":      {"a": strings.Repeat("x", MaxSettingsSize)},
		"257 settings, and the limit is 256": many, // The minimum is one more.
	} {
		for _, d := range []Decision{
			c.AlterTopicSettings(SettingsChange{Topic: name, Set: bad}),
			c.CreateTopic(Topic{ID: dirid.ID{'n'}, Name: "new", Partitions: 1, ReplicationFactor: 1, Settings: bad}),
		} {
			result := c.Commit(d)
			assert.ErrorIs(t, result.Err, errcode.InvalidConfig)
			assert.ErrorContains(t, result.Err, want)
			assert.Zero(t, result.Changes)
		}
	}
	refusal := func(change SettingsChange) error { return c.Commit(c.AlterTopicSettings(change)).Err }
	assert.ErrorIs(t, refusal(SettingsChange{Topic: "other"}), errcode.UnknownTopicOrPartition)
	assert.ErrorIs(t, refusal(SettingsChange{Topic: name, Set: settings{"a": ""}, Remove: []string{"a"}}), errcode.InvalidRequest)
	c.settingsSize = MaxClusterSettingsSize
	assert.ErrorIs(t, refusal(SettingsChange{Topic: name, Set: settings{"a": ""}}), errcode.PolicyViolation)
}

func TestAddedPartitionsAreSpreadLikeTheFirst(t *testing.T) {
	c := newCluster(t, 4, 1)
	name := c.state(c.create(Topic{Partitions: 2, ReplicationFactor: 3})).Topic
	snapshot := c.Snapshot()
	update := c.Update(everything, c.must(c.CreatePartitions(Growth{Topic: name, Total: 4})).Changes)
	assert.EqualValues(t, 4, update.Topics[0].Partitions)
	require.Len(t, update.Partitions, 2)
	for i, p := range update.Partitions {
		assert.Equal(t, []int{2 + i, 2 + i, 3, 2}, []int{int(p.Index), int(p.Leader), len(p.ISR), int(p.MinISR)}, "index, leader, ISR size and minimum")
	}
	assert.Len(t, snapshot.Full().Partitions, 2)
	for code, g := range map[errcode.Code]Growth{
		errcode.InvalidPartitions:        {Topic: name, Total: 4},
		errcode.PolicyViolation:          {Topic: name, Total: MaxPartitions + 1},
		errcode.InvalidReplicaAssignment: {Topic: name, Total: 5, Replicas: [][]int32{{0, 1}}},
		errcode.UnknownTopicOrPartition:  {Topic: "other", Total: 5},
	} {
		assert.ErrorIs(t, c.Commit(c.CreatePartitions(g)).Err, code)
	}
}
