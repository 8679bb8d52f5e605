package logdirs

import (
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/failure"
)

func TestAReplicaGivenAgainWhileItsFolderIsBeingMadeKeepsIt(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		_, h := c.host(1, 1).start(), c.host(2, 1).start()
		c.create("t", 1, 1)
		key := c.partition(0).Key
		thaw := h.drives[d1].hang(memdisk.OpMkdir)
		require.NoError(t, c.Reassign(t.Context(), key, []int32{1, 2}))
		settle()
		require.NoError(t, c.CancelReassignment(t.Context(), key))
		settle()
		require.NoError(t, c.Reassign(t.Context(), key, []int32{1, 2}))
		settle()
		thaw()
		settle()

		h.put(0, "kept")
		pass(time.Minute)
		assert.Equal(t, "kept", h.content(0))
		assert.Equal(t, []string{"t-0"}, h.folders(d1))
		assert.Equal(t, 1, h.dir(d1).Replicas)
	})
}

func TestAFolderThatIsAlreadyGoneDoesNotBlockItsName(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(1)
		require.NoError(t, disk.RemoveAll(h.fs, h.replica(0).Path()))
		c.deleteTopic()
		c.create("t", 1, 1)
		h.put(0, "new")
		h.serves(d1, "new")
	})
}

func TestANewReplicaAvoidsAFolderThatWillNotGo(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		h.drives[d1].fail(syscall.EBUSY, memdisk.OpRename)
		c.deleteTopic()
		c.create("t", 1, 1)
		assert.Equal(t, d2, h.replica(0).Dir())

		h.drives[d1].heal()
		pass(time.Minute)
		assert.Empty(t, h.folders(d1))
	})
}

func TestASuccessorWaitsForTheLastWriteOfItsFolder(t *testing.T) {
	for name, succeed := range map[string]func(*testing.T, *rig){
		"registered again": func(t *testing.T, c *rig) { require.NoError(t, c.Unregister(t.Context(), 1)) },
		"created again":    func(_ *testing.T, c *rig) { c.deleteTopic(); c.create("t", 1, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.single(1)
				old, land, result := h.replica(0), make(chan struct{}), make(chan error)
				go func() { result <- old.Write(func() error { <-land; return nil }) }()
				settle()
				succeed(t, c)
				pass(5 * time.Second)
				require.Error(t, h.whyNot(0))

				close(land)
				require.Error(t, <-result)
				settle()
				h.put(0, "new")
			})
		})
	}
}

func TestLeadershipLeavesAFolderThatHasVanished(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		gone := h.replica(0)
		require.NoError(t, disk.RemoveAll(h.fs, gone.Path()))
		require.Error(t, h.write(gone, "new"))
		pass(100 * time.Millisecond)

		assert.EqualValues(t, 2, c.partition(0).Leader)
		assert.Equal(t, []string{"t-0 offline", "t-0 created", "t-0 follower"}, h.news())
		assert.Equal(t, failure.Online, h.dir(d1).State)
		assert.EqualValues(t, 1, c.partition(1).Leader)
	})
}

func TestAHostsOwnErrorsCauseFewProbesAndChecks(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(1)
		pass(2 * time.Second)
		var syncs, reads atomic.Int32
		h.drives[d1].on(func(op memdisk.Op, _ string) error {
			switch op {
			case memdisk.OpSync:
				syncs.Add(1)
			case memdisk.OpOpen:
				reads.Add(1)
			default:
			}
			return nil
		})
		for range 1000 {
			require.Error(t, h.replica(0).Read(func() error { return errors.New("offset out of range") }))
			pass(2 * time.Millisecond)
		}
		assert.LessOrEqual(t, syncs.Load(), int32(4), "one more probe between two")
		assert.LessOrEqual(t, reads.Load(), int32(27))
	})
}

func TestRecreatingATopicPlacesEachReplicaAFewTimes(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		const partitions = 300
		var calls atomic.Int32
		h := c.host(1, 1)
		h.drives[d1].SetCapacity(diskSize, 0)
		h.cfg.Placement = func(assignment.Partition, []assignment.Dir) int { calls.Add(1); return 0 }
		h.start()
		c.create("t", partitions, 1)
		thaw := h.drives[d1].hang(memdisk.OpRename)
		c.deleteTopic()
		c.create("t", partitions, 1)
		thaw()
		settle()
		h.put(partitions-1, "new")
		assert.LessOrEqual(t, calls.Load(), int32(3*partitions))
	})
}
