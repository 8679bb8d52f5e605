package quorum

import (
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/memdisk"
)

const failoverPartitions = 10_000

// BenchmarkErrorToLeader times a whole failover, with 10,000 partitions on three
// nodes and three members. It runs from a write that returns EIO until every node
// knows each new leader, and the surviving hosts have had their events.
//
// The members use real files and sockets. The nodes' disks are in memory, since a
// failover does not touch them and 30,000 folders take minutes to sync.
//
// With "spread", each node has three disks and leads a third of the partitions.
// With "one-disk", the failing disk holds and leads them all.
func BenchmarkErrorToLeader(b *testing.B) {
	b.Run("spread", func(b *testing.B) { timeFailovers(b, 3, [][]int32{{0, 1, 2}, {1, 2, 0}, {2, 0, 1}}) })
	b.Run("one-disk", func(b *testing.B) { timeFailovers(b, 1, [][]int32{{0, 1, 2}}) })
}

// hosts is three nodes, each with its own client.
type hosts struct {
	*testQuorum
	admin *Client
	nodes []*logdirs.Node
	// awaited counts down the events that name a successor to node 0.
	awaited atomic.Int64
	told    chan struct{}
}

func timeFailovers(b *testing.B, disks int, orders [][]int32) {
	h := &hosts{testQuorum: &testQuorum{TB: b}, told: make(chan struct{}, 1)}
	for range 3 {
		i := h.prepare()
		h.configs[i].PreferredElectionInterval = 500 * time.Millisecond // to start each round alike
	}
	h.found()
	h.admin = h.client()
	for id := range int32(3) {
		h.open(id, disks)
	}
	_, err := h.admin.CreateTopicOn(b.Context(), "orders", slices.Repeat(orders, failoverPartitions)[:failoverPartitions])
	require.NoError(b, err)

	var samples []time.Duration
	var led []int32
	for b.Loop() {
		h.recover()
		failing, err := h.nodes[0].Replica("orders", 0)
		require.NoError(b, err)
		dir, _ := failing.Partition().Dir(0)
		led = led[:0]
		for _, p := range h.nodes[0].Partitions() {
			if p.Leader == 0 && p.Dirs[0] == dir {
				led = append(led, p.Index)
			}
		}
		h.awaited.Store(2 * int64(len(led)))
		time.Sleep(200 * time.Millisecond) // for the collector to finish with the set-up

		start := time.Now()
		require.Error(b, failing.Write(func() error { return syscall.EIO }))
		<-h.told
		for !h.moved(0, led[len(led)-1]) { // Node 0's host has lost the replica, and gets no event.
			time.Sleep(50 * time.Microsecond)
		}
		samples = append(samples, time.Since(start))

		for id := range h.nodes {
			require.False(b, slices.ContainsFunc(led, func(index int32) bool { return !h.moved(id, index) }))
		}
		require.NoError(b, h.nodes[0].RestoreDir(b.Context(), failing.Dir()))
	}
	b.ReportMetric(0, "ns/op") // A round is mostly set-up.
	b.ReportMetric(float64(len(led)), "leaders")
	b.ReportMetric(quantile(samples, 0.5), "median-ms")
	b.ReportMetric(quantile(samples, 1), "max-ms")
}

func (h *hosts) open(id int32, disks int) {
	fs := memdisk.New()
	cfg := logdirs.Config{ClusterID: "test", NodeID: id, Controller: h.client(), FS: fs, Logger: quiet}
	for n := range disks {
		cfg.LogDirs = append(cfg.LogDirs, "/disk"+strconv.Itoa(n))
		fs.Mount(cfg.LogDirs[n], memdisk.NewDisk())
	}
	cfg.OnEvent = func(e logdirs.Event) {
		role := e.Kind == logdirs.Leader || e.Kind == logdirs.Follower
		if p := &e.Partition; role && id != 0 && p.Replicas[0] == 0 && p.Leader > 0 && h.awaited.Add(-1) == 0 {
			h.told <- struct{}{}
		}
	}
	require.NoError(h, logdirs.FormatOnce(h.Context(), cfg))
	node, err := logdirs.Open(h.Context(), cfg)
	require.NoError(h, err)
	h.Cleanup(func() { _ = node.Close() })
	h.nodes = append(h.nodes, node)
}

func (h *hosts) moved(node int, index int32) bool {
	p, _ := h.nodes[node].Partition("orders", index)
	return p.Leader > 0
}

// recover plays the leaders, until every replica is open and in sync, and the
// first one leads.
func (h *hosts) recover() {
	for settled := false; !settled; time.Sleep(100 * time.Millisecond) {
		settled = true
		for id, node := range h.nodes {
			status := node.Status()
			req := assignment.ISRRequest{BrokerID: int32(id), BrokerEpoch: status.Epoch}
			settled = settled && len(status.Replicas) == failoverPartitions && status.QueuedAssignments == 0
			for _, r := range status.Replicas {
				p := r.Partition
				settled = settled && r.Err == nil && len(p.ISR) == 3 && p.Leader == p.Replicas[0]
				if p.Leader == req.BrokerID && len(p.ISR) < 3 {
					req.Changes = append(req.Changes, assignment.ISRChange{Key: p.Key, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ISR: p.Replicas})
				}
			}
			if req.Changes != nil {
				_, err := h.admin.AlterPartition(h.Context(), req)
				require.NoError(h, err)
			}
		}
	}
}
