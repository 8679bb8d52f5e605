package simtest_test

import (
	"flag"
	"syscall"
	"testing"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/simtest"
)

// The broken brokers are in examples/harness.

// budget is how many seeds may pass before a flaw counts as missed.
const budget = 1000

// nearSeed spares a plain go test the seeds that are known to pass with a flaw. A hint that has
// gone out of date only makes the search longer.
var nearSeed = map[flaw]uint64{admitsOfflineToISR: 44, forgetsEligible: 70, ignoresSequence: 117}

var seeds = flag.Uint64("seeds", 50, "how many seeds a sound system must pass")

func TestBrokenControllersAreCaught(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name   string
		flaw   flaw
		breaks []sim.Guarantee
		system func(flaw) sim.System
	}{
		{"unfences before it looks at failures", unfencesBeforeFailing, []sim.Guarantee{sim.G1}, withEagerBrokers},
		{"evicts nothing on registration", registersWithoutEvicting, []sim.Guarantee{sim.G1}, withReregisteringBrokers},
		{"admits an offline replica to the ISR", admitsOfflineToISR, []sim.Guarantee{sim.G1}, underModel},
		{"ignores offline directories", ignoresOfflineDirs, []sim.Guarantee{sim.G3}, underModel},
		{"fences a broker for one directory", fencesOnFailure, []sim.Guarantee{sim.G4}, underModel},
		{"accepts a late assignment", ignoresSequence, []sim.Guarantee{sim.G5}, underModel},
		{"elects outside the ISR", electsOutsideISR, []sim.Guarantee{sim.G5}, underModel},
		{"leaves a partition leaderless", leavesLeaderless, []sim.Guarantee{sim.G6, sim.G8, sim.G9}, underModel},
		{"accepts another broker's directory", acceptsForeignDirs, []sim.Guarantee{sim.G7}, underModel},
		{"trusts a broker that stopped uncleanly", trustsUncleanBrokers, []sim.Guarantee{sim.G8}, underModel},
		{"keeps no replica eligible", forgetsEligible, []sim.Guarantee{sim.G9}, underModel},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			err := simtest.Search(test.system(test.flaw), 1+nearSeed[test.flaw], budget)
			var failed *simtest.Failure
			var violation *sim.Violation
			require.ErrorAs(t, err, &failed)
			require.ErrorAs(t, err, &violation)
			t.Log(err)
			assert.Contains(t, test.breaks, violation.Guarantee)
			assert.NoError(t, failed.Scenario.Run(test.system(0)).Err, "it fails without the flaw too")
		})
	}
}

// A leader that is told of a change which a failover then loses waits for ever. Any later change
// of the partition frees it, so a thousand seeds do not show this flaw.
func TestAControllerThatRepliesBeforeItCommitsIsCaught(t *testing.T) {
	t.Parallel()
	scenario, err := sim.Parse(`
		cluster brokers=2 dirs=2
		create a b1,b2
		writes 20
		drop b2 fetch
		run 50s
		controller slow
		pass b2 fetch
		run 1s
		controller failover
		heal`)
	require.NoError(t, err)
	var violation *sim.Violation
	require.ErrorAs(t, scenario.Run(underModel(repliesBeforeCommit)).Err, &violation)
	assert.Equal(t, sim.G6, violation.Guarantee)
	assert.NoError(t, scenario.Run(underModel(0)).Err)
}

func TestModelWithoutFlawsPasses(t *testing.T) {
	t.Parallel()
	require.NoError(t, simtest.Search(underModel(0), 1, *seeds))
}

// The broker's own rules make up for every gap in Kafka's controller.
func TestBrokerIsSafeUnderKafkasController(t *testing.T) {
	t.Parallel()
	require.NoError(t, simtest.Search(sim.System{Controller: modelWith(kafka), EventualG1: true, LastLeaderWins: true}, 1, *seeds))
}

func underModel(f flaw) sim.System { return sim.System{Controller: modelWith(f), LastLeaderWins: true} }

// eager makes heartbeats look like those of Kafka's broker, which, once it has
// asked to be unfenced, goes on asking while it reports a failure. The library's
// broker holds back, and so would hide a flaw.
type eager struct {
	sim.Controller
	asked map[int64]bool // by broker epoch
}

func withEagerBrokers(f flaw) sim.System {
	return sim.System{LastLeaderWins: true, Controller: func(q *sim.MetadataLog) sim.Controller { return eager{modelWith(f)(q), map[int64]bool{}} }}
}

func (e eager) Serve(req sim.Request, reply func(sim.Response)) {
	if req.Heartbeat != nil {
		h := *req.Heartbeat
		e.asked[h.BrokerEpoch] = e.asked[h.BrokerEpoch] || !h.WantFence
		if e.asked[h.BrokerEpoch] && len(h.OfflineDirs) > 0 {
			h.WantFence, req.Heartbeat = false, &h
		}
	}
	e.Controller.Serve(req, reply)
}

// reregistering is the library's broker, except that it also registers again
// without a directory in which a write has failed. A broker may do that.
type reregistering struct {
	sim.Broker
	p    *sim.Process
	view assignment.View
}

func withReregisteringBrokers(f flaw) sim.System {
	return sim.System{LastLeaderWins: true, Controller: modelWith(f), Broker: func(p *sim.Process) sim.Broker {
		return &reregistering{Broker: sim.NewBroker(p), p: p}
	}}
}

func (b *reregistering) Metadata(u assignment.Update) {
	b.view.Apply(u)
	b.Broker.Metadata(u)
}

func (b *reregistering) Begin(key assignment.Key) (string, func(error) error, error) {
	folder, end, err := b.Broker.Begin(key)
	return folder, func(err error) error {
		self, _ := b.view.Broker(b.p.ID)
		partition, _ := b.view.Partition(key)
		dir, _ := partition.Dir(b.p.ID)
		if left := without(self.Dirs, dir); errors.Is(err, syscall.EIO) && len(left) > 0 {
			b.p.Call(sim.Request{Register: &heartbeat.Registration{
				BrokerID: b.p.ID, ClusterID: b.p.ClusterID, Incarnation: b.p.Incarnation, Dirs: left,
			}}, func(sim.Response) {})
		}
		return end(err)
	}, err
}

// Kafka's controller loses records that this library's keeps, by comparing the copies.
func TestElectingTheLastLeaderIsCaught(t *testing.T) {
	t.Parallel()
	s, err := sim.Parse("cluster brokers=3 dirs=1 unsynced\ncreate a b1,b2,b3\nwrites 50\nrun 1s\nwrites 0\nkill b2\nkill b3\nrun 12s\ncrash b1\nstart b2\nstart b3\nrun 1s\nheal")
	require.NoError(t, err)
	require.NoError(t, s.Run(sim.System{}).Err)
	require.NoError(t, s.Run(underModel(0)).Err)
	assert.ErrorContains(t, s.Run(sim.System{Controller: modelWith(0)}).Err, "fewer than 2 replicas have lost any")
}
