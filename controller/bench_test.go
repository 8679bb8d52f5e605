package controller

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

type shape struct {
	name                                        string
	partitions, perTopic, factor, brokers, dirs int
	scattered                                   bool // assignments arrive in random order
}

var shapes = []shape{
	{"partitions=10000", 10_000, 100, 3, 12, 8, false},
	{"partitions=100000", 100_000, 100, 3, 12, 8, false},
	{"partitions=1000000", 1_000_000, 100, 3, 12, 8, false},
	{"scattered", 1_000_000, 100, 3, 12, 8, true},
	{"three-brokers", 1_000_000, 100, 3, 3, 4, false},
	{"one-partition-topics", 1_000_000, 1, 3, 12, 8, false},
	{"one-topic", 1_000_000, 1_000_000, 3, 12, 8, false},
	{"one-replica", 1_000_000, 100, 1, 12, 8, false},
	{"five-replicas", 1_000_000, 100, 5, 12, 8, false},
}

func eachShape(b *testing.B, run func(*testing.B, shape)) {
	for _, s := range shapes {
		b.Run(s.name, func(b *testing.B) { run(b, s) })
	}
}

// unassigned returns the cluster and the requests that place all its replicas.
func (s shape) unassigned(b *testing.B) (c *cluster, requests []assignment.Request) {
	c = newCluster(b, s.brokers, s.dirs)
	for range s.partitions / s.perTopic {
		c.create(Topic{Partitions: s.perTopic, ReplicationFactor: s.factor})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for id := range int32(s.brokers) {
		var all []assignment.Assignment
		for i, p := range c.Full(assignment.Scope{Broker: id}).Partitions {
			all = append(all, assignment.Assignment{Key: p.Key, Dir: dirOf(id, i%s.dirs)})
		}
		if s.scattered {
			random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		}
		for batch := range slices.Chunk(all, assignment.MaxBatch) {
			requests = append(requests, assignment.Request{BrokerID: id, BrokerEpoch: c.epoch(id), Assignments: batch})
		}
	}
	return c, requests
}

func (s shape) build(b *testing.B) *cluster {
	c, requests := s.unassigned(b)
	for _, req := range requests {
		c.must(c.AssignReplicasToDirs(req))
	}
	return c
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// benchmarkReport times broker 0's heartbeat, from deciding to the list of
// changed partitions. Each round starts from the same ISRs, and with other
// data in the processor's caches.
func benchmarkReport(b *testing.B, s shape, req heartbeat.Request, want int, prepare ...func(*cluster)) {
	empty := liveHeap()
	c := s.build(b)
	for _, step := range prepare {
		step(c)
	}
	perPartition := (liveHeap() - empty) / float64(s.partitions)
	healthy, evictor := c.Snapshot(), make([]byte, min(256*s.partitions, 256<<20))
	for b.Loop() {
		changed := c.beat(0, req).Changes.Partitions
		b.StopTimer()
		require.InDelta(b, want, len(changed), float64(want)/100+2)
		c.start(0, "")
		copy(c.partitions, healthy.partitions)
		copy(c.replicas, healthy.replicas)
		for i := 0; i < len(evictor); i += 64 {
			evictor[i]++
		}
		b.StartTimer()
	}
	b.ReportMetric(perPartition, "B/partition")
	b.ReportMetric(float64(want), "changed")
}

func BenchmarkFailover(b *testing.B) {
	eachShape(b, func(b *testing.B, s shape) {
		benchmarkReport(b, s, heartbeat.Request{OfflineDirs: []dirid.ID{dirOf(0, 0)}}, s.partitions*s.factor/s.brokers/s.dirs)
	})
}

// BenchmarkFailoverBelowMinimum starts with every ISR at its minimum, so that each
// evicted replica becomes eligible.
func BenchmarkFailoverBelowMinimum(b *testing.B) {
	eachShape(b, func(b *testing.B, s shape) {
		benchmarkReport(b, s, heartbeat.Request{OfflineDirs: []dirid.ID{dirOf(0, 0)}}, s.partitions*s.factor/s.brokers/s.dirs, func(c *cluster) {
			for _, p := range c.Full(everything).Partitions {
				if p.Index == 0 {
					c.setMinimum(p.Key, s.factor)
				}
			}
		})
	})
}

func BenchmarkFence(b *testing.B) {
	eachShape(b, func(b *testing.B, s shape) {
		benchmarkReport(b, s, heartbeat.Request{WantFence: true}, s.partitions*s.factor/s.brokers)
	})
}

// BenchmarkAssign places every replica of a new cluster, through records.
func BenchmarkAssign(b *testing.B) {
	eachShape(b, func(b *testing.B, s shape) {
		changed := 0
		for b.Loop() {
			b.StopTimer()
			c, requests := s.unassigned(b)
			runtime.GC()
			b.StartTimer()
			for _, req := range requests {
				changed += len(c.must(c.AssignReplicasToDirs(req)).Changes.Partitions)
			}
		}
		require.Equal(b, b.N*s.partitions*s.factor, changed)
		b.ReportMetric(float64(changed)/b.Elapsed().Seconds(), "assignments/s")
	})
}

func BenchmarkSnapshot(b *testing.B) {
	for _, s := range []shape{shapes[2], shapes[5]} {
		c := s.build(b)
		snapshot := c.Snapshot()
		data := snapshot.Encode()
		for _, step := range []struct {
			name string
			run  func()
		}{
			{"capture", func() { c.Snapshot() }},
			{"encode", func() { snapshot.Encode() }},
			{"restore", func() {
				_, err := Restore(testConfig, data, epoch0)
				require.NoError(b, err)
			}},
		} {
			b.Run(fmt.Sprint(s.name, "/", step.name), func(b *testing.B) {
				for b.Loop() {
					step.run()
				}
				b.ReportMetric(float64(len(data))/float64(s.partitions), "stored-B/partition")
			})
		}
	}
}

// BenchmarkTopicChurn creates and deletes a topic among a million partitions.
func BenchmarkTopicChurn(b *testing.B) {
	c := shapes[2].build(b)
	for b.Loop() {
		c.must(c.DeleteTopic(c.create(Topic{Partitions: 100, ReplicationFactor: 3}).TopicID))
	}
}

func BenchmarkSteadyHeartbeat(b *testing.B) {
	c := newCluster(b, 12, 8)
	req := heartbeat.Request{BrokerEpoch: c.epoch(0), MetadataOffset: c.Offset()}
	b.ReportAllocs()
	for b.Loop() {
		c.Heartbeat(epoch0, req)
	}
}
