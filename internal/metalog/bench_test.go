package metalog_test

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/internal/metalog"
	"github.com/logdirs/logdirs/internal/metalog/logtest"
)

// snapshotOf returns a snapshot of 12 brokers with 8 directories each, at
// replication factor 3.
func snapshotOf(partitions, perTopic int) (data []byte) {
	var records [][]byte
	for i := range partitions {
		p := partition(int32(i%perTopic), int32(i%12), int32((i+1)%12), int32((i+2)%12))
		binary.BigEndian.PutUint32(p.TopicID[4:], uint32(i/perTopic))
		for j, id := range p.Replicas {
			p.Dirs[j] = dirid.ID{1, byte(id), byte(i / 12 % 8)}
		}
		if p.Index == 0 {
			records = append(records, logtest.Topic(fmt.Sprint("topic-", i), p.TopicID))
		}
		records = append(records, logtest.Partition(p))
	}
	for batch := range slices.Chunk(records, 10_000) {
		data = append(data, logtest.Batch(0, 1, batch...)...)
	}
	return data
}

// BenchmarkLoadSnapshot times a snapshot's bytes to the full update, and reports
// the heap that the follower keeps. The target for 100,000 partitions is 0.5 s.
func BenchmarkLoadSnapshot(b *testing.B) {
	for _, c := range []struct {
		partitions, perTopic int
		all                  bool
	}{{100_000, 100, false}, {100_000, 100, true}, {100_000, 1, true}, {1_000_000, 100, true}} {
		b.Run(fmt.Sprintf("partitions=%d/per-topic=%d/all=%t", c.partitions, c.perTopic, c.all), func(b *testing.B) {
			data := snapshotOf(c.partitions, c.perTopic)
			var f *metalog.Follower
			for b.Loop() {
				var got int
				f = metalog.NewFollower(assignment.Scope{Broker: 1, All: c.all}, 0, func(u assignment.Update) { got = len(u.Partitions) })
				s := f.NewSnapshot()
				for chunk := range slices.Chunk(data, 8<<20) {
					require.NoError(b, s.Add(chunk))
				}
				require.NoError(b, f.Restore(s, metalog.Position{Offset: 1}))
				require.NoError(b, f.Append(nil, 1))
				if c.all {
					require.Equal(b, c.partitions, got)
				} else {
					require.InDelta(b, c.partitions/4, got, 3)
				}
			}
			with := liveHeap()
			runtime.KeepAlive(f)
			f = nil
			b.ReportMetric((with-liveHeap())/float64(c.partitions), "kept-B/partition")
			runtime.KeepAlive(data)
		})
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
