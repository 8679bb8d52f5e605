package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/sim"
)

// meddler is the library's broker, with something done before each step.
type meddler struct {
	sim.Broker
	before func()
}

func (m meddler) Step() time.Time {
	m.before()
	return m.Broker.Step()
}

// meddle returns a system whose brokers misbehave from the third second on.
func meddle(act func(*sim.Process)) sim.System {
	return sim.System{Broker: func(p *sim.Process) sim.Broker {
		from := p.Now().Add(3 * time.Second)
		return meddler{sim.NewBroker(p), func() {
			if p.Now().After(from) {
				act(p)
			}
		}}
	}}
}

func TestAMisbehavingBrokerEndsTheRunWithACause(t *testing.T) {
	s, err := sim.Parse("cluster brokers=1 dirs=1\ncreate a\nrun 1h\nheal\n")
	require.NoError(t, err)

	panics := meddle(func(*sim.Process) { panic("oops") })
	assert.ErrorAs(t, s.Run(panics).Err, new(*sim.PanicError))
	assert.Equal(t, "cluster brokers=1 dirs=1\nrun 3s\n", sim.Shrink(s, panics).String())

	assert.ErrorContains(t, s.Run(meddle((*sim.Process).Notify)).Err, "b1 never stops waking itself")
	assert.ErrorContains(t, s.Run(meddle(func(p *sim.Process) { p.Exit(nil) })).Err, "b1 stopped without need")
}

func TestShrinkDropsNeedlessOptions(t *testing.T) {
	s, err := sim.Parse("cluster brokers=1 dirs=1\ncreate a partitions=2 rf=1\nrun 1m\n")
	require.NoError(t, err)
	sys := meddle(func(p *sim.Process) {
		if _, err := p.FS.Stat(p.LogDirs[0] + "/a-1"); err == nil {
			panic("oops")
		}
	})
	assert.Equal(t, "cluster brokers=1 dirs=1\ncreate a partitions=2\nrun 3s\n", sim.Shrink(s, sys).String())
}

func TestAMistypedStepEndsTheRun(t *testing.T) {
	c := start(t, sim.Shape{Brokers: 1, Dirs: 1})
	_, typo := c.Do("fial b%d/d0", 1)
	require.EqualError(t, typo, `"fial b1/d0": unknown step "fial"`)
	_, err := c.Do("run 1m")
	assert.Equal(t, typo, err)
	assert.Equal(t, typo, c.Err())
	assert.Equal(t, time.Second, c.Elapsed())
}

func TestAClosedClusterTakesNoStep(t *testing.T) {
	c := start(t, sim.Shape{Brokers: 1, Dirs: 1})
	c.Close()
	_, err := c.Do("run 1m")
	assert.EqualError(t, err, "the cluster is closed")
}

func TestTheCheckerWithFewEvents(t *testing.T) {
	key := assignment.Key{TopicID: dirid.ID{1}}
	var c sim.Checker
	require.ErrorContains(t, c.Observe(sim.Event{Kind: "exploded"}), "unknown kind")
	for _, e := range []sim.Event{
		{Kind: sim.Identified, Broker: 1, Disk: "sda", ID: dirid.ID{2}},
		{Kind: sim.Committed, Update: &assignment.Update{Partitions: []assignment.Partition{{Key: key, Leader: 1}}}},
		{Kind: sim.Acknowledged, Key: key, Log: []uint64{1, 2, 3}},
		{Kind: sim.Acknowledged, Key: key, Log: []uint64{1, 2}}, // merely late
	} {
		require.NoError(t, c.Observe(e))
	}
	assert.ErrorContains(t, c.Observe(sim.Event{Kind: sim.Acknowledged, Key: key, Log: []uint64{9}, LeaderEpoch: 1}), "G5")
}

// releasedOperator has an operator's calls, and cannot add a directory.
type releasedOperator struct {
	sim.Broker
	sim.Operator
}

func TestAnOperatorNeedNotAddDirectories(t *testing.T) {
	sys := sim.System{Broker: func(p *sim.Process) sim.Broker {
		b := sim.NewBroker(p)
		return releasedOperator{b, b.(sim.Operator)}
	}}
	report := parse(t, "cluster brokers=1 dirs=2; create a; run 1s; retire b1/d1; add b1/d1; heal").Run(sys)
	require.NoError(t, report.Err)
	assert.Equal(t, []sim.Skip{{Line: 5, Step: "add b1/d1", Why: "the broker is no sim.DirAdder"}}, report.Skipped)
}
