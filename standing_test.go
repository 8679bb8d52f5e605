package logdirs

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/internal/roster"
)

// standings describes the directories, as in "d1 cordoned".
func (h *host) standings() (lines []string) {
	for _, d := range h.Summary().Dirs {
		line := filepath.Base(d.Path)
		if d.State.Offline() {
			line += " offline"
		}
		if d.Cordoned {
			line += " cordoned"
		}
		lines = append(lines, line)
	}
	return lines
}

// powerCycle cuts the power at once, and starts again with some disks dead.
func (h *host) powerCycle(dead ...string) *host {
	h.crash()
	for _, path := range dead {
		h.drives[path].fail(syscall.EIO)
	}
	return h.start()
}

func TestCordonAndRetirementOutliveAnyOneDisk(t *testing.T) {
	d4 := diskPath(3)
	for lost, want := range map[string][]string{
		d1: {"d1 offline", "d2 cordoned", "d4"},
		d2: {"d1", "d2 offline cordoned", "d4"},
		d3: {"d1", "d2 cordoned", "d4"},
		d4: {"d1", "d2 cordoned", "d4 offline"},
	} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := c.single(4)
			require.NoError(t, h.CordonDir(d2))
			require.NoError(t, h.RetireDir(d3))
			assert.Equal(t, want, h.powerCycle(lost).standings())
			assert.False(t, h.locked(d3))
			cordoned := h.powerCycle().dir(d2).ID
			assert.Contains(t, c.registration(1).CordonedDirs, cordoned)

			require.NoError(t, h.UncordonDir(d2))
			require.NoError(t, h.AddDir(t.Context(), d3))
			assert.Equal(t, []string{"d1", "d2", "d3", "d4"}, h.powerCycle().standings())
		})
	}
}

func TestDeadDiskStaysRetiredWhenItComesBack(t *testing.T) {
	for _, idRead := range []bool{true, false} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h, _ := c.pair()
			if idRead {
				h.kill(0)
			} else {
				h.powerCycle(d1)
			}
			require.NoError(t, h.RetireDir(d1))
			assert.Equal(t, []string{"d2"}, h.powerCycle(d1).standings())
			h.put(0, "refilled")
			assert.Equal(t, []string{"d2"}, h.powerCycle().standings())
			h.serves(d2, "refilled")
			assert.Equal(t, []string{"t-0"}, h.folders(d1))
		})
	}
}

func TestRetirementFollowsTheDiskAndNotItsPath(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		require.NoError(t, h.powerCycle(d1).RetireDir(d1))
		h.powerCycle()
		disks := h.snapshot(nil)
		h.reboot(map[string]*memdisk.Disk{d1: disks[d2], d2: disks[d1]})
		assert.Equal(t, []string{"d1"}, h.start().standings())
		assert.Equal(t, "old", h.content(1))
	})
}

func TestNewDiskAtARetiredPathServes(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		require.NoError(t, h.powerCycle(d1).RetireDir(d1))
		h.crash()
		h.plug(d1, blankDisk())
		h.setMeta(d1, "version=1\nnode.id=1\ncluster.id="+testCluster+"\ndirectory.id="+someID)
		assert.Equal(t, []string{"d1", "d2"}, h.start().standings())
		assert.Equal(t, []string{"d1 offline", "d2"}, h.powerCycle(d1).standings())
	})
}

func TestReplacedDiskDoesNotPassForItsSuccessor(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		old := h.snapshot(nil)[d1]
		h.kill(0)
		h.plug(d1, blankDisk())
		require.NoError(t, h.ReplaceDir(t.Context(), d1))
		assert.Equal(t, []string{"d1", "d2"}, h.powerCycle().standings())
		h.crash()
		h.plug(d1, old)
		assert.ErrorContains(t, h.start().dir(d1).Err, "holds the retired directory")
	})
}

func TestDrainedDiskKnowsThatItIsRetired(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		require.NoError(t, h.DrainDir(t.Context(), d1, CopyFiles))
		require.NoError(t, h.RetireDir(d1))
		assert.False(t, h.locked(d1), "it can be unmounted as soon as the call returns")
		h.crash()
		h.drives[d2].fail(syscall.EIO)
		assert.ErrorContains(t, h.open(t.Context()), "the directory was retired")
	})
}

func TestDiskThatWasAwayDoesNotUndoALaterCall(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(3)
		require.NoError(t, h.powerCycle(d2, d3).CordonDir(d3))
		require.NoError(t, h.CordonDir(d1))
		pass(time.Second)
		require.NoError(t, h.powerCycle(d1).UncordonDir(d3))
		assert.Equal(t, []string{"d1 cordoned", "d2", "d3"}, h.powerCycle().standings())
	})
}

func TestLateNewsOfARetirementOnlyCordons(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		h.kill(0)
		require.NoError(t, h.RetireDir(d1))
		h.powerCycle(d2).drives[d2].heal()
		require.NoError(t, h.RestoreDir(t.Context(), d2))
		settle()
		assert.Equal(t, []string{"d1 cordoned", "d2"}, h.powerCycle().standings())
		h.serves(d1, "old")
	})
}

func TestConfiguredCordonAddsToTheStoredOnes(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(3)
		h.cfg.CordonedLogDirs = []string{d1, d2}
		require.NoError(t, h.powerCycle().CordonDir(d2))
		require.NoError(t, h.UncordonDir(d1))
		assert.Equal(t, []string{"d1", "d2 cordoned", "d3"}, h.standings())
		assert.Equal(t, []string{"d1 cordoned", "d2 cordoned", "d3"}, h.powerCycle().standings())
		h.cfg.CordonedLogDirs = nil
		assert.Equal(t, []string{"d1", "d2 cordoned", "d3"}, h.powerCycle().standings())
	})
}

func TestCordonWaitsForNoHungDiskAndSaysIfNoneStoresIt(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		thaw, began := h.drives[d2].hang(), time.Now()
		require.NoError(t, h.CordonDir(d1))
		assert.Less(t, time.Since(began), 3*time.Second)
		thaw()
		pass(2 * time.Second)

		for _, d := range h.drives {
			d.fail(syscall.ENOSPC, memdisk.OpCreate)
		}
		require.ErrorContains(t, h.CordonDir(d2), "will not survive a restart")
		h.drives[d1].heal()
		pass(15 * time.Second)
		assert.True(t, h.powerCycle().dir(d2).Cordoned, "it is stored once a directory can")
	})
}

func TestDamagedRosterIsMendedAndANewerOneIsLeft(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(3)
		require.NoError(t, h.CordonDir(d1))
		h.crash()
		require.NoError(t, disk.WriteFile(h.fs, filepath.Join(d1, roster.FileName), []byte(`{"version": 1, "direc`)))
		require.NoError(t, disk.WriteFile(h.fs, filepath.Join(d2, roster.FileName), []byte(`{"version": 2}`)))
		assert.ErrorContains(t, h.start().dir(d2).Err, "newer version")
		assert.Equal(t, []string{"d1 cordoned", "d2 offline", "d3 offline"}, h.powerCycle(d3).standings())
	})
}

// Nothing could come after such an entry, so no call would take effect again.
func TestARosterWithATimeThatCannotBeRaisedIsDamaged(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		content := `{"version": 1, "directories": {"` + h.dir(d2).ID.String() + `": {"standing": "active", "at": 9223372036854775807}}}`
		h.crash()
		require.NoError(t, disk.WriteFile(h.fs, filepath.Join(d1, roster.FileName), []byte(content)))
		require.NoError(t, h.start().CordonDir(d2))
		assert.Equal(t, []string{"d1", "d2 cordoned"}, h.powerCycle().standings())
	})
}

// The file never changes: a new format gets one beside it.
func TestRosterInFormat1IsReadAndWritten(t *testing.T) {
	golden, err := os.ReadFile("testdata/roster-v1.json")
	require.NoError(t, err)
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 4)
		for i, id := range []string{"uxrVcxm4nNho-w5vaE35kg", "9rVbuijaG37wmwSzjdeu5A", "Zm9ybWF0LW9uZS1kaXNrMw"} {
			h.setMeta(diskPath(i), "version=1\nnode.id=1\ncluster.id="+testCluster+"\ndirectory.id="+id)
		}
		h.drives[diskPath(3)].fail(syscall.EIO)
		require.NoError(t, disk.WriteFile(h.fs, filepath.Join(d1, roster.FileName), golden))
		assert.Equal(t, []string{"d1", "d2 cordoned"}, h.start().standings())
		written, err := disk.ReadFile(h.fs, filepath.Join(d2, roster.FileName), 4096)
		require.NoError(t, err)
		assert.JSONEq(t, string(golden), string(written))
	})
}
