package sim

import (
	"fmt"
	"math/rand/v2"

	"github.com/logdirs/logdirs/sim/internal/plot"
)

// Generate returns the scenario of a seed. The seed picks the cluster's shape and settings,
// which faults occur, and how densely faults and writes follow each other.
// It ends by healing.
func Generate(seed uint64) *Scenario {
	choose := rand.New(rand.NewPCG(seed, 0)).IntN
	g := plot.New(choose)
	lines := g.Setup()
	for range 5 + choose(30) {
		lines = append(lines, g.Next(choose)...)
	}
	s := &Scenario{shape: Shape{Brokers: g.Brokers, Dirs: g.Dirs, NoIDs: g.NoIDs, Durability: g.Durability, MinISR: g.MinISR, Seed: seed}}
	for _, line := range append(lines, g.Heal()...) {
		next, err := parseStep(line, s.shape)
		if err != nil {
			panic(fmt.Sprintf("sim: generated the bad step %q: %v", line, err))
		}
		s.steps = append(s.steps, next)
	}
	return s
}
