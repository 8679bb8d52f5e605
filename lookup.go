package logdirs

import (
	"context"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/core"
)

// holding is a partition's open replica, or why it has none.
type holding struct {
	replica *Replica
	err     error
}

// publish shows a step's events to lookups, and then to the host.
func (n *Node) publish(events []core.Event) {
	if len(events) == 0 && n.epoch == n.core.Epoch() && n.published == n.core.View().Offset() {
		return
	}
	news := make([]Event, len(events))
	n.mu.Lock()
	for i, e := range events {
		news[i] = n.record(e)
	}
	n.epoch, n.published = n.core.Epoch(), n.core.View().Offset()
	close(n.changed)
	n.changed = make(chan struct{})
	n.mu.Unlock()
	if len(news) > 0 {
		n.mail.post(news)
	}
}

func (n *Node) record(e core.Event) Event {
	event := Event{Kind: EventKind(e.Kind), Partition: e.Partition, Dir: (*DirStatus)(e.Dir), Err: e.Err}
	key := e.Partition.Key
	event.Replica = n.replicas[key].replica
	switch event.Kind {
	case Created, Opened:
		event.Replica = n.newReplica(e.Copy, e.Partition)
		n.replicas[key] = holding{replica: event.Replica}
	case Leader, Follower:
		p := e.Partition
		event.Replica.partition.Store(&p)
	case Offline:
		n.replicas[key] = holding{err: e.Err}
	case Removed:
		delete(n.replicas, key)
		delete(n.proposals, key)
	case DirChanged:
		n.revise = true
		if e.Dir.State.Offline() {
			n.budget(e.Dir.ID).Shut(e.Err)
		} else {
			n.budget(e.Dir.ID).Reopen()
		}
		if e.Dir.PendingBytes = n.budget(e.Dir.ID).Pending(); e.Dir.Retired {
			delete(n.budgets, e.Dir.ID)
		}
	case Stopped:
		for _, budget := range n.budgets {
			budget.Shut(e.Err)
		}
		n.stop(e.Err)
	}
	return event
}

// reviseReasons updates why replicas are offline, which no event tells: once a
// directory is retired, say, restoring it is no longer the remedy.
func (n *Node) reviseReasons() {
	if !n.revise {
		return
	}
	n.revise = false
	n.mu.Lock()
	defer n.mu.Unlock()
	for key, held := range n.replicas {
		if held.replica != nil {
			continue
		}
		// For an offline directory, the event had the disk's own error.
		if err := n.core.Unavailable(key); !errors.Is(err, assignment.DirOffline) {
			n.replicas[key] = holding{err: err}
		}
	}
}

func (n *Node) newReplica(open *core.Copy, p assignment.Partition) *Replica {
	r := &Replica{node: n, copy: open, budget: n.budget(open.DirID)}
	r.partition.Store(&p)
	return r
}

func (n *Node) budget(dir dirid.ID) *space.Budget {
	if n.budgets[dir] == nil {
		n.budgets[dir] = space.NewBudget(n.cfg.BufferMemory, n.cfg.MaxBlock)
	}
	return n.budgets[dir]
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
			if err = r.Err(); err == nil && r.Partition().Leader == n.cfg.NodeID {
				return r, nil
			} else if err == nil {
				err = errors.Errorf("%s-%d: the leader is %d", topic, index, r.Partition().Leader)
			}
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
