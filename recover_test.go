package logdirs

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/controller/recovery"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// plan surveys some hosts, by way of a file, and plans from that.
func (c *rig) plan(opts recovery.Options, hosts ...*host) (*recovery.Plan, error) {
	var surveys []recovery.Survey
	for _, h := range hosts {
		survey, err := recovery.Read(h.fs, nil, h.cfg.LogDirs...)
		require.NoError(c.t, err)
		var file bytes.Buffer
		require.NoError(c.t, survey.Encode(&file))
		survey, err = recovery.Decode(&file)
		require.NoError(c.t, err)
		surveys = append(surveys, survey)
	}
	opts.Term = dirid.ID{'r', 'e'}
	return recovery.NewPlan(surveys, opts)
}

// install replaces the controller with that of a plan, and returns the old one's path.
func (c *rig) install(plan *recovery.Plan, running ...*host) string {
	path := c.t.TempDir()
	require.NoError(c.t, local.Create(path, plan.Snapshot))
	return c.switchTo(path, running...)
}

// rebuild replaces the controller with one from the disks of some stopped hosts.
func (c *rig) rebuild(opts recovery.Options, hosts ...*host) *recovery.Plan {
	c.t.Helper()
	plan, err := c.plan(opts, hosts...)
	require.NoError(c.t, err)
	c.install(plan)
	return plan
}

// oneIsLeftBehind returns three stopped brokers. Broker 1 went first, and lacks the committed "c".
func (c *rig) oneIsLeftBehind(durability replication.Durability) (one, two, three *host) {
	first, second, third := c.trio(durability)
	powerCut(first.host)
	committed := second.produce("c")
	second.level(third)
	settle()
	require.Len(c.t, committed, 1)
	require.NoError(c.t, <-committed)
	third.host.stop()
	second.host.stop()
	return first.host, second.host, third.host
}

func TestARebuiltControllerHasTheTopicsAndElectsACompleteCopy(t *testing.T) {
	for _, durability := range []replication.Durability{replication.Synced, replication.Unsynced} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			one, two, three := c.oneIsLeftBehind(durability)
			before := c.metadata()
			plan, err := c.plan(recovery.Options{}, one, two, three)
			require.NoError(t, err)
			assert.Equal(t, recovery.Ready, plan.Partitions[0].Outlook)
			old := c.install(plan)
			assert.Equal(t, before.Topics(), c.metadata().Topics())

			stale := one.start().attach(0)
			assert.Equal(t, assignment.NoLeader, c.partition(0).Leader)
			leader, follower := two.start().attach(0), three.start().attach(0)
			require.EqualValues(t, 2, c.partition(0).Leader)
			leader.level(follower, stale)
			committed := leader.produce("d")
			leader.level(follower, stale)
			require.NoError(t, outcome(t, committed))
			assert.Equal(t, "abcd", stale.letters())
			assert.Greater(t, c.registration(1).Epoch, before.Offset())

			two.stop()
			c.switchTo(old, one, three)
			assert.ErrorIs(t, two.open(t.Context()), errcode.HistoryMismatch)
		})
	}
}

func TestARebuildWaitsForABrokerThatWasNotSurveyed(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.oneIsLeftBehind(replication.Synced)
		plan := c.rebuild(recovery.Options{}, one)
		assert.Equal(t, []int32{2, 3}, plan.Missing)
		assert.Equal(t, recovery.Waiting, plan.Partitions[0].Outlook)
		one.start().attach(0)
		pass(time.Minute)
		assert.Equal(t, assignment.NoLeader, c.partition(0).Leader)

		leader := two.start().attach(0)
		three.start().attach(0)
		assert.EqualValues(t, 2, c.partition(0).Leader)
		assert.Equal(t, "abc", leader.letters())
	})
}

func TestARebuildGoesOnWithoutABrokerThatIsGone(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, _, three := c.oneIsLeftBehind(replication.Synced)
		plan := c.rebuild(recovery.Options{GoneBrokers: []int32{2}}, one, three)
		assert.Equal(t, recovery.AtRisk, plan.Partitions[0].Outlook)
		one.start().attach(0)
		assert.Equal(t, "abc", three.start().attach(0).letters())
		assert.EqualValues(t, 3, c.partition(0).Leader)
	})
}

func TestACopyThatEndsInUncommittedRecordsOfALaterEpochDoesNotWin(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Synced)
		one.produce("x")
		powerCut(one.host)
		two.produce("y")
		powerCut(two.host, three.host)
		require.NoError(t, c.AlterTopicSettings(t.Context(), "t", map[string]string{controller.MinInSyncReplicas: "1"}))
		one = one.host.start().attach(0)
		require.NoError(t, c.Elect(t.Context(), controller.Election{Key: c.partition(0).Key, Kind: controller.Unclean}))
		settle()
		require.EqualValues(t, 3, one.Offsets().Committed)
		c.create("u", 1, 1) // This binds it to the term, whatever came before.
		one.host.stop()

		c.rebuild(recovery.Options{}, one.host, two.host, three.host)
		for _, l := range []*records{two, three, one} {
			l.host.start().attach(0)
		}
		assert.EqualValues(t, 1, c.partition(0).Leader)
	})
}

func TestRunningNodesGoOverToARebuiltControllerAndSetUnknownTopicsAside(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.single(2), c.host(2, 1).start()
		c.create("u", 1, 2)
		c.create("v", 1, 1)
		plan, err := c.plan(recovery.Options{}, one)
		require.NoError(t, err)
		assert.Equal(t, []int32{2}, plan.Missing, "it shares no partition with broker 1")
		c.install(plan, one, two)
		pass(time.Minute)

		assert.EqualValues(t, 1, c.partition(1).Leader)
		assert.Equal(t, "old", one.content(1))
		assert.False(t, c.registration(2).Fenced)
		require.Len(t, two.folders(d1), 1)
		assert.Regexp(t, `^u-0\..*-stray$`, two.folders(d1)[0])
	})
}

func TestATopicThatWasDeletedDoesNotComeBackByItself(t *testing.T) {
	for _, story := range []string{"all saw it", "one was down", "it was made again", "a store knows"} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			one, two := c.pair()
			if story != "all saw it" {
				two.stop()
			}
			c.deleteTopic()
			var opts recovery.Options
			switch story {
			case "all saw it":
				two.stop()
			case "it was made again":
				c.create("t", 1, 1)
				one.put(0, "new")
			case "a store knows":
				store, err := local.ReadStore(c.backup(), testCluster)
				require.NoError(t, err)
				opts.Stores = append(opts.Stores, store)
			}
			one.stop()
			plan := c.rebuild(opts, one, two)
			one.start()
			two.start()

			switch story {
			case "one was down":
				assert.Equal(t, recovery.Held, plan.Partitions[0].Outlook)
				two.attach(1)
				assert.Equal(t, assignment.NoLeader, c.partition(1).Leader)
				assert.Equal(t, []string{"t-0"}, two.folders(d1))
			case "it was made again":
				assert.Equal(t, "new", one.content(0))
				assert.Regexp(t, "-stray$", two.folders(d1)[0])
			default:
				assert.Empty(t, plan.Topics, story)
				assert.Contains(t, strings.Join(plan.Notes, " "), "was deleted", story)
			}
		})
	}
}

func TestAPartitionWithNoCopyIsNotServedEmptyUntilAnOperatorSaysSo(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		lost := h.dir(d2).ID
		h.stop()
		h.cfg.LogDirs = h.cfg.LogDirs[:1]
		plan, err := c.plan(recovery.Options{}, h)
		require.NoError(t, err)
		assert.Equal(t, recovery.Waiting, plan.Partitions[1].Outlook)
		assert.Contains(t, plan.Notes[0], lost.String())

		plan = c.rebuild(recovery.Options{GoneDirs: []dirid.ID{lost}}, h)
		assert.Equal(t, recovery.Held, plan.Partitions[1].Outlook)
		assert.Equal(t, "old", h.start().content(0))
		require.Error(t, h.whyNot(1))
		require.NoError(t, c.Elect(t.Context(), controller.Election{Key: c.partition(1).Key, Kind: controller.Empty}))
		settle()
		h.put(1, "new")
	})
}

func TestADiskThatWasNotSurveyedBringsItsPartitionsBack(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		h.stop()
		h.fs.Unmount(d2)
		assert.Equal(t, recovery.Waiting, c.rebuild(recovery.Options{}, h).Partitions[1].Outlook)
		require.Error(t, h.start().whyNot(1))
		h.stop()
		h.crash()
		assert.Equal(t, "old", h.start().content(1))
		assert.EqualValues(t, 1, c.partition(1).Leader)
	})
}

func TestForkedHistoriesNeedAChoiceAndTheLoserIsSetAside(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.host(1, 1).start(), c.host(2, 1).start()
		c.create("t", 1, 1, 2)
		backup := c.backup()
		powerCut(one)
		require.NoError(t, outcome(t, two.attach(0).produce("x")))
		powerCut(two)
		c.switchTo(backup)
		require.NoError(t, outcome(t, one.start().attach(0).produce("yy")))
		c.create("u", 1, 1)
		one.stop()

		_, err := c.plan(recovery.Options{}, one, two)
		require.ErrorIs(t, err, recovery.ErrForked)
		plan := c.rebuild(recovery.Options{Prefer: &two.cfg.NodeID}, one, two)
		assert.Equal(t, recovery.AtRisk, plan.Partitions[0].Outlook)
		one.start()
		assert.Equal(t, "x", two.start().attach(0).letters())
		assert.EqualValues(t, 2, c.partition(0).Leader)
		assert.Regexp(t, `^t-0\..*-stray u-0$`, strings.Join(one.folders(d1), " "))
	})
}

func TestDirectoriesWithNoJournalAreRebuiltFromTheirFolders(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.oneIsLeftBehind(replication.Synced)
		hosts := []*host{one, two, three}
		for _, h := range hosts {
			_ = h.fs.Remove(d2 + "/logdirs.metadata") // The mark may not have spread to it.
			require.NoError(t, h.fs.Remove(d1+"/logdirs.metadata"))
		}
		plan := c.rebuild(recovery.Options{}, hosts...)
		assert.Contains(t, strings.Join(plan.Notes, " "), "Its settings are lost")
		for _, h := range hosts {
			h.start().attach(0)
		}
		assert.EqualValues(t, 2, c.partition(0).Leader)
	})
}
