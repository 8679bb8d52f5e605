package sim_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/sim"
)

func traceOf(t *testing.T, s *sim.Scenario) string {
	t.Helper()
	var trace strings.Builder
	require.NoError(t, s.Run(sim.System{Trace: func(e sim.Event) { fmt.Fprintln(&trace, e) }}).Err)
	return trace.String()
}

// The digests change with the code under test. What they pin is that every
// machine, and every run, computes the same ones.
func TestASeedGivesTheSameTraceEverywhere(t *testing.T) {
	t.Parallel()
	const golden = "testdata/traces.sha256"
	var digests strings.Builder
	for seed := range uint64(12) {
		fmt.Fprintf(&digests, "%x  seed %d\n", sha256.Sum256([]byte(traceOf(t, sim.Generate(seed)))), seed)
	}
	if *update {
		require.NoError(t, os.WriteFile(golden, []byte(digests.String()), 0o644))
	}
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	assert.Equal(t, string(want), digests.String(), "after a deliberate change, run: go test ./sim -update")
}

func TestAScenariosTextReplaysIt(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5) {
		s := sim.Generate(100 + seed)
		parsed, err := sim.Parse(s.String())
		require.NoError(t, err)
		require.Equal(t, traceOf(t, s), traceOf(t, parsed))
	}
}

func TestAScriptedClusterReplays(t *testing.T) {
	c := start(t, sim.Shape{Brokers: 2, Dirs: 2, Seed: 9}, "create a partitions=3", "writes 20", "run 3s", "crash b1", "run 11s")
	shown, err := c.Do("show # all three")
	require.NoError(t, err)
	require.Len(t, shown, 3)
	assert.Contains(t, c.Scenario().Run(sim.System{}).Played.String(), "> "+strings.Join(shown, "\n> "))
}

// A checker fed recorded events reaches the verdict of a live one, and loses a
// record when the recording says that a copy did.
func TestTheCheckerJudgesARecording(t *testing.T) {
	t.Parallel()
	s, err := sim.Parse("cluster brokers=2 dirs=2\ncreate a b1,b2\nrun 1s\nwrite a-0\nfail b1/a-0\nrun 2s\nwrite a-0\n")
	require.NoError(t, err)
	var recorded []sim.Event
	require.NoError(t, s.Run(sim.System{Trace: func(e sim.Event) {
		data, err := json.Marshal(e)
		require.NoError(t, err)
		var read sim.Event
		require.NoError(t, json.Unmarshal(data, &read))
		recorded = append(recorded, read)
	}}).Err)

	judge := func(edit func(*sim.Event)) error {
		var checker sim.Checker
		for _, e := range recorded {
			edit(&e)
			if err := checker.Observe(e); err != nil {
				return err
			}
		}
		return nil
	}
	require.NoError(t, judge(func(*sim.Event) {}))
	var v *sim.Violation
	require.ErrorAs(t, judge(func(e *sim.Event) {
		if e.Kind == sim.Counted {
			e.Log = nil
		}
	}), &v)
	assert.Equal(t, sim.G5, v.Guarantee)
}
