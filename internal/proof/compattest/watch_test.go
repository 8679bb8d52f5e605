//go:build kafka && linux

package compattest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

func TestWatchGetsLeadershipOffAFrozenDisk(t *testing.T) {
	logdirs := build(t, "cmd/logdirs")
	c, mount := newCluster(t, quickRestarts), faulttest.Ext4(t, 256<<20)
	dir := filepath.Join(mount.Dir, "kafka")
	frozen, other := c.newBroker(t, 1, dir), c.newBroker(t, 2, tempDirs(t, 1)...)
	frozen.Settings["metadata.log.dir"] = t.TempDir()
	for _, b := range []*broker{frozen, other} {
		require.NoError(t, b.WriteConfig())
		logdirs.run(t, 0, "format", "-c", b.ConfigPath(), "-t", c.ID)
		b.start(t)
	}
	defer frozen.Kill()
	defer mount.Thaw() // A frozen disk keeps a process from ending.
	_, err := c.CreateTopic(patiently(t), "orders", [][]int32{{1, 2}}, nil)
	require.NoError(t, err)
	until(t, "broker 1 leads", func() bool { p := c.partition("orders-0"); return p.Leader == 1 && len(p.ISR) == 2 })

	watch := logdirs.command(t, "watch", "-c", frozen.ConfigPath(), "--stall-timeout", "6s", "--", "sh", "-c", `kill "$0"`, fmt.Sprint(frozen.PID()))
	watch.Stdout, watch.Stderr = t.Output(), t.Output()
	require.NoError(t, watch.Start())
	defer func() {
		mount.Thaw()
		require.NoError(t, watch.Process.Signal(syscall.SIGTERM))
		require.NoError(t, watch.Wait())
	}()
	until(t, "watch has probed", func() bool { _, err := os.Stat(filepath.Join(dir, "logdirs.probe")); return err == nil })

	client, err := kgo.NewClient(kgo.SeedBrokers(frozen.Addr, other.Addr), kgo.DefaultProduceTopic("orders"), kgo.DisableClientMetrics(),
		kgo.ProduceRequestTimeout(time.Second), kgo.RequestTimeoutOverhead(2*time.Second), kgo.MetadataMinAge(100*time.Millisecond))
	require.NoError(t, err)
	defer client.Close()
	produce := func(count int) {
		for range count {
			value := fmt.Sprint("record ", len(other.acked["orders-0"]), strings.Repeat(".", 100))
			// The client would wait past any context for a record that it has sent.
			result := make(chan error, 1)
			client.Produce(t.Context(), kgo.StringRecord(value), func(_ *kgo.Record, err error) { result <- err })
			until(t, "a record is acknowledged", func() bool { return len(result) > 0 })
			require.NoError(t, <-result)
			other.acked["orders-0"] = append(other.acked["orders-0"], value)
		}
	}
	produce(100)
	require.EqualValues(t, 1, c.partition("orders-0").Leader)

	mount.Freeze()
	began := time.Now()
	produce(100)
	t.Logf("writes went on %s after the freeze", time.Since(began).Round(100*time.Millisecond))
	until(t, "broker 2 leads", func() bool { return c.partition("orders-0").Leader == 2 })
	other.readBack(t, "orders-0")
}
