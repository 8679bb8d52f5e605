package controller

import (
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// Rebuild returns a state with the cluster ID, offset, history, topics and partitions of a
// full update. Package recovery works that update out from the brokers' disks.
//
// The state has no broker, so none of its partitions can have a leader, an ISR or an eligible
// replica, and each needs a last known one. The partitions come topic by topic in the order
// of the topics, and by index.
func Rebuild(u assignment.Update) (*Snapshot, error) {
	replicas := 0
	for i := range u.Partitions {
		replicas += len(u.Partitions[i].Replicas) - len(u.Partitions[i].Adding)
	}
	if len(u.Topics) > MaxTopics || len(u.Partitions) > MaxPartitions || replicas > MaxClusterReplicas {
		return nil, errors.WithMessagef(errcode.PolicyViolation, "%d topics, %d partitions and %d replicas are more than a cluster can have", len(u.Topics), len(u.Partitions), replicas)
	}
	c := New(Config{ClusterID: u.ClusterID}, time.Time{})
	c.offset, c.format, c.history = u.Offset, LatestFormat, u.History
	rest := u.Partitions
	for _, t := range u.Topics {
		if err := c.checkNewTopic(t.ID, t.Name, t.Settings); err != nil {
			return nil, errors.WithMessagef(err, "topic %.300q", t.Name)
		}
		if t.Partitions < 1 || int(t.Partitions) > len(rest) {
			return nil, errors.WithMessagef(errcode.InvalidPartitions, "topic %s has %d partitions, and %d are given", t.Name, t.Partitions, len(rest))
		}
		for i, slot := range c.addPartitions(c.addTopic(t.ID, t.Name, t.Settings), int(t.Partitions)) {
			if problem := c.rebuildPartition(slot, &rest[i]); problem != "" {
				return nil, errors.WithMessagef(errcode.InvalidReplicaAssignment, "%s: %s", c.nameOf(slot), problem)
			}
		}
		rest = rest[t.Partitions:]
	}
	if len(rest) > 0 {
		return nil, errors.WithMessagef(errcode.UnknownTopicID, "partition %d of topic %s is left over", rest[0].Index, rest[0].TopicID)
	}
	return c.Snapshot(), nil
}

// rebuildPartition fills in a partition, or says what is wrong with it.
func (c *Controller) rebuildPartition(slot int32, from *assignment.Partition) (problem string) {
	p := &c.partitions[slot]
	switch {
	case from.Key != c.keyOf(p):
		return "another partition is in its place"
	case from.Leader != assignment.NoLeader || len(from.ISR)+len(from.Eligible) > 0:
		return "it has a leader, an ISR or an eligible replica"
	case len(from.Replicas) > MaxReplicas:
		return "it has too many replicas"
	}
	replicas := make([]replica, len(from.Replicas))
	for i, id := range from.Replicas {
		dir, _ := from.Dir(id)
		replicas[i] = replica{site: c.intern(place{dir, id}), adding: slices.Contains(from.Adding, id), removing: slices.Contains(from.Removing, id)}
		if slices.Contains(from.LastKnown, id) {
			replicas[i].standing = lastKnown
		}
	}
	if !c.sound(replicas, noLeader) {
		return "a replica is invalid or repeated, or none is last known"
	}
	c.setReplicas(slot, replicas)
	p.leaderEpoch, p.epoch = from.LeaderEpoch, from.PartitionEpoch
	return ""
}

// ClusterID returns the ID of the cluster whose state this is.
func (s *Snapshot) ClusterID() string { return s.clusterID }

// CheckTopicName returns why no topic can have a name, or nil.
func CheckTopicName(name string) error {
	return new(table).checkNewTopic(dirid.ID{1}, name, nil)
}
