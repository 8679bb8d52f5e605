//go:build kafka && unix

package kraft_test

import (
	"context"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/kraft"
)

func TestQuorumOfThree(t *testing.T) {
	c := startKafka(t, kafkatest.Options{Controllers: 3, Settings: map[string]string{
		"metadata.log.max.record.bytes.between.snapshots": "100000",
	}})
	cfg := kraft.Config{ClusterID: c.ID, Controllers: c.Addrs()}
	client := connect(t, cfg)
	early := watch(t, client, assignment.Scope{All: true})
	b, _ := newBroker(t, client, c.ID, 1).join(t), newBroker(t, client, c.ID, 2).join(t)
	require.NoError(t, c.SetDefault(t.Context(), "", minISR, new("2")))
	settings := map[string]string{"retention.ms": "5"}
	keys := createTopic(t, c, "orders", settings, slices.Repeat([][]int32{{1, 2}}, assignment.MaxBatch)...)
	var assignments []assignment.Assignment
	for i, key := range keys {
		assignments = append(assignments, assignment.Assignment{Key: key, Dir: b.Dirs[i%2]})
	}
	b.assign(t, assignments...)
	active := func() *kafkatest.Server {
		s, err := c.Active(t.Context())
		require.NoError(t, err)
		return s
	}
	// report retries as a node does.
	report := func(req heartbeat.Request) {
		require.Eventually(t, func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := client.Heartbeat(ctx, b.request(req))
			return err == nil
		}, patience, 20*time.Millisecond)
	}

	t.Run("a standby names the active controller", func(t *testing.T) {
		leader := active().Addr
		standbys := slices.DeleteFunc(c.Addrs(), func(addr string) bool { return addr == leader })
		newBroker(t, connect(t, kraft.Config{ClusterID: c.ID, Controllers: standbys[:1]}), c.ID, 3).join(t)
	})

	t.Run("the active controller hangs", func(t *testing.T) {
		hung := active()
		require.NoError(t, hung.Signal(syscall.SIGSTOP))
		report(heartbeat.Request{OfflineDirs: b.Dirs[:1]})
		require.EqualValues(t, 2, early.partition(t, keys[0], 2).Leader)
		require.NoError(t, hung.Signal(syscall.SIGCONT))
	})

	t.Run("the active controller dies", func(t *testing.T) {
		active().Kill()
		report(heartbeat.Request{WantFence: true})
		early.broker(t, 1, func(b assignment.Broker) bool { return b.Fenced })
		require.EqualValues(t, 2, early.partition(t, keys[1], 2).Leader)
	})

	t.Run("a late reader starts from a snapshot", func(t *testing.T) {
		// With a snapshot on disk, Kafka serves no log from offset 0.
		require.Eventually(t, func() bool {
			snapshots, err := filepath.Glob(filepath.Join(active().Dirs()[0], "*", "*.checkpoint"))
			return err == nil && slices.ContainsFunc(snapshots, func(path string) bool {
				return filepath.Base(path) > "00000000000000000001"
			})
		}, patience, 20*time.Millisecond)
		late := watch(t, connect(t, cfg), assignment.Scope{All: true})
		late.change(func() {
			early.change(func() {
				require.Len(t, late.partitions, len(keys))
				require.Equal(t, early.partitions, late.partitions)
				require.Equal(t, early.topics, late.topics)
				require.Equal(t, settings, late.topics[keys[0].TopicID].Settings)
				require.EqualValues(t, 2, late.partitions[keys[0]].MinISR)
				require.Equal(t, early.brokers, late.brokers)
			})
		})
	})
}
