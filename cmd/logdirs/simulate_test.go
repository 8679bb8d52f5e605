package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/sim"
)

func TestSimulate(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata/simulate", RequireExplicitExec: true})
}

func TestSimulateRefusesBadUsage(t *testing.T) {
	for args, want := range map[string]string{
		"":                               "[seed seeds scenario] is required",
		"--seed 1 --seeds 1-2":           "none of the others",
		"run.txt":                        "use --scenario run.txt",
		"--seed -1":                      "invalid argument",
		"--seeds 5":                      "such as 1-1000",
		"--seeds 5-4":                    "from low to high",
		"--seeds 0-18446744073709551615": "at most",
		"--seeds 1-2 --trace":            "show one run",
		"--seeds 1-2 --json":             "show one run",
		"--seed 1 --trace --clients":     "use one or the other",
		"--seed 1 --html=":               "needs the name of a file",
		"--scenario missing.txt":         "missing.txt",
		"--scenario simulate.go":         "simulate.go: line 1: ",
	} {
		var stderr strings.Builder
		assert.Equal(t, 2, run(t.Context(), strings.Fields("simulate "+args), io.Discard, &stderr), args)
		assert.Contains(t, stderr.String(), want)
	}
}

// swallowsErrors is a broker that lets every write count.
type swallowsErrors struct{ sim.Broker }

func (s swallowsErrors) Begin(key assignment.Key) (string, func(error) error, error) {
	folder, end, err := s.Broker.Begin(key)
	return folder, func(error) error { _ = end(nil); return nil }, err
}

func TestViolationComesWithItsScenarioAndReplayCommand(t *testing.T) {
	broken := sim.System{Broker: func(p *sim.Process) sim.Broker { return swallowsErrors{sim.NewBroker(p)} }}
	simulate := func(args ...string) (stdout, problem string) {
		var out strings.Builder
		cmd := simulateCommand(broken)
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetArgs(args)
		cmd.SetOut(&out)
		err := cmd.Execute()
		require.ErrorContains(t, err, string(sim.G2))
		require.NotErrorAs(t, err, new(usageError))
		return out.String(), err.Error()
	}
	first := uint64(10)
	for sim.Generate(first).Run(broken).Err == nil {
		first++
	}

	short, problem := simulate("--seeds", "10-1000000")
	assert.True(t, strings.HasSuffix(problem, fmt.Sprint("\nto replay it: logdirs simulate --seed ", first)), problem)
	assert.LessOrEqual(t, strings.Count(short, "\n"), 10, short)

	t.Chdir(t.TempDir())
	const name = "it's $(here).txt"
	require.NoError(t, os.WriteFile(name, []byte(short), 0o644))
	_, problem = simulate("--scenario", name, "--html", "run.html")
	assert.Contains(t, problem, `logdirs simulate --scenario 'it'\''s $(here).txt'`)
	page, err := os.ReadFile("run.html")
	require.NoError(t, err)
	assert.Contains(t, string(page), `"Broken":true`)
}
