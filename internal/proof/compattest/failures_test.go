//go:build kafka && linux

package compattest

import (
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
)

// These scenarios are about where leadership goes when a directory fails.

func failureBeforeRecording(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	a.link.assignments.shut()
	tp := c.create(t, 1, a, b)
	tp.await("the report is on its way", a.link.assignments.holding)
	require.Nil(t, tp.replica(a), "it takes no write before it is recorded")

	a.d[0].fail()
	a.d[0].awaitRegistered(false)
	require.Equal(t, a.id, tp.state().Leader, "Kafka takes an unassigned replica for online")
	a.link.assignments.open()
	tp.produce()
	for _, p := range []assignment.Partition{tp.ackedUnder, tp.state()} {
		dir, _ := p.Dir(p.Leader)
		require.Contains(t, c.broker(p.Leader).Dirs, dir, describe(p))
	}
}

func untrackedOnADeadDisk(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	shared, sole := c.newTopic(t, 1, a, b), c.newTopic(t, 1, a)
	// This is what a broker from before directory IDs leaves behind.
	a.link.assignments.shut()
	for _, tp := range []*topic{shared, sole} {
		a.assign(tp.state().Key, dirid.Migrating)
	}
	a.crash()
	for _, tp := range []*topic{shared, sole} {
		require.NoError(t, a.fs.Remove(filepath.Join(a.d[0].path, tp.folder(), layout.HomeFile(a.d[0].id))))
	}

	a.d[0].dead.Store(true)
	a.start()
	sole.requireLeaderless()
	require.Equal(t, []dirid.ID{dirid.Lost}, sole.state().Dirs)
	shared.awaitLeader(b)
	shared.produce()

	a.d[0].restore()
	sole.awaitWhole(a.d[0])
	shared.awaitWhole(a.d[0], b.d[0])
}

// Kafka elects a broker on a failed directory if one heartbeat both reports the
// failure and asks to be unfenced.
func failureWhileFenced(t *testing.T, c *cluster) {
	a := c.startNode(t)
	hit := c.newTopic(t, 1, a.place(0))
	spared := c.newTopic(t, 1, a.place(1))
	a.link.heartbeats.shut()
	a.awaitFenced()
	hit.await("there is no leader", func() bool { return hit.state().Leader == assignment.NoLeader })
	epoch := hit.state().LeaderEpoch
	a.d[0].fail()
	// A heartbeat from before the failure is not the case in point: let it time out.
	time.Sleep(5 * time.Second)
	a.link.heartbeats.open()

	spared.awaitLeader(a)
	spared.produce()
	hit.requireLeaderless()
	require.Equal(t, epoch, hit.state().LeaderEpoch, "it never led again")
}

// Kafka keeps a broker's last directory registered, and would elect on it.
func everyDirectoryStalls(t *testing.T, c *cluster) {
	a := c.startNode(t)
	returns := c.newTopic(t, 1, a.place(0))
	stays := c.newTopic(t, 1, a.place(1))
	for _, d := range a.d {
		d.io.shut()
	}
	a.awaitFenced()
	returns.requireLeaderless()
	epoch := stays.state().LeaderEpoch

	a.d[0].io.open()
	returns.awaitLeader(a)
	returns.produce()
	stays.requireLeaderless()
	require.Equal(t, epoch, stays.state().LeaderEpoch, "it never led again")
	require.False(t, a.d[1].registered())
}

func lateHeartbeat(t *testing.T, c *cluster) {
	a := c.startNode(t).place(0)
	tp := c.newTopic(t, 1, a)
	a.d[0].fail()
	a.d[0].awaitRegistered(false)
	var late heartbeat.Request
	a.link.change(func() { late = a.link.lastBeat })
	require.Equal(t, []dirid.ID{a.d[0].id}, late.OfflineDirs)
	a.d[0].restore()
	tp.awaitLeader(a)
	tp.produce()

	epoch := tp.state().LeaderEpoch
	_, err := a.link.Controller.Heartbeat(patiently(t), late)
	require.NoError(t, err)
	tp.await("it has lost the lead and regained it", func() bool { return tp.state().LeaderEpoch >= epoch+2 })
	tp.awaitLeader(a)
	tp.produce()
}

// Kafka evicts nothing when a registration leaves a directory out, and revives
// a failed one that a registration lists.
func failureDuringRegistration(t *testing.T, c *cluster) {
	a, b := c.startNode(t), c.startNode(t).place(0)
	returning := c.newTopic(t, 1, a.place(0), b)
	failing := c.newTopic(t, 1, a.place(1), b)
	a.d[0].fail()
	returning.awaitLeader(b)

	a.link.registrations.shut()
	a.d[0].restore()
	until(t, "the registration is on its way", a.link.registrations.holding)
	a.d[1].fail()
	a.link.registrations.open()

	failing.awaitLeader(b)
	failing.awaitISR(b)
	failing.produce()
	returning.awaitWhole(a.d[0], b.d[0])
	a.d[1].awaitRegistered(false)
}

func addedByReassignment(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(1)
	tp := c.newTopic(t, 1, a)
	tp.nodes = append(tp.nodes, b)
	require.NoError(t, c.Reassign(patiently(t), tp.name, 0, []int32{b.id, a.id}))
	tp.awaitWhole(a.d[0], b.d[1])
	require.NoError(t, c.Elect(patiently(t), tp.name, 0, false))
	tp.awaitLeader(b)
	tp.produce()

	b.d[1].fail()
	tp.awaitLeader(a)
	tp.produce()
}

func allReplicasFill(t *testing.T, c *cluster) {
	nodes := []*node{c.startNode(t).place(0), c.startNode(t).place(0), c.startNode(t).place(0)}
	tp := c.newTopic(t, 2, nodes...)
	// Each gives its replica up in the belief that the others are in sync.
	for _, n := range nodes {
		n.link.metadata.shut()
		n.d[0].fill()
	}
	until(t, "all have given up", func() bool { return tp.state().Leader == assignment.NoLeader })
	for _, n := range nodes {
		n.link.metadata.open()
	}
	tp.await("one leads again, for reads", func() bool { return tp.state().Leader != assignment.NoLeader })

	for _, n := range nodes {
		n.d[0].makeRoom()
	}
	tp.awaitWhole(nodes[0].d[0], nodes[1].d[0], nodes[2].d[0])
}

func stuckWrite(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 1, a, b)
	var stuck valve
	stuck.shut()
	defer stuck.open()
	r, result := tp.awaitReplica(a), make(chan error, 1)
	go func() {
		result <- r.Write(func() error { return stuck.pass(t.Context()) })
	}()
	tp.awaitLeader(b)
	tp.produce()

	require.Equal(t, failure.Online, a.d[0].status().State, "the disk passes its probes")
	require.Equal(t, []int32{b.id}, tp.state().ISR)
	stuck.open()
	require.NoError(t, <-result)
	tp.awaitWhole(a.d[0], b.d[0])
	b.stop()
	tp.awaitLeader(a)
}

// The heartbeats get through, so the session never expires by itself. Kafka's
// broker would go on leading.
func watchdogFires(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 1, a, b)
	a.link.assignments.shut()
	a.assign(tp.state().Key, dirid.Migrating)
	a.d[0].fail()
	a.d[0].awaitRegistered(false)
	require.Equal(t, a.id, tp.state().Leader)

	tp.awaitLeader(b)
	tp.produce()
	require.ErrorAs(t, a.Err(), new(*failure.TimeoutError))
}

func everythingStalls(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 2, a, b)
	drives := []*drive{a.d[0], a.d[1], b.d[0], b.d[1]}
	require.NoError(t, c.Controllers[0].Signal(syscall.SIGSTOP))
	for _, d := range drives {
		d.io.shut()
	}
	start := time.Now()
	for _, d := range drives {
		d.await(failure.Stalled)
	}
	time.Sleep(time.Until(start.Add(15 * time.Second)))
	for _, d := range drives {
		d.io.open()
	}
	time.Sleep(time.Until(start.Add(45 * time.Second)))
	require.NoError(t, c.Controllers[0].Signal(syscall.SIGCONT))

	require.NoError(t, a.Err())
	require.NoError(t, b.Err())
	offset := a.Status().MetadataOffset
	tp.await("Kafka is at work again", func() bool { return a.Status().MetadataOffset > offset+10 })
	tp.awaitWhole(a.d[0], b.d[0])
}

// Kafka has no guard against this, so all that a node can do is to put it right.
func lateAssignment(t *testing.T, c *cluster) {
	a := c.startNode(t).place(0)
	tp := c.newTopic(t, 1, a)
	require.NoError(t, a.place(1).Move(patiently(t), tp.name, 0, a.d[1].path, a.copyLog))
	tp.awaitWhole(a.d[1])

	a.link.assignments.shut()
	a.assign(tp.state().Key, a.d[0].id)
	tp.await("Kafka has taken the late request", func() bool { return tp.on(a.d[0]) })
	a.link.assignments.open()
	tp.awaitWhole(a.d[1])
}

// Kafka judges the election that an assignment brings on the old directory.
func reportAfterUnfencing(t *testing.T, c *cluster) {
	a := c.startNode(t).place(0)
	tp := c.newTopic(t, 1, a)
	a.stop()
	tp.moveOffline(a.d[0], a.d[1])
	a.cfg.LogDirs = a.cfg.LogDirs[1:]

	a.start(func(l *link) { l.assignments.shut() })
	require.Equal(t, assignment.NoLeader, tp.state().Leader)
	a.link.assignments.open()
	tp.awaitLeader(a)
	tp.awaitWhole(a.d[1])
}

// Kafka holds no election when a registration brings a directory back.
func soleCopyReturns(t *testing.T, c *cluster) {
	a := c.startNode(t).place(0)
	tp := c.newTopic(t, 1, a)
	a.d[0].fail()
	tp.requireLeaderless()
	a.d[0].restore()
	tp.awaitLeader(a)
	tp.produce()

	// Once more, with a replica that is not eligible but the last known leader.
	a.stop()
	a.restartAsKafka()
	a.d[0].dead.Store(true)
	a.start()
	a.d[0].restore()
	tp.awaitLeader(a)
	tp.produce()
}
