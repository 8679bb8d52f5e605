package controller

import (
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// reader keeps metadata the way a broker does.
type reader struct {
	brokers    map[int32]assignment.Broker
	topics     map[dirid.ID]assignment.Topic
	partitions map[assignment.Key]assignment.Partition
}

func (r *reader) apply(u assignment.Update) {
	if u.Full {
		r.brokers, r.partitions = map[int32]assignment.Broker{}, map[assignment.Key]assignment.Partition{}
		r.topics = map[dirid.ID]assignment.Topic{}
	}
	for _, t := range u.Topics {
		r.topics[t.ID] = t
	}
	for _, id := range u.RemovedTopics {
		delete(r.topics, id)
	}
	for _, b := range u.Brokers {
		r.brokers[b.ID] = b
	}
	for _, id := range u.RemovedBrokers {
		delete(r.brokers, id)
	}
	for _, p := range u.Partitions {
		r.partitions[p.Key] = p
	}
	for _, key := range u.RemovedPartitions {
		delete(r.partitions, key)
	}
}
