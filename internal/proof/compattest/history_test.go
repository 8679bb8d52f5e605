//go:build kafka && linux

package compattest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

// folders lists the folders in a node's directories, whose names show any that was set aside.
func (n *node) folders() (names []string) {
	for _, d := range n.d {
		entries, err := n.fs.ReadDir(d.path)
		require.NoError(n.t, err)
		for _, entry := range entries {
			if entry.IsDir() {
				names = append(names, filepath.Join(d.path, entry.Name()))
			}
		}
	}
	return names
}

// requireRefusal starts a process on a stopped node, which must fail.
func (n *node) requireRefusal() {
	n.t.Helper()
	cfg := n.cfg
	cfg.Controller = n.cluster.connect(n.t)
	_, err := logdirs.Open(patiently(n.t), cfg)
	require.ErrorIs(n.t, err, errcode.HistoryMismatch)
	n.t.Log(err)
}

// offset returns that of the last record which the controller has committed.
func (c *cluster) offset(t *testing.T) int64 {
	ctx, cancel := context.WithCancel(patiently(t))
	defer cancel()
	offset := int64(-1)
	err := c.connect(t).Watch(ctx, assignment.Scope{}, func(u assignment.Update) { offset = u.Offset; cancel() })
	require.ErrorIs(t, err, context.Canceled)
	return offset
}

// runPast has the controller write records until its log is longer than offset.
func (c *cluster) runPast(t *testing.T, offset int64) {
	for i := c.offset(t); i <= offset; i++ {
		require.NoError(t, c.SetDefault(patiently(t), "", "log.retention.ms", new(fmt.Sprint(1e9+i))))
	}
	require.Greater(t, c.offset(t), offset)
}

func TestNodesIgnoreAQuorumThatForgot(t *testing.T) {
	c := newCluster(t, kafkatest.Options{Settings: map[string]string{
		"metadata.log.max.snapshot.interval.ms": "2000", "metadata.log.segment.ms": "2000",
	}})
	controller := c.Controllers[0]
	data, backup, right := controller.Dirs()[0], t.TempDir(), t.TempDir()
	restart := func(meanwhile func()) {
		t.Helper()
		controller.Kill()
		meanwhile()
		require.NoError(t, controller.Start(t.Context()))
		// The first request on each of the test's two connections finds it dead.
		_ = c.DeleteTopic(patiently(t), "absent")
		until(t, "the controller takes a change", func() bool {
			return c.SetDefault(patiently(t), "", "log.retention.ms", nil) == nil
		})
	}
	save := func(to string) { require.NoError(t, os.CopyFS(to, os.DirFS(data))) }
	wipe := func() { require.NoError(t, os.RemoveAll(data)) }
	restore := func(from string) { wipe(); require.NoError(t, os.CopyFS(data, os.DirFS(from))) }

	running, stopped := c.startNode(t), c.startNode(t)
	older := c.newTopic(t, 1, running, stopped)
	replica := older.awaitReplica(running)
	restart(func() { save(backup) })
	newer := c.newTopic(t, 1, running, stopped)
	older.produce()
	released := c.startNode(t)
	c.newTopic(t, 1, released)
	released.stop()
	stopped.stop()
	newer.awaitISR(running)
	newer.produce()
	folders, reached := [][]string{running.folders(), stopped.folders()}, c.offset(t)
	requireIgnored := func() {
		t.Helper()
		until(t, "the running node says so", func() bool { return errors.Is(running.Status().ControllerErr, errcode.HistoryMismatch) })
		stopped.requireRefusal()
		require.Equal(t, folders, [][]string{running.folders(), stopped.folders()})
		require.NoError(t, running.Err())
		require.NotNil(t, newer.replica(running))
	}

	t.Log("the backup is restored, reuses the epoch, and runs past the nodes before they meet it")
	running.link.heartbeats.shut()
	running.link.metadata.shut()
	until(t, "the node's reader is held up", running.link.metadata.holding)
	restart(func() { save(right); restore(backup) })
	c.runPast(t, reached+50)
	running.link.heartbeats.open()
	running.link.metadata.open()
	requireIgnored()
	running.awaitFenced()

	t.Log("the controller is formatted again, with the same cluster ID")
	restart(func() { wipe(); require.NoError(t, controller.Format(t.Context())) })
	c.runPast(t, reached+50)
	requireIgnored()

	t.Log("an operator releases a node from its past")
	released.requireRefusal()
	for _, d := range released.d {
		require.NoError(t, disk.RemoveAll(released.fs, filepath.Join(d.path, "logdirs.metadata")))
	}
	released.start().stop()

	t.Log("the right log is back")
	controller.Settings["metadata.max.retention.ms"] = "1000"
	restart(func() { restore(right) })
	stopped.start()
	for _, tp := range []*topic{older, newer} {
		tp.awaitISR(running, stopped)
		tp.produce()
	}
	require.NoError(t, running.Status().ControllerErr)
	require.Equal(t, folders, [][]string{running.folders(), stopped.folders()})
	require.NoError(t, replica.Err(), "the running node has kept its replicas open throughout")

	t.Log("Kafka compacts away all that a stopped node has seen, which is no cause for alarm")
	stopped.stop()
	seen := fmt.Sprintf("%020d.log", c.offset(t))
	require.Eventually(t, func() bool { // Kafka looks for old segments once a minute.
		segments, _ := filepath.Glob(filepath.Join(data, "*", "*.log"))
		return len(segments) > 0 && filepath.Base(segments[0]) > seen
	}, 3*time.Minute, 200*time.Millisecond)
	stopped.start()
	newer.awaitISR(running, stopped)
	newer.produce()
	running.stop() // Its mark is still in the log, and its term's anchor is not.
	running.start()
	newer.awaitISR(running, stopped)
	newer.produce()
}
