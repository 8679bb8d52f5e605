//go:build kafka && linux

package compattest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"
)

// forbidRename marks a folder append-only until allow is called. A move then
// copies it but cannot take it away, and so stops with both copies in place. That
// state lasts too briefly to kill a process in it.
func forbidRename(t *testing.T, folder string) (allow func()) {
	const appendOnly = 0x20 // FS_APPEND_FL
	f, err := os.Open(folder)
	require.NoError(t, err)
	t.Cleanup(func() { f.Close() })
	setFlags := func(flags int) error { return unix.IoctlSetPointerInt(int(f.Fd()), unix.FS_IOC_SETFLAGS, flags) }
	require.NoError(t, setFlags(appendOnly), "only root can mark a folder append-only")
	return func() { require.NoError(t, setFlags(0)) }
}

func deviceOf(t *testing.T, path string) uint64 {
	var stat unix.Stat_t
	require.NoError(t, unix.Stat(path, &stat))
	return stat.Dev
}

func TestKafkaServesEveryRecordAfterOfflineMoves(t *testing.T) {
	c, command := newCluster(t, quickRestarts), build(t, "cmd/logdirs")
	far, err := os.MkdirTemp("/dev/shm", "compattest")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(far) })
	dirs := append(tempDirs(t, 2), far)
	require.NotEqual(t, deviceOf(t, filepath.Dir(dirs[0])), deviceOf(t, far), "the test needs two filesystems")
	b := c.newBroker(t, 1, dirs...)
	b.Settings["log.segment.delete.delay.ms"] = "100"
	b.Settings["log.initial.task.delay.ms"] = "0"
	b.Settings["log.segment.bytes"] = "4194304"
	require.NoError(t, b.Format(t.Context()))
	b.start(t)
	b.fill(t, "orders", 12)
	b.requireRecorded(t)

	step := func(name string, whileStopped func(t *testing.T)) {
		passed := t.Run(name, func(t *testing.T) {
			b.stop(t)
			whileStopped(t)
			command.run(t, 0, "verify", "-c", b.ConfigPath())
			b.start(t)
			b.requireIntact(t)
		})
		require.True(t, passed, "each step builds on the one before")
	}

	// Only a checkpoint knows where this log starts, so readBack fails if a move
	// leaves the entry behind.
	trimmed := b.held(dirs[0])[0]
	b.deleteRecords(t, trimmed, 5)
	step("move", func(t *testing.T) {
		renamed := b.held(dirs[0])[1]
		command.run(t, 0, "move", "--from", dirs[0], "--to", dirs[1], renamed)
		command.run(t, 0, "move", "--from", dirs[0], "--to", far, trimmed)
		require.Equal(t, dirs[1:2], b.holders(renamed))
		require.Equal(t, dirs[2:], b.holders(trimmed))
	})
	step("drain", func(t *testing.T) {
		command.run(t, 0, "drain", "-c", b.ConfigPath(), dirs[1])
		require.Empty(t, b.held(dirs[1]))
	})
	step("balance", func(t *testing.T) {
		// How much each filesystem gets depends on its free space.
		command.run(t, 0, append([]string{"move", "--from", far, "--to", dirs[0]}, b.held(far)...)...)
		command.run(t, 0, "balance", "-c", b.ConfigPath(), "--threshold", "0")
		require.Less(t, len(b.held(dirs[0])), len(b.acked))
	})

	big := b.held(dirs[0])[0]
	b.produce(t, 100, 400_000, big)
	there := []string{"move", "--from", dirs[0], "--to", far, big}
	staging := filepath.Join(far, "logdirs.move-0."+strings.Repeat("0", 32)+"-delete")
	kill := func(t *testing.T) {
		cmd := command.command(t, there...)
		require.NoError(t, cmd.Start())
		for ctx := patiently(t); ctx.Err() == nil && !exists(filepath.Join(far, big)); {
			if segments, _ := filepath.Glob(filepath.Join(staging, big, "*.log")); len(segments) > 0 {
				break
			}
		}
		require.NoError(t, cmd.Process.Kill())
		require.ErrorContains(t, cmd.Wait(), "killed")
		require.DirExists(t, filepath.Join(staging, big))
		require.Equal(t, dirs[:1], b.holders(big))
	}
	step("a move is killed", kill)
	until(t, "Kafka has purged the staging folder", func() bool { return !exists(staging) })
	b.requireIntact(t)

	step("a move is killed and run again", func(t *testing.T) {
		kill(t)
		command.run(t, 0, there...)
		require.Equal(t, dirs[2:], b.holders(big))
	})
	step("a move stops with both copies in place and is run again", func(t *testing.T) {
		allow := forbidRename(t, filepath.Join(far, big))
		out, err := command.command(t, "move", "--from", far, "--to", dirs[1], big).CombinedOutput()
		allow()
		require.Error(t, err)
		require.Contains(t, string(out), "operation not permitted")
		require.Equal(t, dirs[1:], b.holders(big))
		require.Contains(t, command.run(t, 1, "verify", "-c", b.ConfigPath()), "Kafka refuses to start")
		require.Error(t, b.Start(t.Context()))
		require.Contains(t, b.Log(), "Duplicate log directories")

		command.run(t, 0, "move", "--from", far, "--to", dirs[1], big)
		require.Equal(t, dirs[1:2], b.holders(big))
	})
}

func (b *broker) deleteRecords(t *testing.T, name string, before int) {
	p, req := b.cluster.partition(name), kmsg.NewPtrDeleteRecordsRequest()
	req.Topics = []kmsg.DeleteRecordsRequestTopic{{
		Topic: p.Topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: p.Index, Offset: int64(before)}},
	}}
	resp, err := req.RequestWith(patiently(t), b)
	require.NoError(t, err)
	require.Zero(t, resp.Topics[0].Partitions[0].ErrorCode)
	b.acked[name] = b.acked[name][before:]
}
