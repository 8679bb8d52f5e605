package nodetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pkg/errors"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/replication"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/kept"
	"github.com/logdirs/logdirs/sim/internal/plot"
)

const (
	// maxPlots is how many runs of faults a generated scenario has at most.
	maxPlots = 3
	// replays is how often a shrunk scenario is run again, to see how reliably it fails.
	replays = 10
	// shrinkTime is how long the steps of a failure are shrunk at most, in real time.
	shrinkTime = 30 * time.Second
)

// Check has rapid pick a cluster's shape and its faults. A failure is shrunk by rapid and then
// step by step, and is reported as a [Failure]. -rapid.checks sets the number of runs.
func Check(t *testing.T, host Host) {
	t.Helper()
	if err := host.validate(); err != nil {
		t.Fatal(err)
	}
	var smallest *Outcome // rapid's last failing run
	defer func() {
		t.Helper()
		if smallest != nil {
			t.Error(shrink(t, host, smallest))
		}
	}()
	// Rapid takes a failure that does not repeat for a fault of the test, so none is played twice.
	failures := map[string]*Outcome{}
	rapid.Check(t, func(draws *rapid.T) {
		g := host.generator(chooser(draws))
		seed := uint64(chooser(draws)(1 << 16))
		plots := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) []string { return g.Next(chooser(t)) }), 1, maxPlots).Draw(draws, "faults")
		s := host.compose(g, seed, plots)
		outcome := failures[s.String()]
		// Only a broken guarantee or a panic is worth shrinking.
		if outcome == nil && (smallest == nil || shrinks(smallest.Err)) {
			outcome = Play(t, host, s)
		}
		if outcome != nil && outcome.Err != nil {
			smallest, failures[s.String()] = outcome, outcome
			draws.Fatal("the host has failed: the cause and the scenario follow")
		}
	})
}

// chooser draws a generator's choices, each as a group that rapid can shrink whole.
func chooser(t *rapid.T) func(n int) int {
	return func(n int) int {
		return rapid.Custom(func(t *rapid.T) int {
			return plot.FromBits(n, func() bool { return rapid.Bool().Draw(t, "bit") })
		}).Draw(t, "choice")
	}
}

// Search runs the scenarios of the seeds from first to last. It returns a *[Failure] for the
// first that fails, or nil.
func Search(t *testing.T, host Host, first, last uint64) error {
	if first > last {
		return errors.Errorf("there are no seeds from %d to %d", first, last)
	}
	if err := host.validate(); err != nil {
		return err
	}
	for seed := first; first <= seed && seed <= last; seed++ {
		if outcome := Play(t, host, Generate(seed, host.Without...)); outcome.Err != nil {
			return shrink(t, host, outcome)
		}
	}
	return nil
}

// Generate returns the scenario of a seed: 1 to 4 brokers with 1 to 3 directories each, one to
// three of the simulator's runs of faults while clients write, and heal before and after a power cut.
// It leaves out the steps named by without.
func Generate(seed uint64, without ...string) *sim.Scenario {
	host, choose := Host{Without: without}, rand.New(rand.NewPCG(seed, 0)).IntN
	g := host.generator(choose)
	plots := make([][]string, 1+choose(maxPlots))
	for i := range plots {
		plots[i] = g.Next(choose)
	}
	return host.compose(g, seed, plots)
}

func (h Host) generator(choose func(int) int) *plot.Generator {
	return plot.NewForHost(choose, func(verb string) bool {
		return refusals[verb] != "" || slices.Contains(h.Without, verb)
	})
}

func (h Host) compose(g *plot.Generator, seed uint64, plots [][]string) *sim.Scenario {
	cluster := fmt.Sprintf("cluster brokers=%d dirs=%d seed=%d min-isr=%d", g.Brokers, g.Dirs, seed, g.MinISR)
	if g.Durability == replication.Unsynced && !slices.Contains(h.Without, "unsynced") {
		cluster += " unsynced"
	}
	if g.NoIDs {
		cluster += " no-ids"
	}
	// The first heal may read what is only in memory. The second reads what the disks have kept.
	ending := []string{"heal", "crash all", "heal"}
	steps := slices.DeleteFunc(slices.Concat(g.Setup(), slices.Concat(plots...), ending), func(step string) bool {
		return slices.Contains(h.Without, strings.Fields(step)[0])
	})
	s, err := sim.Parse(cluster + "\n" + strings.Join(steps, "\n"))
	if err != nil {
		panic(err) // Every plot is a valid scenario.
	}
	return s
}

func shrinks(err error) bool {
	return errors.As(err, new(*sim.Violation)) || errors.As(err, new(*sim.PanicError))
}

// shrink cuts a failed run down to the steps that matter, and replays those.
func shrink(t *testing.T, host Host, failed *Outcome) *Failure {
	if !shrinks(failed.Err) {
		return host.failure(failed)
	}
	t.Logf("shrinking a run that failed with: %v", failed.Err)
	host.Trace = nil
	end := time.Now().Add(shrinkTime)
	// A step goes only if three runs fail without it, which keeps what makes the failure reliable.
	shrunk := failed.scenario.ShrinkBy(func(s *sim.Scenario) (int, error) {
		if time.Now().After(end) {
			return 0, nil
		}
		outcome := Play(t, host, s)
		for again := 0; again < 2 && outcome.Err != nil; again++ {
			outcome = Play(t, host, s)
		}
		return outcome.played, outcome.Err
	})
	replayed := 0
	for range replays {
		if outcome := Play(t, host, shrunk); shrinks(outcome.Err) {
			failed = outcome
			replayed++
		}
	}
	f := host.failure(failed)
	f.Replays, f.Replayed = replays, replayed
	return f
}

// Scenarios runs each .txt file in the folder dir as a subtest. It fails if there is none.
func Scenarios(t *testing.T, host Host, dir string) {
	t.Helper()
	kept.Each(t, dir, func(t *testing.T, _, text string) error {
		s, err := sim.Parse(text)
		if err != nil {
			return err
		}
		return Run(t, host, s)
	})
}
