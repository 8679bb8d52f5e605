package logdirs

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/metaprops"
)

func TestRestoreTakesOnlyTheSameDiskRepaired(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		epoch, original := h.Status().Epoch, h.drives[d1].Disk
		h.kill(0)
		h.kill(1)
		assert.ErrorIs(t, h.RestoreDir(t.Context(), d3), errcode.LogDirNotFound)
		assert.ErrorIs(t, h.RestoreDir(t.Context(), d1), syscall.EIO)
		settle() // until the last operation of that attempt has returned
		h.plug(d1, blankDisk())
		assert.ErrorContains(t, h.RestoreDir(t.Context(), d1), "meta.properties")
		h.setMeta(d1, "version=1\nnode.id=1\ncluster.id="+testCluster+"\ndirectory.id="+someID)
		assert.ErrorContains(t, h.RestoreDir(t.Context(), d1), "another disk")
		assert.Equal(t, failure.Failed, h.dir(d1).State)

		h.fs.Mount(d1, original)
		original.Hook = nil
		require.NoError(t, h.RestoreDir(t.Context(), d1))
		require.NoError(t, h.RestoreDir(t.Context(), d1), "a second time")
		settle()
		h.serves(d1, "old")
		assert.Equal(t, epoch, c.registration(1).Epoch)
		assert.Equal(t, []dirid.ID{h.dir(d1).ID}, c.registration(1).Dirs, "the other failed one is not advertised again")
	})
}

func TestReplacedDiskGetsANewIDAndItsReplicasAreRebuilt(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		old := h.dir(d1).ID
		assert.ErrorContains(t, h.ReplaceDir(t.Context(), d1), "not offline")
		h.kill(0)
		assert.ErrorIs(t, h.ReplaceDir(t.Context(), d1), syscall.EIO)
		h.drives[d1].heal()
		assert.ErrorContains(t, h.ReplaceDir(t.Context(), d1), "restore it instead")
		assert.Equal(t, old, h.dir(d1).ID)

		h.plug(d1, blankDisk())
		require.NoError(t, h.ReplaceDir(t.Context(), d1))
		settle()
		assert.Contains(t, h.news(), "t-0 created")
		assert.NotEqual(t, old, h.dir(d1).ID)
		assert.Len(t, h.Status().Dirs, 2)
		h.put(0, "refilled")
		h.serves(d1, "refilled")
		assert.Equal(t, []int32{2}, c.partition(0).ISR)
	})
}

func TestRetiredDirectorysReplicasAreRebuiltExceptASoleCopy(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		c.create("sole", 1, 1)
		h.kill(0)
		require.NoError(t, h.RetireDir(d1))
		settle()
		h.put(0, "refilled")
		h.serves(d2, "refilled")
		_, err := h.Replica("sole", 0)
		assert.ErrorIs(t, err, assignment.NoSource)
		assert.Equal(t, []string{"sole-0", "t-0"}, h.folders(d1))
		assert.False(t, h.locked(d1))
	})
}

func TestAddedDirectoryIsAtOnceATargetForADrain(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(1)
		h.plug(d2, blankDisk())
		require.NoError(t, h.AddDir(t.Context(), d2))
		require.NoError(t, h.DrainDir(t.Context(), d1, h.level))
		h.serves(d2, "old")

		h.stop()
		h.cfg.LogDirs = []string{d2}
		h.start().serves(d2, "old")
	})
}

func TestAddRefusesWhatIsNotANewDiskOfThisNode(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		assert.ErrorContains(t, h.AddDir(t.Context(), ""), "empty")
		assert.ErrorContains(t, h.AddDir(t.Context(), d1+"/"), "in use")
		h.plug(d3, h.drives[d1].Clone())
		assert.ErrorIs(t, h.AddDir(t.Context(), d3), metaprops.ErrDuplicateID)
		h.editMeta(d3, "node.id=1", "node.id=2")
		assert.ErrorIs(t, h.AddDir(t.Context(), d3), metaprops.ErrForeignNode)
		require.NoError(t, h.fs.Remove(filepath.Join(d3, metaprops.FileName)))
		assert.ErrorIs(t, h.AddDir(t.Context(), d3), metaprops.ErrHoldsData)
		assert.Len(t, h.Status().Dirs, 2)
		assert.Empty(t, h.news())
		h.serves(d1, "old")
	})
}

func TestLossIsNotAcceptedWhileTheDiskMayReturn(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		thaw := h.drives[d1].hang()
		pass(12 * time.Second)
		require.ErrorContains(t, h.AcceptLoss("t", 0), "restore, replace or retire that first")
		thaw()
		pass(10 * time.Second)
		h.serves(d1, "old")
	})
}

func TestDirectoriesMayNotNest(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(1)
		inner := filepath.Join(d1, "disk-2")
		require.ErrorContains(t, h.AddDir(t.Context(), inner), "inside each other")
		cfg := h.cfg
		cfg.LogDirs = []string{inner, d1}
		require.ErrorContains(t, FormatOnce(t.Context(), cfg), "inside each other")

		// Nobody looks for replicas in a directory that is only for metadata.
		h = c.host(2, 1)
		h.plug(d2, blankDisk())
		h.cfg.MetadataLogDir, h.cfg.LogDirs = d2, []string{filepath.Join(d2, "disk-2")}
		require.NoError(t, FormatOnce(t.Context(), h.cfg))
		require.NoError(t, h.start().AddDir(t.Context(), filepath.Join(d2, "disk-3")))
	})
}

func TestARefusedReplacementLeavesTheDirectoryFreeForRepair(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		require.Error(t, h.replica(0).Write(func() error { return syscall.EIO }))
		settle()
		require.ErrorContains(t, h.ReplaceDir(t.Context(), d1), "restore it instead")
		settle()
		assert.False(t, h.locked(d1))

		status, err := json.Marshal(h.Status())
		require.NoError(t, err)
		var back Status
		require.NoError(t, json.Unmarshal(status, &back))
		failed := slices.DeleteFunc(back.Dirs, func(d DirStatus) bool { return d.Err == nil })
		require.Len(t, failed, 1)
		assert.ErrorContains(t, failed[0].Err, syscall.EIO.Error(), "the cause survives as JSON")
	})
}

func TestAddDirTakesABlankDiskThatWasConfiguredFirst(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(1)
		h.stop()
		h.plug(d2, blankDisk())
		h.cfg.LogDirs = append(h.cfg.LogDirs, d2)
		h.start()
		require.ErrorContains(t, h.dir(d2).Err, "mount its disk or, if that is new, format it")
		require.NoError(t, h.AddDir(t.Context(), d2))
		assert.Equal(t, failure.Online, h.dir(d2).State)
	})
}

func TestReplaceTakesTheSameDiskWiped(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		old := h.dir(d1).ID
		require.NoError(t, h.fs.Remove(filepath.Join(d1, "meta.properties")))
		pass(2 * time.Second)
		require.NoError(t, disk.RemoveAll(h.fs, filepath.Join(d1, "t-0")))
		require.NoError(t, h.ReplaceDir(t.Context(), d1))
		settle()
		assert.NotEqual(t, old, h.dir(d1).ID)
		assert.True(t, h.locked(d1))
		h.put(0, "new")
		h.serves(d1, "new")
	})
}
