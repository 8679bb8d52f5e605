//go:build kafka && linux

package compattest

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/metaprops"
)

// quickRestarts shortens the wait for a stopped broker's session to expire.
var quickRestarts = kafkatest.Options{Settings: map[string]string{
	"broker.session.timeout.ms": "4000", "broker.heartbeat.interval.ms": "1000",
}}

// program is the path of an executable built from this repository.
type program string

func build(t testing.TB, pkg string) program {
	path := filepath.Join(t.TempDir(), filepath.Base(pkg))
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", path, "../../../"+pkg).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program(path)
}

// command keeps the program's state beside it, and out of the user's home.
func (p program) command(t testing.TB, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), string(p), args...)
	cmd.Env = append(cmd.Environ(), "XDG_STATE_HOME="+string(p)+".state")
	return cmd
}

// run checks the exit status, and returns all that the program printed.
func (p program) run(t testing.TB, status int, args ...string) string {
	t.Helper()
	cmd := p.command(t, args...)
	out, err := cmd.CombinedOutput()
	require.Equal(t, status, cmd.ProcessState.ExitCode(), "%v: %v\n%s", args, err, out)
	return string(out)
}

// broker is a real Kafka broker, and the records that it has acknowledged.
type broker struct {
	*kafkatest.Server
	cluster *cluster
	acked   map[string][]string // by partition name
}

func (c *cluster) newBroker(t testing.TB, id int32, dirs ...string) *broker {
	server, err := c.NewBroker(id, dirs...)
	require.NoError(t, err)
	return &broker{Server: server, cluster: c, acked: map[string][]string{}}
}

func tempDirs(t testing.TB, n int) []string {
	root, dirs := t.TempDir(), make([]string, n)
	for i := range dirs {
		dirs[i] = filepath.Join(root, fmt.Sprintf("disk%02d", i))
	}
	return dirs
}

func (b *broker) start(t *testing.T) {
	t.Helper()
	require.NoError(t, b.Start(t.Context()))
}

func (b *broker) stop(t *testing.T) {
	t.Helper()
	require.NoError(t, b.Stop(patiently(t)))
}

func (b *broker) client(t *testing.T, opts ...kgo.Opt) *kgo.Client {
	// A client sends some requests to any broker, and the nodes serve none.
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, b.Addr)
	}
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(b.Addr), kgo.Dialer(dial), kgo.DisableClientMetrics())...)
	require.NoError(t, err)
	return client
}

// fill creates a topic on the broker and produces to each partition.
func (b *broker) fill(t *testing.T, topic string, partitions int) {
	_, err := b.cluster.CreateTopic(patiently(t), topic, slices.Repeat([][]int32{{b.ID}}, partitions), nil)
	require.NoError(t, err)
	for i := range partitions {
		b.acked[fmt.Sprint(topic, "-", i)] = nil
	}
	b.produce(t, 20, 100, b.partitions()...)
}

func (b *broker) partitions() []string { return slices.Sorted(maps.Keys(b.acked)) }

func (b *broker) awaitLeading(t *testing.T, names []string) {
	t.Helper()
	until(t, "the broker serves its partitions", func() bool {
		served := map[string]bool{}
		for _, dir := range b.describeLogDirs(t) {
			for _, topic := range dir.Topics {
				for _, p := range topic.Partitions {
					served[fmt.Sprint(topic.Topic, "-", p.Partition)] = true
				}
			}
		}
		return !slices.ContainsFunc(names, func(name string) bool { return !served[name] || b.cluster.partition(name).Leader != b.ID })
	})
}

func (b *broker) describeLogDirs(t *testing.T) (dirs []kmsg.DescribeLogDirsResponseDir) {
	// The first request after a restart meets the old connection.
	until(t, "the broker describes its directories", func() bool {
		resp, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(patiently(t), b)
		if err == nil {
			dirs = resp.Dirs
		}
		return err == nil
	})
	return dirs
}

func (b *broker) produce(t *testing.T, count, size int, names ...string) {
	t.Helper()
	b.awaitLeading(t, names)
	client := b.client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer client.Close()
	var records []*kgo.Record
	for _, name := range names {
		p := b.cluster.partition(name)
		for range count {
			value := fmt.Sprint(name, " ", len(b.acked[name]), strings.Repeat(".", size))
			b.acked[name] = append(b.acked[name], value)
			records = append(records, &kgo.Record{Topic: p.Topic, Partition: p.Index, Value: []byte(value)})
		}
	}
	require.NoError(t, client.ProduceSync(patiently(t), records...).FirstErr())
}

// readBack consumes partitions from the start, and compares every record.
func (b *broker) readBack(t *testing.T, names ...string) {
	t.Helper()
	b.produce(t, 1, 0, names...) // it marks the end, so a short log fails at once
	offsets := map[string]map[int32]kgo.Offset{}
	for _, name := range names {
		p := b.cluster.partition(name)
		if offsets[p.Topic] == nil {
			offsets[p.Topic] = map[int32]kgo.Offset{}
		}
		offsets[p.Topic][p.Index] = kgo.NewOffset().AtStart()
	}
	client := b.client(t, kgo.ConsumePartitions(offsets))
	defer client.Close()
	ctx, read := patiently(t), map[string]int{}
	for slices.ContainsFunc(names, func(name string) bool { return read[name] < len(b.acked[name]) }) {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for _, r := range fetches.Records() {
			name := fmt.Sprint(r.Topic, "-", r.Partition)
			require.True(t, b.acked[name][read[name]] == string(r.Value), "%s: record %d is %.40q", name, read[name], r.Value)
			read[name]++
		}
	}
}

func idOf(path string) dirid.ID { return metaprops.Load(disk.OS{}, path).Props.DirectoryID }

// holders returns the directories that have a current copy of a partition.
func (b *broker) holders(name string) []string {
	return slices.DeleteFunc(b.Dirs(), func(dir string) bool { return !exists(filepath.Join(dir, name)) })
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// held returns the partitions in a directory.
func (b *broker) held(dir string) []string {
	return slices.DeleteFunc(b.partitions(), func(name string) bool { return !slices.Contains(b.holders(name), dir) })
}

// requireRecorded waits until the controller has each replica where it lies.
func (b *broker) requireRecorded(t *testing.T) {
	t.Helper()
	for _, name := range b.partitions() {
		holders := b.holders(name)
		require.Len(t, holders, 1, name)
		id := idOf(holders[0])
		require.False(t, id.Reserved())
		until(t, name+" is recorded on "+holders[0], func() bool { return slices.Index(b.cluster.partition(name).Dirs, id) == 0 })
	}
}

// requireIntact checks a running broker: every directory is online, every
// replica recorded, and every record there.
func (b *broker) requireIntact(t *testing.T) {
	t.Helper()
	b.readBack(t, b.partitions()...)
	b.requireRecorded(t)
	dirs := b.describeLogDirs(t)
	require.Len(t, dirs, len(b.Dirs()))
	for _, dir := range dirs {
		require.Zero(t, dir.ErrorCode, dir.Dir)
		require.Contains(t, b.cluster.broker(b.ID).Dirs, idOf(dir.Dir))
	}
}
