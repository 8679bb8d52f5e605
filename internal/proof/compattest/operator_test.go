//go:build kafka && linux

package compattest

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/internal/proof/runbook"
)

var wholeRunbook = flag.Bool("whole-runbook", false, "also run the procedures that take many restarts of Kafka")

// scripts has the class behind each of Kafka's scripts that the runbook names.
var scripts = map[string]string{
	"kafka-configs":         "org.apache.kafka.tools.ConfigCommand",
	"kafka-leader-election": "org.apache.kafka.tools.LeaderElectionCommand",
	"kafka-metadata-quorum": "org.apache.kafka.tools.MetadataQuorumCommand",
	"kafka-storage":         kafkatest.Storage,
}

func needsRunbooksKafka(t *testing.T) {
	if !kafkatest.AtLeast(4, 4) {
		t.Skip("it needs cordons, and the kafka-configs class of 4.4") //nolint:forbidigo // Only KAFKA_VERSION selects an older one.
	}
}

// operator types in the runbook's commands.
type operator struct {
	kafka   *kafkatest.Cluster
	logdirs program
}

// do demands success, and returns what the command printed.
func (o operator) do(t *testing.T, words []string, more ...string) string {
	t.Helper()
	args := slices.Concat(words[1:], more)
	if words[0] == "logdirs" {
		return o.logdirs.run(t, 0, args...)
	}
	require.Contains(t, scripts, words[0])
	out, err := o.kafka.Tool(patiently(t), scripts[words[0]], args...)
	require.NoError(t, err)
	return out
}

// book returns the runbook as it reads for this broker, which has the ID 1.
func (b *broker) book(t *testing.T, examples ...string) runbook.Book {
	controllers := b.cluster.Addrs()
	return runbook.Read(t, "../../..", append(examples, "localhost:9092", b.Addr, "HOST:PORT", b.Addr,
		"localhost:9093", controllers[len(controllers)-1], "server.properties", b.ConfigPath(), "CLUSTER_ID", b.cluster.ID)...)
}

// step runs a part of a test on which the later ones build.
func step(t *testing.T, name string, run func(t *testing.T)) {
	t.Helper()
	require.True(t, t.Run(name, run), "each step builds on the one before")
}

func unusedAddr(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, l.Close())
	return l.Addr().String()
}

// share creates a topic that the broker leads and another follows, and produces to each partition.
func (b *broker) share(t *testing.T, topic string, partitions int, follower int32) {
	_, err := b.cluster.CreateTopic(patiently(t), topic, slices.Repeat([][]int32{{b.ID, follower}}, partitions), nil)
	require.NoError(t, err)
	for i := range partitions {
		b.acked[fmt.Sprint(topic, "-", i)] = nil
	}
	b.produce(t, 20, 100, b.partitions()...)
}

// forget drops the records of the partitions that have their only copy in a directory.
func (b *broker) forget(dir string) {
	for _, name := range b.held(dir) {
		if len(b.cluster.partition(name).Replicas) == 1 {
			b.acked[name] = nil
		}
	}
}

// takeBack has a broker that has started again lead its partitions, and checks every record.
// The election fails until a replica is in sync, and the controller knows its directory.
func (b *broker) takeBack(t *testing.T) {
	t.Helper()
	until(t, "the broker holds its replicas", func() bool {
		return !slices.ContainsFunc(b.partitions(), func(name string) bool { return len(b.holders(name)) == 0 })
	})
	b.requireRecorded(t)
	for _, name := range b.partitions() {
		p := b.cluster.partition(name)
		if p.Leader == assignment.NoLeader {
			t.Log("no leader before the election:", describe(p))
		}
		until(t, name+" has its preferred leader", func() bool {
			err := b.cluster.Elect(patiently(t), p.Topic, p.Index, false)
			return err == nil || errors.Is(err, errcode.ElectionNotNeeded)
		})
	}
	b.requireIntact(t)
}
