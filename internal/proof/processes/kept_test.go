//go:build faults && linux

package processes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/proof/processes/ledger"
)

// brokerCopy names a broker's current copy of a partition. It names no disk, since a replica may leave one.
type brokerCopy struct {
	broker string
	key    assignment.Key
}

// folders finds each current copy.
func (p *proof) folders() map[brokerCopy]string {
	folders := map[brokerCopy]string{}
	for _, b := range p.brokers {
		for _, s := range b.slots {
			copies, err := layout.Kafka{}.Scan(layout.Dir{FS: disk.OS{}, Path: s.path})
			require.NoError(p, err)
			for _, c := range copies {
				if c.State == layout.Current {
					folders[brokerCopy{b.name, assignment.Key{TopicID: c.TopicID, Index: c.Index}}] = filepath.Join(s.path, c.Name)
				}
			}
		}
	}
	return folders
}

// holdings returns the last acknowledged record in each copy. A copy whose slow disk has handed
// it over may be behind the others, but no copy may lose what it has.
func (p *proof) holdings() map[brokerCopy]string {
	// A folder is named for its topic and partition.
	type record struct{ folder, value string }
	acked := map[record]bool{}
	for _, l := range append([]*ledger.Ledger{p.ledger}, p.newer...) {
		for _, a := range l.Acks() {
			acked[record{fmt.Sprint(l.Topic, "-", a.Partition), a.Value}] = true
		}
	}
	held := map[brokerCopy]string{}
	for c, folder := range p.folders() {
		if value := p.lastIn(folder, func(value string) bool { return acked[record{filepath.Base(folder), value}] }); value != "" {
			held[c] = value
		}
	}
	return held
}

// lastIn returns the last value in a folder that matches, or "". Its broker may be writing, or
// cutting off a segment that was not committed.
func (p *proof) lastIn(folder string, matches func(value string) bool) string {
	for _, name := range slices.Backward(must(filepath.Glob(filepath.Join(folder, "*.log")))) {
		batches, err := os.ReadFile(name)
		if !errors.Is(err, fs.ErrNotExist) {
			require.NoError(p, err)
		}
		for _, r := range slices.Backward(recordsIn(batches)) {
			if matches(string(r.Value)) {
				return string(r.Value)
			}
		}
	}
	return ""
}

// requireKept checks that no copy has been deleted, set aside or cut since the mishap began.
func (p *proof) requireKept() {
	require.NotEmpty(p, p.held)
	folders := p.folders()
	for c, last := range p.held {
		require.Contains(p, folders, c, "a copy has been deleted or set aside")
		found := p.lastIn(folders[c], func(value string) bool { return value == last })
		require.Equal(p, last, found, "%s has lost an acknowledged record", folders[c])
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
