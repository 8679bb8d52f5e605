package controller

import (
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// Topic describes a topic to create, by counts or by Replicas.
type Topic struct {
	// ID must be new to the cluster, deleted topics included. Draw it with
	// [dirid.NewV4].
	ID   dirid.ID
	Name string
	// Partitions and ReplicationFactor have the controller spread the replicas
	// over brokers and racks.
	Partitions, ReplicationFactor int
	// Replicas lists each partition's brokers instead, the preferred leader first.
	Replicas [][]int32
}

// CreateTopic decides to create a topic. Every replica starts on
// [dirid.Unknown], and those on active brokers start in sync.
func (c *Controller) CreateTopic(t Topic) Decision { return propose((*createOp)(&t)) }

// DeleteTopic decides to delete a topic. [Controller.TopicID] finds its ID.
func (c *Controller) DeleteTopic(id dirid.ID) Decision { return propose(&deleteOp{id}) }

// TopicID returns the ID of the topic with this name, if there is one.
func (c *Controller) TopicID(name string) (dirid.ID, bool) {
	at, ok := c.topicByName[collisionName(name)]
	if !ok || c.topics[at].name != name {
		return dirid.ID{}, false
	}
	return c.topics[at].id, true
}

const maxTopicName = 249

func (t *table) checkNewTopic(id dirid.ID, name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	switch {
	case name == "" || len(name) > maxTopicName || strings.ContainsFunc(name, illegal):
		return errors.WithMessagef(errcode.InvalidTopic, "a name is 1 to %d ASCII letters, digits, '.', '_' and '-'", maxTopicName)
	case name == "." || name == "..":
		return errors.WithMessage(errcode.InvalidTopic, "the name is reserved")
	case name == "__cluster_metadata":
		return errors.WithMessage(errcode.InvalidRequest, "the name is reserved")
	}
	if at, taken := t.topicByName[collisionName(name)]; taken {
		if other := t.topics[at].name; other != name {
			return errors.WithMessagef(errcode.InvalidTopic, "it differs from topic %q only in '.' and '_'", other)
		}
		return errcode.TopicAlreadyExists
	}
	if _, taken := t.topicByID[id]; taken || id.Reserved() {
		return errors.WithMessagef(errcode.InvalidRequest, "ID %s is reserved or in use", id)
	}
	return nil
}

type createOp Topic

// layout checks the request and returns each partition's brokers. A list is
// valid until the next is asked for.
func (op *createOp) layout(c *Controller) (func(index int) []int32, error) {
	if err := c.checkNewTopic(op.ID, op.Name); err != nil {
		return nil, err
	}
	switch {
	case len(op.Replicas) > 0 && (op.Partitions != 0 || op.ReplicationFactor != 0):
		return nil, errors.WithMessage(errcode.InvalidRequest, "give counts or replica lists, not both")
	case op.size() > MaxPartitions-c.partitionCount():
		return nil, errors.WithMessagef(errcode.PolicyViolation, "the cluster would exceed %d partitions", MaxPartitions)
	case len(op.Replicas) > 0:
		return func(index int) []int32 { return op.Replicas[index] }, op.checkLists(c)
	case op.ReplicationFactor < 1 || op.ReplicationFactor > MaxReplicas:
		return nil, errors.WithMessagef(errcode.InvalidReplicationFactor, "%d replicas, want 1 to %d", op.ReplicationFactor, MaxReplicas)
	case op.Partitions < 1:
		return nil, errors.WithMessagef(errcode.InvalidPartitions, "%d partitions, want at least 1", op.Partitions)
	}
	return c.spread(op.ReplicationFactor)
}

func (op *createOp) size() int { return max(op.Partitions, len(op.Replicas)) }

func (op *createOp) checkLists(c *Controller) error {
	for index, brokers := range op.Replicas {
		err := c.checkReplicas(brokers, nil)
		switch {
		case err != nil:
		case len(brokers) != len(op.Replicas[0]):
			err = errors.WithMessagef(errcode.InvalidReplicaAssignment, "%d replicas, and partition 0 has %d", len(brokers), len(op.Replicas[0]))
		case !slices.ContainsFunc(brokers, func(id int32) bool { return c.eligible(place{dirid.Unknown, id}) }):
			err = errors.WithMessage(errcode.InvalidReplicaAssignment, "all its brokers are fenced or shutting down")
		}
		if err != nil {
			return errors.WithMessagef(err, "partition %d", index)
		}
	}
	return nil
}

func (op *createOp) apply(c *Controller) Result {
	brokersOf, err := op.layout(c)
	if err != nil {
		return Result{Err: errors.WithMessagef(err, "create topic %.300q", op.Name)}
	}
	var replicas []replica
	for index, slot := range c.addTopic(op.ID, op.Name, op.size()) {
		replicas = replicas[:0]
		for i, id := range brokersOf(index) {
			rep := replica{site: c.intern(place{dirid.Unknown, id})}
			if c.sites[rep.site].eligible {
				rep.seat = uint8(i + 1)
			}
			replicas = append(replicas, rep)
		}
		c.setReplicas(slot, replicas)
		c.settle(&c.partitions[slot])
		c.touch(slot)
	}
	return Result{}
}

type deleteOp struct{ id dirid.ID }

func (op *deleteOp) apply(c *Controller) Result {
	at, ok := c.topicByID[op.id]
	if !ok {
		return refusal(errcode.UnknownTopicID, "no topic has ID %s", op.id)
	}
	c.removeTopic(at)
	return Result{}
}
