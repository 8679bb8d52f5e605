package sim_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/sim"
)

var update = flag.Bool("update", false, "rewrite what the scenarios in testdata expect")

func TestScenarios(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			s, err := sim.Parse(string(text))
			require.NoError(t, err)
			report := s.Run(sim.System{})
			var violation *sim.Violation
			require.NotErrorAs(t, report.Err, &violation, "%v", report.Err)
			if *update {
				require.NoError(t, os.WriteFile(file, []byte(report.Played.String()), 0o644))
				return
			}
			require.NoError(t, report.Err)
			require.Equal(t, s.String(), report.Played.String(), "every step that prints must say what it expects")
		})
	}
}
