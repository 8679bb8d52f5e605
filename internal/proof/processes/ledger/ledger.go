// Package ledger writes to a topic through Kafka's protocol, remembers what was acknowledged,
// and reads it all back.
package ledger

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Client names a program that writes.
type Client string

// These are the clients.
const (
	FranzGo Client = "franz-go"
	Kcat    Client = "kcat"
)

// Ack is a record that a client was told is stored. kcat does not say where, so its Offset is -1.
type Ack struct {
	Client    Client
	Partition int32
	Offset    int64
	Value     string
}

// Ledger is safe for concurrent use.
type Ledger struct {
	// Seeds are the brokers' addresses.
	Seeds []string
	Topic string
	// OnAck, if set, hears of each record.
	OnAck func(Ack)

	mu     sync.Mutex
	serial int
	acks   []Ack
}

func (l *Ledger) nextValue() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.serial++
	return fmt.Sprint("record ", l.serial)
}

func (l *Ledger) note(a Ack) {
	if l.OnAck != nil {
		l.OnAck(a)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acks = append(l.acks, a)
}

// Count returns how many of a client's records a partition has acknowledged.
func (l *Ledger) Count(client Client, partition int32) (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.acks {
		if a.Client == client && a.Partition == partition {
			count++
		}
	}
	return count
}

// Acks returns the records that have been acknowledged so far.
func (l *Ledger) Acks() []Ack {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.acks)
}

// Ends returns the offset that each partition is known to have committed up to.
func (l *Ledger) Ends() map[int32]int64 {
	ends := map[int32]int64{}
	for _, a := range l.Acks() {
		ends[a.Partition] = max(ends[a.Partition], a.Offset+1)
	}
	return ends
}

// connect returns a client with franz-go's defaults, except that it gets over a fault sooner.
func (l *Ledger) connect(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts,
		kgo.SeedBrokers(l.Seeds...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.ProduceRequestTimeout(2*time.Second), kgo.RequestTimeoutOverhead(time.Second),
	)...)
}

// WriteWithFranzGo sends a record to each partition at every interval, until ctx ends.
func (l *Ledger) WriteWithFranzGo(ctx context.Context, partitions int32, interval time.Duration, opts ...kgo.Opt) error {
	client, err := l.connect(opts...)
	if err != nil {
		return err
	}
	defer client.Close()
	for ; ctx.Err() == nil; time.Sleep(interval) {
		for partition := range partitions {
			client.Produce(ctx, &kgo.Record{Topic: l.Topic, Partition: partition, Value: []byte(l.nextValue())}, func(r *kgo.Record, err error) {
				if err == nil {
					l.note(Ack{FranzGo, r.Partition, r.Offset, string(r.Value)})
				}
			})
		}
	}
	return nil
}

// WriteWithKcat runs kcat again and again, on one partition after another, until ctx ends. Its
// exit status says whether all the records of a run were acknowledged.
func (l *Ledger) WriteWithKcat(ctx context.Context, partitions int32, interval time.Duration) error {
	for partition := int32(0); ctx.Err() == nil; partition = (partition + 1) % partitions {
		values := make([]string, 10)
		for i := range values {
			values[i] = l.nextValue()
		}
		cmd := exec.CommandContext(ctx, "kcat", "-P", "-b", strings.Join(l.Seeds, ","), "-t", l.Topic,
			"-p", strconv.Itoa(int(partition)), "-X", "message.timeout.ms=2000")
		cmd.Stdin = strings.NewReader(strings.Join(values, "\n") + "\n")
		switch err := cmd.Run(); {
		case err == nil:
			for _, value := range values {
				l.note(Ack{Kcat, partition, -1, value})
			}
		case ctx.Err() == nil && !errors.As(err, new(*exec.ExitError)):
			return err
		}
		time.Sleep(interval)
	}
	return nil
}

// Verify reads a partition with franz-go and with kcat. It fails unless both get the same
// records, with each acknowledged one in its place. Nothing else may write meanwhile.
func (l *Ledger) Verify(ctx context.Context, partition int32) ([]string, error) {
	values, err := l.read(ctx, partition)
	if err != nil {
		return nil, errors.WithMessagef(err, "read partition %d with franz-go", partition)
	}
	stored := map[string]bool{}
	for _, value := range values {
		stored[value] = true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.acks {
		if a.Partition == partition && (!stored[a.Value] || a.Offset >= int64(len(values)) || a.Offset >= 0 && values[a.Offset] != a.Value) {
			return nil, errors.Errorf("an acknowledged record is lost: %+v", a)
		}
	}
	printed, err := exec.CommandContext(ctx, "kcat", "-C", "-b", strings.Join(l.Seeds, ","), "-t", l.Topic,
		"-p", strconv.Itoa(int(partition)), "-c", strconv.Itoa(len(values))).Output()
	if err != nil {
		return nil, errors.Wrapf(err, "read partition %d with kcat", partition)
	}
	if string(printed) != strings.Join(values, "\n")+"\n" {
		return nil, errors.Errorf("kcat and franz-go read different records from partition %d", partition)
	}
	return values, nil
}

// read returns a partition's records, up to one that it writes to mark the end.
func (l *Ledger) read(ctx context.Context, partition int32) (values []string, err error) {
	client, err := l.connect(kgo.DisableIdempotentWrite(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{l.Topic: {partition: kgo.NewOffset().AtStart()}}))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	last := &kgo.Record{Topic: l.Topic, Partition: partition, Value: []byte(l.nextValue())}
	if err := client.ProduceSync(ctx, last).FirstErr(); err != nil {
		return nil, err
	}
	for int64(len(values)) <= last.Offset {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for _, r := range fetches.Records() {
			if r.Offset != int64(len(values)) {
				return nil, errors.Errorf("record %d has the offset %d", len(values), r.Offset)
			}
			values = append(values, string(r.Value))
		}
	}
	return values, nil
}
