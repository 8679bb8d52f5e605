//go:build faults && linux

package faults_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

func TestABatchOfFoldersSurvivesARealPowerCut(t *testing.T) {
	for name, n := range map[string]int32{"a sync for each file": 20, "one sync for all": 300} {
		t.Run(name, func(t *testing.T) {
			volume := faulttest.Ext4(t, 32<<20)
			d := layout.Dir{FS: disk.OS{}, Path: volume.Dir, ID: dirid.ID{1}}
			commit := func(add func(layout.Batch)) (copies []layout.Copy) {
				batch := layout.BatcherOf(layout.Kafka{}).Batch(d)
				add(batch)
				for _, result := range batch.Commit() {
					require.NoError(t, result.Err)
					copies = append(copies, result.Copy)
				}
				left, err := layout.Kafka{}.Scan(layout.Dir{FS: d.FS, Path: volume.AfterPowerCut().Dir})
				require.NoError(t, err)
				require.ElementsMatch(t, copies, left)
				return copies
			}
			made := commit(func(b layout.Batch) {
				for i := range n {
					b.Create(layout.Copy{Topic: "t", Index: i, TopicID: dirid.ID{7}})
				}
			})
			commit(func(b layout.Batch) {
				for _, r := range made {
					b.Mark(r, layout.Deleted)
				}
			})
		})
	}
}

func TestOddFilesCostANodeOneReplicaAtMost(t *testing.T) {
	root, quiet := t.TempDir(), slog.New(slog.DiscardHandler)
	c, err := local.Open(filepath.Join(root, "controller"), local.Config{ClusterID: "faults", Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	dir := faulttest.Tmpfs(t, mountSize, 0).Dir
	cfg := logdirs.Config{ClusterID: "faults", NodeID: 1, LogDirs: []string{dir}, Controller: c, Logger: quiet}
	require.NoError(t, logdirs.FormatOnce(t.Context(), cfg))
	node, err := logdirs.Open(t.Context(), cfg)
	require.NoError(t, err)
	_, err = c.CreateTopic(t.Context(), "t", 5, 1)
	require.NoError(t, err)
	for i := range int32(5) {
		_, err = node.WaitLeader(t.Context(), "t", i)
		require.NoError(t, err)
	}
	require.NoError(t, node.Close())

	for name, target := range map[string]string{
		"t-1": "t-1", "t-2": "unmounted/t-2", "t-3/partition.metadata": ".", "t-4/partition.metadata": "nowhere",
		"logdirs.probe": "nowhere/probe", "logdirs.unsynced": "logdirs.unsynced", "logdirs.stop": ".", "latest": "latest",
	} {
		require.NoError(t, os.RemoveAll(filepath.Join(dir, name)))
		require.NoError(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	require.NoError(t, os.Remove(filepath.Join(dir, "logdirs.metadata")))
	for _, name := range []string{"logdirs.metadata", "lost+found", "other-0"} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, name), 0o700))
	}
	require.NoError(t, syscall.Mknod(filepath.Join(dir, "other-0", layout.PartitionMetadataFile), syscall.S_IFSOCK|0o600, 0))

	node, err = logdirs.Open(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, node.Close()) })
	_, err = node.WaitLeader(t.Context(), "t", 0)
	require.NoError(t, err)
	status := node.Status()
	require.Equal(t, failure.Online, status.Dirs[0].State)
	for _, r := range status.Replicas[1:] {
		require.ErrorIs(t, r.Err, assignment.Unreadable)
		require.ErrorContains(t, r.Err, filepath.Join(dir, r.Partition.Name()))
	}
}
