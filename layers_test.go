package logdirs_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers is the order of docs/architecture.md. A package imports only from
// earlier layers. An entry that ends in "/..." also covers the packages below
// it, which may import each other. Any other new package must be listed.
//
// The rigs come last, so only tests and other rigs can import them.
var layers = [][]string{
	{"dirid", "errcode", "disk", "internal/backoff", "internal/hostport", "internal/paths", "internal/textfile"},
	{"disk/layout", "disk/space", "disk/memdisk", "heartbeat"},
	{"metaprops", "internal/roster", "assignment", "disk/space/guard", "internal/interrupt"},
	{"failure", "disk/layout/layouttest", "replication", "internal/journal", "internal/metalog/...", "controller/internal/wire"},
	{"controller", "internal/core/...", "internal/errjson"},
	{".", "controller/recovery", "controller/internal/engine", "controller/internal/store", "sim/internal/..."},
	{"controller/local", "controller/quorum", "kraft/...", "sim"},
	{"internal/timeline"},
	{"admin", "sim/simtest", "sim/nodetest"},
	{"cmd/...", "examples/..."},
	{"internal/proof/..."},
}

// layerOf returns the layer of a package, and the entry that covers it.
func layerOf(t *testing.T, pkg string) (int, string) {
	for layer, entries := range layers {
		for _, entry := range entries {
			if top, tree := strings.CutSuffix(entry, "/..."); pkg == top || tree && strings.HasPrefix(pkg, top+"/") {
				return layer, entry
			}
		}
	}
	require.Failf(t, "a package is in no layer", "add %s to layers", pkg)
	return 0, ""
}

// goFiles lists the repository's source files, with forward slashes.
func goFiles(t *testing.T) (names []string) {
	require.NoError(t, fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "testdata" || entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case path.Ext(name) == ".go":
			names = append(names, name)
		}
		return nil
	}))
	require.NotEmpty(t, names)
	return names
}

func TestImportsFollowTheLayers(t *testing.T) {
	const module = "github.com/logdirs/logdirs"
	checked := 0
	isTest := func(file string) bool { return strings.HasSuffix(file, "_test.go") }
	for _, file := range slices.DeleteFunc(goFiles(t), isTest) {
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		require.NoError(t, err)
		own, ownEntry := layerOf(t, path.Dir(file))
		for _, spec := range parsed.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			if rest, ours := strings.CutPrefix(name, module); ours {
				checked++
				imported, entry := layerOf(t, path.Join(".", rest))
				assert.True(t, imported < own || entry == ownEntry, "%s imports %s, which is not in an earlier layer", file, name)
			}
		}
	}
	assert.Positive(t, checked)
}
