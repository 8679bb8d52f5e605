package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

const (
	// topic is the one that every cluster starts with.
	topic = "versus"
	// victim is the broker whose disks break. Brokers count from 1, and each has every partition.
	victim = 1
	// setUpTimeout allows for a busy machine.
	setUpTimeout = 5 * time.Minute
)

// servers are one side's processes.
type servers struct {
	// addrs has the address of each broker.
	addrs      []string
	controller interface {
		Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error
	}
}

// shape describes the cluster of a row.
type shape struct {
	partitions int
	// dirs counts each broker's directories, and medium is that of the victim's. They are all
	// alike, since logdirs places replicas by free space.
	dirs   int
	medium medium
}

// cluster runs the same experiments on either side.
type cluster struct {
	servers
	disks []breakable // the victim's
	// client sends single requests, to a broker of the caller's choice.
	client  *kgo.Client
	topicID dirid.ID
	// replicas has the brokers of each partition, the first leader first.
	replicas [][]int32
}

// withClusters starts a cluster for each side, and ends them after the experiment.
func (b *bench) withClusters(ctx context.Context, want shape, experiment func(*rig, [sides]*cluster) error) error {
	return withRig(func(rig *rig) error {
		var clusters [sides]*cluster
		if err := b.turns(ctx, 0, func(s side) (err error) {
			b.progress("starting a cluster of %v", s)
			clusters[s], err = b.startCluster(ctx, rig, s, want)
			return err
		}); err != nil {
			return err
		}
		return experiment(rig, clusters)
	})
}

// startCluster returns once every replica is in sync and has a recorded
// directory, and every leader has taken writes.
func (b *bench) startCluster(ctx context.Context, rig *rig, s side, want shape) (*cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	home, err := os.MkdirTemp(b.scratch, "")
	if err != nil {
		return nil, errors.WithStack(err)
	}
	rig.Cleanup(func() { os.RemoveAll(home) })
	c := &cluster{replicas: make([][]int32, want.partitions)}
	logDirs, err := c.makeDirs(rig, home, want)
	if err != nil {
		return nil, err
	}
	if s == ours {
		c.servers, err = b.startOurs(ctx, rig, home, logDirs)
	} else {
		c.servers, err = b.startKafka(ctx, rig, logDirs)
	}
	if err != nil {
		return nil, err
	}
	c.client, err = c.newClient()
	if err != nil {
		return nil, err
	}
	rig.Cleanup(c.client.Close)
	if err := c.awaitBrokers(ctx); err != nil {
		return nil, err
	}
	c.topicID, err = c.createTopic(ctx, topic, want.partitions)
	if err != nil {
		return nil, err
	}
	if err := c.awaitMetadata(ctx, topic, upTo(want.partitions), func(p assignment.Partition) bool {
		c.replicas[p.Index] = slices.Clone(p.Replicas)
		return settled(p)
	}); err != nil {
		return nil, err
	}
	return c, c.warm(ctx, b.warmWrites)
}

func (c *cluster) makeDirs(rig *rig, home string, want shape) (logDirs [][]string, err error) {
	for id := 1; id <= factor; id++ {
		paths := numbered(filepath.Join(home, fmt.Sprint("data-", id)), want.dirs)
		for i := range paths {
			if id != victim || want.medium == folder {
				if err := os.MkdirAll(paths[i], 0o755); err != nil {
					return nil, errors.WithStack(err)
				}
				continue
			}
			d, err := rig.mount(want.medium)
			if err != nil {
				return nil, err
			}
			paths[i], c.disks = d.dir, append(c.disks, d)
		}
		logDirs = append(logDirs, paths)
	}
	return logDirs, nil
}

// awaitBrokers waits until each broker says that all of them are up.
func (c *cluster) awaitBrokers(ctx context.Context) error {
	for _, broker := range c.client.SeedBrokers() {
		for {
			resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker)
			if err == nil && len(resp.Brokers) == factor {
				break
			}
			if ctx.Err() != nil {
				return errors.Wrapf(ctx.Err(), "wait for the brokers (%v)", err)
			}
			sleep(ctx, 50*time.Millisecond)
		}
	}
	return nil
}

func (c *cluster) broker(id int32) *kgo.Broker { return c.client.SeedBrokers()[id-1] }

func (c *cluster) createTopic(ctx context.Context, name string, partitions int) (dirid.ID, error) {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: int32(partitions), ReplicationFactor: factor,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("2")}},
	}}
	resp, err := req.RequestWith(ctx, c.broker(factor))
	if err == nil {
		err = kafkatest.Refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	}
	if err != nil {
		return dirid.ID{}, errors.WithMessagef(err, "create %s", name)
	}
	return resp.Topics[0].TopicID, nil
}

func settled(p assignment.Partition) bool {
	return p.Leader == p.Replicas[0] && len(p.ISR) == factor && !slices.ContainsFunc(p.Dirs, dirid.ID.Reserved)
}

// upTo lists the partitions of a topic that has so many.
func upTo(count int) (partitions []int32) {
	for i := range int32(count) {
		partitions = append(partitions, i)
	}
	return partitions
}

// awaitMetadata waits until the controller has each of some partitions as wanted.
func (c *cluster) awaitMetadata(ctx context.Context, name string, partitions []int32, want func(assignment.Partition) bool) error {
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	good := map[int32]bool{}
	err := c.controller.Watch(ctx, assignment.Scope{All: true}, func(u assignment.Update) {
		if len(good) == len(partitions) {
			return
		}
		for _, p := range u.Partitions {
			if _, asked := slices.BinarySearch(partitions, p.Index); asked && p.Topic == name {
				delete(good, p.Index)
				if want(p) {
					good[p.Index] = true
				}
			}
		}
		if len(good) == len(partitions) {
			cancel()
		}
	})
	if len(good) == len(partitions) {
		return nil
	}
	return errors.Errorf("the controller has only %d of %d partitions as expected: %v", len(good), len(partitions), err)
}

// warm has each broker take its share of some writes, one a request, so that a JVM compiles their path.
func (c *cluster) warm(ctx context.Context, writes int) error {
	group, ctx := errgroup.WithContext(ctx)
	for id := int32(1); id <= factor; id++ {
		led := slices.DeleteFunc(upTo(len(c.replicas)), func(i int32) bool { return c.replicas[i][0] != id })
		group.Go(func() error {
			if err := c.awaitLeader(ctx, id, led); err != nil {
				return errors.WithMessagef(err, "wait for broker %d to lead", id)
			}
			for n := range writes / factor {
				i := led[n%len(led)]
				if err := c.write(ctx, id, i); err != nil {
					return errors.WithMessage(err, "warm up")
				}
				// The JVM should also have compiled the answer "no".
				if yes, err := c.leads(ctx, c.replicas[i][1], []int32{i}); yes || err != nil {
					return errors.Errorf("asked a follower of partition %d whether it leads: %v, %v", i, yes, err)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// oneRecord returns a record batch as a producer sends it.
func oneRecord() []byte {
	// A batch's length counts from lengthEnd, and its checksum covers all from crcEnd.
	const lengthEnd, crcEnd = 12, 21
	record := kmsg.Record{Value: make([]byte, largeRecord)}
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

// write sends a broker one record, once, and returns when it is committed.
func (c *cluster) write(ctx context.Context, broker, partition int32) error {
	req := kmsg.ProduceRequest{TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, TopicID: c.topicID,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: oneRecord()}},
	}}}
	resp, err := req.RequestWith(ctx, c.broker(broker))
	if err != nil {
		return err
	}
	result := resp.Topics[0].Partitions[0]
	return kafkatest.Refusal(result.ErrorCode, result.ErrorMessage)
}

// leads asks a broker whether it leads all of the partitions, with the cheapest request that
// only a leader answers.
func (c *cluster) leads(ctx context.Context, broker int32, partitions []int32) (bool, error) {
	asked := kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic}
	for _, i := range partitions {
		asked.Partitions = append(asked.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: i, CurrentLeaderEpoch: -1})
	}
	req := kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{asked}}
	resp, err := req.RequestWith(ctx, c.broker(broker))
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

// awaitLeader polls a broker until it leads the partitions. To stay out of its
// way, it asks for only one at first, and slows down to 1% of the time so far.
func (c *cluster) awaitLeader(ctx context.Context, broker int32, partitions []int32) error {
	start := time.Now()
	for asked := partitions[:1]; ; {
		switch yes, err := c.leads(ctx, broker, asked); {
		case err != nil:
			return err
		case !yes:
			sleep(ctx, max(time.Since(start)/100, 200*time.Microsecond))
		case len(asked) == len(partitions):
			return nil
		default:
			asked = partitions
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
