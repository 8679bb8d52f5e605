package logdirs

import (
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/failure"
)

func TestSecondRunFindsItsTopicsAndReplicas(t *testing.T) {
	for name, end := range map[string]func(*host){"close": (*host).stop, "power cut": (*host).crash} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.single(2)
				end(h)
				c.restart()
				began := time.Now()
				require.NoError(t, h.open(t.Context()))
				assert.Less(t, time.Since(began), 100*time.Millisecond)
				h.serves(d1, "old")
				assert.Equal(t, "old", h.content(1))
				assert.EqualValues(t, 1, h.replica(1).Partition().Leader)
				settle()
				assert.Subset(t, h.news(), []string{"t-0 opened", "t-1 opened", "t-0 leader", "t-1 leader"})
			})
		})
	}
}

func TestExitRightAfterCreatingATopic(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2).start()
		_, err := c.CreateTopic(t.Context(), "t", 200, 1)
		require.NoError(t, err)
		h.stop()
		c.restart()
		h.start()
		for i := range int32(200) {
			h.put(i, "x")
		}
		assert.Len(t, append(h.folders(d1), h.folders(d2)...), 200)
	})
}

func TestPowerCutAtEveryStepOfCreatingAReplica(t *testing.T) {
	for step, hit := int32(1), true; hit && !t.Failed(); step++ {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := c.host(1, 1).start()
			var steps atomic.Int32
			crashed := make(chan map[string]*memdisk.Disk, 1)
			h.drives[d1].on(func(op memdisk.Op, _ string) error {
				if op.Mutates() && steps.Add(1) == step {
					h.link.cut(everything)
					crashed <- h.snapshot(func(n int) int { return n / 2 })
				}
				return nil
			})
			c.create("t", 1, 1)
			if hit = len(crashed) > 0; !hit {
				require.Greater(t, step, int32(3))
				return
			}
			h.reboot(<-crashed)
			c.restart()
			h.start().put(0, "x")
			assert.Equal(t, []string{"t-0"}, h.folders(d1), "step %d", step)
		})
	}
}

func TestRestartWaitsOutTheSessionOfTheCrashedProcess(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		epoch := h.Status().Epoch
		h.crash()
		h.start()
		assert.Greater(t, h.Status().Epoch, epoch)
		assert.Equal(t, []int32{2}, c.partition(0).ISR, "what a crash left is not in sync")
		h.serves(d1, "old")
	})
}

func TestDisksThatSwappedPathsKeepTheirReplicas(t *testing.T) {
	inFakeTime(t, func(_ *testing.T, c *rig) {
		h := c.single(2)
		h.put(0, " zero")
		h.stop()
		disks := h.snapshot(nil)
		h.reboot(map[string]*memdisk.Disk{d1: disks[d2], d2: disks[d1]})
		h.start().serves(d2, "old zero")
	})
}

func TestDirectoryDroppedAndPutBackLeavesOneLiveCopy(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		h.stop()
		h.cfg.LogDirs = []string{d2}
		h.start().put(0, "rebuilt")
		h.stop()
		h.cfg.LogDirs = []string{d1, d2}
		h.start().serves(d2, "rebuilt")
		assert.Equal(t, 1, h.dir(d1).Strays)
		assert.Len(t, h.folders(d1), 1, "the outdated copy is kept")
	})
}

func TestBlankDiskNeverStandsInForTheOnlyCopy(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		assert.ErrorContains(t, h.AcceptLoss("t", 0), "not lost")
		h.stop()
		h.plug(d1, blankDisk())
		h.start()
		assert.ErrorIs(t, h.whyNot(0), assignment.MayBeThere)
		require.NoError(t, h.ReplaceDir(t.Context(), d1))
		pass(time.Minute)
		assert.ErrorIs(t, h.whyNot(0), assignment.NoSource)
		assert.Equal(t, assignment.NoLeader, c.partition(0).Leader)
		assert.Empty(t, h.folders(d1))

		require.NoError(t, h.AcceptLoss("t", 0))
		r, err := h.WaitLeader(t.Context(), "t", 0)
		require.NoError(t, err)
		assert.NoError(t, h.write(r, "new"))
		h.serves(d1, "new")
	})
}

func TestReplicaIsNotRebuiltWhileItMayBeOnAnUnreadableDisk(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 3).start()
		c.host(2, 1).start()
		c.create("t", 2, 1, 2)
		h.stop()
		h.plug(d2, blankDisk())
		h.drives[d3].fail(syscall.EIO)
		h.start()
		require.NoError(t, h.ReplaceDir(t.Context(), d2))
		settle()
		assert.ErrorIs(t, h.whyNot(1), assignment.MayBeThere)
		assert.ErrorIs(t, h.Status().Replicas[1].Err, assignment.MayBeThere)
		assert.ErrorContains(t, h.AcceptLoss("t", 1), "broker 2 is in sync")

		require.NoError(t, h.RetireDir(d3))
		settle()
		h.put(1, "refilled")
		assert.Equal(t, []int32{2}, c.partition(1).ISR)
	})
}

func TestTopicRecreatedWhileTheNodeWasDownStartsEmpty(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		h.stop()
		c.deleteTopic()
		c.create("t", 1, 2, 1)
		h.start().put(0, "new")
		h.serves(d1, "new")
		assert.Equal(t, []int{1, 1}, []int{h.dir(d1).Strays, h.dir(d2).Strays})
	})
}

func TestDeletionOnNFSOutlastsAnOpenFileAndARestart(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1)
		h.drives[d1].SillyRename = true
		h.start()
		c.create("t", 1, 1)
		h.put(0, "x")
		f, err := h.fs.OpenFile(logOf(h.replica(0)), os.O_RDONLY, 0)
		require.NoError(t, err)
		c.deleteTopic()
		c.create("t", 1, 1)
		h.put(0, "new")
		h.stop()
		h.start()
		pass(10 * time.Second)
		assert.Equal(t, failure.Online, h.dir(d1).State)
		assert.Equal(t, 1, h.dir(d1).Deleting)

		require.NoError(t, f.Close())
		pass(20 * time.Second)
		assert.Zero(t, h.dir(d1).Deleting)
		assert.Equal(t, []string{"t-0"}, h.folders(d1))
		h.serves(d1, "new")
	})
}

func TestRealDirectoriesAcrossRunsAndARemoval(t *testing.T) {
	c, root := newRig(t), t.TempDir()
	dirs := []string{filepath.Join(root, "a"), filepath.Join(root, "b"), filepath.Join(root, "c")}
	h := &host{t: t, rig: c, link: newLink(c), cfg: Config{
		NodeID: 1, ClusterID: testCluster, LogDirs: dirs, FS: disk.OS{}, Logger: quiet,
		Placement: func(assignment.Partition, []assignment.Dir) int { return 0 },
	}}
	h.cfg.Watermarks.FullBytes, h.cfg.Watermarks.ReserveBytes = 1, 4096
	require.NoError(t, FormatOnce(t.Context(), h.cfg))
	require.NoError(t, h.open(t.Context()))
	assert.ErrorIs(t, h.open(t.Context()), disk.ErrLocked)
	_, err := c.CreateTopic(t.Context(), "t", 1, 1)
	require.NoError(t, err)
	r, err := h.WaitLeader(t.Context(), "t", 0)
	require.NoError(t, err)
	require.NoError(t, h.write(r, "kept"))
	require.NoError(t, h.DrainDir(t.Context(), dirs[0], h.level))
	h.stop()

	c.restart()
	failed := make(chan string, len(dirs))
	h.cfg.OnEvent = func(e Event) {
		if e.Kind == DirChanged && e.Dir.State == failure.Failed {
			failed <- e.Dir.Path
		}
	}
	require.NoError(t, FormatOnce(t.Context(), h.cfg))
	require.NoError(t, h.open(t.Context()))
	h.serves(dirs[1], "kept")

	r = h.replica(0)
	require.NoError(t, os.Rename(dirs[1], dirs[1]+".gone"))
	require.ErrorIs(t, h.write(r, "lost"), os.ErrNotExist)
	assert.Equal(t, dirs[1], <-failed)
	assert.NoDirExists(t, dirs[1])
	assert.True(t, slices.ContainsFunc(h.Status().Dirs, func(d DirStatus) bool { return d.State == failure.Online }))

	require.NoError(t, os.Rename(dirs[1]+".gone", dirs[1]))
	// It is refused for as long as one of the node's own operations is still running.
	require.Eventually(t, func() bool { return h.RestoreDir(t.Context(), dirs[1]) == nil }, 10*time.Second, time.Millisecond)
	_, err = h.WaitLeader(t.Context(), "t", 0)
	require.NoError(t, err)
	h.serves(dirs[1], "kept")
}

func TestKafkasCleanShutdownMarkerIsGoneBeforeTheFirstWrite(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1)
		require.NoError(t, layout.WriteCleanShutdown(layout.Dir{FS: h.fs, Path: d1}, 7))
		h.start().crash()
		_, clean, err := layout.ReadCleanShutdown(layout.Dir{FS: h.fs, Path: d1})
		require.NoError(t, err)
		assert.False(t, clean)
	})
}
