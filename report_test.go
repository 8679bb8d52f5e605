package logdirs

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
)

func TestReplicaOpensOnlyOnceItsDirectoryIsRecorded(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, began := c.host(1, 1).start(), time.Now()
		h.link.cut(reports)
		c.create("t", 1, 1)
		pass(time.Minute)
		assert.ErrorIs(t, h.whyNot(0), assignment.Unrecorded)
		assert.Equal(t, errcode.NotLeaderOrFollower, ErrorCode(h.whyNot(0)))
		assert.Equal(t, 1, h.Status().QueuedAssignments)
		assert.Equal(t, began, h.Status().QueuedSince)
		_, batches := h.link.sent()
		assert.Less(t, len(batches), 20, "retries back off")

		h.link.mend()
		pass(10 * time.Second)
		h.put(0, "x")
		assert.Zero(t, h.Status().QueuedAssignments)
	})
}

func TestReportOfAReplicaThatIsGoneIsDropped(t *testing.T) {
	for name, remove := range map[string]func(*rig){
		"deleted":    func(c *rig) { c.deleteTopic() },
		"reassigned": func(c *rig) { require.NoError(c.t, c.Reassign(c.t.Context(), c.partition(0).Key, []int32{2})) },
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.host(1, 1).start()
				c.host(2, 1).start()
				h.link.hold(reports)
				c.create("t", 1, 2, 1)
				c.create("u", 1, 1)
				remove(c)
				settle()
				h.link.mend()
				settle()
				assert.Equal(t, []string{"u-0"}, h.folders(d1))
				_, err := h.Replica("u", 0)
				assert.NoError(t, err)

				h.link.sent()
				pass(time.Minute)
				_, batches := h.link.sent()
				assert.Empty(t, batches)
			})
		})
	}
}

func TestDirectoryFailsBeforeTheControllerKnowsWhatIsInIt(t *testing.T) {
	lead := func(c *rig) *host {
		h := c.host(1, 2).start()
		c.host(2, 1).start()
		h.link.hold(reports)
		c.create("t", 1, 1, 2)
		h.drives[d1].fail(syscall.EIO)
		pass(2 * time.Second)
		require.Equal(c.t, dirid.Unknown, h.recorded())
		return h
	}
	t.Run("the report gets through", func(t *testing.T) {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := lead(c)
			h.link.mend()
			pass(time.Minute)
			assert.EqualValues(t, 2, c.partition(0).Leader)
			assert.NoError(t, h.Err())
		})
	})
	t.Run("only heartbeats get through", func(t *testing.T) {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := lead(c)
			pass(39 * time.Second)
			assert.ErrorAs(t, h.Err(), new(*failure.TimeoutError))
			assert.EqualValues(t, 2, c.partition(0).Leader)
		})
	})
}

func TestTopicRecreatedOverAnOfflineOneGoesToAHealthyDisk(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		h.kill(0)
		c.deleteTopic()
		c.create("t", 1, 1)
		h.put(0, "new")
		h.drives[d1].heal()
		require.NoError(t, h.RestoreDir(t.Context(), d1))
		settle()
		h.serves(d2, "new")
		assert.Empty(t, h.folders(d1))
	})
}

func TestMigratingReplicasAreReportedWhereTheyLie(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		req := assignment.Request{BrokerID: 1, BrokerEpoch: h.Status().Epoch}
		h.crash()
		for i := range int32(2) {
			req.Assignments = append(req.Assignments, assignment.Assignment{Key: c.partition(i).Key, Dir: dirid.Migrating})
		}
		_, err := c.AssignReplicasToDirs(t.Context(), req)
		require.NoError(t, err)
		require.Equal(t, dirid.Migrating, h.recorded())

		h.drives[d2].fail(syscall.EIO)
		h.start().serves(d1, "old")
		assert.Equal(t, assignment.NoLeader, c.partition(1).Leader)
		assert.Equal(t, []string{"t-0"}, h.folders(d1))
	})
}

func TestBacklogGoesInBatchesAndHoldsUpNoHeartbeat(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		const count = assignment.MaxBatch + 100
		h := c.host(1, 1)
		h.drives[d1].SetCapacity(diskSize, 0)
		h.start().link.cut(reports)
		c.create("t", count, 1)
		pass(20 * time.Second)
		assert.False(t, c.registration(1).Fenced)
		h.link.sent()
		h.link.mend()
		pass(10 * time.Second)
		_, batches := h.link.sent()
		require.Len(t, batches, 2)
		assert.Len(t, batches[0], assignment.MaxBatch)
		h.kill(count - 1)
		for _, p := range c.metadata().Partitions() {
			require.Equal(t, assignment.NoLeader, p.Leader)
		}
	})
}
