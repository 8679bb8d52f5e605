package simtest

import (
	"os"
	"testing"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/kept"
)

// Scenarios runs each .txt file in the folder dir as a subtest, named for the
// file. It fails if a guarantee breaks, if a step does not print the > lines
// below it, or if the folder has no such file.
//
// With rewrite, which a test usually takes from a flag, the > lines are replaced
// by what the steps print. A file whose run breaks a guarantee is left alone.
func Scenarios(t *testing.T, sys sim.System, dir string, rewrite bool) {
	t.Helper()
	kept.Each(t, dir, func(_ *testing.T, path, text string) error { return playFile(path, text, sys, rewrite) })
}

func playFile(path, text string, sys sim.System, rewrite bool) error {
	s, err := sim.Parse(text)
	if err != nil {
		return err
	}
	report := s.Run(sys)
	if !rewrite {
		return report.Err
	}
	// What is left once the output is right is a real failure.
	if err := report.Played.Run(sys).Err; err != nil {
		return err
	}
	return errors.WithStack(os.WriteFile(path, []byte(report.Played.String()), 0o644))
}
