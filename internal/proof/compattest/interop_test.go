//go:build kafka && linux

package compattest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/internal/proof/processes/ledger"
)

// peer is a broker of either kind, with a replica of orders-0.
type peer struct {
	*broker
	process interface {
		start(*testing.T)
		stop(*testing.T)
		Signal(os.Signal) error
	}
}

func (p peer) segment() string {
	return filepath.Join(p.holders("orders-0")[0], "orders-0", "00000000000000000000.log")
}

func (p peer) records(t *testing.T) string {
	data, err := os.ReadFile(p.segment())
	require.NoError(t, err)
	return string(data)
}

func TestTheExampleAndAJavaBrokerReplicateBothWays(t *testing.T) {
	c := newCluster(t, kafkatest.Options{Settings: map[string]string{
		// A broker that is paused must stay in the ISR. Java finds a disk gone when it writes a checkpoint.
		"broker.session.timeout.ms": "12000", "broker.heartbeat.interval.ms": "500",
		"replica.high.watermark.checkpoint.interval.ms": "200",
	}})
	j, e := c.newBroker(t, 1, tempDirs(t, 2)...), c.newExample(t, 7)
	j.Settings["metadata.log.dir"] = tempDirs(t, 1)[0]
	require.NoError(t, j.Format(t.Context()))
	java, ours := peer{j, j}, peer{e.broker, e}
	java.process.start(t)
	ours.process.start(t)
	_, err := c.CreateTopic(patiently(t), "orders", [][]int32{{java.ID, ours.ID}}, nil)
	require.NoError(t, err)

	written := &ledger.Ledger{Seeds: []string{java.Addr, ours.Addr}, Topic: "orders"}
	ctx, stopWriting := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stopWriting()
	writing.Go(func() {
		assert.NoError(t, written.WriteWithFranzGo(ctx, 1, 10*time.Millisecond, kgo.DisableIdempotentWrite()))
	})
	writing.Go(func() { assert.NoError(t, written.WriteWithKcat(ctx, 1, 100*time.Millisecond)) })
	flows := func(leader peer, inSync int) {
		t.Helper()
		until(t, fmt.Sprintf("broker %d leads an ISR of %d", leader.ID, inSync), func() bool {
			p := c.partition("orders-0")
			return p.Leader == leader.ID && len(p.ISR) == inSync
		})
		for _, client := range []ledger.Client{ledger.FranzGo, ledger.Kcat} {
			before := written.Count(client, 0)
			until(t, fmt.Sprint(client, " has more records acknowledged"), func() bool { return written.Count(client, 0) >= before+20 })
		}
		require.Len(t, c.partition("orders-0").ISR, inSync)
	}

	flows(java, 2)
	for _, roles := range [][2]peer{{java, ours}, {ours, java}} {
		leader, follower := roles[0], roles[1]
		// A fetch that is waiting still carries one record to the paused follower, but not a second.
		require.NoError(t, follower.process.Signal(syscall.SIGSTOP))
		divergent := fmt.Sprint("only on broker ", leader.ID)
		leader.appendUncommitted(t, fmt.Sprint("first from broker ", leader.ID))
		leader.appendUncommitted(t, divergent)

		dir := leader.holders("orders-0")[0]
		require.NoError(t, os.Rename(dir, dir+".gone"))
		until(t, "leadership has passed", func() bool { return c.partition("orders-0").Leader == follower.ID })
		require.NoError(t, follower.process.Signal(syscall.SIGCONT))
		flows(follower, 1)

		leader.process.stop(t)
		require.NoError(t, os.RemoveAll(dir)) // Java may have made it again.
		require.NoError(t, os.Rename(dir+".gone", dir))
		require.True(t, strings.Contains(leader.records(t), divergent), "the tail is there to be cut")
		before, err := os.Stat(leader.segment())
		require.NoError(t, err)
		leader.process.start(t)
		flows(follower, 2)
		require.False(t, strings.Contains(leader.records(t), divergent), "broker %d has kept its divergent tail", leader.ID)
		after, err := os.Stat(leader.segment())
		require.NoError(t, err)
		require.True(t, os.SameFile(before, after), "the segment was truncated, not replaced")
	}

	stopWriting()
	writing.Wait()
	values, err := written.Verify(patiently(t), 0)
	require.NoError(t, err)
	until(t, "both copies have the same bytes", func() bool { return java.records(t) == ours.records(t) })
	dump, err := c.Tool(patiently(t), "org.apache.kafka.tools.DumpLogSegments", "--print-data-log", "--files", ours.segment())
	require.NoError(t, err)
	assert.NotContains(t, dump, "isvalid: false")
	assert.GreaterOrEqual(t, strings.Count(dump, " payload: "), len(values))
	t.Logf("%d records, of which franz-go had %d acknowledged and kcat %d",
		len(values), written.Count(ledger.FranzGo, 0), written.Count(ledger.Kcat, 0))
}

// appendUncommitted has a leader store a record that it cannot commit.
func (p peer) appendUncommitted(t *testing.T, value string) {
	kcat := exec.CommandContext(t.Context(), "kcat", "-P", "-b", p.Addr, "-t", "orders", "-p", "0")
	kcat.Stdin = strings.NewReader(value + "\n")
	require.NoError(t, kcat.Start())
	until(t, "the leader has stored "+value, func() bool { return strings.Contains(p.records(t), value) })
	time.Sleep(200 * time.Millisecond) // The answer to the waiting fetch leaves meanwhile.
	require.NoError(t, kcat.Process.Kill())
	require.EqualError(t, kcat.Wait(), "signal: killed", "it was acknowledged without the follower")
}
