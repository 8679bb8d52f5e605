//go:build kafka && linux

package compattest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

// The only voter of a dynamic quorum gives up the disk that holds its metadata log.
func TestDrainMovesACombinedNodesMetadataLog(t *testing.T) {
	c, command, dirs := kafkatest.New(t, kafkatest.Options{}), build(t, "cmd/logdirs"), tempDirs(t, 2)
	node := c.Controllers[0]
	node.Kill()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, l.Close())
	s := node.Settings
	delete(s, "controller.quorum.voters")
	s["controller.quorum.bootstrap.servers"] = node.Addr
	s["process.roles"], s["log.dirs"] = "broker,controller", strings.Join(dirs, ",")
	s["listeners"] += ",PLAINTEXT://" + l.Addr().String()
	s["advertised.listeners"] = s["listeners"]
	require.NoError(t, node.Format(t.Context(), "--standalone"))
	command.run(t, 0, "format", "-c", node.ConfigPath(), "-t", c.ID, "-g", "--standalone")
	require.NoError(t, node.Start(t.Context()))

	const partitions = 4
	replicas := make([][]int32, partitions)
	for i := range replicas {
		replicas[i] = []int32{node.ID}
	}
	_, err = c.CreateTopic(patiently(t), "orders", replicas, nil)
	require.NoError(t, err)
	produce := func(wantOffset int64) {
		client, err := kgo.NewClient(kgo.SeedBrokers(l.Addr().String()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		require.NoError(t, err)
		defer client.Close()
		for i := range int32(partitions) {
			record, err := client.ProduceSync(patiently(t), &kgo.Record{Topic: "orders", Partition: i, Value: fmt.Append(nil, i)}).First()
			require.NoError(t, err)
			require.Equal(t, wantOffset, record.Offset)
		}
	}
	produce(0)
	require.NoError(t, node.Stop(t.Context()))

	drain := []string{"drain", "-c", node.ConfigPath(), "--min-free", "0", dirs[0]}
	require.Contains(t, command.run(t, 1, drain...), "set metadata.log.dir")
	voter := idOf(dirs[0])
	s["metadata.log.dir"] = filepath.Join(t.TempDir(), "metadata")
	require.NoError(t, node.WriteConfig())
	require.Contains(t, command.run(t, 0, drain...), "moved the metadata log")
	require.Equal(t, voter, idOf(s["metadata.log.dir"]))

	require.NoError(t, os.RemoveAll(dirs[0]))
	s["log.dirs"] = dirs[1]
	require.NoError(t, node.WriteConfig())
	command.run(t, 0, "verify", "-c", node.ConfigPath())
	require.NoError(t, node.Start(t.Context()))
	for i := range int32(partitions) {
		// The election fails until the node has reported where a moved replica is.
		until(t, "the partition has a leader", func() bool {
			err := c.Elect(patiently(t), "orders", i, false)
			return err == nil || errors.Is(err, errcode.ElectionNotNeeded)
		})
	}
	produce(1)
}
