//go:build kafka

package kraft_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/kraft"
)

// BenchmarkReportToNewLeader times a heartbeat that reports a directory with 100
// leaders, until the reader's metadata shows the last of them moved. It also
// reports how long after the heartbeat's reply that is. The target is 100 ms.
func BenchmarkReportToNewLeader(b *testing.B) {
	c := startKafka(b, kafkatest.Options{})
	client := connect(b, kraft.Config{ClusterID: c.ID, Controllers: c.Addrs()})
	v := watch(b, client, assignment.Scope{Broker: 1})
	failing, _ := newBroker(b, client, c.ID, 1).join(b), newBroker(b, client, c.ID, 2).join(b)
	var totals, lags []time.Duration
	for b.Loop() {
		b.StopTimer()
		failing.Dirs[0] = newID(b)
		failing.join(b)
		keys := createTopic(b, c, fmt.Sprint("topic", len(totals)), nil, slices.Repeat([][]int32{{1, 2}}, 100)...)
		var assignments []assignment.Assignment
		for _, key := range keys {
			assignments = append(assignments, assignment.Assignment{Key: key, Dir: failing.Dirs[0]})
		}
		failing.assign(b, assignments...)
		b.StartTimer()

		start := time.Now()
		failing.beat(b, heartbeat.Request{OfflineDirs: failing.Dirs[:1]})
		replied := time.Now()
		v.await(b, "new leaders", func() bool {
			return !slices.ContainsFunc(keys, func(key assignment.Key) bool { return v.partitions[key].Leader != 2 })
		})
		totals, lags = append(totals, time.Since(start)), append(lags, time.Since(replied))
	}
	slices.Sort(totals)
	slices.Sort(lags)
	b.ReportMetric(totals[len(totals)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(lags[len(lags)/2].Seconds()*1000, "median-lag-ms")
	b.ReportMetric(lags[len(lags)-1].Seconds()*1000, "max-lag-ms")
}
