package main

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// listing matches a Go block of the guide, and the file name that ends the paragraph before it.
var listing = regexp.MustCompile("(?s)`(\\w+\\.go)`:\n\n```go\n(.*?\n)```\n")

// A reader saves each block under its name, in order. Every step must then compile, and the
// last must leave this program.
func TestFollowingTheGuideGivesThisProgram(t *testing.T) {
	guide, err := os.ReadFile("../../docs/guide.md")
	require.NoError(t, err)
	dir, saved := t.TempDir(), map[string]string{}
	for step := range strings.SplitSeq(string(guide), "\n## ") {
		title, _, _ := strings.Cut(step, "\n")
		listings := listing.FindAllStringSubmatch(step, -1)
		require.Len(t, listings, strings.Count(step, "```go"), "%q has Go without a file name", title)
		if len(listings) == 0 {
			continue
		}
		for _, l := range listings {
			saved[l[1]] = l[2]
			require.NoError(t, os.WriteFile(filepath.Join(dir, l[1]), []byte(l[2]), 0o644))
		}
		files, err := filepath.Glob(filepath.Join(dir, "*.go"))
		require.NoError(t, err)
		// With -export, go list compiles the files, and spares the time to link them.
		out, err := exec.Command("go", append([]string{"list", "-export"}, files...)...).CombinedOutput()
		require.NoError(t, err, "%q does not compile:\n%s", title, out)
	}

	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	files = slices.DeleteFunc(files, func(name string) bool {
		return strings.HasSuffix(name, "_test.go") && name != "broker_test.go"
	})
	require.ElementsMatch(t, files, slices.Collect(maps.Keys(saved)))
	for _, name := range files {
		source, err := os.ReadFile(name)
		require.NoError(t, err)
		assert.Equal(t, string(source), saved[name], "the guide's %s", name)
	}
}
