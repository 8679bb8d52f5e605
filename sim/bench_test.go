package sim_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/sim"
)

func start(tb testing.TB, shape sim.Shape, steps ...string) *sim.Cluster {
	tb.Helper()
	c, err := sim.New(shape, sim.System{})
	require.NoError(tb, err)
	tb.Cleanup(c.Close)
	do(tb, c, steps...)
	return c
}

func do(tb testing.TB, c *sim.Cluster, steps ...string) {
	tb.Helper()
	for _, step := range steps {
		_, err := c.Do("%s", step)
		require.NoError(tb, err, step)
	}
}

func BenchmarkSimulate(b *testing.B) {
	c := start(b, sim.Shape{Brokers: 3, Dirs: 3}, "create orders partitions=100 rf=3", "writes 10", "run 10s")
	began := c.Elapsed()
	for b.Loop() {
		do(b, c, "run 100s")
	}
	b.ReportMetric((c.Elapsed()-began).Seconds()/b.Elapsed().Seconds(), "sim-s/s")
}

func BenchmarkSeeds(b *testing.B) {
	for seed := uint64(1); b.Loop(); seed++ {
		require.NoError(b, sim.Generate(seed).Run(sim.System{}).Err)
	}
}

// A rack is a tenth of the brokers, and every disk in it dies.
func BenchmarkRackFails(b *testing.B) {
	for _, partitions := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprintf("partitions=%d", partitions), func(b *testing.B) {
			for b.Loop() {
				rackFails(b, partitions)
			}
		})
	}
}

func rackFails(b *testing.B, partitions int) {
	const brokers, dirs, rack, perTopic = 100, 4, 10, 1000
	c := start(b, sim.Shape{Brokers: brokers, Dirs: dirs}, "writes 100")
	for topic := range partitions / perTopic {
		do(b, c, fmt.Sprintf("create t%d partitions=%d rf=3", topic, perTopic), "run 20ms")
	}
	for broker := 1; broker <= rack; broker++ {
		for dir := range dirs {
			do(b, c, fmt.Sprintf("fail b%d/d%d", broker, dir))
		}
	}
	do(b, c, "run 5s")
	for i := range partitions {
		p, ok := c.Partition(fmt.Sprintf("t%d", i/perTopic), int32(i%perTopic))
		survives := false
		for _, id := range p.Replicas {
			survives = survives || id > rack
		}
		if !ok || survives && p.Leader <= rack || !survives && p.Leader != assignment.NoLeader {
			b.Fatalf("%s, on %v, is led by %d", p.Name(), p.Replicas, p.Leader)
		}
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "live-MiB")
	b.ReportMetric(float64(memory.Sys)/(1<<20), "peak-MiB")
	runtime.KeepAlive(c)
}
