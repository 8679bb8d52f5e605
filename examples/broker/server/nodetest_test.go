package server_test

import (
	"context"
	"encoding/binary"
	"flag"
	"hash/crc32"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/examples/broker/server"
	"github.com/logdirs/logdirs/sim/nodetest"
)

var seeds = flag.Uint64("seeds", 10, "how many random scenarios to run")

func TestRandomFaults(t *testing.T) {
	require.NoError(t, nodetest.Search(t, nodetest.Host{Start: start}, 1, *seeds))
}

func start(ctx context.Context, p *nodetest.Process) (nodetest.Broker, error) {
	b, err := server.Open(ctx, server.Config{
		Node: p.Config, Controller: noTopics{Controller: p.Config.Controller}, Listen: p.Listen, Dial: p.Dial, SegmentBytes: 512,
	})
	return wired{b, p}, err
}

// noTopics is the kit's controller. The scenario creates the topics, so clients never do.
type noTopics struct {
	logdirs.Controller
}

func (noTopics) CreateTopic(context.Context, string, int, int, ...controller.TopicOption) (dirid.ID, error) {
	return dirid.ID{}, errcode.InvalidRequest
}

func (noTopics) CreatePartitions(context.Context, string, int, ...[]int32) error {
	return errcode.InvalidRequest
}

// wired is a broker with a client that speaks Kafka's protocol to it.
type wired struct {
	*server.Broker
	process *nodetest.Process
}

func (w wired) Write(ctx context.Context, topic string, partition int32, value string) error {
	record := kmsg.Record{Value: []byte(value)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := (&kmsg.RecordBatch{Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil)}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	resp := kmsg.ProduceResponse{Version: 3}
	err := w.ask(ctx, &resp, &kmsg.ProduceRequest{Version: 3, Acks: -1, TimeoutMillis: 5000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}}},
	}})
	if err != nil {
		return err
	}
	return errcode.Code(resp.Topics[0].Partitions[0].ErrorCode).Err()
}

func (w wired) Read(ctx context.Context, topic string, partition int32) (values []string, err error) {
	for offset := int64(0); ; {
		resp := kmsg.FetchResponse{Version: 4}
		err := w.ask(ctx, &resp, &kmsg.FetchRequest{Version: 4, ReplicaID: -1, MaxBytes: 1 << 20, Topics: []kmsg.FetchRequestTopic{
			{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{Partition: partition, FetchOffset: offset, PartitionMaxBytes: 1 << 20}}},
		}})
		if err != nil {
			return nil, err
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

func (w wired) ask(ctx context.Context, resp kmsg.Response, req kmsg.Request) error {
	conn, err := w.process.Dial(ctx, "tcp", w.process.Config.Listeners[0].Host+":9092")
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
	body := make([]byte, header.Size-4)
	if _, err := io.ReadFull(conn, body); err != nil {
		return err
	}
	return resp.ReadFrom(body)
}
