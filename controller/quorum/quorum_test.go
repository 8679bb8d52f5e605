package quorum

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/engine"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/proof/contracttest"
)

func withQuorum(t *testing.T, members int, run func(*testing.T, *testQuorum)) {
	synctest.Test(t, func(t *testing.T) { run(t, newQuorum(t, members)) })
}

func TestContract(t *testing.T) {
	contracttest.Run(t, func(t *testing.T, check func(*testing.T, contracttest.Backend)) {
		withQuorum(t, 3, func(t *testing.T, q *testQuorum) {
			check(t, contracttest.Of(q.client(), "test"))
		})
	})
}

func TestANewLeaderKeepsTheStateAndRestartsSessions(t *testing.T) {
	withQuorum(t, 3, func(t *testing.T, q *testQuorum) {
		c := q.client()
		q.join(c, 1)
		_, err := c.CreateTopic(t.Context(), "orders", 3, 1)
		require.NoError(t, err)
		before := q.metadata(c)
		ended := make(chan error, 1)
		go func() { ended <- c.Watch(t.Context(), assignment.Scope{}, func(assignment.Update) {}) }()

		time.Sleep(heartbeat.DefaultSessionTimeout - time.Second)
		assert.Empty(t, ended, "an idle watch stays open")
		q.stop(q.leader())
		require.Error(t, <-ended)
		assert.Equal(t, inNextTerm(t, before, q.metadata(c)), q.metadata(c))
		time.Sleep(heartbeat.DefaultSessionTimeout - time.Second)
		assert.False(t, q.metadata(c).Brokers[0].Fenced)
		time.Sleep(2 * time.Second)
		assert.True(t, q.metadata(c).Brokers[0].Fenced)
	})
}

func TestALeaderThatIsCutOffGivesNoAnswer(t *testing.T) {
	withQuorum(t, 3, func(t *testing.T, q *testQuorum) {
		c := q.client()
		beat := q.join(c, 1)
		old := q.leader()
		q.network.setCut(q.configs[old].Self.RaftAddr, true)
		require.True(t, q.members[old].Active(), "it does not know yet")

		steady, write := make(chan error), make(chan error)
		ask := func(req controller.Request, result chan error) {
			body, _ := marshal(req)
			result <- c.route.link.post(t.Context(), q.configs[old].Self.Addr, pathCall, body, new(engine.Reply))
		}
		go ask(controller.Request{Heartbeat: &beat}, steady)
		go ask(controller.Request{Unregister: &beat.BrokerID}, write)
		var p *problem
		require.ErrorAs(t, <-steady, &p)
		assert.True(t, p.Elsewhere)
		require.ErrorAs(t, <-write, &p)
		assert.Equal(t, problem{Message: p.Message}, *p, "a write whose fate is open is no refusal")

		_, err := c.Heartbeat(t.Context(), beat)
		require.NoError(t, err)
		q.network.setCut(q.configs[old].Self.RaftAddr, false)
		q.awaitSameState(old)
		assert.Len(t, q.metadata(c).Brokers, 1)
	})
}

func (q *testQuorum) awaitSameState(i int) {
	q.Helper()
	state := func(i int) string { return string(q.members[i].machine.machine.Snapshot().Encode()) }
	q.await("the same state", func() bool { return q.leader() != i && state(i) == state(q.leader()) })
}

func TestWithoutAMajorityCallsFailInTime(t *testing.T) {
	withQuorum(t, 3, func(t *testing.T, q *testQuorum) {
		c := q.client()
		q.stop(0)
		q.stop(1)
		start := time.Now()
		require.ErrorIs(t, c.DeleteTopic(t.Context(), "orders"), ErrUnavailable)
		assert.Less(t, time.Since(start), 10*time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, c.Unregister(ctx, 1), context.DeadlineExceeded)

		q.start(0)
		require.ErrorIs(t, c.DeleteTopic(t.Context(), "orders"), errcode.UnknownTopicOrPartition)
		require.NoError(t, c.Close())
		require.ErrorIs(t, c.DeleteTopic(t.Context(), "orders"), ErrClosed)
	})
}

func TestTheClientPassesOverAMemberThatHangs(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		const hung = "127.0.0.1:1"
		l, _ := q.network.listen("", hung)
		defer l.Close()
		go func() {
			for {
				if _, err := l.Accept(); err != nil {
					return
				}
			}
		}()
		for _, use := range []func(*Client){
			func(c *Client) { q.join(c, 1) },
			func(c *Client) { assert.Len(t, q.metadata(c).Brokers, 1) },
			func(c *Client) { assert.NoError(t, c.Unregister(t.Context(), 1)) },
		} {
			c, err := NewClient(ClientConfig{Members: []string{hung, q.configs[0].Self.Addr}, Dial: q.network.dialer("client")})
			require.NoError(t, err)
			use(c)
			require.NoError(t, c.Close())
		}
	})
}

func TestBulkyCallsWaitTheirTurnAndHeartbeatsDoNot(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		c := q.client()
		beat := q.join(c, 1)
		turns := q.members[0].mount.bulky
		for range maxBulky {
			turns <- struct{}{}
		}
		done := make(chan error, 1)
		go func() {
			_, err := c.AssignReplicasToDirs(t.Context(), assignment.Request{
				BrokerID: 1, BrokerEpoch: beat.BrokerEpoch, Sequence: 1, Assignments: make([]assignment.Assignment, 1000),
			})
			done <- err
		}()
		time.Sleep(5 * time.Second)
		_, err := c.Heartbeat(t.Context(), beat)
		require.NoError(t, err)
		assert.Empty(t, done)
		<-turns
		assert.NoError(t, <-done, "it is applied once, after more than one member's timeout")
	})
}

func TestGrowingShrinkingAndRestarting(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		c, ctx := q.client(), t.Context()
		q.join(c, 1)
		for i := range 300 { // More than a snapshot leaves in the log.
			_, err := c.CreateTopic(ctx, "topic-"+strconv.Itoa(i), 20, 1)
			require.NoError(t, err)
		}
		require.NoError(t, q.members[0].raft.Snapshot().Error())
		require.ErrorContains(t, c.RemoveMember(ctx, q.configs[0].Self.Addr), "add another first")

		for range 2 {
			i := q.prepare()
			require.ErrorContains(t, c.AddMember(ctx, q.configs[i].Self), "does not answer")
			q.start(i)
			require.ErrorContains(t, c.AddMember(ctx, Peer{q.configs[i].Self.Addr, "127.0.0.1:7"}), "calls itself")
			require.NoError(t, c.AddMember(ctx, q.configs[i].Self))
			q.awaitSameState(i)
		}
		q.stop(2)
		members, err := c.Members(ctx)
		require.NoError(t, err)
		assert.Equal(t, []MemberStatus{
			{q.configs[0].Self, Leader, true, 304, 2}, {q.configs[1].Self, Follower, true, 304, 2}, {q.configs[2].Self, Follower, false, 0, 0},
		}, members)
		require.ErrorContains(t, c.RemoveMember(ctx, q.configs[1].Self.Addr), "only 1 of 2 members")

		q.start(2)
		require.NoError(t, c.RemoveMember(ctx, q.configs[0].Self.Addr))
		for i := range q.members {
			q.stop(i)
		}
		q.start(1)
		q.start(2)
		assert.Len(t, q.metadata(q.client(2)).Partitions, 6000)
	})
}

func TestOtherQuorumsStayOut(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		c := q.client()
		q.join(c, 1)
		foreign, rival := q.prepare(), q.prepare()
		q.configs[foreign].ClusterID = "other"
		q.configs[foreign].Bootstrap = []Peer{q.configs[foreign].Self, q.configs[0].Self}
		q.configs[rival].Bootstrap = []Peer{q.configs[rival].Self}
		q.start(foreign)
		q.start(rival)
		require.ErrorIs(t, c.AddMember(t.Context(), q.configs[foreign].Self), errcode.InconsistentClusterID)
		require.ErrorContains(t, c.AddMember(t.Context(), q.configs[rival].Self), "has a log already")

		self := q.configs[foreign].Self
		require.True(t, q.members[foreign].admitted.Load())
		require.NoError(t, q.members[0].raft.AddNonvoter(raft.ServerID(self.Addr), raft.ServerAddress(self.RaftAddr), 0, 0).Error())
		time.Sleep(5 * time.Second)
		assert.Zero(t, q.members[foreign].machine.machine.Offset(), "raft does not connect across clusters")
	})
}

func TestAMemberStopsAtARecordThatItCannotRead(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		_ = q.members[0].raft.Apply([]byte("not a record"), 0)
		<-q.members[0].Done()
		require.ErrorIs(t, q.members[0].Close(), controller.ErrDamaged)
		_, err := Open(q.dirs[0], q.configs[0])
		require.ErrorIs(t, err, controller.ErrDamaged)
	})
}

func TestASupersedingProposalRaisesTheEpochOverTheNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQuorum(t, 1)
		c := q.client()
		beat := q.join(c, 1)
		id, err := c.CreateTopic(t.Context(), "orders", 1, 1)
		require.NoError(t, err)
		_, err = c.AlterPartition(t.Context(), assignment.ISRRequest{
			BrokerID: 1, BrokerEpoch: beat.BrokerEpoch,
			Changes: []assignment.ISRChange{{Key: assignment.Key{TopicID: id}, ISR: []int32{1}, Supersedes: true}},
		})
		require.NoError(t, err)
		assert.EqualValues(t, 1, q.metadata(c).Partitions[0].PartitionEpoch)
	})
}

// inNextTerm returns before as it must be after a change of leader, which begins one term.
func inNextTerm(t *testing.T, before, after assignment.Update) assignment.Update {
	t.Helper()
	require.True(t, after.History.Contains(before.History.Mark(before.Offset), after.Offset))
	require.Len(t, after.History.Terms, len(before.History.Terms)+1)
	before.Offset, before.History = before.Offset+1, after.History
	return before
}
