package simtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/sim"
)

// Scenarios runs each .txt file in the folder dir as a subtest, named for the
// file. It fails if a guarantee breaks, if a step does not print the > lines
// below it, or if the folder has no such file.
//
// With rewrite, which a test usually takes from a flag, the > lines are replaced
// by what the steps print. A file whose run breaks a guarantee is left alone.
func Scenarios(t *testing.T, sys sim.System, dir string, rewrite bool) {
	t.Helper()
	files, err := scenarioFiles(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(file, ".txt"), func(t *testing.T) {
			path := filepath.Join(dir, file)
			if err := playFile(path, sys, rewrite); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		})
	}
}

func scenarioFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	var files []string
	for _, entry := range entries {
		if !entry.IsDir() && filepath.Ext(entry.Name()) == ".txt" {
			files = append(files, entry.Name())
		}
	}
	if files == nil {
		return nil, errors.Errorf("%s has no .txt file", dir)
	}
	return files, nil
}

func playFile(path string, sys sim.System, rewrite bool) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return errors.WithStack(err)
	}
	s, err := sim.Parse(string(data))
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
