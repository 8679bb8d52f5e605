//go:build kafka

package differential

import (
	"slices"
	"strconv"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
)

// state is the metadata, without the topic IDs and broker epochs.
type state struct {
	Brokers    map[int32]assignment.Broker
	Topics     map[string]assignment.Topic
	Partitions map[ref]assignment.Partition
}

func refOf(p assignment.Partition) ref { return ref{p.Topic, p.Index} }

func (s state) active(id int32) bool {
	b, ok := s.Brokers[id]
	return ok && !b.Fenced && !b.ShuttingDown
}

// minimum returns a topic's min.insync.replicas.
func (s state) minimum(topic string) int {
	n, _ := strconv.Atoi(s.Topics[topic].Settings[controller.MinInSyncReplicas])
	return max(n, 1)
}

// replicationFactor returns the number of replicas that our controller gives a topic's
// new partitions.
func (s state) replicationFactor(topic string) int {
	p := s.Partitions[ref{topic, 0}]
	return len(p.Replicas) - len(p.Removing)
}

// some reports whether a partition passes a test.
func (s state) some(test func(assignment.Partition) bool) bool {
	for _, p := range s.Partitions {
		if test(p) {
			return true
		}
	}
	return false
}

// withPartitions returns a copy of the state in which each partition has been edited.
func (s state) withPartitions(edit func(ref, *assignment.Partition)) state {
	edited := make(map[ref]assignment.Partition, len(s.Partitions))
	for r, p := range s.Partitions {
		edit(r, &p)
		edited[r] = p
	}
	s.Partitions = edited
	return s
}

// sorted and without return nil for an empty list.
func sorted(brokers []int32) []int32 { return slices.Sorted(slices.Values(brokers)) }

func without(brokers, others []int32) []int32 {
	return orNil(slices.DeleteFunc(slices.Clone(brokers), func(id int32) bool { return slices.Contains(others, id) }))
}

func orNil[T any](list []T) []T { return append([]T(nil), list...) }
