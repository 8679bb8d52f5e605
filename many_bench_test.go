package logdirs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/space"
)

// BenchmarkLargeTopic creates and deletes 10,000 replicas in two directories of the real
// filesystem. It reports each time as a multiple of that for the bare files: making them with
// one sync, and rm -r. It also reports the share of the creation that a small topic waits.
func BenchmarkLargeTopic(b *testing.B) {
	const replicas = 10_000
	root, c := b.TempDir(), newRig(b)
	if flusher := disk.OpenFlusher(disk.OS{}, root); flusher == nil || flusher.Close() != nil {
		b.Skip("the filesystem cannot be synced as a whole")
	}
	h := &host{t: b, rig: c, cfg: Config{
		NodeID: 1, ClusterID: testCluster, Controller: c.Controller, Logger: quiet,
		LogDirs: []string{filepath.Join(root, "1"), filepath.Join(root, "2")}, Watermarks: space.Watermarks{ReserveBytes: space.NoReserve},
	}}
	require.NoError(b, FormatOnce(b.Context(), h.cfg))
	require.NoError(b, h.open(b.Context()))

	var bareCreate, bareDelete, create, small, remove time.Duration
	timed := func(sum *time.Duration, work func()) {
		began := time.Now()
		work()
		*sum += time.Since(began)
	}
	bare := filepath.Join(root, "bare")
	for b.Loop() {
		flushAll(b, root)
		timed(&bareCreate, func() { makeBareReplicas(b, bare, replicas) })
		timed(&create, func() {
			_, err := c.CreateTopic(b.Context(), "t", replicas, 1)
			require.NoError(b, err)
			time.Sleep(50 * time.Millisecond)
			timed(&small, func() {
				_, err := c.CreateTopic(b.Context(), "small", 1, 1)
				require.NoError(b, err)
				_, err = h.WaitLeader(b.Context(), "small", 0)
				require.NoError(b, err)
			})
			h.leadAll(replicas)
		})
		require.NoError(b, c.DeleteTopic(b.Context(), "small"))
		timed(&bareDelete, func() { require.NoError(b, exec.CommandContext(b.Context(), "rm", "-r", bare).Run()) })
		flushAll(b, root)
		timed(&remove, func() {
			require.NoError(b, c.DeleteTopic(b.Context(), "t"))
			for holdsFolders(h.Status()) {
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	b.ReportMetric(float64(create)/float64(bareCreate), "create/bare")
	b.ReportMetric(float64(small)/float64(create), "small/create")
	b.ReportMetric(float64(remove)/float64(bareDelete), "delete/rm")
	b.Logf("in all: create %s, bare %s; delete %s, rm -r %s", create, bareCreate, remove, bareDelete)
}

func holdsFolders(s Status) bool {
	for _, d := range s.Dirs {
		if d.Replicas+d.Deleting > 0 {
			return true
		}
	}
	return false
}

func makeBareReplicas(b *testing.B, dir string, n int) {
	require.NoError(b, os.Mkdir(dir, 0o755))
	for i := range n {
		folder := filepath.Join(dir, fmt.Sprint("t-", i))
		require.NoError(b, os.Mkdir(folder, 0o755))
		require.NoError(b, os.WriteFile(filepath.Join(folder, layout.PartitionMetadataFile), make([]byte, 43), 0o644))
		require.NoError(b, os.WriteFile(filepath.Join(folder, "home"), nil, 0o644))
	}
	flushAll(b, dir)
}

func flushAll(b *testing.B, dir string) {
	flusher := disk.OpenFlusher(disk.OS{}, dir)
	require.NoError(b, flusher.Flush())
	require.NoError(b, flusher.Close())
}
