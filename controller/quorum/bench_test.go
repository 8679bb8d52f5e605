package quorum

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// onLoopback starts a quorum on real sockets and files, with default settings.
func onLoopback(b *testing.B, members int) *testQuorum {
	q := &testQuorum{TB: b}
	for range members {
		q.prepare()
	}
	q.found()
	return q
}

// fleet plays nodes as far as the controller can tell: each has a client, sends
// a heartbeat every two seconds, watches, and reports where new replicas are.
type fleet struct {
	*testQuorum
	clients []*Client
	beats   []heartbeat.Request
	placed  atomic.Int64 // replicas reported
	fenced  atomic.Int64 // times that a node saw itself fenced

	mu        sync.Mutex
	latencies []time.Duration
}

func newFleet(q *testQuorum, nodes int, observe func(id int32, u assignment.Update)) *fleet {
	f := &fleet{testQuorum: q}
	var running sync.WaitGroup
	defer q.Cleanup(running.Wait)
	for id := range int32(nodes) {
		c := q.client()
		beat := q.join(c, id)
		f.clients, f.beats = append(f.clients, c), append(f.beats, beat)
		running.Go(func() { f.heartbeat(q.Context(), c, beat) })
		running.Go(func() {
			reported := map[assignment.Key]bool{}
			for q.Context().Err() == nil {
				_ = c.Watch(q.Context(), assignment.Scope{Broker: id}, func(u assignment.Update) {
					observe(id, u)
					f.place(c, beat, u, reported)
				})
			}
		})
	}
	return f
}

func (f *fleet) heartbeat(ctx context.Context, c *Client, beat heartbeat.Request) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(2 * time.Second):
		}
		start := time.Now()
		_, _ = c.Heartbeat(ctx, beat) // A failure shows in the latency, or as fencing.
		f.mu.Lock()
		f.latencies = append(f.latencies, time.Since(start))
		f.mu.Unlock()
	}
}

func (f *fleet) place(c *Client, beat heartbeat.Request, u assignment.Update, reported map[assignment.Key]bool) {
	if slices.ContainsFunc(u.Brokers, func(b assignment.Broker) bool { return b.ID == beat.BrokerID && b.Fenced }) {
		f.fenced.Add(1)
	}
	var unplaced []assignment.Assignment
	for _, p := range u.Partitions {
		if dir, _ := p.Dir(beat.BrokerID); dir == dirid.Unknown && !reported[p.Key] {
			reported[p.Key] = true
			unplaced = append(unplaced, assignment.Assignment{Key: p.Key, Dir: dirOf(beat.BrokerID, int(p.Index/3%3))})
		}
	}
	for batch := range slices.Chunk(unplaced, assignment.MaxBatch) {
		for f.Context().Err() == nil {
			if _, err := c.AssignReplicasToDirs(f.Context(), assignment.Request{BrokerID: beat.BrokerID, BrokerEpoch: beat.BrokerEpoch, Assignments: batch}); err == nil {
				break
			}
		}
		f.placed.Add(int64(len(batch)))
	}
}

// fill creates topics with three replicas, and waits until they are placed.
func (f *fleet) fill(topics, partitions int) {
	c := f.client()
	for i := range topics {
		_, err := c.CreateTopic(f.Context(), "topic-"+strconv.Itoa(i), partitions, 3)
		require.NoError(f, err)
		f.await("the replicas placed", func() bool { return f.placed.Load() >= int64(3*partitions*(i+1)) })
	}
}

func quantile(samples []time.Duration, q float64) float64 {
	slices.Sort(samples)
	return samples[int(q*float64(len(samples)-1))].Seconds() * 1000
}

// BenchmarkMillionPartitions fills a quorum of three with a million partitions and
// holds it for two session timeouts, with a snapshot on every member meanwhile.
// It then restarts one. The nodes share the process, and so the processors.
func BenchmarkMillionPartitions(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		b.Run("nodes="+strconv.Itoa(nodes), func(b *testing.B) { holdAMillion(b, nodes) })
	}
}

func holdAMillion(b *testing.B, nodes int) {
	q := onLoopback(b, 3)
	f := newFleet(q, nodes, func(int32, assignment.Update) {})
	f.fill(10, 100_000)
	f.mu.Lock()
	filling := f.latencies
	f.latencies = nil
	f.mu.Unlock()
	for b.Loop() {
		for _, m := range q.members {
			if err := m.raft.Snapshot().Error(); err != nil {
				require.ErrorIs(b, err, raft.ErrNothingNewToSnapshot)
			}
			time.Sleep(6 * time.Second)
		}
	}
	follower := (q.leader() + 1) % 3
	offset := q.members[follower].machine.machine.Offset()
	q.stop(follower)
	start := time.Now()
	q.start(follower)
	q.await("the state restored", func() bool { return q.members[follower].machine.machine.Offset() >= offset })
	b.ReportMetric(time.Since(start).Seconds(), "restart-s")

	assert.Len(b, q.metadata(q.client()).Partitions, 1_000_000)
	assert.Zero(b, f.fenced.Load(), "live nodes were fenced")
	f.mu.Lock()
	defer f.mu.Unlock()
	b.ReportMetric(quantile(filling, 1), "filling-heartbeat-max-ms")
	b.ReportMetric(quantile(f.latencies, 0.5), "heartbeat-p50-ms")
	b.ReportMetric(quantile(f.latencies, 1), "heartbeat-max-ms")
}

// BenchmarkReportToLeader times the controller's share of a failover: from the
// heartbeat that reports a directory until all three nodes have the update, with
// 10,000 partitions on three members.
func BenchmarkReportToLeader(b *testing.B) {
	var armed atomic.Bool
	seen := make(chan int, 3)
	f := newFleet(onLoopback(b, 3), 3, func(_ int32, u assignment.Update) {
		if armed.Load() && slices.ContainsFunc(u.Brokers, func(b assignment.Broker) bool { return len(b.Dirs) == 2 }) {
			seen <- len(u.Partitions)
		}
	})
	c, report := f.clients[0], f.beats[0]
	report.OfflineDirs = []dirid.ID{dirOf(0, 0)}
	var samples []time.Duration
	for b.Loop() {
		f.placed.Store(0)
		f.fill(1, 10_000)
		time.Sleep(100 * time.Millisecond) // The nodes hear of each other's placements.
		armed.Store(true)
		start := time.Now()
		_, err := c.Heartbeat(b.Context(), report)
		require.NoError(b, err)
		for range 3 {
			require.GreaterOrEqual(b, <-seen, 3333)
		}
		samples = append(samples, time.Since(start))
		armed.Store(false)
		require.NoError(b, c.DeleteTopic(b.Context(), "topic-0"))
		_, err = c.Register(b.Context(), registration(0))
		require.NoError(b, err)
	}
	b.ReportMetric(0, "ns/op") // A round is mostly set-up.
	b.ReportMetric(quantile(samples, 0.5), "median-ms")
}
