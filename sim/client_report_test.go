package sim_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/sim"
)

// whatIf runs a scenario whose lines are parted by semicolons.
func whatIf(t *testing.T, text string) *sim.ClientReport {
	t.Helper()
	s, err := sim.Parse(strings.ReplaceAll(text, ";", "\n"))
	require.NoError(t, err)
	report := s.Run(sim.System{WatchClients: true})
	require.NoError(t, report.Err)
	require.Empty(t, report.Skipped)
	return report.Clients
}

func TestADeadDiskStopsItsSoleCopiesFromTheFaultOn(t *testing.T) {
	report := whatIf(t, "cluster brokers=3 dirs=2; create orders partitions=48 rf=1; run 5s; fail b1/d0; run 10s; heal")
	var stopped int
	for _, p := range report.Partitions {
		for _, o := range p.Outages {
			stopped++
			assert.InDelta(t, 6, o.From.Seconds(), 0.01)
			assert.InDelta(t, 10, p.Unavailable.Seconds(), 0.1)
			assert.Equal(t, []sim.Cause{sim.StorageError, sim.NoLeader}, o.Causes[:2])
		}
	}
	assert.Equal(t, 48/6, stopped)
}

// Each fault comes 4 s into the run. A session counts from the last heartbeat, up to an interval before.
func TestOutagesLastAsLongAsTheSettingsSay(t *testing.T) {
	for _, c := range []struct {
		settings, replicas, fault string
		cause                     sim.Cause
		least, most               float64 // seconds
	}{
		{"", "b1,b2,b3", "crash b1", sim.BrokerDown, 7, 9.1},
		{"session-timeout=4s heartbeat-interval=100ms", "b1,b2,b3", "crash b1", sim.BrokerDown, 3.9, 4.1},
		{"session-timeout=20s", "b1,b2,b3", "crash b1", sim.BrokerDown, 18, 20.1},
		{"", "b1,b2,b3", "fail b1/d0", sim.StorageError, 0.001, 0.2},
		{"", "b1,b2,b3", "hang b1/d0", sim.DiskHung, 0.1, 2},
		{"min-isr=1", "b1", "hang b1/d0; run 3s; mend b1/d0", sim.DiskHung, 3, 3.01},
		{"", "b1,b2,b3", "drop b2 fetch", sim.FollowerStuck, 3, 4.6},
		{"lag-time=10s", "b1,b2,b3", "drop b2 fetch", sim.FollowerStuck, 10, 15.1},
		{"lag-time=30s", "b1,b2,b3", "crash b2", sim.FollowerStuck, 7, 9.1},
		{"min-isr=3", "b1,b2,b3", "crash b2", sim.FollowerStuck, 25, 25},
		{"", "b1", "fill b1/d0", sim.DiskFull, 25, 25},
		// The watchdog stops the broker, and then its session must end. Until then it heartbeats in vain.
		{"failure-timeout=5s", "b1,b2,b3", "controller overload; fail b1/orders-0; run 6s; controller resume", sim.StorageError, 6, 14.2},
	} {
		t.Run(c.settings+" "+c.fault, func(t *testing.T) {
			report := whatIf(t, "cluster brokers=3 dirs=2 "+c.settings+"; create orders "+c.replicas+"; run 1s; writes 20; run 2s;"+
				strings.ReplaceAll(c.fault, "b1/d0", "b1/orders-0")+"; run 25s")
			t.Log(report)
			p := report.Partitions[0]
			require.NotEmpty(t, p.Outages)
			assert.InDelta(t, 4, p.Outages[0].From.Seconds(), 0.01)
			assert.Equal(t, c.cause, p.Outages[0].Causes[0])
			assert.GreaterOrEqual(t, p.Unavailable.Seconds(), c.least)
			assert.LessOrEqual(t, p.Unavailable.Seconds(), c.most)
		})
	}
}

func TestRefusalsAreCountedByCause(t *testing.T) {
	const start = "cluster brokers=3 dirs=1 min-isr=2; create orders b1,b2; run 1s;"
	const tenWrites = "; writes 10; run 950ms; writes 0"
	for steps, want := range map[string]sim.Writes{
		"run 1s" + tenWrites:                {Acknowledged: 10, Refused: map[sim.Cause]int{}},
		"kill b1" + tenWrites:               {Refused: map[sim.Cause]int{sim.BrokerDown: 10}},
		"kill all; run 10s" + tenWrites:     {Refused: map[sim.Cause]int{sim.NoLeader: 10}},
		"stop b2" + tenWrites:               {Refused: map[sim.Cause]int{sim.NotEnoughReplicas: 10}},
		"kill b2" + tenWrites:               {Unanswered: 10, Refused: map[sim.Cause]int{}},
		"kill b2" + tenWrites + "; kill b1": {Refused: map[sim.Cause]int{sim.BrokerDown: 10}},
		"hang b1/d0" + tenWrites:            {Unanswered: 9, Refused: map[sim.Cause]int{sim.QueueFull: 1}},
		// The full leader hands over to b2, which is then alone in the ISR.
		"fill b1/d0" + tenWrites:                {Refused: map[sim.Cause]int{sim.DiskFull: 1, sim.NotEnoughReplicas: 9}},
		"drop b1; fail b1/orders-0" + tenWrites: {Refused: map[sim.Cause]int{sim.StorageError: 10}},
	} {
		want.Tried = 10
		assert.Equal(t, want, whatIf(t, start+steps).Writes, steps)
	}
}

func TestRacksKeepEveryPartitionThroughTheLossOfOne(t *testing.T) {
	leaderless := func(racks string) (n int) {
		for _, p := range whatIf(t, "cluster brokers=6 dirs=1 "+racks+"; create a partitions=60 rf=2; run 1s; kill b1; kill b3; kill b5; run 12s").Partitions {
			if len(p.Outages) > 0 && p.Outages[len(p.Outages)-1].Ongoing {
				n++
			}
		}
		return n
	}
	assert.Zero(t, leaderless("racks=2"))
	assert.Positive(t, leaderless("racks=3"))
}

func TestTheWatchdogAndTheStallTimeoutFollowTheScenario(t *testing.T) {
	s, err := sim.Parse("cluster brokers=2 dirs=2 stall-timeout=3s failure-timeout=5s\ncreate a b1\nrun 1s\ndrop b1\nhang b1/a-0\nrun 20s")
	require.NoError(t, err)
	var exited time.Duration
	require.NoError(t, s.Run(sim.System{Trace: func(e sim.Event) {
		if e.Kind == sim.Exited {
			exited = e.At
		}
	}}).Err)
	// The disk hangs at 2 s, and the next probe comes within a second.
	assert.InDelta(t, 2+3+5+0.7, exited.Seconds(), 0.7)
}

// takenWrite is a write that the elected leader admitted and acknowledged with no step in between.
// Across steps, one can commit in an outage because the followers are stuck in turn.
type takenWrite struct {
	key                    assignment.Key
	admitted, acknowledged time.Duration
}

// writeSpy finds those writes in a trace.
type writeSpy struct {
	events     int
	lastStep   time.Duration
	partitions map[assignment.Key]assignment.Partition
	admitted   map[uint64]time.Duration
	// began has the time of the first operation on each broker's copy at each length.
	began map[copyAt]time.Duration
	taken []takenWrite
}

type copyAt struct {
	broker int32
	key    assignment.Key
	length int
}

func (s *writeSpy) observe(e sim.Event) {
	s.events++
	switch e.Kind {
	case sim.Committed, sim.Rebuilt:
		for _, p := range e.Update.Partitions {
			s.partitions[p.Key] = p
		}
	case sim.Scripted:
		s.lastStep = e.At
	case sim.Admitted:
		s.admitted[e.Op] = e.At
	case sim.Counted:
		at := copyAt{e.Broker, e.Key, len(e.Log)}
		s.began[at] = cmp.Or(s.began[at], s.admitted[e.Op])
	case sim.Acknowledged:
		if at := s.began[copyAt{e.Broker, e.Key, len(e.Log) - 1}]; at > s.lastStep && s.partitions[e.Key].Leader == e.Broker {
			s.taken = append(s.taken, takenWrite{e.Key, at, e.At})
		}
	default:
	}
}

// Outages come from the state of the cluster, and this holds them against real writes.
func TestNoWriteIsTakenWithinAnOutage(t *testing.T) {
	var compared int
	for seed := range uint64(20) {
		spy := writeSpy{partitions: map[assignment.Key]assignment.Partition{}, admitted: map[uint64]time.Duration{}, began: map[copyAt]time.Duration{}}
		report := sim.Generate(seed).Run(sim.System{WatchClients: true, Trace: spy.observe})
		require.NoError(t, report.Err, "seed %d", seed)
		sim.Generate(seed).Run(sim.System{Trace: func(sim.Event) { spy.events-- }})
		assert.Zero(t, spy.events, "watching has changed seed %d", seed)
		assert.GreaterOrEqual(t, report.Clients.Writes.Unanswered, 0, "seed %d", seed)
		assert.LessOrEqual(t, report.Clients.Writes.Unanswered, 8, "seed %d has healed", seed)
		for _, p := range report.Clients.Partitions {
			for _, o := range p.Outages {
				compared++
				assert.False(t, slices.ContainsFunc(spy.taken, func(w takenWrite) bool {
					written := spy.partitions[w.key]
					return written.Topic == p.Topic && written.Index == p.Index && w.admitted > o.From && w.acknowledged < o.Until
				}), "seed %d: %s-%d took a write %s", seed, p.Topic, p.Index, o)
			}
		}
	}
	assert.Greater(t, compared, 50)
}
