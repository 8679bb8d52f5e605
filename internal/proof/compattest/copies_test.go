//go:build kafka && linux

package compattest

import (
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/linelog"
)

// These scenarios offer Kafka an empty or outdated copy to elect.

// moveOffline leaves what logdirs move does.
func (tp *topic) moveOffline(from, to *drive) {
	tp.moveByHand(from, to)
	require.NoError(tp.t, disk.WriteFile(to.node.fs, filepath.Join(to.path, tp.folder(), layout.HomeFile(to.id)), nil))
}

// With no replica in sync or eligible, Kafka turns to the last known leader.
func lastCopyOnABlankDisk(t *testing.T, c *cluster, eligible bool) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	topics := []*topic{c.newTopic(t, 1, a), c.newTopic(t, 1, a, b)}
	b.stop()
	topics[1].produce()
	a.crash()
	if !eligible {
		a.restartAsKafka()
	}
	original := a.d[0]
	a.insertBlank(0)
	a.format()
	b.start()
	a.start()
	for _, tp := range topics {
		tp.requireWaiting(a, assignment.NoSource)
		tp.requireLeaderless()
		require.Empty(t, tp.state().ISR)
		require.Equal(t, eligible, len(tp.state().Eligible) > 0)
	}

	a.stop()
	a.insert(0, original)
	a.start()
	topics[0].awaitWhole(a.d[0])
	topics[1].awaitWhole(a.d[0], b.d[0])
}

// The recorded directory is online, so Kafka would elect at the unfencing.
func soleCopyDeleted(t *testing.T, c *cluster, eligible bool) {
	a := c.startNode(t).place(0)
	tp, other := c.newTopic(t, 1, a), c.newTopic(t, 1, a)
	a.stop()
	tp.await("there is no leader", func() bool { return tp.state().Leader == assignment.NoLeader })
	epoch := tp.state().LeaderEpoch
	tp.deleteByHand(a.d[0])
	if !eligible {
		a.restartAsKafka()
	}
	a.start()
	other.produce()
	tp.requireWaiting(a, assignment.NoSource)
	tp.requireLeaderless()
	require.Equal(t, epoch, tp.state().LeaderEpoch, "it never led again")
}

func lossAccepted(t *testing.T, c *cluster) {
	a := c.startNode(t).place(0)
	tp := c.newTopic(t, 1, a)
	a.stop()
	a.restartAsKafka()
	a.insertBlank(0)
	a.format()
	a.start()
	tp.requireLeaderless()

	require.NoError(t, a.AcceptLoss(tp.name, 0))
	tp.acked = nil
	tp.awaitLeader(a)
	tp.produce()
}

// Both replicas stay eligible, and that must not stand in the operator's way.
func everyCopyLost(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 2, a, b)
	b.d[0].fail()
	tp.awaitISR(a)
	a.d[0].fail()
	tp.requireLeaderless()
	a.replace()
	b.replace()
	tp.requireLeaderless()

	require.NoError(t, a.AcceptLoss(tp.name, 0))
	tp.acked = nil
	tp.awaitWhole(a.d[0], b.d[0])
}

func movedToADeadDisk(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	sole, shared := c.newTopic(t, 1, a), c.newTopic(t, 1, a, b)
	a.stop()
	sole.moveByHand(a.d[0], a.d[1])
	shared.moveByHand(a.d[0], a.d[1])
	a.d[1].dead.Store(true)
	a.start()
	sole.requireWaiting(a, assignment.MayBeThere)
	sole.requireLeaderless()
	shared.requireWaiting(a, assignment.MayBeThere)
	shared.produce()

	a.d[1].restore()
	sole.awaitWhole(a.d[1])
	shared.awaitWhole(a.d[1], b.d[0])
}

func outdatedCopyOnARepairedDisk(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 1, a, b)
	require.NoError(t, a.UncordonDir(a.d[1].path))
	a.d[0].fail()
	require.NoError(t, a.RetireDir(a.d[0].path))
	tp.awaitWhole(a.d[1], b.d[0])
	b.stop()
	tp.awaitLeader(a)
	tp.produce()

	a.stop()
	a.d[0].dead.Store(false)
	a.d[1].dead.Store(true)
	a.start()
	b.start()
	tp.requireLeaderless()
	require.Nil(t, tp.replica(a))

	a.d[1].restore()
	tp.awaitWhole(a.d[1], b.d[0])
}

// moveUntilRecorded moves a sole copy from drive 0 to drive 1, as far as Kafka
// has recorded the target and the node does not know it.
func moveUntilRecorded(t *testing.T, c *cluster) (*node, *topic) {
	a := c.startNode(t).place(0)
	tp := c.newTopic(t, 1, a)
	a.place(1).link.metadata.shut()
	var moving sync.WaitGroup
	t.Cleanup(moving.Wait)
	process := a.Node
	moving.Go(func() { _ = process.Move(t.Context(), tp.name, 0, "/disk1", a.copyLog) }) // either outcome is right
	tp.await("the target is recorded", func() bool { return tp.on(a.d[1]) })
	_, err := tp.send(a)
	require.Error(t, err, "a write to the source alone would be lost")
	return a, tp
}

func moveSourceFails(t *testing.T, c *cluster) {
	a, tp := moveUntilRecorded(t, c)
	a.d[0].fail()
	a.link.metadata.open()
	tp.awaitWhole(a.d[1])
}

func moveCrashes(t *testing.T, c *cluster) {
	a, tp := moveUntilRecorded(t, c)
	a.crash()
	a.start()
	tp.awaitWhole(a.d[1])
}

// replaceFollowersDisk leaves b, an eligible leader replica, with a new disk
// that holds half of the log.
func replaceFollowersDisk(t *testing.T, c *cluster) (a, b *node, tp *topic) {
	a, b = c.startNode(t).place(0), c.startNode(t).place(0)
	tp = c.newTopic(t, 2, a, b)
	tp.produce()
	b.d[0].fail()
	tp.awaitISR(a)
	require.Equal(t, []int32{b.id}, tp.state().Eligible)

	tp.lagging[b] = true
	b.replace()
	tp.halfFill(b)
	b.d[0].awaitRegistered(true)
	return a, b, tp
}

// halfFill has a new copy fetch half of the records from the first node.
func (tp *topic) halfFill(n *node) {
	tp.t.Helper()
	tp.await("the new copy takes records", func() bool {
		l, leader := tp.log(n), tp.log(tp.nodes[0])
		return l != nil && leader != nil && l.FetchFrom(leader, len(tp.acked)/2) == nil && l.Offsets().Held > 0
	})
}

func liveReplacement(t *testing.T, c *cluster) {
	a, b, tp := replaceFollowersDisk(t, c)
	tp.lagging[b] = false
	tp.awaitWhole(a.d[0], b.d[0])
	a.d[0].fail()
	tp.awaitLeader(b)
}

func leaderDiesDuringReplacement(t *testing.T, c *cluster) {
	a, b, tp := replaceFollowersDisk(t, c)
	a.crash()
	tp.requireLeaderless()
	require.Contains(t, tp.state().Eligible, b.id, "only its directory keeps it from being elected")

	tp.lagging[b] = false
	a.start()
	tp.awaitLeader(a)
	tp.awaitWhole(a.d[0], b.d[0])
}

// alter sends a proposal in the leader's name, past its link.
func (tp *topic) alter(leader *node, change assignment.ISRChange) error {
	resp, err := leader.link.Controller.AlterPartition(patiently(tp.t), assignment.ISRRequest{
		BrokerID: leader.id, BrokerEpoch: tp.cluster.broker(leader.id).Epoch, Changes: []assignment.ISRChange{change},
	})
	if err != nil {
		return err
	}
	return resp.Codes[0].Err()
}

func changeTo(p assignment.Partition, isr ...int32) assignment.ISRChange {
	return assignment.ISRChange{Key: p.Key, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ISR: isr}
}

// proposeLate takes b, which is level, out of the ISR, and has it fetch until the leader proposes
// to take it back. The link holds that proposal and all later ones, and arrive delivers it.
func (tp *topic) proposeLate(a, b *node) (arrive func()) {
	a.link.proposals.shut()
	require.NoError(tp.t, tp.alter(a, changeTo(tp.state(), a.id)))
	tp.await("the proposal is on its way", a.link.proposals.holding)
	tp.lagging[b] = true
	var late assignment.ISRChange
	a.link.change(func() { late = a.link.lastProposal })
	require.Equal(tp.t, []int32{a.id, b.id}, late.ISR)
	return sync.OnceFunc(func() {
		if err := tp.alter(a, late); err != nil && errcode.Of(err) != errcode.InvalidUpdateVersion {
			tp.t.Errorf("the proposal failed for another reason than its age: %v", err)
		}
	})
}

// outliveLeader checks that b's new copy does not take over from a, and that
// it is filled afterwards.
func (tp *topic) outliveLeader(a, b *node) {
	tp.t.Helper()
	tp.awaitReplica(b)
	b.d[0].awaitRegistered(true)
	a.crash()
	tp.await("the leader is gone", func() bool { return tp.state().Leader != a.id })
	tp.requireLeaderless()
	tp.lagging[b] = false
	a.start()
	tp.awaitWhole(a.d[0], b.d[0])
}

// Kafka admits a replica on an offline directory to the ISR, and a failure
// changes nothing about a replica outside it: the proposal stays valid.
func expansionOfAnEligibleReplica(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 2, a, b)
	arrive := tp.proposeLate(a, b)
	b.d[0].fail()
	b.replace()
	tp.awaitReplica(b)
	arrive()
	tp.outliveLeader(a, b)
}

func expansionBeforeTheReport(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 1, a, b)
	arrive, old := tp.proposeLate(a, b), b.d[0].id
	b.link.change(func() {
		b.link.beforeAssign = func(req assignment.Request) {
			if slices.ContainsFunc(req.Assignments, func(a assignment.Assignment) bool {
				return a.Dir != old && a.Dir != assignment.Shadow(old) && !a.Dir.Reserved()
			}) {
				arrive()
			}
		}
	})
	b.d[0].fail()
	b.replace()
	tp.awaitLog(b)
	b.d[0].awaitRegistered(true)
	time.Sleep(3 * time.Second)
	require.False(t, tp.on(b.d[0]), "it is not recorded while it lacks what the old copy's fetches promised")

	// One fetch fills it, and tells the leader only that it was empty.
	tp.await("the new copy is filled", func() bool { return tp.awaitLog(b).FetchFrom(tp.awaitLog(a), linelog.All) == nil })
	tp.await("the new copy is recorded", func() bool { return tp.on(b.d[0]) })
	for _, p := range c.history(tp.folder()) {
		dir, _ := p.Dir(b.id)
		require.False(t, dir == b.d[0].id && p.InSync(b.id), "the old copy's proposal let the new one in: %s", describe(p))
	}
	tp.outliveLeader(a, b)
}

// Kafka drops a broker from the eligible replicas unless it vouches for its last
// process. Neither partition would then get a leader again.
func restartedEligibleReplica(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 2, a, b)
	b.crash()
	a.d[0].fail()
	b.start()
	tp.awaitLeader(b)
	a.replace()
	tp.awaitWhole(a.d[0], b.d[0])
}

func takeOverFromKafka(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 2, a, b)
	tp.lagging[b] = true
	b.stop()
	tp.awaitISR(a)
	b.registerAsKafka(b.cluster.broker(b.id).Epoch)
	require.Equal(t, []int32{b.id}, tp.state().Eligible)
	b.start()
	require.Empty(t, tp.state().Eligible, "a Kafka broker may have crashed with records unsynced")
}

// The half-filled copy lies in the very directory that held the lost one.
func restartDuringRefill(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 2, a, b)
	tp.produce()
	b.stop()
	tp.deleteByHand(b.d[0])
	tp.lagging[b], b.cfg.CordonedLogDirs = true, []string{b.d[1].path}
	b.start()
	tp.halfFill(b)
	b.crash()
	b.start()
	tp.outliveLeader(a, b)
}

// No node can prevent this, and the docs say so. The test shows when Kafka changes.
func proposalAfterItsRefusal(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 1, a, b)
	tp.lagging[b] = true
	b.link.heartbeats.shut()
	b.awaitFenced()
	r := tp.awaitReplica(a)
	tp.await("the leader is alone in the ISR", func() bool { return len(r.Partition().ISR) == 1 })
	p := r.Partition()
	require.ErrorIs(t, tp.alter(a, changeTo(p, a.id, b.id)), errcode.IneligibleReplica)

	b.link.heartbeats.open()
	until(t, "the follower is unfenced", func() bool { return !c.broker(b.id).Fenced })
	require.NoError(t, tp.alter(a, changeTo(p, a.id, b.id)), "the refusal did not void an earlier try")
}
