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

var seeds = flag.Uint64("seeds", 50, "how many seeds a sound system must pass")

func TestBrokenControllersAreCaught(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name   string
		flaw   flaw
		breaks sim.Guarantee
		broker func(*sim.Process) sim.Broker
	}{
		{"unfences before it looks at failures", unfencesBeforeFailing, sim.G1, nil},
		{"evicts nothing on registration", registersWithoutEvicting, sim.G1, newReregistering},
		{"admits an offline replica to the ISR", admitsOfflineToISR, sim.G1, nil},
		{"ignores offline directories", ignoresOfflineDirs, sim.G3, nil},
		{"fences a broker for one directory", fencesOnFailure, sim.G4, nil},
		{"replies before it commits", repliesBeforeCommit, sim.G5, nil},
		{"elects outside the ISR", electsOutsideISR, sim.G5, nil},
		{"leaves a partition leaderless", leavesLeaderless, sim.G6, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			err := simtest.Search(sim.System{Broker: test.broker, Controller: modelWith(test.flaw)}, 1, budget)
			var failed *simtest.Failure
			var violation *sim.Violation
			require.ErrorAs(t, err, &failed)
			require.ErrorAs(t, err, &violation)
			t.Log(err)
			assert.Equal(t, test.breaks, violation.Guarantee)
			assert.NoError(t, failed.Scenario.Run(sim.System{Broker: test.broker, Controller: modelWith(0)}).Err, "it fails without the flaw too")
		})
	}
}

func TestModelWithoutFlawsPasses(t *testing.T) {
	t.Parallel()
	require.NoError(t, simtest.Search(sim.System{Controller: modelWith(0)}, 1, *seeds))
}

// The broker's own rules make up for every gap in Kafka's controller.
func TestBrokerIsSafeUnderKafkasController(t *testing.T) {
	t.Parallel()
	require.NoError(t, simtest.Search(sim.System{Controller: modelWith(kafka), EventualG1: true}, 1, *seeds))
}

// reregistering is the library's broker, except that it also registers again
// without a directory in which a write has failed. A broker may do that.
type reregistering struct {
	sim.Broker
	p    *sim.Process
	view assignment.View
}

func newReregistering(p *sim.Process) sim.Broker {
	return &reregistering{Broker: sim.NewBroker(p), p: p}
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
