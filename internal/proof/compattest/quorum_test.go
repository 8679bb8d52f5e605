//go:build kafka && linux

package compattest

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

// advertise gives a node an address, without which Kafka tells clients that its
// partitions have no leader. Whoever connects there is hung up on.
func (n *node) advertise() *node {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(n.t, err)
	n.t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			conn.Close()
		}
	}()
	n.cfg.Listeners = []heartbeat.Listener{{Name: "PLAINTEXT", Host: "127.0.0.1", Port: l.Addr().(*net.TCPAddr).AddrPort().Port()}}
	return n
}

// seen is a partition as a real broker describes it to clients.
func (b *broker) seen(t *testing.T, topic string) (p kmsg.MetadataResponseTopicPartition) {
	req := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	resp, err := req.RequestWith(patiently(t), b)
	require.NoError(t, err)
	if partitions := resp.Topics[0].Partitions; len(partitions) > 0 {
		p = partitions[0]
	}
	return p
}

// requireLeaders asks kafka-topics, once the broker has heard.
func (b *broker) requireLeaders(t *testing.T, leaders map[string]int32) {
	t.Helper()
	for topic, leader := range leaders {
		until(t, fmt.Sprint("the broker has ", leader, " leading ", topic), func() bool { return b.seen(t, topic).Leader == leader })
	}
	out, err := b.cluster.Tool(t.Context(), kafkatest.Topics, "--bootstrap-server", b.Addr, "--describe")
	require.NoError(t, err)
	for topic, leader := range leaders {
		require.Contains(t, out, fmt.Sprintf("Topic: %s\tPartition: 0\tLeader: %d\t", topic, leader))
	}
}

func TestNodesFailOverInAClusterWithARealBroker(t *testing.T) {
	c := newCluster(t, kafkatest.Options{Controllers: 3, Settings: map[string]string{
		"metadata.log.max.snapshot.interval.ms": "5000",
	}})
	kafka := c.newBroker(t, 1)
	require.NoError(t, kafka.Format(t.Context()))
	kafka.start(t)
	a, b := c.newNode(t).advertise().start(), c.newNode(t).advertise().start().place(0)
	first, second := c.newTopic(t, 1, a.place(0), b), c.newTopic(t, 1, a.place(1), b)
	_, err := c.CreateTopic(patiently(t), "mixed", [][]int32{{a.place(0).id, kafka.ID}}, nil)
	require.NoError(t, err)
	_, err = a.WaitLeader(patiently(t), "mixed", 0)
	require.NoError(t, err)
	kafka.requireLeaders(t, map[string]int32{first.name: a.id, second.name: a.id, "mixed": a.id})

	// Each step builds on the one before, so they are no subtests.
	expect := func(leadsFirst, leadsSecond *node) {
		t.Helper()
		first.awaitLeader(leadsFirst)
		second.awaitLeader(leadsSecond)
		first.produce()
		second.produce()
		kafka.requireLeaders(t, map[string]int32{first.name: leadsFirst.id, second.name: leadsSecond.id, "mixed": kafka.ID})
	}
	regain := func(tp *topic, d *drive) {
		t.Helper()
		tp.awaitWhole(d)
		d.awaitRegistered(true)
		require.NoError(t, c.Elect(patiently(t), tp.name, 0, false))
	}

	t.Log("a directory fails")
	untouched := second.state().LeaderEpoch
	a.d[0].fail()
	expect(b, a)
	require.Equal(t, untouched, second.state().LeaderEpoch)
	require.Equal(t, []int32{a.id}, kafka.seen(t, first.name).OfflineReplicas)
	require.Empty(t, kafka.seen(t, second.name).OfflineReplicas)
	kafka.acked["mixed-0"] = nil
	kafka.readBack(t, "mixed-0")

	t.Log("it comes back")
	a.d[0].restore()
	regain(first, a.d[0])
	expect(a, a)
	require.Empty(t, kafka.seen(t, first.name).OfflineReplicas)

	t.Log("a disk fills, and recovers")
	a.d[0].fill()
	a.d[0].await(failure.Full)
	expect(b, a)
	require.True(t, a.d[0].registered())
	a.d[0].makeRoom()
	regain(first, a.d[0])
	expect(a, a)
	require.Equal(t, untouched, second.state().LeaderEpoch)

	t.Log("a directory fails as the active controller dies")
	active, err := c.Active(t.Context())
	require.NoError(t, err)
	untouched = first.state().LeaderEpoch
	active.Kill()
	a.d[1].fail()
	expect(a, b)
	require.Equal(t, untouched, first.state().LeaderEpoch)

	t.Log("a node joins from a snapshot")
	// With a snapshot on disk, Kafka serves no log from offset 0.
	for _, s := range slices.DeleteFunc(slices.Clone(c.Controllers), func(s *kafkatest.Server) bool { return s == active }) {
		until(t, "there is a snapshot", func() bool {
			snapshots, _ := filepath.Glob(filepath.Join(s.Dirs()[0], "*", "*.checkpoint"))
			return slices.ContainsFunc(snapshots, func(path string) bool { return filepath.Base(path) > "00000000000000000001" })
		})
	}
	late := c.newNode(t).advertise()
	late.cfg.AllPartitions = true
	late.start()
	known, _ := late.Partition(second.name, 0)
	require.Equal(t, second.state(), known)
	hit, spared := c.newTopic(t, 1, late.place(0), b), c.newTopic(t, 1, late.place(1), b)
	late.d[0].fail()
	hit.awaitLeader(b)
	hit.produce()
	spared.produce()
	kafka.requireLeaders(t, map[string]int32{hit.name: b.id, spared.name: late.id})
}
