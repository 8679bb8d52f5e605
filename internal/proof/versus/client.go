package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	smallRecord = 100
	largeRecord = 1 << 10
)

// newClient returns a client with the settings that both sides get. franz-go's own include acks=all.
func (s servers) newClient(more ...kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(append(more, kgo.SeedBrokers(s.addrs...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(5), // as with idempotence
		kgo.DisableClientMetrics(), kgo.UnknownTopicRetries(-1))...)
	return client, errors.WithStack(err)
}

// noise is what values are cut from, so that they differ and do not compress.
var noise = sync.OnceValue(func() []byte {
	data := make([]byte, 1<<24+largeRecord)
	rand.Read(data)
	return data
})

// value returns that of the record with a serial number.
func value(serial, size int) []byte { return noise()[serial*(largeRecord+1)%(1<<24):][:size] }

// ack is a record that was acknowledged. Its times count from its producer's start.
type ack struct {
	serial    int
	offset    int64
	due, came time.Duration
}

// producer writes to one topic, and remembers what was acknowledged. One goroutine may send at a time.
type producer struct {
	servers
	client     *kgo.Client
	topic      string
	recordSize int
	start      time.Time
	sent       int

	mu sync.Mutex
	// acks has those of each partition, in the order in which they came.
	acks    map[int32][]ack
	failure error
}

func (c *cluster) newProducer(topic string, recordSize int, options ...kgo.Opt) (*producer, error) {
	noise()
	client, err := c.newClient(options...)
	return &producer{servers: c.servers, client: client, topic: topic, recordSize: recordSize, start: time.Now(), acks: map[int32][]ack{}}, err
}

func (p *producer) now() time.Duration { return time.Since(p.start) }

// send hands the client a record that was due at some time. It waits only while the client's buffer is full.
func (p *producer) send(ctx context.Context, partition int32, due time.Duration) {
	serial := p.sent
	p.sent++
	p.client.Produce(ctx, &kgo.Record{Topic: p.topic, Partition: partition, Value: value(serial, p.recordSize)}, func(r *kgo.Record, err error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if err == nil {
			p.acks[partition] = append(p.acks[partition], ack{serial, r.Offset, due, p.now()})
		} else if ctx.Err() == nil {
			p.failure = errors.Wrapf(err, "write to partition %d", partition)
		}
	})
}

// finish closes the client, and reads back every record that was acknowledged. The context of
// those that are still out must have ended.
func (p *producer) finish(ctx context.Context) (map[int32][]ack, error) {
	p.client.Close()
	p.mu.Lock()
	acks, failure := maps.Clone(p.acks), p.failure
	p.mu.Unlock()
	if failure != nil {
		return nil, failure
	}
	return acks, errors.WithMessage(p.readBack(ctx, acks), "read back")
}

func (p *producer) readBack(ctx context.Context, acks map[int32][]ack) error {
	if len(acks) == 0 {
		return nil
	}
	left, from := unread{}, map[int32]kgo.Offset{}
	for partition, list := range acks {
		left[partition] = slices.SortedFunc(slices.Values(list), func(a, b ack) int { return cmp.Compare(a.offset, b.offset) })
		from[partition] = kgo.NewOffset().At(left[partition][0].offset)
	}
	consumer, err := p.newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{p.topic: from}),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for len(left) > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return errors.Wrapf(err, "%d partitions have records left, the first of them %d", len(left), slices.Min(slices.Collect(maps.Keys(left))))
		}
		for r := range fetches.RecordsAll() {
			if err := left.strike(r, p.recordSize); err != nil {
				return err
			}
		}
	}
	return nil
}

// unread has the acknowledged records of each partition that have yet to be read back.
type unread map[int32][]ack

// strike takes the next record of a partition. One that was never acknowledged may lie between
// those that were, since a retry can store a record twice.
func (u unread) strike(r *kgo.Record, recordSize int) error {
	left := u[r.Partition]
	switch {
	case len(left) == 0 || r.Offset < left[0].offset:
	case r.Offset > left[0].offset || !bytes.Equal(r.Value, value(left[0].serial, recordSize)):
		return errors.Errorf("partition %d has lost the record that was acknowledged at offset %d", r.Partition, left[0].offset)
	case len(left) == 1:
		delete(u, r.Partition)
	default:
		u[r.Partition] = left[1:]
	}
	return nil
}
