package nodetest

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/errcode"
)

// KafkaClient has the Write and the Read of a [Broker] that speaks Kafka's protocol: embed it.
// It sends version 3 of Produce and version 4 of Fetch to the process's listener.
type KafkaClient struct{ Process *Process }

var errNotOnePartition = errors.New("the broker's answer is not about the one partition that was asked for")

// Write produces a record with acks=all.
func (k KafkaClient) Write(ctx context.Context, topic string, partition int32, value string) error {
	record := kmsg.Record{Value: []byte(value)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := (&kmsg.RecordBatch{Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil)}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	resp := kmsg.ProduceResponse{Version: 3}
	err := k.ask(ctx, &resp, &kmsg.ProduceRequest{Version: 3, Acks: -1, TimeoutMillis: 5000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}}},
	}})
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return errNotOnePartition
	}
	return errcode.Code(resp.Topics[0].Partitions[0].ErrorCode).Err()
}

// Read fetches from offset 0 until an answer has no record.
func (k KafkaClient) Read(ctx context.Context, topic string, partition int32) (values []string, err error) {
	for offset := int64(0); ; {
		resp := kmsg.FetchResponse{Version: 4}
		err := k.ask(ctx, &resp, &kmsg.FetchRequest{Version: 4, ReplicaID: -1, MaxBytes: 1 << 20, Topics: []kmsg.FetchRequestTopic{
			{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{Partition: partition, FetchOffset: offset, PartitionMaxBytes: 1 << 20}}},
		}})
		if err != nil {
			return nil, err
		}
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return nil, errNotOnePartition
		}
		got, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset}, &resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		if got.Err != nil || len(got.Records) == 0 {
			return values, got.Err
		}
		for _, r := range got.Records {
			values = append(values, string(r.Value))
		}
		offset = next
	}
}

func (k KafkaClient) ask(ctx context.Context, resp kmsg.Response, req kmsg.Request) error {
	conn, err := k.Process.Dial(ctx, "tcp", k.Process.Config.Listeners[0].Host+":9092")
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 0)); err != nil {
		return err
	}
	var header struct{ Size, CorrelationID int32 }
	if err := binary.Read(conn, binary.BigEndian, &header); err != nil {
		return err
	}
	if header.Size < 4 || header.Size > 100<<20 {
		return errors.Errorf("the broker's answer says that it has %d bytes", header.Size)
	}
	body := make([]byte, header.Size-4)
	if _, err := io.ReadFull(conn, body); err != nil {
		return err
	}
	return resp.ReadFrom(body)
}
