package logdirs

import (
	"context"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
)

// unanswered counts the proposals from one epoch of a partition that are under
// way or got no answer, and so may still land.
type unanswered struct {
	epoch int32
	count int
}

// ProposeISR asks the controller to change the in-sync set of a partition that
// this node leads. p is the metadata on which the host decided: the proposal is
// refused if the partition has changed since. An accepted one arrives as a
// [Leader] event. [ErrorCode] gives the code of a refusal.
//
// After a timeout or a broken connection the proposal may still take effect. As
// Kafka's leaders do, repeat it until it is answered, and until then wait for
// its members too before acknowledging a write. That duty belongs to the
// partition: it outlasts a [Replica] that is opened again.
func (n *Node) ProposeISR(ctx context.Context, p assignment.Partition, isr []int32) error {
	return errors.WithMessagef(n.propose(ctx, p, isr), "propose ISR %v for %s", isr, p.Name())
}

func (n *Node) propose(ctx context.Context, p assignment.Partition, isr []int32) error {
	if err := n.Err(); err != nil {
		return err
	}
	// The controller has one bare code for all of these.
	switch stranger := slices.IndexFunc(isr, func(id int32) bool { return !slices.Contains(p.Replicas, id) }); {
	case p.Leader != n.cfg.NodeID:
		return errors.Wrapf(errcode.NotLeaderOrFollower, "the leader is %d, not this node", p.Leader)
	case !slices.Contains(isr, p.Leader):
		return errors.Wrap(errcode.InvalidRequest, "it lacks the leader")
	case stranger >= 0:
		return errors.Wrapf(errcode.InvalidRequest, "broker %d is not a replica", isr[stranger])
	case len(slices.Compact(slices.Sorted(slices.Values(isr)))) < len(isr):
		return errors.Wrap(errcode.InvalidRequest, "it names a broker twice")
	}
	resp, err := n.cfg.Controller.AlterPartition(ctx, n.beginProposal(p, isr))
	if err != nil {
		return err
	}
	if len(resp.Codes) != 1 {
		return errors.Errorf("the controller gave %d answers to one proposal", len(resp.Codes))
	}
	code := resp.Codes[0]
	if code != errcode.RequestTimedOut {
		n.endProposal(p)
	}
	if code == errcode.NewLeaderElected { // that means accepted
		return nil
	}
	return code.Err()
}

func (n *Node) beginProposal(p assignment.Partition, isr []int32) assignment.ISRRequest {
	change := assignment.ISRChange{Key: p.Key, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ISR: isr}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, id := range isr {
		broker, ok := n.core.View().Broker(id)
		if !ok {
			broker.Epoch = -1
		}
		change.BrokerEpochs = append(change.BrokerEpochs, broker.Epoch)
	}
	// One from an earlier epoch cannot land, so it needs no record.
	if latest, known := n.core.View().Partition(p.Key); known && latest.PartitionEpoch <= p.PartitionEpoch {
		open := n.proposals[p.Key]
		if open.epoch != p.PartitionEpoch {
			open = unanswered{epoch: p.PartitionEpoch}
		}
		change.Supersedes = open.count > 0
		open.count++
		n.proposals[p.Key] = open
	}
	return assignment.ISRRequest{BrokerID: n.cfg.NodeID, BrokerEpoch: n.epoch, Changes: []assignment.ISRChange{change}}
}

func (n *Node) endProposal(p assignment.Partition) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch open := n.proposals[p.Key]; {
	case open.epoch != p.PartitionEpoch:
	case open.count > 1:
		n.proposals[p.Key] = unanswered{open.epoch, open.count - 1}
	default:
		delete(n.proposals, p.Key)
	}
}
