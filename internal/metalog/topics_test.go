package metalog_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/internal/metalog"
	"github.com/logdirs/logdirs/internal/metalog/logtest"
)

const minISR = "min.insync.replicas"

func TestMinISRComesFromTheMostSpecificSetting(t *testing.T) {
	wide := partition(0, 1, 2, 3, 4, 5, 6)
	r := newReaderWithDefault(t, 2)
	require.EqualValues(t, 2, r.commit(base[1], logtest.Partition(wide))[0].Partitions[0].MinISR)
	const notSent = 0
	for _, step := range []struct {
		name   string
		record []byte
		want   int32
	}{
		{"the cluster's beats the static one", logtest.BrokerSetting("", minISR, new("3")), 3},
		{"another broker's does not count", logtest.BrokerSetting("2", minISR, new("4")), notSent},
		{"nor does another setting", logtest.BrokerSetting("1", "num.io.threads", new("4")), notSent},
		{"the broker's beats the cluster's", logtest.BrokerSetting("1", minISR, new("4")), 4},
		{"the topic's beats the broker's", logtest.TopicSetting("orders", minISR, new(" 5")), 5},
		{"a hidden default changes", logtest.BrokerSetting("1", minISR, new("1")), notSent},
		{"the replicas cap it", logtest.TopicSetting("orders", minISR, new("7")), 6},
		{"it changes above the cap", logtest.TopicSetting("orders", minISR, new("8")), notSent},
		{"added replicas do not count", logtest.Change(wide.Key, logtest.Tags{4: logtest.Brokers(5, 6)}), 4},
		{"the topic's is deleted", logtest.TopicSetting("orders", minISR, nil), 1},
		{"a bad value counts as none", logtest.BrokerSetting("1", minISR, new("many")), 3},
		{"the cluster's is deleted", logtest.BrokerSetting("", minISR, nil), 2},
	} {
		var got int32
		for _, p := range r.commit(step.record)[0].Partitions {
			got = p.MinISR
		}
		require.Equal(t, step.want, got, step.name)
	}
}

func TestSettingsGoWithTheirTopic(t *testing.T) {
	r := started(t)
	first := r.commit(logtest.TopicSetting("orders", "retention.ms", new("5")))[0]
	second := r.commit(logtest.TopicSetting("orders", "retention.ms", new("")))[0]
	require.Equal(t, map[string]string{"retention.ms": "5"}, first.Topics[0].Settings, "an earlier update is left alone")
	require.Equal(t, map[string]string{"retention.ms": ""}, second.Topics[0].Settings)

	brief, again := dirid.ID{10}, dirid.ID{11}
	u := r.commit(logtest.RemoveTopic(topicID), logtest.Topic("orders", brief), logtest.RemoveTopic(brief), logtest.Topic("orders", again))[0]
	require.Equal(t, []dirid.ID{topicID}, u.RemovedTopics)
	require.Equal(t, []assignment.Topic{{ID: again, Name: "orders"}}, u.Topics)
}

// model is the state that a log describes, kept in the plainest way.
type model struct {
	topics     map[string]assignment.Topic
	partitions map[assignment.Key]assignment.Partition
	defaults   map[string]string // by broker, with "" for the cluster
	created    byte
}

// change makes one random change, and returns its record.
func (m *model) change(random *rand.Rand) []byte {
	name, value := fmt.Sprint("topic", random.IntN(3)), new(fmt.Sprint(1+random.IntN(4)))
	if random.IntN(4) == 0 {
		value = nil
	}
	set := func(settings map[string]string, key string) {
		delete(settings, key)
		if value != nil {
			settings[key] = *value
		}
	}
	topic, exists := m.topics[name]
	switch n := random.IntN(10); {
	case !exists:
		m.created++
		m.topics[name] = assignment.Topic{ID: dirid.ID{m.created}, Name: name, Settings: map[string]string{}}
		return logtest.Topic(name, dirid.ID{m.created})
	case n == 0:
		delete(m.topics, name)
		return logtest.RemoveTopic(topic.ID)
	case n < 3:
		broker := []string{"", "1", "2"}[random.IntN(3)]
		set(m.defaults, broker)
		return logtest.BrokerSetting(broker, minISR, value)
	case n < 5:
		key := []string{minISR, "retention.ms"}[random.IntN(2)]
		set(topic.Settings, key)
		return logtest.TopicSetting(name, key, value)
	default:
		first := random.Int32N(2)
		p := partition(random.Int32N(topic.Partitions+1), []int32{1, 2, 3, 4}[first:first+1+random.Int32N(3)]...)
		p.TopicID, p.Topic = topic.ID, name
		if len(p.Replicas) > 1 && random.IntN(3) == 0 {
			p.Adding = p.Replicas[:1]
		}
		topic.Partitions = max(topic.Partitions, p.Index+1)
		m.topics[name], m.partitions[p.Key] = topic, p
		return logtest.Partition(p)
	}
}

// snapshot returns the state as records in Kafka's order, which has settings last.
func (m *model) snapshot() []byte {
	records := [][]byte{noOp}
	var settings [][]byte
	for name, topic := range m.topics {
		records = append(records, logtest.Topic(name, topic.ID))
		for i := range topic.Partitions {
			records = append(records, logtest.Partition(m.partitions[assignment.Key{TopicID: topic.ID, Index: i}]))
		}
		for key, value := range topic.Settings {
			settings = append(settings, logtest.TopicSetting(name, key, &value))
		}
	}
	for broker, value := range m.defaults {
		settings = append(settings, logtest.BrokerSetting(broker, minISR, &value))
	}
	return logtest.Batch(0, 1, append(records, settings...)...)
}

// want returns what broker 1 must know, if its static min.insync.replicas is 2.
func (m *model) want(t *testing.T) ([]assignment.Topic, []assignment.Partition) {
	topics, partitions := []assignment.Topic{}, []assignment.Partition{}
	for _, name := range slices.Sorted(maps.Keys(m.topics)) {
		topic := m.topics[name]
		if len(topic.Settings) == 0 {
			topic.Settings = nil
		}
		topics = append(topics, topic)
		setting, err := strconv.Atoi(cmp.Or(topic.Settings[minISR], m.defaults["1"], m.defaults[""], "2"))
		require.NoError(t, err)
		for i := range topic.Partitions {
			if p := m.partitions[assignment.Key{TopicID: topic.ID, Index: i}]; slices.Contains(p.Replicas, 1) {
				p.MinISR = int32(min(setting, len(p.Replicas)-len(p.Adding)))
				partitions = append(partitions, p)
			}
		}
	}
	return topics, partitions
}

func TestUpdatesKeepAViewEqualToTheLog(t *testing.T) {
	for seed := range uint64(50) {
		random, r := rand.New(rand.NewPCG(seed, 0)), newReaderWithDefault(t, 2)
		m := &model{topics: map[string]assignment.Topic{}, partitions: map[assignment.Key]assignment.Partition{}, defaults: map[string]string{}}
		var view assignment.View
		for step := range 60 {
			var records [][]byte
			for range 1 + random.IntN(4) {
				records = append(records, m.change(random))
			}
			if step > 0 && random.IntN(10) == 0 {
				s := r.NewSnapshot()
				require.NoError(t, s.Add(m.snapshot()))
				require.NoError(t, r.Restore(s, metalog.Position{Offset: r.Next().Offset + 5, Epoch: 1}))
			} else {
				require.NoError(t, r.try(records...))
			}
			view.Apply(r.take()[0])
			topics, partitions := m.want(t)
			require.Equal(t, topics, view.Topics(), "seed %d, step %d", seed, step)
			require.Equal(t, partitions, view.Partitions(), "seed %d, step %d", seed, step)
		}
	}
}

func TestRecoveringListsTheMarkedPartitionsThatTheBrokerLeads(t *testing.T) {
	r := started(t)
	after := func(record []byte) []assignment.ISRChange {
		r.commit(record)
		return r.Recovering()
	}
	change := func(tags logtest.Tags) []assignment.ISRChange { return after(logtest.Change(mine.Key, tags)) }
	proposal := func(leaderEpoch, partitionEpoch int32) []assignment.ISRChange {
		return []assignment.ISRChange{{Key: mine.Key, LeaderEpoch: leaderEpoch, PartitionEpoch: partitionEpoch, ISR: []int32{1}}}
	}
	require.Empty(t, change(logtest.Tags{0: logtest.Brokers(2), 1: logtest.Int32(2), 5: {1}}), "another broker leads")
	require.Equal(t, proposal(2, 2), change(logtest.Tags{0: logtest.Brokers(1), 1: logtest.Int32(1)}), "the mark outlasts a leader")
	require.Equal(t, proposal(2, 3), change(logtest.Tags{5: {0xff}}), "-1 means unchanged")
	require.Empty(t, change(logtest.Tags{5: {0}}))

	// A snapshot has the mark in the partition's own record.
	marked := logtest.Record(3, 0, logtest.Int32(0), topicID[:], logtest.Brokers(1), logtest.Brokers(1), logtest.Brokers(), logtest.Brokers(),
		logtest.Int32(1), logtest.Int32(7), logtest.Int32(9), logtest.Tags{0: {1}}.Bytes())
	require.Equal(t, proposal(7, 9), after(marked))
	require.Empty(t, after(logtest.RemoveTopic(topicID)))
}
