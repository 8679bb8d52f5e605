//go:build faults && linux

package engines

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
	"github.com/logdirs/logdirs/replication"
)

var (
	soakTime = flag.Duration("soak", time.Minute, "how long BenchmarkSoak runs")
	hogs     = flag.Int("hogs", 4*runtime.NumCPU(), "how many goroutines of BenchmarkSoak only burn CPU")
)

// BenchmarkSoak has producers write as fast as they can to brokers on healthy spinning disks, with
// too little CPU. It fails if a partition is ever without a leader or below its minimum ISR, or a
// record is lost, and reports how often a disk handed over.
func BenchmarkSoak(b *testing.B) {
	// All lies in memory, so that the machine's own disk adds nothing to the delays.
	b.Setenv("TMPDIR", faulttest.Tmpfs(b, 8<<30, 0).Dir)
	var disks []faulttest.FUSEMount
	var dirs [3][]string
	for i := range dirs {
		disks = append(disks, faulttest.FUSE(b))
		disks[i].Delay(faulttest.Sync, seek())
		dirs[i] = []string{disks[i].Dir}
	}
	c := newCluster(b, PerDisk, 30*time.Second, dirs) // As Kafka's request.timeout.ms.
	var producers []*producer
	for i := range int32(6) {
		producers = append(producers, c.create(fmt.Sprint("t", i), 0, i%3+1, (i+1)%3+1, (i+2)%3+1))
	}
	c.progressBy(1, producers)

	ctx, cancel := context.WithTimeout(b.Context(), *soakTime)
	defer cancel()
	var running sync.WaitGroup
	for range *hogs {
		running.Go(func() {
			for ctx.Err() == nil { //nolint:revive // it is here to spin
			}
		})
	}
	running.Go(func() { c.watchWritable(ctx) })
	var latest time.Duration
	for ctx.Err() == nil {
		for _, d := range disks {
			d.Delay(faulttest.Sync, seek())
		}
		due := time.Now().Add(time.Second / 4)
		time.Sleep(time.Until(due))
		latest = max(latest, time.Since(due))
	}
	running.Wait()
	for _, d := range disks {
		d.Heal() // A disk that was left in a long queue would never take its replicas back.
	}
	for _, p := range producers {
		b.Logf("%s took %d records", p.Topic, p.count())
	}

	c.progressBy(1, producers)
	var records, handOvers float64
	var longestWait time.Duration
	for _, p := range producers {
		p.stop()
		records, longestWait = records+float64(p.count()), max(longestWait, p.longestWait)
	}
	for id := range 3 {
		dir := c.brokers[id+1].Load().Status().Dirs[0]
		assert.Equal(b, failure.Online, dir.State, dir.Err)
		handOvers += float64(dir.HandOvers)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(handOvers, "hand-overs")
	b.ReportMetric(records, "records")
	b.ReportMetric(longestWait.Seconds(), "s-longest-wait")
	b.ReportMetric(latest.Seconds(), "s-latest-wake")
	for _, p := range producers {
		c.requireKept(p)
	}
}

// seek returns how long a spinning disk takes to sync for the next while: a few turns of the
// platter, and now and then a long queue.
func seek() time.Duration {
	if rand.N(50) == 0 {
		return 100*time.Millisecond + rand.N(700*time.Millisecond)
	}
	return 8*time.Millisecond + rand.N(32*time.Millisecond)
}

// watchWritable fails the benchmark for each change of the metadata that leaves a partition unwritable.
func (c *cluster) watchWritable(ctx context.Context) {
	var view assignment.View
	err := c.controller.Watch(ctx, assignment.Scope{All: true}, func(u assignment.Update) {
		view.Apply(u)
		assert.NotEmpty(c, view.Partitions())
		for _, p := range view.Partitions() {
			assert.True(c, p.Leader != assignment.NoLeader && replication.Writable(&p), "%s: %+v", time.Now().Format(time.TimeOnly), p)
		}
	})
	assert.Error(c, ctx.Err(), "the watch ended early: %v", err)
}
