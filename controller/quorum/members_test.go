package quorum

import (
	"context"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/errcode"
)

func TestAClientKeepsToItsCluster(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		other, ctx := q.prepare(), t.Context()
		q.configs[other].ClusterID, q.configs[other].Bootstrap = "zürich", []Peer{q.configs[other].Self}
		q.start(other)
		q.await("the other leader", q.members[other].Active)
		connect := func(id string, members ...string) *Client {
			c, err := NewClient(ClientConfig{ClusterID: id, Members: members, Dial: q.network.dialer("client")})
			require.NoError(t, err)
			t.Cleanup(func() { _ = c.Close() })
			return c
		}
		ours, theirs := q.configs[0].Self.Addr, q.configs[other].Self.Addr
		told, registered, first := connect("test", theirs, ours), connect("", theirs, ours), connect("", ours, theirs)
		q.join(registered, 1)
		assert.Len(t, q.metadata(told).Brokers, 1)
		assert.Len(t, q.metadata(first).Brokers, 1)
		q.stop(0)
		for _, c := range []*Client{told, registered, first} {
			require.ErrorIs(t, c.DeleteTopic(ctx, "orders"), ErrUnavailable)
		}
		require.ErrorIs(t, connect("test", theirs).DeleteTopic(ctx, "orders"), errcode.InconsistentClusterID)
		require.ErrorIs(t, connect("zürich", theirs).DeleteTopic(ctx, "orders"), errcode.UnknownTopicOrPartition)
	})
}

func TestAMemberThatLostItsDiskHasNoVote(t *testing.T) {
	withQuorum(t, 3, func(t *testing.T, q *testQuorum) {
		c, ctx, leader := q.client(), t.Context(), q.leader()
		wiped, stale := (leader+1)%3, (leader+2)%3
		q.stop(stale)
		q.join(c, 1)
		q.stop(wiped)
		q.stop(leader)
		founder := q.configs[wiped]
		q.dirs[wiped], q.configs[wiped].Bootstrap = t.TempDir(), nil
		q.start(wiped)
		q.stop(wiped)
		_, err := Open(q.dirs[wiped], founder)
		require.ErrorContains(t, err, "first opened without Config.Bootstrap")
		q.start(wiped)
		q.start(stale)
		_, err = c.Metadata(ctx)
		require.ErrorIs(t, err, ErrUnavailable)
		_, err = q.client(wiped).Metadata(ctx)
		require.ErrorContains(t, err, "Config.Bootstrap")

		q.start(leader)
		assert.Len(t, q.metadata(c).Brokers, 1)
		q.awaitSameState(stale)
		self := q.configs[wiped].Self
		require.ErrorContains(t, c.AddMember(ctx, self), "remove it first")
		require.ErrorContains(t, c.RemoveMember(ctx, q.configs[stale].Self.Addr), "only 1 of 2", "it answers, but stores nothing")
		require.NoError(t, c.RemoveMember(ctx, self.Addr))
		require.NoError(t, c.AddMember(ctx, self))
		q.awaitSameState(wiped)
	})
}

func TestAMemberWithoutAVoteConfirmsNoLeader(t *testing.T) {
	withQuorum(t, 3, func(t *testing.T, q *testQuorum) {
		beat, leader, joining := q.join(q.client(), 1), q.leader(), q.prepare()
		q.start(joining)
		_, err := q.members[joining].admit(t.Context(), struct{}{})
		require.NoError(t, err)
		q.stop(joining)
		q.start(joining)
		self := q.configs[joining].Self
		require.NoError(t, q.members[leader].raft.AddNonvoter(raft.ServerID(self.Addr), raft.ServerAddress(self.RaftAddr), 0, 0).Error())
		q.awaitSameState(joining)
		ask := func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			_, err := q.members[leader].mount.call(ctx, controller.Request{Heartbeat: &beat})
			return err
		}
		require.NoError(t, ask())
		q.network.setCut(q.configs[(leader+1)%3].Self.RaftAddr, true)
		q.network.setCut(q.configs[(leader+2)%3].Self.RaftAddr, true)
		require.ErrorIs(t, ask(), errNotActive)
	})
}

func TestAClientOutlivesTheMembersThatItWasGiven(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		c, ctx, next := q.client(), t.Context(), q.prepare()
		q.join(c, 1)
		q.start(next)
		self := q.configs[next].Self
		q.network.setCut(self.RaftAddr, true)
		require.ErrorContains(t, c.AddMember(ctx, self), "cannot reach its raft port")
		q.network.setCut(self.RaftAddr, false)
		require.NoError(t, c.AddMember(ctx, self))
		require.NoError(t, c.RemoveMember(ctx, q.configs[0].Self.Addr))
		q.stop(0)
		assert.Len(t, q.metadata(c).Brokers, 1)
	})
}

func TestOnlyTheActiveMemberRefuses(t *testing.T) {
	withQuorum(t, 3, func(t *testing.T, q *testQuorum) {
		follower := (q.leader() + 1) % 3
		c := q.client(follower)
		require.ErrorIs(t, c.route.post(t.Context(), true, time.Second, pathCall, "no call", nil), errcode.InvalidRequest)
		assert.Equal(t, q.configs[q.leader()].Self.Addr, c.route.active)

		assert.ErrorContains(t, c.route.link.post(t.Context(), q.configs[follower].Self.RaftAddr, pathCall, []byte("{}"), nil), "not its raft port")
	})
}
