package kraft

import (
	"context"
	"slices"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
)

// AssignReplicasToDirs records where a broker keeps its replicas. Kafka's wire
// has no field for req.Sequence, but requests share a connection, on which the
// controller takes them in order. IfSpare and Log are left out too.
func (c *Client) AssignReplicasToDirs(ctx context.Context, req assignment.Request) (assignment.Response, error) {
	var reply assignment.Response
	err := c.repeatable(ctx, func(ctx context.Context, l *leader) error {
		if err := c.confirm(ctx, l, c.brokers.since(req.BrokerID)); err != nil {
			return err
		}
		resp, err := send[*kmsg.AssignReplicasToDirsResponse](ctx, c.changes, l.addr, nestAssignments(req))
		if err != nil {
			return err
		}
		if err := c.outcome(kmsg.AssignReplicasToDirs, resp.ErrorCode); err != nil {
			return err
		}
		var results []result
		for _, dir := range resp.Directories {
			for _, topic := range dir.Topics {
				for _, p := range topic.Partitions {
					results = append(results, result{assignment.Key{TopicID: topic.TopicID, Index: p.Partition}, p.ErrorCode})
				}
			}
		}
		reply.Codes, err = codes(results, req.Assignments, func(a assignment.Assignment) assignment.Key { return a.Key })
		return err
	})
	return reply, err
}

// nestAssignments groups neighbours only. That keeps the caller's order, which
// decides between two entries for one partition, and the reply mirrors it.
func nestAssignments(req assignment.Request) *kmsg.AssignReplicasToDirsRequest {
	wire := &kmsg.AssignReplicasToDirsRequest{BrokerID: req.BrokerID, BrokerEpoch: req.BrokerEpoch}
	var dir *kmsg.AssignReplicasToDirsRequestDirectory
	var topic *kmsg.AssignReplicasToDirsRequestDirectoryTopic
	for _, a := range req.Assignments {
		if dir == nil || dir.ID != a.Dir {
			dir, topic = push(&wire.Directories), nil
			dir.ID = a.Dir
		}
		if topic == nil || topic.TopicID != a.TopicID {
			topic = push(&dir.Topics)
			topic.TopicID = a.TopicID
		}
		push(&topic.Partitions).Partition = a.Index
	}
	return wire
}

// AlterPartition changes in-sync sets. It also tells Kafka that the leader has
// recovered from any unclean election.
func (c *Client) AlterPartition(ctx context.Context, req assignment.ISRRequest) (assignment.ISRResponse, error) {
	var reply assignment.ISRResponse
	wire, err := nestChanges(req)
	if err != nil {
		return reply, err
	}
	// A second try could be refused as stale because the first one succeeded.
	err = c.atLeader(ctx, func(ctx context.Context, l *leader) error {
		if err := c.confirm(ctx, l, c.brokers.since(req.BrokerID)); err != nil {
			return err
		}
		resp, err := send[*kmsg.AlterPartitionResponse](ctx, c.changes, l.addr, wire)
		if err != nil {
			return err
		}
		if err := c.outcome(kmsg.AlterPartition, resp.ErrorCode); err != nil {
			return err
		}
		var results []result
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				results = append(results, result{assignment.Key{TopicID: topic.TopidID, Index: p.Partition}, p.ErrorCode})
			}
		}
		reply.Codes, err = codes(results, req.Changes, func(c assignment.ISRChange) assignment.Key { return c.Key })
		return err
	})
	return reply, err
}

func nestChanges(req assignment.ISRRequest) (*kmsg.AlterPartitionRequest, error) {
	wire := &kmsg.AlterPartitionRequest{BrokerID: req.BrokerID, BrokerEpoch: req.BrokerEpoch}
	var topic *kmsg.AlterPartitionRequestTopic
	for _, change := range req.Changes {
		if n := len(change.BrokerEpochs); n > 0 && n != len(change.ISR) {
			return nil, errors.Wrapf(errcode.InvalidRequest, "an ISR of %d members has %d broker epochs", len(change.ISR), n)
		}
		if topic == nil || topic.TopicID != change.TopicID {
			topic = push(&wire.Topics)
			topic.TopicID = change.TopicID
		}
		p := push(&topic.Partitions)
		p.Partition, p.LeaderEpoch, p.PartitionEpoch = change.Index, change.LeaderEpoch, change.PartitionEpoch
		p.NewISR = slices.Clone(change.ISR)
		for i, broker := range change.ISR {
			member := push(&p.NewEpochISR)
			member.BrokerID, member.BrokerEpoch = broker, -1
			if len(change.BrokerEpochs) > 0 {
				member.BrokerEpoch = change.BrokerEpochs[i]
			}
		}
	}
	return wire, nil
}

// push appends a zero element and returns it.
func push[T any](list *[]T) *T {
	*list = append(*list, *new(T))
	return &(*list)[len(*list)-1]
}

// result is one partition's part of a reply.
type result struct {
	key  assignment.Key
	code int16
}

// codes returns the results' codes, if they answer exactly what was asked.
func codes[T any](results []result, asked []T, key func(T) assignment.Key) ([]errcode.Code, error) {
	if !slices.EqualFunc(results, asked, func(r result, entry T) bool { return r.key == key(entry) }) {
		return nil, errors.New("the reply does not list the request's partitions")
	}
	codes := make([]errcode.Code, len(results))
	for i, r := range results {
		codes[i] = errcode.Code(r.code)
	}
	return codes, nil
}
