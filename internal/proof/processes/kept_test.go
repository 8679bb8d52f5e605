//go:build faults && linux

package processes

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/proof/processes/ledger"
)

// holding is a record in a current copy of a broker's. It names no disk, since a replica may
// leave a slow one.
type holding struct {
	broker, topic, value string
}

// holdings reads the brokers' disks for the acknowledged records that each has.
func (p *proof) holdings() (held map[holding]bool) {
	acked := map[holding]bool{}
	for _, l := range append([]*ledger.Ledger{p.ledger}, p.newer...) {
		for _, a := range l.Acks() {
			acked[holding{topic: l.Topic, value: a.Value}] = true
		}
	}
	held = map[holding]bool{}
	for _, b := range p.brokers {
		for _, s := range b.slots {
			copies, err := layout.Kafka{}.Scan(layout.Dir{FS: disk.OS{}, Path: s.path})
			require.NoError(p, err)
			for _, c := range copies {
				for _, value := range p.valuesIn(filepath.Join(s.path, c.Name)) {
					if c.State == layout.Current && acked[holding{topic: c.Topic, value: value}] {
						held[holding{b.name, c.Topic, value}] = true
					}
				}
			}
		}
	}
	return held
}

// valuesIn reads a folder whose broker may be writing to it, or cutting an uncommitted segment off.
func (p *proof) valuesIn(folder string) (values []string) {
	for _, name := range must(filepath.Glob(filepath.Join(folder, "*.log"))) {
		batches, err := os.ReadFile(name)
		if !errors.Is(err, fs.ErrNotExist) {
			require.NoError(p, err)
		}
		for _, r := range recordsIn(batches) {
			values = append(values, string(r.Value))
		}
	}
	return values
}

// requireKept checks that no broker has deleted, set aside or cut off a record that it held when
// the mishap began.
func (p *proof) requireKept() {
	require.NotEmpty(p, p.held)
	now := p.holdings()
	for h := range p.held {
		if !now[h] {
			require.FailNow(p, "an acknowledged record has left a disk", "%s no longer has %q of %s", h.broker, h.value, h.topic)
		}
	}
}

// askForEnds keeps asking every broker, leader or not, where the partitions end. It may refuse to
// say, but must not show a consumer a log that ends sooner than is given.
func (p *proof) askForEnds(least map[int32]int64) (stop func()) {
	client := must(kgo.NewClient(kgo.SeedBrokers(p.ledger.Seeds...), kgo.DisableClientMetrics()))
	ctx, cancel := context.WithCancel(p.Context())
	var asking sync.WaitGroup
	for _, broker := range client.SeedBrokers() {
		asking.Go(func() {
			for ; ctx.Err() == nil; pause(ctx) {
				for partition, end := range endsAt(ctx, broker, p.ledger.Topic) {
					p.endsHeard.Add(1)
					if !assert.GreaterOrEqual(p, end, least[partition], "partition %d is served without acknowledged records", partition) {
						return
					}
				}
			}
		})
	}
	return func() { cancel(); asking.Wait(); client.Close() }
}

// endsAt returns the latest offset of each partition that a broker serves.
func endsAt(ctx context.Context, broker *kgo.Broker, topic string) map[int32]int64 {
	asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
	for i := range int32(partitions) {
		asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: i, CurrentLeaderEpoch: -1, Timestamp: -1})
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.ReplicaID, req.Topics = -1, []kmsg.ListOffsetsRequestTopic{asked}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	resp, err := req.RequestWith(ctx, broker)
	if err != nil {
		return nil
	}
	ends := map[int32]int64{}
	for _, answer := range resp.Topics[0].Partitions {
		if answer.ErrorCode == 0 {
			ends[answer.Partition] = answer.Offset
		}
	}
	return ends
}
