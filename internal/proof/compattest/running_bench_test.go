//go:build kafka && linux

package compattest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

// BenchmarkInfoBesideKafkasTool times logdirs info and kafka-log-dirs in turn, as whole
// processes that list 500 replicas with their sizes. The target is a ratio of 10.
func BenchmarkInfoBesideKafkasTool(b *testing.B) {
	const replicas = 500
	c, command := newCluster(b, kafkatest.Options{}), build(b, "cmd/logdirs")
	broker := c.newBroker(b, 1, tempDirs(b, 4)...)
	command.run(b, 0, "format", "-c", broker.ConfigPath(), "-t", c.ID)
	require.NoError(b, broker.Start(b.Context()))
	_, err := c.CreateTopic(patiently(b), "orders", slices.Repeat([][]int32{{1}}, replicas), nil)
	require.NoError(b, err)
	listed := func() int {
		return strings.Count(command.run(b, 0, "info", "--bootstrap-server", broker.Addr, "--replicas", "--json"), `"orders"`)
	}
	until(b, "the broker has every replica", func() bool { time.Sleep(time.Second); return listed() == replicas })

	var ours, theirs time.Duration
	for b.Loop() {
		start := time.Now()
		require.Equal(b, replicas, listed())
		ours += time.Since(start)

		start = time.Now()
		out, err := c.Tool(b.Context(), "org.apache.kafka.tools.LogDirsCommand", "--bootstrap-server", broker.Addr, "--describe")
		theirs += time.Since(start)
		require.NoError(b, err)
		require.Equal(b, replicas, strings.Count(out, `"orders-`))
	}
	b.ReportMetric(ours.Seconds()*1000/float64(b.N), "logdirs-ms")
	b.ReportMetric(theirs.Seconds()*1000/float64(b.N), "kafka-ms")
	b.ReportMetric(float64(theirs)/float64(ours), "times-as-fast")
}

// BenchmarkStatusOfKafka times logdirs status as a whole process, on a real controller with
// 102,000 replicas. The brokers are only registrations. The target is 2 s.
func BenchmarkStatusOfKafka(b *testing.B) {
	c := &cluster{Cluster: kafkatest.New(b, kafkatest.Options{Settings: map[string]string{"broker.session.timeout.ms": "3600000"}})}
	client, command := c.connect(b), build(b, "cmd/logdirs")
	for id := range int32(3) {
		epoch, err := client.Register(patiently(b), heartbeat.Registration{
			BrokerID: id, ClusterID: c.ID, Incarnation: dirid.ID{1, byte(id)}, Dirs: []dirid.ID{{2, byte(id)}},
			Listeners: []heartbeat.Listener{{Name: "PLAINTEXT", Host: "127.0.0.1", Port: 1}},
		})
		require.NoError(b, err)
		_, err = client.Heartbeat(patiently(b), heartbeat.Request{BrokerID: id, BrokerEpoch: epoch, MetadataOffset: epoch})
		require.NoError(b, err)
	}
	for topic := range 34 {
		_, err := c.CreateTopic(patiently(b), fmt.Sprint("topic", topic), slices.Repeat([][]int32{{0, 1, 2}}, 1000), nil)
		require.NoError(b, err)
	}
	for b.Loop() {
		require.Equal(b, 3, strings.Count(command.run(b, 0, "status", "--bootstrap-controller", c.Addrs()[0]), " 34000 replicas"))
	}
}
