package sim_test

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/logdirs/logdirs/sim"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed to run")
	seedCount = flag.Uint64("seeds", 100, "how many seeds to run")
)

// ciSeeds is how many seeds CI runs with the simulate command.
const ciSeeds = 2000

// The rarest faults fire in about one seed of a hundred, so the search goes on until
// each has, as far as CI's seeds reach.
func TestSeedsHoldEveryGuaranteeAndFireEveryFault(t *testing.T) {
	t.Parallel()
	fired, failures := map[string]int{}, 0
	unfired := func(fault string) bool { return fired[fault] == 0 }
	for n := uint64(0); failures < 3 && (n < *seedCount || n < ciSeeds && slices.ContainsFunc(sim.Faults(), unfired)); n++ {
		seed := *firstSeed + n
		s := sim.Generate(seed)
		report := s.Run(sim.System{})
		if report.Err != nil {
			failures++
			short := sim.Shrink(s, sim.System{})
			t.Errorf("seed %d: %v\n%s", seed, short.Run(sim.System{}).Err, short)
		}
		for fault, n := range report.Fired {
			fired[fault] += n
		}
	}
	for _, fault := range sim.Faults() {
		assert.Positive(t, fired[fault], "%q never fired", fault)
	}
}
