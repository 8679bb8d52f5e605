package nodetest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pkg/errors"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/sim"
)

// replays is how often a shrunk scenario is run again, to see how reliably it fails.
const replays = 10

// Failure is a run that went wrong, cut down to the steps that matter.
type Failure struct {
	Scenario *sim.Scenario
	// Err is what [Run] returned for Scenario.
	Err error
	// Replayed says how many of ten more runs failed too. It is zero if none was tried,
	// because Err is no *[sim.Violation].
	Replayed int
}

// Error returns the cause, followed by the scenario's text.
func (f *Failure) Error() string {
	if !errors.As(f.Err, new(*sim.Violation)) {
		return fmt.Sprintf("%v\n\n%s", f.Err, f.Scenario)
	}
	return fmt.Sprintf("%v\n\n# This failed in %d of %d replays.\n%s", f.Err, f.Replayed, replays, f.Scenario)
}

// Unwrap returns f.Err.
func (f *Failure) Unwrap() error { return f.Err }

// Check runs the scenarios of seeds that rapid draws, and reports the first [Failure].
// -rapid.checks sets their number.
func Check(t *testing.T, host Host) {
	t.Helper()
	var failure error
	var failed uint64
	rapid.Check(t, func(draws *rapid.T) {
		// A smaller seed is no simpler, so rapid's own shrinking is given nothing to find.
		seed := rapid.Uint64().Draw(draws, "seed")
		if failure == nil {
			failure, failed = Search(t, host, seed, seed), seed
		}
		if failure != nil && seed == failed {
			draws.Fatal(failure)
		}
	})
}

// Search runs the scenarios of the seeds from first to last. It returns a *[Failure] for the
// first that fails, or nil.
func Search(t *testing.T, host Host, first, last uint64) error {
	if first > last {
		return errors.Errorf("there are no seeds from %d to %d", first, last)
	}
	for _, verb := range host.Without {
		if actions[verb] == nil || verb == "heal" {
			return errors.Errorf("Host.Without has %q, which is no step that a search can leave out", verb)
		}
	}
	for seed := first; first <= seed && seed <= last; seed++ {
		s := Generate(seed, host.Without...)
		if err := Run(t, host, s); err != nil {
			return shrink(t, host, &Failure{Scenario: s, Err: err})
		}
	}
	return nil
}

func shrink(t *testing.T, host Host, f *Failure) *Failure {
	var broken *sim.Violation
	if !errors.As(f.Err, &broken) {
		return f
	}
	host.Trace = nil
	// A step goes only if two runs fail without it, which keeps what makes the failure reliable.
	f.Scenario = f.Scenario.ShrinkBy(func(s *sim.Scenario) (int, error) {
		if played, err := play(t, host, s); err == nil {
			return played, nil
		}
		return play(t, host, s)
	})
	for range replays {
		var v *sim.Violation
		if err := Run(t, host, f.Scenario); errors.As(err, &v) && v.Guarantee == broken.Guarantee {
			f.Err = err
			f.Replayed++
		}
	}
	return f
}

// Scenarios runs each .txt file in the folder dir as a subtest. It fails if there is none.
func Scenarios(t *testing.T, host Host, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.IsDir() || filepath.Ext(e.Name()) != ".txt" })
	if err != nil || len(entries) == 0 {
		t.Fatalf("%s has no .txt file that can be read (%v)", dir, err)
	}
	for _, entry := range entries {
		t.Run(strings.TrimSuffix(entry.Name(), ".txt"), func(t *testing.T) {
			path := filepath.Join(dir, entry.Name())
			if err := runFile(t, host, path); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		})
	}
}

func runFile(t *testing.T, host Host, path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return errors.WithStack(err)
	}
	s, err := sim.Parse(string(text))
	if err != nil {
		return err
	}
	return Run(t, host, s)
}

// plots are runs of steps that aim at the host's part, where the simulator's own aim at the
// node's. $b is a broker, $p a partition, $d a directory, $n a small number and $wait a pause.
var plots = []string{
	"write $p; crash all; start all",
	"crash all after=$n; write $p; write $p; crash all; start all",
	"write $p; crash $b after=$n; write $p; $wait; start $b",
	"kill $b; $wait; start $b",
	"stop $b; $wait; start $b",
	"drop $b fetch; write $p; write $p; kill $b; run 10s; write $p; connect $b; start $b",
	"drop $b; drop $b fetch; write $p; run 10s; write $p; connect $b",
	"drop $b fetch; write $p; $wait; connect $b",
	"hold $b isr; drop $b fetch; $wait; connect $b",
	"mute $b; $wait; connect $b",
	"fail $b/$p; write $p; $wait; mend $b/$p; restore $b/$p",
	"fail $b/$p syncs; write $p; $wait; mend $b/$p; restore $b/$p",
	"readonly $b/$p; write $p; $wait",
	"error $b/$p ENOSPC write after=$n; write $p; write $p; $wait",
	"error $b/$p EIO sync; write $p; $wait; restore $b/$p",
	"fill $b/$p; write $p; $wait; mend $b/$p",
	"hang $b/$p; write $p; $wait; mend $b/$p",
	"slow $b/$p 300ms; write $p; $wait; mend $b/$p",
	"blank $b/$d; $wait; replace $b/$d; heal",
	// Other replicas would make up for a bad copy, so this one moves the only one.
	"reassign $p $b; run 1s; slow $b/$d 100ms; move $b/$p $d; writes 40; run 2s; writes 2; mend $b/$d; reassign $p b1,b2,b3",
	"move $b/$p $d; write $p; crash all; start all",
	"reassign $p $b; $wait; reassign $p b1,b2,b3",
}

// Generate returns the scenario of a seed: three brokers with two directories each, one to
// three faults while clients write, and heal. It leaves out the steps named by without.
func Generate(seed uint64, without ...string) *sim.Scenario {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(among ...string) string { return among[random.IntN(len(among))] }
	lines := []string{fmt.Sprintf("cluster brokers=3 dirs=2 seed=%d", seed), "create t partitions=2", "run 100ms", "writes 2"}
	for range 1 + random.IntN(3) {
		// Half the faults hit the partition's first leader.
		index := random.IntN(2)
		leader := fmt.Sprintf("b%d", index+1)
		lines = append(lines, strings.Split(strings.NewReplacer(
			"$b", pick(leader, "b1", "b2", "b3"), "$p", fmt.Sprintf("t-%d", index), "$d", pick("d0", "d1"),
			"$n", pick("1", "2", "3", "4", "5"), "$wait", "run "+pick("10ms", "1s", "4s", "12s"),
		).Replace("write $p; "+pick(plots...)+"; run "+pick("10ms", "1s")), "; ")...)
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(without, strings.Fields(line)[0]) })
	s, err := sim.Parse(strings.Join(append(lines, "heal"), "\n"))
	if err != nil {
		panic(err) // Every plot is a valid scenario.
	}
	return s
}
