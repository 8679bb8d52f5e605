package server

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// maxFetchBytes bounds the records in one answer.
const maxFetchBytes = 16 << 20

// fetching is a Fetch request, from a consumer or a follower, and what has been read for it.
type fetching struct {
	// follower is -1 for a consumer, and brokerEpoch is -1 before version 15.
	follower    int32
	brokerEpoch int64
	maxBytes    int
	records     []byte
}

// fetch answers once there are enough records, something else to tell, or the wait is over.
// The answer points into records.
func (b *Broker) fetch(ctx context.Context, req *kmsg.FetchRequest, records *[]byte) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.FetchResponse)
	if req.SessionID != 0 {
		resp.ErrorCode = int16(errcode.FetchSessionIDNotFound) // This broker grants no sessions.
		return resp
	}
	f := fetching{follower: req.ReplicaID, brokerEpoch: -1, maxBytes: min(int(req.MaxBytes), maxFetchBytes)}
	if req.Version >= 15 {
		f.follower, f.brokerEpoch = req.ReplicaState.ID, req.ReplicaState.Epoch
	}
	waiting, cancel := within(ctx, req.MaxWaitMillis)
	defer cancel()
	changed, watched := make(chan struct{}, 1), map[*partition]bool{}
	for {
		urgent := false
		f.records, resp.Topics = (*records)[:0], resp.Topics[:0]
		for _, topic := range req.Topics {
			answers := add(&resp.Topics)
			answers.Topic, answers.TopicID = topic.Topic, topic.TopicID
			answers.Partitions = make([]kmsg.FetchResponseTopicPartition, 0, len(topic.Partitions))
			for i := range topic.Partitions {
				asked, answer := &topic.Partitions[i], add(&answers.Partitions)
				answer.Partition, answer.HighWatermark, answer.RecordBatches = asked.Partition, -1, []byte{}
				p, err := b.lookup(topic.Topic, topic.TopicID, asked.Partition)
				if err == nil {
					if !watched[p] {
						watched[p] = true
						defer p.Notify(changed)()
					}
					err = p.afterRead(ctx, f.read(p, topic.TopicID, asked, answer))
				}
				answer.ErrorCode = wireCode(err)
				urgent = urgent || err != nil || answer.DivergingEpoch.EndOffset >= 0
			}
		}
		*records = f.records
		if urgent || len(f.records) >= min(int(req.MinBytes), f.maxBytes) {
			return resp
		}
		select {
		case <-changed:
		case <-waiting.Done():
			return resp
		}
	}
}

// read fills in the answer for one partition.
func (f *fetching) read(p *partition, topicID dirid.ID, asked *kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) error {
	before := len(f.records)
	read := func(until int64) (err error) {
		limit := min(int(asked.PartitionMaxBytes), f.maxBytes-before)
		f.records, err = p.log.Read(f.records, asked.FetchOffset, until, limit, before == 0)
		return err
	}
	var got replication.Answer
	var err error
	if f.follower < 0 {
		got, err = p.ServeConsumer(asked.CurrentLeaderEpoch, asked.FetchOffset, read)
	} else {
		// Before version 13 a request has no topic ID, and only the name can be checked.
		key := assignment.Key{TopicID: cmp.Or(topicID, p.Partition().TopicID), Index: asked.Partition}
		got, err = p.ServeFetch(replication.Fetch{
			Partition: key, Follower: f.follower, BrokerEpoch: f.brokerEpoch, LeaderEpoch: asked.CurrentLeaderEpoch,
			From: replication.Position{Epoch: asked.LastFetchedEpoch, Offset: asked.FetchOffset},
		}, read)
	}
	if err != nil {
		return err
	}
	answer.LogStartOffset, answer.HighWatermark, answer.LastStableOffset = got.Start, got.Committed, got.Committed
	switch got.Outcome {
	case replication.OutOfRange:
		return errcode.OffsetOutOfRange
	case replication.Diverged:
		answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = got.Diverging.Epoch, got.Diverging.Offset
	case replication.Matched:
		if len(f.records) > before {
			answer.RecordBatches = f.records[before:]
		}
	}
	return nil
}
