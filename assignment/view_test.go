package assignment_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

func TestViewEqualsTheControllersStateAfterAnyUpdates(t *testing.T) {
	topics := []string{"a", "b"}
	rapid.Check(t, func(t *rapid.T) {
		var view assignment.View
		if rapid.Bool().Draw(t, "interned") {
			view.Intern = func(p *assignment.Partition) *assignment.Partition { return new(*p) }
		}
		state := map[assignment.Key]assignment.Partition{}
		for offset := range int64(10) {
			// Each topic loses, keeps or changes partitions, and may get a new ID.
			before := maps.Clone(state)
			clear(state)
			var ordered []assignment.Partition
			update := assignment.Update{Offset: offset, Full: rapid.Bool().Draw(t, "full")}
			for _, topic := range topics {
				id := dirid.ID{topic[0], rapid.ByteRange(0, 1).Draw(t, "generation")}
				for index := range int32(3) {
					p := assignment.Partition{Key: assignment.Key{TopicID: id, Index: index}, Topic: topic, PartitionEpoch: rapid.Int32Range(0, 2).Draw(t, "epoch")}
					if p.PartitionEpoch == 0 {
						continue
					}
					state[p.Key], ordered = p, append(ordered, p)
					if update.Full || before[p.Key].PartitionEpoch != p.PartitionEpoch {
						update.Partitions = append(update.Partitions, p)
					}
				}
			}
			maps.DeleteFunc(before, func(key assignment.Key, _ assignment.Partition) bool { return state[key].Topic != "" })
			want := slices.SortedFunc(maps.Keys(before), assignment.Key.Compare)
			if !update.Full {
				update.RemovedPartitions = slices.Clone(want)
			}
			for _, p := range update.Partitions {
				want = append(want, p.Key)
			}

			require.True(t, slices.Equal(want, view.Apply(update)), "removals come first")
			require.Empty(t, view.Apply(assignment.Update{Offset: offset - 1, Full: true}), "an older update")
			require.Equal(t, offset, view.Offset())
			var found []assignment.Partition
			for _, topic := range topics {
				for index := range int32(3) {
					if p, ok := view.Lookup(topic, index); ok {
						found = append(found, p)
					}
				}
			}
			require.Equal(t, ordered, found)
			require.Equal(t, ordered, append([]assignment.Partition(nil), view.Partitions()...))
			var byTopic []assignment.Partition
			for _, topic := range view.Topics() {
				partitions := view.TopicPartitions(topic.ID)
				require.NotEmpty(t, partitions, "a derived topic goes with its last partition")
				require.Greater(t, topic.Partitions, partitions[len(partitions)-1].Index)
				byTopic = append(byTopic, partitions...)
			}
			require.Equal(t, ordered, byTopic)
		}
	})
}

func TestViewFollowsTopics(t *testing.T) {
	var view assignment.View
	orders := assignment.Topic{ID: dirid.ID{1}, Name: "orders", Partitions: 9, Settings: map[string]string{"retention.ms": "5"}}
	elsewhere := assignment.Topic{ID: dirid.ID{2}, Name: "elsewhere", Partitions: 1}
	held := assignment.Partition{Key: assignment.Key{TopicID: orders.ID, Index: 4}, Topic: "orders"}
	view.Apply(assignment.Update{Topics: []assignment.Topic{orders, elsewhere}, Partitions: []assignment.Partition{held}})
	assert.Equal(t, []assignment.Topic{elsewhere, orders}, view.Topics())
	assert.Equal(t, []assignment.Partition{held}, view.TopicPartitions(orders.ID))
	assert.Empty(t, view.TopicPartitions(elsewhere.ID))

	view.Apply(assignment.Update{Offset: 1, RemovedPartitions: []assignment.Key{held.Key}})
	got, _ := view.Topic("orders")
	assert.Equal(t, orders, got, "a described topic outlasts its partitions in the scope")

	again := assignment.Topic{ID: dirid.ID{3}, Name: "orders", Partitions: 2}
	view.Apply(assignment.Update{Offset: 2, Topics: []assignment.Topic{again}, RemovedTopics: []dirid.ID{orders.ID}})
	got, _ = view.Topic("orders")
	assert.Equal(t, again, got)
	_, found := view.TopicByID(orders.ID)
	assert.False(t, found)

	view.Apply(assignment.Update{Offset: 3, Full: true, Topics: []assignment.Topic{elsewhere}})
	assert.Equal(t, []assignment.Topic{elsewhere}, view.Topics())
	_, found = view.Topic("orders")
	assert.False(t, found)
}

func TestViewFollowsRegistrations(t *testing.T) {
	var view assignment.View
	assert.EqualValues(t, -1, view.Offset())
	view.Apply(assignment.Update{Brokers: []assignment.Broker{{ID: 3}, {ID: 1}, {ID: 2}}})
	view.Apply(assignment.Update{Offset: 1, Brokers: []assignment.Broker{{ID: 3, Fenced: true}}, RemovedBrokers: []int32{2}})
	assert.Equal(t, []assignment.Broker{{ID: 1}, {ID: 3, Fenced: true}}, view.Brokers())
	view.Apply(assignment.Update{Offset: 2, Full: true, Brokers: []assignment.Broker{{ID: 4}}})
	assert.Equal(t, []assignment.Broker{{ID: 4}}, view.Brokers())
}

func TestPartitionWithoutDirectoriesIsMigrating(t *testing.T) {
	p := assignment.Partition{Replicas: []int32{1, 2}}
	dir, member := p.Dir(2)
	assert.Equal(t, dirid.Migrating, dir)
	assert.True(t, member)
	_, member = p.Dir(3)
	assert.False(t, member)
}

func TestAViewNeverChangesAnInternedPartition(t *testing.T) {
	states := []*assignment.Partition{{Topic: "a", PartitionEpoch: 0}, {Topic: "a", PartitionEpoch: 1}}
	view := assignment.View{Intern: func(p *assignment.Partition) *assignment.Partition { return states[p.PartitionEpoch] }}
	for offset, p := range states {
		view.Apply(assignment.Update{Offset: int64(offset), Partitions: []assignment.Partition{*p}})
		assert.Same(t, p, view.Shared(p.Key))
	}
	assert.Zero(t, states[0].PartitionEpoch)
}
