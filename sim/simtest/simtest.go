// Package simtest checks a broker or a controller under go test, by running it
// in the simulator of package sim.
//
// Put yours in a [sim.System]. [Check] then searches with rapid, [Search] goes
// through numbered seeds, and either shrinks a failure to a short text scenario.
// Save that in a folder, and [Scenarios] replays it on every run.
//
// Importing this package registers rapid's flags, such as -rapid.checks.
package simtest

import (
	"fmt"

	"github.com/pkg/errors"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/plot"
)

// Failure is a run that went wrong, cut down to the steps that matter.
type Failure struct {
	// Scenario replays the failure, without rapid.
	Scenario *sim.Scenario
	// Err is what Scenario ends with, as a rule a *[sim.Violation].
	Err error
}

// Error returns the cause, followed by the scenario's text.
func (f *Failure) Error() string { return fmt.Sprintf("%v\n\n%s", f.Err, f.Scenario) }

// Unwrap returns f.Err.
func (f *Failure) Unwrap() error { return f.Err }

func shrink(s *sim.Scenario, sys sim.System) *Failure {
	sys.Trace = nil
	s = sim.Shrink(s, sys)
	err := s.Run(sys).Err
	if err == nil {
		err = errors.New("a run failed and its replay passed: the system under test is not deterministic")
	}
	return &Failure{s, err}
}

// Search runs the scenarios that [sim.Generate] makes of the seeds from first to
// last. It returns a *[Failure] for the first that fails, or nil.
func Search(sys sim.System, first, last uint64) error {
	if first > last {
		return errors.Errorf("there are no seeds from %d to %d", first, last)
	}
	for seed := first; first <= seed && seed <= last; seed++ {
		if s := sim.Generate(seed); s.Run(sys).Err != nil {
			return shrink(s, sys) // its cluster line has the seed
		}
	}
	return nil
}

// Check tests sys as a rapid state machine. Rapid picks a cluster's shape and its
// faults, and then step after step on the live cluster, which is healed at the
// end. A failure is shrunk by rapid and then by [sim.Shrink], and is reported as a
// [Failure].
func Check(t rapid.TB, sys sim.System) {
	t.Helper()
	var failed *sim.Scenario // rapid's last failing run is its smallest
	defer func() {
		t.Helper()
		if failed != nil {
			t.Errorf("%v", shrink(failed, sys))
		}
	}()
	rapid.Check(t, func(t *rapid.T) {
		g := plot.New(chooser(t))
		c, err := sim.New(sim.Shape{
			Brokers: g.Brokers, Dirs: g.Dirs, NoIDs: g.NoIDs, Durability: g.Durability, MinISR: g.MinISR, Seed: uint64(chooser(t)(1 << 16)),
		}, sys)
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		play := func(t *rapid.T, steps ...string) {
			for _, step := range steps {
				if _, err := c.Do("%s", step); err != nil {
					failed = c.Scenario()
					t.Fatal(err)
				}
			}
		}
		play(t, g.Setup()...)
		t.Repeat(map[string]func(*rapid.T){
			"disturb": func(t *rapid.T) { play(t, g.Next(chooser(t))...) },
		})
		play(t, g.Heal()...)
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
