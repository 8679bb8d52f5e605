package harness

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/simtest"
)

var (
	rewrite = flag.Bool("rewrite", false, "rewrite the > lines of testdata")
	seeds   = flag.Uint64("seeds", 50, "how many seeds to run")
)

// system puts the broker in a cluster with the library's controller.
func system() sim.System {
	return sim.System{Broker: func(p *sim.Process) sim.Broker { return New(p) }, NoProbes: true}
}

func TestRandomFaults(t *testing.T) {
	t.Parallel()
	simtest.Check(t, system())
}

func TestSeeds(t *testing.T) {
	t.Parallel()
	require.NoError(t, simtest.Search(system(), 1, *seeds))
}

func TestScenarios(t *testing.T) {
	t.Parallel()
	simtest.Scenarios(t, system(), "testdata", *rewrite)
}
