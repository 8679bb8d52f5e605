package main

import (
	"context"
	"hash/crc32"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/kraft"
)

// kafkaDefaults undoes the savings that kafkatest makes for tests.
var kafkaDefaults = map[string]string{
	"log.cleaner.dedupe.buffer.size": "134217728",
	"num.network.threads":            "3",
	"num.io.threads":                 "8",
	"background.threads":             "10",
}

type kafkaProcesses struct {
	*kraft.Client
	brokers []*kgo.Broker
	topicID dirid.ID
}

func (b *bench) startKafka(ctx context.Context, rig *rig, l layout) (processes, error) {
	// The heap is that of kafka-server-start.sh.
	c, err := b.jvm("-Xms1G", "-Xmx1G").Start(ctx, kafkatest.Options{Settings: kafkaDefaults, LogLevel: "off"})
	if err != nil {
		return nil, err
	}
	rig.Cleanup(c.Close)
	p := &kafkaProcesses{brokers: make([]*kgo.Broker, len(l.logDirs))}
	var group errgroup.Group
	for id, paths := range l.logDirs {
		group.Go(func() error {
			s, err := c.NewBroker(int32(id), paths...)
			if err != nil {
				return err
			}
			// By default it is the first log directory, and a broker halts with it.
			s.Settings["metadata.log.dir"] = filepath.Join(filepath.Dir(s.ConfigPath()), "metadata")
			if err := s.Format(ctx); err != nil {
				return err
			}
			client, err := kgo.NewClient(kgo.SeedBrokers(s.Addr), kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(), kgo.DisableClientMetrics())
			if err != nil {
				return errors.WithStack(err)
			}
			rig.Cleanup(client.Close)
			p.brokers[id] = client.SeedBrokers()[0]
			return s.Start(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	p.topicID, err = c.CreateTopic(ctx, topic, l.replicas, nil)
	if err != nil {
		return nil, err
	}
	p.Client, err = kraft.New(kraft.Config{ClusterID: c.ID, Controllers: c.Addrs(), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	rig.Cleanup(func() { p.Close() })
	return p, nil
}

// oneRecord returns a record batch as a producer sends it.
func oneRecord() []byte {
	// A batch's length counts from lengthEnd, and its checksum covers all from crcEnd.
	const lengthEnd, crcEnd = 12, 21
	record := kmsg.Record{Value: make([]byte, recordSize)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		Magic: 2, FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: 1, Records: record.AppendTo(nil),
	}
	draft := batch.AppendTo(nil)
	batch.Length, batch.CRC = int32(len(draft)-lengthEnd), int32(crc32.Checksum(draft[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return batch.AppendTo(nil)
}

func (p *kafkaProcesses) write(ctx context.Context, broker, partition int32) error {
	req := kmsg.ProduceRequest{TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, TopicID: p.topicID,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: oneRecord()}},
	}}}
	resp, err := req.RequestWith(ctx, p.brokers[broker])
	if err != nil {
		return err
	}
	result := resp.Topics[0].Partitions[0]
	return kafkatest.Refusal(result.ErrorCode, result.ErrorMessage)
}

// leads uses the cheapest request that only a leader answers.
func (p *kafkaProcesses) leads(ctx context.Context, broker int32, partitions []int32) (bool, error) {
	asked := kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic}
	for _, i := range partitions {
		asked.Partitions = append(asked.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: i, CurrentLeaderEpoch: -1})
	}
	req := kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{asked}}
	resp, err := req.RequestWith(ctx, p.brokers[broker])
	if err != nil {
		return false, err
	}
	for _, result := range resp.Topics[0].Partitions {
		switch code := errcode.Code(result.ErrorCode); code {
		case errcode.None:
		case errcode.NotLeaderOrFollower, errcode.UnknownTopicOrPartition:
			return false, nil
		default:
			return false, errors.WithMessagef(code, "ask broker %d about partition %d", broker, result.Partition)
		}
	}
	return true, nil
}
