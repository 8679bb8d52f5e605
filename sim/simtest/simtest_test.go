package simtest_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/simtest"
)

// These keep a plain go test short. The command line overrides them.
func init() {
	must(flag.Set("rapid.checks", "40"))
	must(flag.Set("rapid.shrinktime", "200ms"))
}

func TestLibrary(t *testing.T) {
	t.Parallel()
	simtest.Check(t, sim.System{})
}

// spy keeps a test's errors from failing it.
type spy struct {
	*testing.T
	errors []string
}

func (s *spy) Errorf(format string, args ...any) {
	s.errors = append(s.errors, fmt.Sprintf(format, args...))
}
func (s *spy) Logf(string, ...any) {}
func (s *spy) Failed() bool        { return s.errors != nil }
func (s *spy) FailNow()            {}

func TestCheckEndsWithAShortScenarioThatReplays(t *testing.T) {
	t.Parallel()
	broken := sim.System{Controller: modelWith(fencesOnFailure)}
	s := &spy{T: t}
	simtest.Check(s, broken)
	require.NotEmpty(t, s.errors)

	cause, text, _ := strings.Cut(s.errors[len(s.errors)-1], "\n\n")
	assert.Contains(t, cause, sim.G4)
	assert.LessOrEqual(t, strings.Count(text, "\n"), 6, text)
	scenario, err := sim.Parse(text)
	require.NoError(t, err)
	assert.ErrorContains(t, scenario.Run(broken).Err, cause)
}

func TestFailureThatDoesNotReplayIsNamedAsSuch(t *testing.T) {
	t.Parallel()
	flaws := ignoresOfflineDirs | fencesOnFailure | electsOutsideISR | leavesLeaderless
	var seed uint64
	for sim.Generate(seed).Run(sim.System{Controller: modelWith(flaws)}).Err == nil {
		seed++
	}
	runs := 0
	fickle := sim.System{Controller: func(q *sim.MetadataLog) sim.Controller {
		if len(q.Records) == 0 {
			runs++
		}
		if runs > 1 {
			return modelWith(0)(q)
		}
		return modelWith(flaws)(q)
	}}
	assert.ErrorContains(t, simtest.Search(fickle, seed, seed), "not deterministic")
}

func FuzzParse(f *testing.F) {
	f.Add("\ufeff# note\r\ncluster brokers=2 dirs=2 seed=7 no-ids\r\n\r\nshow # all\r\n> a  b\r\n# end")
	f.Add("cluster brokers=3 dirs=1\ncreate a b1,b2 b3\nerror b1/a-0 EIO sync count=2\nswap b1/d0 b2/d0")
	for seed := range uint64(8) {
		f.Add(sim.Generate(seed).String())
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := sim.Parse(text)
		if err != nil {
			var at *sim.LineError
			require.ErrorAs(t, err, &at)
			require.Positive(t, at.Line)
			require.LessOrEqual(t, at.Line, strings.Count(text, "\n")+strings.Count(text, "\r")+1)
			return
		}
		again, err := sim.Parse(s.String())
		require.NoError(t, err)
		require.Equal(t, s.String(), again.String())
	})
}
