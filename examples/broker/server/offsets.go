package server

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// These stand for a timestamp in a ListOffsets request. Lower ones ask about tiered storage.
const (
	latest        = -1
	earliest      = -2
	maxTimestamp  = -3
	earliestLocal = -4
)

func (b *Broker) listOffsets(ctx context.Context, req *kmsg.ListOffsetsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListOffsetsResponse)
	for _, topic := range req.Topics {
		answers := add(&resp.Topics)
		answers.Topic = topic.Topic
		for _, asked := range topic.Partitions {
			answer := add(&answers.Partitions)
			p, err := b.leading(topic.Topic, asked.Partition, asked.CurrentLeaderEpoch)
			if err == nil {
				err = p.afterRead(ctx, p.findOffset(asked.Timestamp, req.ReplicaID >= 0, answer))
			}
			answer.Partition, answer.ErrorCode = asked.Partition, wireCode(err)
		}
	}
	return resp
}

// findOffset looks among the committed records or, for a follower, among all that it may fetch.
func (p *partition) findOffset(timestamp int64, follower bool, answer *kmsg.ListOffsetsResponseTopicPartition) error {
	offsets := p.Offsets()
	until := offsets.Committed
	if follower {
		until = offsets.Held
	}
	switch {
	case timestamp == earliest || timestamp == earliestLocal:
		answer.Offset, answer.LeaderEpoch = offsets.Start, p.log.EpochAt(offsets.Start)
		return nil
	case timestamp < earliestLocal:
		return nil
	case until < offsets.Inherited:
		return errcode.OffsetNotAvailable
	case timestamp == latest:
		answer.Offset, answer.LeaderEpoch = until, p.Partition().LeaderEpoch
		return nil
	case timestamp == maxTimestamp:
		timestamp = p.log.MaxTimestamp(until)
	}
	err := p.Read(func() (err error) {
		answer.Offset, answer.Timestamp, err = p.log.FirstSince(timestamp, until)
		return err
	})
	if answer.Offset >= 0 {
		answer.LeaderEpoch = p.log.EpochAt(answer.Offset)
	}
	return err
}

// offsetForLeaderEpoch lets a consumer check, after a change of leader, that what it has read is
// still in the log.
func (b *Broker) offsetForLeaderEpoch(req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
	for _, topic := range req.Topics {
		answers := add(&resp.Topics)
		answers.Topic = topic.Topic
		for _, asked := range topic.Partitions {
			end := replication.Position{Epoch: replication.NoEpoch, Offset: -1}
			p, err := b.leading(topic.Topic, asked.Partition, asked.CurrentLeaderEpoch)
			if err == nil && asked.LeaderEpoch >= 0 && asked.LeaderEpoch <= p.Partition().LeaderEpoch {
				end = p.EndOfEpoch(asked.LeaderEpoch)
			}
			answer := add(&answers.Partitions)
			answer.Partition, answer.ErrorCode, answer.LeaderEpoch, answer.EndOffset = asked.Partition, wireCode(err), end.Epoch, end.Offset
		}
	}
	return resp
}
