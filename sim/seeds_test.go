package sim_test

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/logdirs/logdirs/sim"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed to run")
	seedCount = flag.Uint64("seeds", 200, "how many seeds to run")
)

func TestSeedsHoldEveryGuaranteeAndFireEveryFault(t *testing.T) {
	t.Parallel()
	fired, failures := map[string]int{}, 0
	for seed := *firstSeed; seed < *firstSeed+*seedCount && failures < 3; seed++ {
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
