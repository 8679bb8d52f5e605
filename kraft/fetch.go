package kraft

import (
	"context"
	"math"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/internal/metalog"
)

const (
	metadataTopic = "__cluster_metadata"
	// fetchBytes is the size of the largest batch that Kafka writes.
	fetchBytes = 8 << 20
)

var (
	errOtherLog = errors.New("the reply is not about the metadata log")
	errWithheld = errors.New("the reply to a fetch has none of the records that are committed")
)

// fetchRequest is a fetch of the metadata log. Like [heartbeatRequest], it
// leaves out a tag that the negotiated version lacks.
type fetchRequest struct{ *kmsg.FetchRequest }

func (r fetchRequest) log() *kmsg.FetchRequestTopicPartition { return &r.Topics[0].Partitions[0] }

func (r fetchRequest) AppendTo(dst []byte) []byte {
	if r.Version < 18 {
		r.log().HighWatermark = math.MaxInt64
	}
	return r.FetchRequest.AppendTo(dst)
}

// newFetch returns a fetch that does not wait. It names no replica, because a
// fetch under a voter's ID would count towards commits.
func (c *Client) newFetch(leaderEpoch int32, from metalog.Position) fetchRequest {
	log := kmsg.NewFetchRequestTopicPartition()
	log.CurrentLeaderEpoch, log.FetchOffset, log.LastFetchedEpoch = leaderEpoch, from.Offset, from.Epoch
	log.PartitionMaxBytes = fetchBytes
	req := kmsg.NewPtrFetchRequest()
	req.ClusterID, req.MaxBytes = &c.cfg.ClusterID, fetchBytes
	req.Topics = []kmsg.FetchRequestTopic{{TopicID: [16]byte{15: 1}, Partitions: []kmsg.FetchRequestTopicPartition{log}}}
	return fetchRequest{req}
}

func (c *Client) fetch(ctx context.Context, l *lane, addr string, req fetchRequest) (*kmsg.FetchResponse, *kmsg.FetchResponseTopicPartition, error) {
	resp, err := send[*kmsg.FetchResponse](ctx, l, addr, req)
	if err != nil {
		return nil, nil, err
	}
	if err := c.outcome(kmsg.Fetch, resp.ErrorCode); err != nil {
		return nil, nil, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, nil, errOtherLog
	}
	return resp, &resp.Topics[0].Partitions[0], nil
}

// fetchSnapshot returns a snapshot's bytes from position on, or some of them,
// and whether more follow.
func (c *Client) fetchSnapshot(ctx context.Context, l *lane, from *leader, id metalog.Position, position int64) (chunk []byte, more bool, err error) {
	req := kmsg.NewPtrFetchSnapshotRequest()
	req.ClusterID, req.MaxBytes = &c.cfg.ClusterID, fetchBytes
	req.Topics = []kmsg.FetchSnapshotRequestTopic{{Topic: metadataTopic, Partitions: []kmsg.FetchSnapshotRequestTopicPartition{{
		CurrentLeaderEpoch: from.epoch,
		SnapshotID:         kmsg.FetchSnapshotRequestTopicPartitionSnapshotID{EndOffset: id.Offset, Epoch: id.Epoch},
		Position:           position,
	}}}}
	resp, err := send[*kmsg.FetchSnapshotResponse](ctx, l, from.addr, req)
	if err != nil {
		return nil, false, err
	}
	if err := c.outcome(kmsg.FetchSnapshot, resp.ErrorCode); err != nil {
		return nil, false, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, false, errOtherLog
	}
	part := resp.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(part.ErrorCode); err != nil {
		return nil, false, errors.Wrap(err, "FetchSnapshot")
	}
	if part.Position != position || len(part.Bytes) == 0 {
		return nil, false, errors.Errorf("FetchSnapshot: no bytes at position %d of %d", position, part.Size)
	}
	return part.Bytes, position+int64(len(part.Bytes)) < part.Size, nil
}
