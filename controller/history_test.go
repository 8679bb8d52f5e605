package controller

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

func termID(n int) dirid.ID { return dirid.ID{'t', byte(n >> 8), byte(n)} }

func (c *cluster) mark() heartbeat.Mark { return c.History().Mark(c.Offset()) }

// backup returns a controller that was restored from a snapshot of c.
func (c *cluster) backup() *cluster {
	restored, err := Restore(c.cfg, c.Snapshot().Encode(), epoch0)
	require.NoError(c.t, err)
	return &cluster{Controller: restored, t: c.t, dirs: c.dirs}
}

// advance takes one offset and changes nothing else.
func (c *cluster) advance() { c.must(c.propose(&fenceOp{})) }

func (c *cluster) beatSince(since heartbeat.Mark) Decision {
	return c.Heartbeat(epoch0, heartbeat.Request{BrokerID: 1, BrokerEpoch: c.brokers[1].Epoch, MetadataOffset: c.Offset(), Since: since})
}

// inFirstTerm has brokers 0 and 1, and a partition on both.
func inFirstTerm(t *testing.T) *cluster {
	c := newCluster(t, 2, 1)
	c.must(c.BeginTerm(termID(1)))
	c.must(c.CreateTopic(Topic{ID: dirid.ID{'o'}, Name: "orders", Partitions: 1, ReplicationFactor: 2}))
	return c
}

func TestAHistoryContainsItsOwnPastAndNoOther(t *testing.T) {
	c := inFirstTerm(t)
	shared, restored := c.mark(), c.backup()
	c.advance()
	parted := c.mark()
	assert.True(t, c.must(c.BeginTerm(termID(2))).Changes.History)
	second := c.mark()
	c.must(c.BeginTerm(termID(3)))
	for _, since := range []heartbeat.Mark{{}, shared, parted, second, c.mark()} {
		require.NoError(t, c.Commit(c.beatSince(since)).Err, since)
	}

	// The backup runs past the original's offsets, under a term of its own.
	restored.must(restored.BeginTerm(termID(4)))
	for range 5 {
		restored.advance()
	}
	require.NoError(t, restored.Commit(restored.beatSince(shared)).Err)
	for _, since := range []heartbeat.Mark{parted, second, restored.History().Mark(restored.Offset() + 1)} {
		fresh := restored.backup()
		require.ErrorIs(t, fresh.Commit(fresh.beatSince(since)).Err, errcode.HistoryMismatch, since)
		require.Error(t, fresh.Halted())
	}
}

func TestOnlyMarksBeforeTheKeptTermsAreBelieved(t *testing.T) {
	c := inFirstTerm(t)
	oldest := c.mark()
	for n := range maxTerms + 5 {
		c.must(c.BeginTerm(termID(2 + n)))
	}
	history := c.History()
	require.Len(t, history.Terms, maxTerms)
	assert.Equal(t, termID(1), history.Origin)
	assert.True(t, history.Contains(oldest, c.Offset()))
	oldest.Term = termID(5000)
	assert.True(t, history.Contains(oldest, c.Offset()))
	oldest.Offset = history.Terms[1].Start
	assert.False(t, history.Contains(oldest, c.Offset()))
	assert.Equal(t, history, c.backup().History())
}

func TestAHaltFencesEveryBrokerAndLastsForGood(t *testing.T) {
	c := inFirstTerm(t)
	underWay := c.DeleteTopic(dirid.ID{'o'})
	result := c.Commit(c.beatSince(c.History().Mark(100)))
	require.ErrorIs(t, result.Err, errcode.HistoryMismatch)
	assert.ElementsMatch(t, []int32{0, 1}, result.Changes.Brokers)
	require.ErrorContains(t, c.Halted(), "broker 1 has acted on")

	restored := c.backup()
	assert.Equal(t, c.Snapshot().Encode(), restored.Snapshot().Encode())
	require.EqualError(t, restored.Halted(), c.Halted().Error())
	for _, c := range []*cluster{c, restored} {
		c.must(c.BeginTerm(termID(2)))
		for _, d := range []Decision{underWay, c.beatSince(c.mark()), c.Register(epoch0, c.registration(2)), c.Unregister(0)} {
			require.ErrorIs(t, c.Commit(d).Err, errcode.HistoryMismatch)
		}
		full := c.Full(everything)
		assert.EqualValues(t, assignment.NoLeader, full.Partitions[0].Leader)
		assert.True(t, full.Brokers[0].Fenced && full.Brokers[1].Fenced)
	}
}

func TestAnotherClustersBrokerIsRefusedAndHaltsNothing(t *testing.T) {
	c := inFirstTerm(t)
	req := c.registration(1)
	req.Since, req.Dirs = heartbeat.Mark{Origin: termID(9), Term: termID(9), Offset: 1}, []dirid.ID{dirOf(7, 0)}
	for _, d := range []Decision{c.Register(epoch0, req), c.beatSince(req.Since)} {
		assert.Nil(t, d.Record)
		require.ErrorIs(t, d.Result.Err, errcode.HistoryMismatch)
	}

	// A directory that this controller knows shows the broker to be its own after all.
	req.Dirs = c.registration(1).Dirs
	c.Commit(c.Register(epoch0, req))
	require.Error(t, c.Halted())
}

func TestADeposedLeadersHaltIsRefused(t *testing.T) {
	c := inFirstTerm(t)
	deposed := c.backup()
	c.must(c.BeginTerm(termID(2)))
	halt := deposed.beatSince(c.mark())
	require.NotNil(t, halt.Record)
	require.ErrorIs(t, c.Commit(halt).Err, errcode.NotController)
	require.NoError(t, c.Halted())
	assert.False(t, c.brokers[1].Fenced)
}

func TestTermsWaitForTheUpgrade(t *testing.T) {
	c := &cluster{Controller: New(Config{ClusterID: "test", AwaitUpgrade: true}, epoch0), t: t, dirs: 1}
	c.start(1, "")
	assert.Nil(t, c.BeginTerm(termID(1)).Record)
	assert.Zero(t, c.mark())
	c.must(c.Upgrade())
	c.must(c.BeginTerm(termID(1)))
	assert.Equal(t, heartbeat.Mark{Origin: termID(1), Term: termID(1), Offset: c.Offset()}, c.mark())
}
