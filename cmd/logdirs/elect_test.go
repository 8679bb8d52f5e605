package main

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
)

func (c *liveCluster) elect(stdin io.Reader, args string) (string, error) {
	var out bytes.Buffer
	cmd := electCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(append(strings.Fields(args), "--controllers", c.addr))
	cmd.SetIn(stdin)
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err := cmd.ExecuteContext(c.Context())
	return out.String(), err
}

func (c *liveCluster) leaders() map[string]int32 {
	metadata, err := c.Metadata(c.Context())
	require.NoError(c, err)
	leaders := map[string]int32{}
	for _, p := range metadata.Partitions {
		leaders[p.Topic] = p.Leader
	}
	return leaders
}

// operator does something else before answering yes.
type operator func()

func (o operator) Read(p []byte) (int, error) {
	o()
	return copy(p, "yes\n"), io.EOF
}

var noInput = iotest.ErrReader(io.EOF)

func TestElectSaysWhatIsLostAndAsks(t *testing.T) {
	c := startCluster(t, nil)
	c.loseADisk()
	out, err := c.elect(strings.NewReader(" Yes\r\n"), "unclean orders-0 orders-0")
	require.NoError(t, err)
	assert.Equal(t, `orders-0: the last in-sync copy is on broker 1, in the offline directory BAAAAAAAAAAAAAAAAAAAAA
  broker 1: unavailable, complete, has not reported its log
  broker 2: available, may be outdated, has not reported its log
  Broker 2 would lead. Every record that it lacks is lost, acknowledged or not. How many is unknown.
  A copy that comes back later is cut to match.
Accept this loss in 1 partition? Type yes: orders-0: broker 2 is elected
`, out)

	out, err = c.elect(noInput, "empty sole-0 --yes")
	require.NoError(t, err)
	assert.Contains(t, out, "Broker 1 would lead with an empty log. Every record of the partition is lost.")
	assert.Equal(t, map[string]int32{"orders": 2, "sole": 1}, c.leaders())
}

func TestElectCountsTheRecordsThatItWouldLose(t *testing.T) {
	c := startCluster(t, nil)
	c.loseADisk()
	metadata, err := c.Metadata(t.Context())
	require.NoError(t, err)
	p := metadata.Partitions[0]
	report := func(broker int32, state assignment.LogState, end assignment.Position) {
		_, err := c.AssignReplicasToDirs(t.Context(), assignment.Request{BrokerID: broker, BrokerEpoch: c.epochs[broker], Assignments: []assignment.Assignment{
			{Key: p.Key, Dir: liveDir(broker, 0), Log: assignment.LogReport{State: state, LeaderEpoch: p.LeaderEpoch, End: end}},
		}})
		require.NoError(t, err)
	}
	report(1, assignment.LogUnavailable, assignment.Position{Epoch: 3, Offset: 120})
	for end, want := range map[assignment.Position]string{
		{Epoch: 3, Offset: 100}: "ends at offset 100 in leader epoch 3\n  Broker 2 would lead. That loses 20 records,",
		{Epoch: 2, Offset: 90}:  "That loses at least 30 records,",
		{Epoch: 2, Offset: 150}: "That loses at least 1 record,",
		{Epoch: -1}:             "ends at offset 0 with no record\n  Broker 2 would lead. That loses 120 records,",
		{Epoch: 3, Offset: 120}: "no committed record is lost",
	} {
		report(2, assignment.LogAvailable, end)
		out, err := c.elect(noInput, "unclean orders-0 --dry-run")
		require.NoError(t, err)
		assert.Contains(t, out, "broker 1: unavailable, complete, last ended at offset 120 in leader epoch 3\n")
		assert.Contains(t, out, want)
	}
}

func TestElectChangesNothingWithoutConsent(t *testing.T) {
	c := startCluster(t, nil)
	c.loseADisk()
	for _, stdin := range []io.Reader{
		noInput, iotest.ErrReader(io.ErrClosedPipe), strings.NewReader("\nyes\n"), strings.NewReader("y\n"),
		strings.NewReader("yes, wait\n"), strings.NewReader(strings.Repeat("yes", 1<<20)),
	} {
		_, err := c.elect(stdin, "unclean orders-0")
		assert.ErrorIs(t, err, errNothingChanged)
	}
	out, err := c.elect(noInput, "unclean orders-0 --yes --dry-run")
	assert.NoError(t, err)
	assert.Contains(t, out, "Broker 2 would lead")
	assert.Equal(t, map[string]int32{"orders": -1, "sole": -1}, c.leaders())
}

func TestOneRefusalStopsEveryElection(t *testing.T) {
	c := startCluster(t, nil)
	c.loseADisk()
	for args, want := range map[string]string{
		"unclean orders-0 sole-0":   "sole-0: no replica is available",
		"unclean orders-0 orders-1": `there is no partition "orders-1"`,
		"empty orders-0 sole-0":     "orders-0: broker 2 still has a copy",
	} {
		_, err := c.elect(noInput, args+" --yes")
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, map[string]int32{"orders": -1, "sole": -1}, c.leaders())
}

func TestElectionIsPinnedToWhatWasShown(t *testing.T) {
	c := startCluster(t, nil)
	c.loseADisk()
	// The disk comes back, takes more records, and fails again.
	_, err := c.elect(operator(func() { c.join(1); c.failDir(1, 0) }), "unclean orders-0")
	assert.ErrorContains(t, err, "orders-0 is no longer as shown, and was left alone")
	assert.EqualValues(t, -1, c.leaders()["orders"])
}

func TestPreferredElectionNeedsNoConsent(t *testing.T) {
	c := startCluster(t, nil)
	c.create("orders", liveDir(1, 0), liveDir(2, 0))
	c.create("spared", liveDir(2, 0))
	metadata, err := c.Metadata(t.Context())
	require.NoError(t, err)
	require.NoError(t, c.Reassign(t.Context(), metadata.Partitions[0].Key, []int32{2, 1}))

	out, err := c.elect(noInput, "preferred orders-0 spared-0")
	require.NoError(t, err)
	assert.Equal(t, `orders-0: broker 2 would lead in place of 1, and nothing is lost
spared-0: its first replica leads already
orders-0: broker 2 is elected
`, out)
	assert.EqualValues(t, 2, c.leaders()["orders"])
}
