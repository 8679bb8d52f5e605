package logdirs

import (
	"context"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/core"
)

// holding is a partition's open replica, or why it has none.
type holding struct {
	replica *Replica
	err     error
}

// Partition returns a partition's metadata, with its leader, if the node knows
// it. See Config.AllPartitions.
func (n *Node) Partition(topic string, index int32) (assignment.Partition, bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.core.View().Lookup(topic, index)
}

// Partitions returns every partition that the node knows, ordered by name.
func (n *Node) Partitions() []assignment.Partition {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.core.View().Partitions()
}

// Topic returns a topic by name, with its settings. The node knows every topic.
func (n *Node) Topic(name string) (assignment.Topic, bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.core.View().Topic(name)
}

// TopicByID returns a topic by ID.
func (n *Node) TopicByID(id dirid.ID) (assignment.Topic, bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.core.View().TopicByID(id)
}

// Topics returns every topic, ordered by name.
func (n *Node) Topics() []assignment.Topic {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.core.View().Topics()
}

// TopicPartitions returns the partitions of one topic that the node knows, ordered by index.
func (n *Node) TopicPartitions(id dirid.ID) []assignment.Partition {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.core.View().TopicPartitions(id)
}

// Broker returns a broker's registration, with its addresses.
func (n *Node) Broker(id int32) (assignment.Broker, bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.core.View().Broker(id)
}

// Brokers returns every registration, ordered by ID.
func (n *Node) Brokers() []assignment.Broker {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.core.View().Brokers()
}

// Replica returns this node's open replica of a partition, leading or not. The
// error says why there is none, and [ErrorCode] gives its code.
func (n *Node) Replica(topic string, index int32) (*Replica, error) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.replica(topic, index)
}

func (n *Node) replica(topic string, index int32) (*Replica, error) {
	p, known := n.core.View().Lookup(topic, index)
	held := n.replicas[p.Key]
	if held.replica != nil {
		return held.replica, nil
	}
	err := held.err
	switch _, member := p.Dir(n.cfg.NodeID); {
	case !known && n.cfg.AllPartitions:
		err = errcode.UnknownTopicOrPartition
	case !member:
		err = core.ErrNoReplica
	case err == nil:
		err = core.ErrUnrecorded
	}
	return nil, errors.WithMessagef(err, "%s-%d", topic, index)
}

// WaitLeader waits until this node leads a partition, and returns its replica.
// The topic need not exist yet. Like every lookup, it may be ahead of the events
// that the host has seen.
func (n *Node) WaitLeader(ctx context.Context, topic string, index int32) (*Replica, error) {
	var leader *Replica
	err := n.waitFor(ctx, "leadership", func() error {
		r, err := n.replica(topic, index)
		switch {
		case err != nil:
			return err
		case r.Err() != nil:
			return r.Err()
		case r.Partition().Leader != n.cfg.NodeID:
			return errors.Errorf("%s-%d: the leader is %d", topic, index, r.Partition().Leader)
		}
		leader = r
		return nil
	})
	return leader, err
}

// WaitTopic waits until the node's metadata shows a topic with at least so many partitions.
// A controller answers a call that creates or extends one before the nodes have seen it.
func (n *Node) WaitTopic(ctx context.Context, name string, partitions int) (assignment.Topic, error) {
	var topic assignment.Topic
	err := n.waitFor(ctx, "a topic", func() error {
		seen, known := n.core.View().Topic(name)
		if !known || int(seen.Partitions) < partitions {
			return errors.Errorf("%s has %d partitions", name, seen.Partitions)
		}
		topic = seen
		return nil
	})
	return topic, err
}

// waitFor calls check, under the lock of the lookups, after each change until it returns nil.
func (n *Node) waitFor(ctx context.Context, what string, check func() error) error {
	for {
		n.mu.RLock()
		err, changed := check(), n.changed
		n.mu.RUnlock()
		if err == nil {
			return nil
		}
		select {
		case <-changed:
		case <-n.session.Done():
			return n.Err()
		case <-ctx.Done():
			return errors.WithMessagef(ctx.Err(), "wait for %s (%v)", what, err)
		}
	}
}
