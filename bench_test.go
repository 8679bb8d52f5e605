package logdirs

import (
	"context"
	"fmt"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/space"
)

// load starts a node with eight disks in memory, which leads so many partitions
// of the topic t.
func load(b *testing.B, replicas int) *host {
	c := newRig(b)
	h := c.host(1, 8)
	for _, d := range h.drives {
		d.SetCapacity(1<<40, 0)
	}
	h.cfg.Controller, h.cfg.Placement, h.cfg.Watermarks.ReserveBytes = c.Controller, nil, space.NoReserve
	h.cfg.OnEvent = nil
	require.NoError(b, h.open(b.Context()))
	_, err := c.CreateTopic(b.Context(), "t", replicas, 1)
	require.NoError(b, err)
	h.leadAll(replicas)
	return h
}

func (h *host) leadAll(replicas int) {
	for i := range int32(replicas) {
		if _, err := h.WaitLeader(h.t.Context(), "t", i); err != nil {
			h.t.Fatal(err)
		}
	}
}

func BenchmarkReplicaWrite(b *testing.B) {
	r := load(b, 1).replica(0)
	b.ReportAllocs()
	for b.Loop() {
		if err := r.Write(func() error { return nil }); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkReplicaLookup(b *testing.B) {
	const replicas = 10_000
	h := load(b, replicas)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for i := int32(0); pb.Next(); i++ {
			if _, err := h.Replica("t", i%replicas); err != nil {
				b.Error(err)
				return
			}
		}
	})
}

func atEachSize(b *testing.B, run func(b *testing.B, h *host, replicas int)) {
	for _, replicas := range []int{10_000, 100_000} {
		b.Run(fmt.Sprintf("replicas=%d", replicas), func(b *testing.B) { run(b, load(b, replicas), replicas) })
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkStart times a restart, from Open until the node leads every replica,
// and reports the heap that it holds then.
func BenchmarkStart(b *testing.B) {
	atEachSize(b, func(b *testing.B, h *host, replicas int) {
		var heap float64
		for b.Loop() {
			b.StopTimer()
			h.stop()
			before := liveHeap()
			b.StartTimer()
			require.NoError(b, h.open(b.Context()))
			h.leadAll(replicas)
			b.StopTimer()
			heap = liveHeap() - before
			b.StartTimer()
		}
		b.ReportMetric(heap/float64(replicas), "B/replica")
	})
}

// BenchmarkLoseDirectory times the failure of one directory in eight, from the
// failed write until the node's metadata shows that leadership has left.
func BenchmarkLoseDirectory(b *testing.B) {
	atEachSize(b, func(b *testing.B, h *host, replicas int) {
		for b.Loop() {
			r := h.replica(0)
			require.Error(b, r.Write(func() error { return syscall.EIO }))
			for leads := true; leads; {
				h.Node.mu.RLock()
				p, _ := h.core.View().Lookup("t", 0)
				changed := h.changed
				h.Node.mu.RUnlock()
				if leads = p.Leader == 1; leads {
					<-changed
				}
			}
			b.StopTimer()
			require.NoError(b, h.RestoreDir(b.Context(), r.Dir()))
			h.leadAll(replicas)
			require.NoError(b, h.UncordonDir(d1)) // it returns when the node is idle
			b.StartTimer()
		}
	})
}

// BenchmarkDrain times the library's share of moving a directory's replicas,
// which are empty.
func BenchmarkDrain(b *testing.B) {
	for _, replicas := range []int{1000, 10_000} {
		b.Run(fmt.Sprintf("replicas=%d", replicas), func(b *testing.B) {
			h, moved := load(b, replicas), 0
			for b.Loop() {
				dir := h.replica(0).Dir()
				moved += h.dir(dir).Replicas
				require.NoError(b, h.DrainDir(b.Context(), dir, func(context.Context, *Replica, *Replica) error { return nil }))
				require.NoError(b, h.UncordonDir(dir))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(moved), "ns/move")
		})
	}
}
