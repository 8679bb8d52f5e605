//go:build kafka && linux

package compattest

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

// BenchmarkErrorToNewLeader times a write that meets EIO in a directory with 100
// leaders, until the node that takes over has all of them open to lead and the
// failing node's metadata says so too. The target is 100 ms at the median.
func BenchmarkErrorToNewLeader(b *testing.B) {
	const partitions = 100
	c := newCluster(b, kafkatest.Options{})
	failing, other := c.newNode(b), c.newNode(b)
	failing.cfg.Logger = quiet
	failing.start().place(0)
	other.start()
	var times []time.Duration
	for b.Loop() {
		b.StopTimer()
		topic := fmt.Sprint("topic", len(times))
		_, err := c.CreateTopic(patiently(b), topic, slices.Repeat([][]int32{{failing.id, other.id}}, partitions), nil)
		require.NoError(b, err)
		var last *logdirs.Replica
		for i := range int32(partitions) {
			last, err = failing.WaitLeader(patiently(b), topic, i)
			require.NoError(b, err)
			until(b, "the follower is open", func() bool { _, err := other.Replica(topic, i); return err == nil })
		}
		ctx := patiently(b)
		b.StartTimer()

		start := time.Now()
		require.Error(b, last.Write(func() error { return syscall.EIO }))
		for i := range int32(partitions) {
			_, err := other.WaitLeader(ctx, topic, i)
			require.NoError(b, err)
			for p, _ := failing.Partition(topic, i); p.Leader != other.id; p, _ = failing.Partition(topic, i) {
				require.NoError(b, ctx.Err())
				time.Sleep(100 * time.Microsecond)
			}
		}
		times = append(times, time.Since(start))

		b.StopTimer()
		require.NoError(b, c.DeleteTopic(ctx, topic))
		failing.d[0].awaitRegistered(false)
		failing.d[0].restore()
		failing.d[0].awaitRegistered(true)
		b.StartTimer()
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms")
}
