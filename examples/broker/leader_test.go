package main

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/errcode"
)

var quiet = slog.New(slog.DiscardHandler)

func openController(t *testing.T) *local.Controller {
	c, err := local.Open(t.TempDir(), local.Config{ClusterID: clusterID, Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

// stage is node 1, which leads a partition, and node 2, which is out of its ISR.
// Neither has a host: a test plays the follower's part.
type stage struct {
	*testing.T
	node *logdirs.Node
}

func newStage(t *testing.T) stage {
	c, s := openController(t), stage{T: t}
	for _, id := range []int{2, 1} {
		cfg := cluster{dir: t.TempDir()}.nodeConfig(id)
		cfg.Controller, cfg.Logger = c, quiet
		require.NoError(t, logdirs.FormatOnce(t.Context(), cfg))
		node, err := logdirs.Open(t.Context(), cfg)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, node.Close()) })
		s.node = node
	}
	_, err := c.CreateTopicOn(t.Context(), "orders", [][]int32{{1, 2}})
	require.NoError(t, err)
	eventually(t, func() error {
		p, _ := s.node.Partition("orders", 0)
		if len(p.ISR) == 1 {
			return nil
		} else if len(p.Dirs) == 2 && !p.Dirs[0].Reserved() && !p.Dirs[1].Reserved() {
			_ = s.node.ProposeISR(t.Context(), p, []int32{1})
		}
		return errcode.RequestTimedOut
	})
	return s
}

// leader returns one whose proposals never reach the controller, and what node 2
// would fetch with an empty log. The log has a record for each epoch given.
func (s stage) leader(epochs ...int32) (*leader, fetch) {
	r, err := s.node.WaitLeader(s.Context(), "orders", 0)
	require.NoError(s, err)
	p, log := r.Partition(), mustOpen(s.T, r)
	for _, epoch := range epochs {
		require.NoError(s, log.add(epoch, []byte("earlier")))
	}
	b := &broker{id: 1, node: s.node, maxLag: time.Hour}
	return b.newLeader(s.Context(), &partition{log: log}, p.LeaderEpoch),
		fetch{Key: p.Key, Follower: 2, LeaderEpoch: p.LeaderEpoch, Dir: p.Dirs[1], PartitionEpoch: p.PartitionEpoch, LastEpoch: -1}
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestLeaderWaitsForAProposedFollower(t *testing.T) {
	l, f := newStage(t).leader()
	_, err := l.fetch(briefly(t), f)
	require.NoError(t, err)
	require.Equal(t, []int32{1, 2}, l.proposal.isr)

	_, err = l.append(briefly(t), []byte("one"))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	lines, err := l.read(t.Context(), 0)
	require.NoError(t, err)
	assert.Empty(t, lines)

	f.End, f.LastEpoch = 1, l.epoch
	_, err = l.fetch(briefly(t), f)
	require.NoError(t, err)
	assert.Equal(t, 1, l.committed)
}

func TestOnlyALevelFetchOfThePresentCopyIsProposed(t *testing.T) {
	l, behind := newStage(t).leader(0)
	level := behind
	level.End, level.LastEpoch = 1, 0
	elsewhere, earlier, otherLeader := level, level, level
	elsewhere.Dir[0]++
	earlier.PartitionEpoch--
	otherLeader.LeaderEpoch++
	for _, f := range []fetch{elsewhere, earlier, otherLeader, behind} {
		_, _ = l.fetch(briefly(t), f)
		assert.Nil(t, l.proposal.isr, "%+v", f)
	}
	_, _ = l.fetch(briefly(t), level)
	assert.Equal(t, []int32{1, 2}, l.proposal.isr)
}

func TestDivergedFollowerIsToldWhereItsEpochEnds(t *testing.T) {
	l, f := newStage(t).leader(1, 1, 3, 3, 6)
	for _, c := range []struct {
		end   int
		epoch int32
		want  fetched
	}{
		{3, 1, fetched{Diverged: true, Epoch: 1, End: 2}},
		{3, 2, fetched{Diverged: true, Epoch: 1, End: 2}},
		{9, 5, fetched{Diverged: true, Epoch: 3, End: 4}},
		{1, 0, fetched{Diverged: true, Epoch: -1, End: 0}},
	} {
		f.End, f.LastEpoch = c.end, c.epoch
		got, err := l.fetch(t.Context(), f)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
		assert.Zero(t, l.followers[2].End, "a diverged log does not count")
	}
}
