package controller

import (
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
)

// Requests beyond these limits are refused.
const (
	// MaxPartitions is the most partitions in a cluster.
	MaxPartitions = 10_000_000
	// MaxClusterReplicas is the most replicas of all partitions together. A
	// reassignment that keeps a partition's replication factor may exceed it.
	MaxClusterReplicas = 10_000_000
	// MaxTopics is the most topics in a cluster.
	MaxTopics = 1_000_000
	// MaxReplicas is the most replicas of a partition, during a reassignment too.
	MaxReplicas = 64
	// MaxDirs is the most directories in each list that a broker sends.
	MaxDirs = 4096
	// MaxRecordSize is the size in bytes of the largest [Record].
	MaxRecordSize = 32 << 20
)

// demand is what a record would add to the cluster.
type demand struct{ topics, replicas int }

// demanding is an operation that can make the cluster larger.
type demanding interface{ demand(*Controller) demand }

// checkRoom refuses an operation that would take the cluster past its size.
func (c *Controller) checkRoom(op operation) error {
	var d demand
	if op, ok := op.(demanding); ok {
		d = op.demand(c)
	}
	switch {
	case d.topics > 0 && len(c.topicByID)+d.topics > MaxTopics:
		return errors.WithMessagef(errcode.PolicyViolation, "the cluster would exceed %d topics", MaxTopics)
	case d.replicas > 0 && c.replicaCount()+d.replicas > MaxClusterReplicas:
		return errors.WithMessagef(errcode.PolicyViolation,
			"the cluster has %d replicas, and %d more would exceed the limit of %d", c.replicaCount(), d.replicas, MaxClusterReplicas)
	}
	return nil
}

func (t *table) replicaCount() int {
	n := len(t.replicas)
	for length, runs := range &t.freeReplicas {
		n -= length * len(runs)
	}
	return n
}

// replicasIn returns 0 for counts that applying refuses with a code of their own.
func replicasIn(partitions, factor int) int {
	if partitions < 1 || partitions > MaxPartitions || factor < 1 || factor > MaxReplicas {
		return 0
	}
	return partitions * factor
}

func (op *createOp) demand(c *Controller) demand {
	if _, exists := c.TopicID(op.Name); exists {
		return demand{}
	}
	return demand{topics: 1, replicas: replicasIn(op.size(), op.factor())}
}

func (op *growOp) demand(c *Controller) demand {
	at := c.topicAt(op.id)
	if at < 0 {
		return demand{}
	}
	t := &c.topics[at]
	return demand{replicas: replicasIn(op.total-len(t.slots), c.replicationFactor(t))}
}

// A full cluster must still be able to replace a broker, so only a higher replication
// factor counts.
func (op *reassignOp) demand(c *Controller) demand {
	slot, code := c.find(op.key)
	if code != errcode.None {
		return demand{}
	}
	return demand{replicas: replicasIn(1, len(op.target)-c.factorOf(slot))}
}
