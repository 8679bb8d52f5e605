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

// lists is a partition's leader and what it knows of its replicas.
type lists struct {
	leader                   int32
	isr, eligible, lastKnown []int32
}

func (c *cluster) expectLists(key assignment.Key, want lists) {
	p := c.state(key)
	assert.Equal(c.t, want, lists{p.Leader, p.ISR, p.Eligible, p.LastKnown})
}

// stopped returns a partition on brokers 0, 1 and 2, which have all stopped at once.
func stopped(t *testing.T) (*cluster, assignment.Key) {
	c := newCluster(t, 4, 2)
	key := c.placed(0, 1, 2)
	c.must(c.FenceAll())
	c.expectLists(key, lists{leader: -1, isr: []int32{0}, eligible: []int32{1, 2}})
	return c, key
}

func TestAnEligibleReplicaTakesOverFromALostLeader(t *testing.T) {
	c, key := stopped(t)
	c.put(0, key, dirid.Lost)
	c.put(1, key, assignment.Shadow(dirOf(1, 0)))
	c.expectLists(key, lists{leader: -1, isr: []int32{0}, eligible: []int32{1, 2}})
	c.restart(2, false)
	c.beat(2, heartbeat.Request{})
	c.expectLists(key, lists{2, []int32{2}, []int32{1}, []int32{0}})

	c.put(0, key, dirOf(0, 1))
	c.beat(0, heartbeat.Request{})
	c.expectLists(key, lists{2, []int32{2}, []int32{1}, []int32{0}})
	require.Equal(t, errcode.None, c.proposeISR(key, 2, 0))
	c.expectLists(key, lists{leader: 2, isr: []int32{2, 0}})
}

func TestAnUnregisteredBrokerIsNoLongerEligible(t *testing.T) {
	c, key := stopped(t)
	c.must(c.Unregister(1))
	c.start(1, "")
	c.expectLists(key, lists{-1, []int32{0}, []int32{2}, []int32{1}})
}

func TestAfterAPowerCutTheLongestLogWins(t *testing.T) {
	c, key := stopped(t)
	for id := range int32(3) {
		c.restart(id, true)
	}
	c.reportLog(0, key, assignment.LogAvailable, 1, 500)
	c.reportLog(1, key, assignment.LogAvailable, 2, 90) // It is still fenced.
	c.reportLog(2, key, assignment.LogAvailable, 2, 95)
	c.restart(2, true)
	for id := range int32(3) {
		c.beat(id, heartbeat.Request{})
	}
	c.expectLists(key, lists{leader: -1, lastKnown: []int32{0, 1, 2}})

	var err error
	c.Controller, err = Restore(testConfig, c.Snapshot().Encode(), epoch0)
	require.NoError(t, err)
	c.reportLog(2, key, assignment.LogAvailable, 2, 80)
	c.expectLists(key, lists{leader: 1, isr: []int32{1}, lastKnown: []int32{0, 2}})
	assert.Nil(t, c.reports)
}

func TestOnlyTheFirstRegistrationOfAnIncarnationIsUnclean(t *testing.T) {
	c := newCluster(t, 2, 1)
	key := c.placed(0, 1)
	req := c.registration(0)
	req.Unclean = true
	c.must(c.Register(epoch0, req))
	c.expectLists(key, lists{leader: 0, isr: []int32{0, 1}})
}

func TestAnEmptyElectionForgetsTheOldCopies(t *testing.T) {
	c, key := stopped(t)
	c.restart(0, true)
	for id := range int32(3) {
		c.fail(id, dirOf(id, 0))
	}
	require.Equal(t, []errcode.Code{errcode.None}, c.must(c.Elect(Election{Key: key, Kind: Empty})).Codes)
	c.expectLists(key, lists{leader: 0, isr: []int32{0}})
}

func TestAReassignmentKeepsTheMinimumOfCompleteCopies(t *testing.T) {
	c := newCluster(t, 4, 1)
	key := c.placed(0, 1, 2)
	require.Equal(t, errcode.None, c.proposeISR(key, 0))
	c.must(c.Reassign(key, []int32{1, 2, 3}))
	require.Equal(t, errcode.None, c.proposeISR(key, 0, 3))
	assert.Equal(t, []int32{0}, c.state(key).Removing, "broker 3 alone would hold what is committed")
	assert.ErrorContains(t, c.Commit(c.CancelReassignment(key)).Err, "1 would be in sync, and the minimum is 2")
	c.setMinimum(key, 1)
	assert.Equal(t, []int32{1, 2, 3}, c.state(key).Replicas)
}

func TestElectingAnEligibleReplicaCanFinishAReassignment(t *testing.T) {
	c, key := stopped(t)
	c.must(c.Reassign(key, []int32{2}))
	c.beat(2, heartbeat.Request{})
	c.expectLists(key, lists{leader: 2, isr: []int32{2}})
	assert.EqualValues(t, 1, c.state(key).MinISR, "the brokers that are leaving no longer block it")
}

func TestMovingASoleReplicaIsNotBlockedByAHigherMinimum(t *testing.T) {
	c := newCluster(t, 2, 1)
	key := c.placed(0)
	c.setMinimum(key, 2)
	c.must(c.Reassign(key, []int32{1}))
	assert.EqualValues(t, 1, c.state(key).MinISR)
	require.Equal(t, errcode.NewLeaderElected, c.proposeISR(key, 0, 1))
	c.expectLists(key, lists{leader: 1, isr: []int32{1}})
	assert.EqualValues(t, 1, c.state(key).MinISR)
}

func TestAMalformedReportIsRefused(t *testing.T) {
	c, key := stopped(t)
	for _, log := range []assignment.LogReport{
		{State: 9}, {State: assignment.LogAvailable, End: assignment.Position{Epoch: -2}}, {State: assignment.LogAvailable, End: assignment.Position{Offset: -1}},
	} {
		result := c.must(c.AssignReplicasToDirs(assignment.Request{
			BrokerID: 1, BrokerEpoch: c.epoch(1), Assignments: []assignment.Assignment{{Key: key, Dir: dirOf(1, 1), Log: log}},
		}))
		assert.Equal(t, []errcode.Code{errcode.InvalidRequest}, result.Codes)
		assert.Empty(t, result.Changes.Partitions)
	}
}
