// Package kept runs a folder of scenarios as subtests.
package kept

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pkg/errors"
)

// Each calls play with the path and the text of each .txt file in the folder dir, in a subtest
// that is named for the file. It fails if there is none.
func Each(t *testing.T, dir string, play func(t *testing.T, path, text string) error) {
	t.Helper()
	files, err := Files(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(file, ".txt"), func(t *testing.T) {
			path := filepath.Join(dir, file)
			text, err := os.ReadFile(path)
			if err == nil {
				err = play(t, path, string(text))
			}
			if err != nil {
				t.Errorf("%s: %v", path, err)
			}
		})
	}
}

// Files returns the names of a folder's .txt files, or an error if it has none.
func Files(dir string) ([]string, error) {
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
