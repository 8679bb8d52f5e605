package live

import (
	"context"
	"slices"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kadm"
)

// Reassignment is the JSON file that kafka-reassign-partitions takes.
type Reassignment struct {
	Version    int                     `json:"version"`
	Partitions []PartitionReassignment `json:"partitions"`
}

// PartitionReassignment gives a directory, or "any", for each of a partition's replicas.
type PartitionReassignment struct {
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	Replicas  []int32  `json:"replicas"`
	LogDirs   []string `json:"log_dirs"`
}

// Reassignment returns the file that makes these moves, and keeps each partition's brokers and their order.
func (b KafkaBroker) Reassignment(ctx context.Context, moves []Move) (Reassignment, error) {
	file := Reassignment{Version: 1, Partitions: []PartitionReassignment{}}
	if len(moves) == 0 {
		return file, nil
	}
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	var moved kadm.TopicsSet
	for _, m := range moves {
		moved.Add(m.Partition.Topic, m.Partition.Index)
	}
	metadata, err := b.admin.Metadata(ctx, moved.Topics()...)
	if err != nil {
		return file, errors.Wrap(err, "list the partitions' replicas")
	}
	ongoing, err := b.admin.ListPartitionReassignments(ctx, moved)
	if err != nil {
		return file, errors.Wrap(err, "list the reassignments under way")
	}
	for _, m := range moves {
		topic, index := m.Partition.Topic, m.Partition.Index
		// Its replicas are then the old and the new ones together, and the file would keep them all.
		if _, busy := ongoing[topic][index]; busy {
			return file, errors.Errorf("%s is being reassigned between brokers, which this file would undo: wait until that has ended", m.Partition)
		}
		replicas := metadata.Topics[topic].Partitions[index].Replicas
		own := slices.Index(replicas, b.id)
		if own < 0 {
			return file, errors.Errorf("the cluster's metadata shows no replica of %s on broker %d", m.Partition, b.id)
		}
		dirs := slices.Repeat([]string{"any"}, len(replicas))
		dirs[own] = m.To
		file.Partitions = append(file.Partitions, PartitionReassignment{topic, index, replicas, dirs})
	}
	return file, nil
}
