package logdirs

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/replication"
)

// blankLog is a [Log] without bytes. Its sync takes as long as a fast SSD's.
type blankLog struct{ syncs atomic.Int64 }

func (*blankLog) Recover(bool) (replication.Contents, error) { return replication.Contents{}, nil }
func (*blankLog) Truncate(int64) error                       { return nil }

func (l *blankLog) Sync() error {
	l.syncs.Add(1)
	time.Sleep(100 * time.Microsecond)
	return nil
}

// countingController counts AlterPartition requests.
type countingController struct {
	Controller
	requests atomic.Int64
}

func (c *countingController) AlterPartition(ctx context.Context, req assignment.ISRRequest) (assignment.ISRResponse, error) {
	c.requests.Add(1)
	return c.Controller.AlterPartition(ctx, req)
}

// replicate starts hosts with a disk in memory each. The first leads so many partitions of
// the topic t, and all the others follow.
func replicate(b *testing.B, brokers int32, partitions int, durability replication.Durability) (hosts []*host) {
	c := newRig(b)
	var ids []int32
	for id := range brokers {
		h := c.host(id+1, 1)
		h.drives[d1].SetCapacity(1<<40, 0)
		h.cfg.Controller, h.cfg.Durability = &countingController{Controller: c.Controller}, durability
		h.cfg.Placement, h.cfg.OnEvent, h.cfg.Watermarks.ReserveBytes = nil, nil, space.NoReserve
		h.cfg.ReplicaLagTimeMax = time.Hour
		require.NoError(b, h.open(b.Context()))
		hosts, ids = append(hosts, h), append(ids, id+1)
	}
	_, err := c.CreateTopicOn(b.Context(), "t", slices.Repeat([][]int32{ids}, partitions))
	require.NoError(b, err)
	hosts[0].leadAll(partitions)
	return hosts
}

// attachAll waits for the host's replicas, and attaches log to each.
func (h *host) attachAll(partitions int, log Log) (replicas []*Replica) {
	for i := range int32(partitions) {
		for h.whyNot(i) != nil {
			time.Sleep(time.Millisecond)
		}
		replicas = append(replicas, h.replica(i))
		require.NoError(h.t, replicas[i].Attach(log))
	}
	return replicas
}

func inEachDurability(b *testing.B, run func(b *testing.B, leader *Replica, log *blankLog)) {
	for _, d := range []replication.Durability{replication.Synced, replication.Unsynced} {
		b.Run(d.String(), func(b *testing.B) {
			hosts, log := replicate(b, 3, 1, d), &blankLog{}
			b.ReportAllocs()
			run(b, hosts[0].attachAll(1, log)[0], log)
		})
	}
}

// BenchmarkReplicaAppend appends nothing on a leader of three replicas.
func BenchmarkReplicaAppend(b *testing.B) {
	inEachDurability(b, func(b *testing.B, leader *Replica, log *blankLog) {
		for b.Loop() {
			if _, err := leader.Append(func(replication.Position) (int64, error) { return 1, nil }); err != nil {
				b.Fatal(err)
			}
		}
		if syncs := log.syncs.Load(); syncs > 0 {
			b.ReportMetric(float64(b.N)/float64(syncs), "appends/sync")
		}
	})
}

// BenchmarkReplicaAppendInGroups waits for the sync after every 32 appends. That sync takes no
// time, so this charges the appends for starting it, on their own core.
func BenchmarkReplicaAppendInGroups(b *testing.B) {
	leader := replicate(b, 3, 1, replication.Synced)[0].attachAll(1, &instantLog{})[0]
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	b.ReportAllocs()
	for b.Loop() {
		end, err := leader.Append(func(replication.Position) (int64, error) { return 1, nil })
		if err != nil {
			b.Fatal(err)
		}
		for end.Offset%32 == 0 && leader.Offsets().Held < end.Offset {
			runtime.Gosched()
		}
	}
}

type instantLog struct{ blankLog }

func (*instantLog) Sync() error { return nil }

// BenchmarkReplicaServeFetch has two followers fetch in turn. Each fetch reads nothing, and
// every other one commits a record.
func BenchmarkReplicaServeFetch(b *testing.B) {
	inEachDurability(b, func(b *testing.B, leader *Replica, _ *blankLog) {
		_, err := leader.Append(func(replication.Position) (int64, error) { return 1 << 40, nil })
		require.NoError(b, err)
		for leader.Offsets().Held == 0 {
			time.Sleep(time.Millisecond)
		}
		var n, reads int64
		key := leader.Partition().Key
		for ; b.Loop(); n++ {
			fetch := replication.Fetch{Partition: key, Follower: 2 + int32(n%2), From: replication.Position{Offset: 1 + n/2}}
			if _, err := leader.ServeFetch(fetch, func(int64) error { reads++; return nil }); err != nil {
				b.Fatal(err)
			}
		}
		require.Equal(b, n, reads)
		require.Equal(b, n/2, leader.Offsets().Committed)
	})
}

// BenchmarkRegainISR restarts the follower of 10,000 partitions, and counts the leader's requests
// until every ISR is full again. The follower fetches each partition as soon as it is attached.
func BenchmarkRegainISR(b *testing.B) {
	const partitions = 10_000
	hosts := replicate(b, 2, partitions, replication.Synced)
	leaders, follower := hosts[0].attachAll(partitions, &instantLog{}), hosts[1]
	await := func(isr int) {
		for _, r := range leaders {
			for len(r.Partition().ISR) != isr {
				time.Sleep(time.Millisecond)
			}
		}
	}
	for b.Loop() {
		b.StopTimer()
		follower.stop()
		await(1)
		require.NoError(b, follower.open(b.Context()))
		b.StartTimer()
		for i, leader := range leaders {
			for follower.whyNot(int32(i)) != nil {
				time.Sleep(time.Millisecond)
			}
			r := follower.replica(int32(i))
			require.NoError(b, r.Attach(&instantLog{}))
			fetch, _, err := r.NextFetch()
			require.NoError(b, err)
			_, err = leader.ServeFetch(fetch, nil)
			require.NoError(b, err)
		}
		await(2)
	}
	b.ReportMetric(float64(hosts[0].cfg.Controller.(*countingController).requests.Load())/float64(b.N), "requests/op")
}

// BenchmarkClose times a clean stop with 10,000 replicas in two real directories, each of which
// has a record that is not synced.
func BenchmarkClose(b *testing.B) {
	const replicas = 10_000
	h := &host{t: b, rig: newRig(b)}
	h.cfg = Config{
		ClusterID: testCluster, NodeID: 1, LogDirs: []string{b.TempDir(), b.TempDir()}, Controller: h.rig.Controller,
		Logger: quiet, Durability: replication.Unsynced, Watermarks: space.Watermarks{FullBytes: 1},
	}
	require.NoError(b, FormatOnce(b.Context(), h.cfg))
	require.NoError(b, h.open(b.Context()))
	_, err := h.rig.CreateTopic(b.Context(), "t", replicas, 1)
	require.NoError(b, err)
	for b.Loop() {
		b.StopTimer()
		if h.Err() != nil {
			require.NoError(b, h.open(b.Context()))
		}
		h.leadAll(replicas)
		for i := range int32(replicas) {
			r := h.replica(i)
			require.NoError(b, r.Write(func() error { return os.WriteFile(filepath.Join(r.Path(), "log"), make([]byte, 1024), 0o644) }))
		}
		b.StartTimer()
		require.NoError(b, h.Close())
	}
}
