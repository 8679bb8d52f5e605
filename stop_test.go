package logdirs

import (
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/replication"
)

// powerCut stops hosts at once. Each keeps only what it has synced.
func powerCut(hosts ...*host) {
	for _, h := range hosts {
		h.link.cut(everything)
	}
	for _, h := range hosts {
		h.crash()
	}
	pass(10 * time.Second)
}

// openedClean returns what the last Opened event said of each partition.
func (h *host) openedClean() map[int32]bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	clean := map[int32]bool{}
	for _, e := range h.events {
		if e.Kind == Opened {
			clean[e.Partition.Index] = e.Clean
		}
	}
	return clean
}

func TestOpenedSaysWhetherTheLastStopWasClean(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		h.stop()
		assert.Equal(t, map[int32]bool{0: true, 1: true}, h.start().openedClean())

		require.Error(t, h.replica(0).Write(func() error { return syscall.EMFILE }))
		h.stop()
		assert.Equal(t, map[int32]bool{0: false, 1: true}, h.start().openedClean(), "a write to t-0 failed")

		powerCut(h)
		assert.Equal(t, map[int32]bool{0: false, 1: false}, h.start().openedClean(), "the note is an earlier process's")

		h.put(1, "new")
		h.stop()
		assert.Equal(t, map[int32]bool{0: false, 1: true}, h.start().openedClean(), "t-0 was never recovered")

		h.drives[d2].fail(syscall.EIO)
		pass(2 * time.Second)
		h.drives[d2].heal()
		require.NoError(t, h.RestoreDir(t.Context(), d2))
		settle()
		assert.False(t, h.openedClean()[1], "it has been open since")
	})
}

func TestANoteThatCannotBeReadMeansAnUncleanStop(t *testing.T) {
	for _, text := range []string{"", "{", `{"version":2}`, "\x00\x00"} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := c.single(2)
			h.stop()
			require.NoError(t, disk.WriteFile(h.fs, filepath.Join(d1, "logdirs.stop"), []byte(text)))
			assert.Equal(t, map[int32]bool{0: false, 1: true}, h.start().openedClean(), "%q", text)
		})
	}
}

// Broker 3 is the last in sync, and loses everything in the power cut.
func TestTwoCleanStopsAndAPowerCutLoseNoUnsyncedRecord(t *testing.T) {
	for _, next := range []replication.Durability{replication.Unsynced, replication.Synced} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			one, two, three := c.trio(replication.Unsynced)
			require.Zero(t, one.syncs.Load()+two.syncs.Load()+three.syncs.Load())
			one.host.stop()
			two.host.stop()
			powerCut(one.host, two.host, three.host)

			three.host.cfg.Durability = next
			three = three.host.start().attach(0)
			assert.Empty(t, three.letters())
			assert.Equal(t, assignment.NoLeader, c.partition(0).Leader)
			assert.Equal(t, []int32{3}, c.partition(0).LastKnown)

			two = two.host.start().attach(0)
			assert.True(t, two.clean)
			two.level(three)
			assert.Equal(t, "ab", three.letters())

			powerCut(two.host, three.host)
			three.host.start()
			assert.Equal(t, next == replication.Unsynced, slices.Contains(c.partition(0).LastKnown, 3), "a later crash, under %v", next)
		})
	}
}

func TestAfterAPowerCutEverywhereTheLongestLogLeads(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Unsynced)
		require.NoError(t, c.AlterTopicSettings(t.Context(), "t", map[string]string{controller.MinInSyncReplicas: "3"}))
		require.NoError(t, two.Sync(), "as the kernel may have done")
		powerCut(one.host, two.host, three.host)
		for _, l := range []*records{one, two, three} {
			assert.Equal(t, assignment.NoLeader, c.partition(0).Leader)
			l.host.start().attach(0)
		}
		assert.EqualValues(t, 2, c.partition(0).Leader)
	})
}

func TestAStopThatCannotSyncEveryDirectoryIsUnclean(t *testing.T) {
	for name, fault := range map[string]func(*drive){
		"dead before": func(d *drive) { d.fail(syscall.EIO); pass(2 * time.Second) },
		"sync fails":  func(d *drive) { d.fail(syscall.ENOSPC, memdisk.OpSync) },
		"sync hangs":  func(d *drive) { d.hang(memdisk.OpSync) },
	} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			one, two, three := c.trio(replication.Unsynced)
			three.host.stop()
			fault(two.host.drives[d1])
			two.host.stop()
			one.host.stop()
			require.Equal(t, []int32{2}, c.partition(0).Eligible, name)
			powerCut(two.host)
			two.host.start()
			assert.Equal(t, assignment.NoLeader, c.partition(0).Leader, name)
		})
	}
}

func TestAStopIsCleanWithoutTheController(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, _, _ := c.trio(replication.Unsynced)
		h := one.host
		h.link.hold(everything)
		h.stop()
		powerCut(h)
		one = h.start().attach(0)
		assert.True(t, one.clean)
		assert.Equal(t, "ab", one.letters())
	})
}
