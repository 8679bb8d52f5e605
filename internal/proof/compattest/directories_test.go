//go:build kafka && linux

package compattest

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

func TestKafkaAndANodeTakeTurnsOnTheSameDirectories(t *testing.T) {
	c, command := newCluster(t, quickRestarts), build(t, "cmd/logdirs")

	t.Run("formatted by logdirs", func(t *testing.T) {
		b := c.newBroker(t, 1, tempDirs(t, 2)...)
		command.run(t, 0, "format", "-c", b.ConfigPath(), "-t", c.ID)
		id := idOf(b.Dirs()[0])
		_, err := c.Tool(t.Context(), kafkatest.Storage, "info", "-c", b.ConfigPath())
		require.NoError(t, err)
		b.start(t)
		defer b.Kill()
		b.fill(t, "ours", 2)
		b.requireIntact(t)
		require.Equal(t, id, idOf(b.Dirs()[0]))
		b.stop(t)
	})

	t.Run("formatted by Kafka", func(t *testing.T) {
		b := c.newBroker(t, 2, tempDirs(t, 2)...)
		require.NoError(t, b.Format(t.Context()))
		b.start(t)
		b.fill(t, "theirs", 4)
		b.requireRecorded(t)
		cfg, err := logdirs.ReadConfig(b.ConfigPath())
		require.NoError(t, err)
		cfg.Controller, cfg.Logger = c.connect(t), quiet

		// Kafka's lock keeps out a node and the command.
		_, err = logdirs.Open(patiently(t), cfg)
		require.ErrorIs(t, err, disk.ErrLocked)
		require.Contains(t, command.run(t, 1, "move", "--from", b.Dirs()[0], "--to", b.Dirs()[1], b.held(b.Dirs()[0])[0]), "locked")
		b.stop(t)

		// A node leads what Kafka wrote, and makes a replica of its own.
		node, err := logdirs.Open(patiently(t), cfg)
		require.NoError(t, err)
		defer node.Close()
		for i, name := range b.partitions() {
			r, err := node.WaitLeader(patiently(t), "theirs", int32(i))
			require.NoError(t, err)
			require.Equal(t, b.holders(name), []string{r.Dir()})
			require.FileExists(t, filepath.Join(r.Path(), "00000000000000000000.log"))
		}
		_, err = c.CreateTopic(patiently(t), "made", [][]int32{{b.ID}}, nil)
		require.NoError(t, err)
		made, err := node.WaitLeader(patiently(t), "made", 0)
		require.NoError(t, err)
		b.acked["made-0"] = nil

		// The node's lock keeps Kafka out.
		require.Error(t, b.Start(t.Context()))
		require.Contains(t, b.Log(), "Failed to acquire lock on file .lock")

		var private []string
		for _, dir := range b.Dirs() {
			private = append(private, filepath.Join(dir, "logdirs.probe"), filepath.Join(dir, "logdirs.reserve"))
			for _, name := range b.held(dir) {
				private = append(private, filepath.Join(dir, name, layout.HomeFile(idOf(dir))))
			}
		}
		for _, path := range private {
			until(t, path+" exists", func() bool { return exists(path) })
		}
		require.NoError(t, node.Close())

		// Kafka takes all of it back, and minds none of the node's own files.
		b.start(t)
		b.requireIntact(t)
		require.Equal(t, []string{made.Dir()}, b.holders("made-0"))
		for _, path := range private {
			require.FileExists(t, path)
		}
		require.NotContains(t, b.Log(), "logdirs.")
		b.stop(t)
		command.run(t, 0, "verify", "-c", b.ConfigPath())
	})
}
