//go:build kafka && linux

package compattest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

func TestTheJoinExampleRunsOnABrokersSettings(t *testing.T) {
	c := newCluster(t, kafkatest.Options{})
	b := c.newBroker(t, 7, tempDirs(t, 2)...)
	build(t, "cmd/logdirs").run(t, 0, "format", "-c", b.ConfigPath(), "-t", c.ID)
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	require.NoError(t, err)
	defer out.Close()
	join := build(t, "examples/join").command(t, b.ConfigPath())
	join.Stdout, join.Stderr = out, t.Output()
	require.NoError(t, join.Start())
	prints := func(line string) {
		t.Helper()
		until(t, "it prints "+line, func() bool {
			text, _ := os.ReadFile(out.Name())
			return strings.Contains(string(text), line+"\n")
		})
	}
	prints("node 7 has joined cluster " + c.ID)

	_, err = c.CreateTopic(patiently(t), "orders", [][]int32{{7}, {7}}, nil)
	require.NoError(t, err)
	for i := range 2 {
		prints(fmt.Sprintf("orders-%d: leader, ISR [7]", i))
	}
	dir := b.holders("orders-0")[0]
	require.NoError(t, os.Rename(dir, dir+".gone"))
	prints(dir + ": failed")
	until(t, "Kafka has taken the lead away", func() bool { return c.partition("orders-0").Leader == assignment.NoLeader })
	require.EqualValues(t, 7, c.partition("orders-1").Leader)
	endpoint := c.broker(7).Listeners[0]
	require.Equal(t, b.Addr, fmt.Sprint(endpoint.Host, ":", endpoint.Port))

	require.NoError(t, join.Process.Signal(os.Interrupt))
	require.NoError(t, join.Wait())
	prints("stopped")
}
