package logdirs

import (
	"context"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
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
	for {
		n.mu.RLock()
		r, err := n.replica(topic, index)
		changed := n.changed
		n.mu.RUnlock()
		if err == nil {
			err = r.Err()
		}
		if err == nil {
			leader := r.Partition().Leader
			if leader == n.cfg.NodeID {
				return r, nil
			}
			err = errors.Errorf("%s-%d: the leader is %d", topic, index, leader)
		}
		select {
		case <-changed:
		case <-n.session.Done():
			return nil, n.Err()
		case <-ctx.Done():
			return nil, errors.WithMessagef(ctx.Err(), "wait for leadership (%v)", err)
		}
	}
}
