package logdirs_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers is the order of docs/architecture.md. A package belongs to the longest
// entry that it starts with.
var layers = [][]string{
	{"dirid", "errcode", "disk", "internal/backoff", "internal/hostport", "internal/paths", "internal/textfile"},
	{"disk/layout", "disk/space", "heartbeat", "disk/memdisk"},
	{"metaprops", "failure", "assignment", "disk/space/guard"},
	{"controller/internal/wire"},
	{"controller", "internal/core"},
	{".", "controller/internal"},
	{"controller/local", "controller/quorum", "kraft", "sim"},
	{"sim/simtest"},
	{"cmd", "examples", "internal"},
}

func layerOf(pkg string) (int, string) {
	for entry := pkg; ; entry = path.Dir(entry) {
		if i := slices.IndexFunc(layers, func(l []string) bool { return slices.Contains(l, entry) }); i >= 0 {
			return i, entry
		}
	}
}

func TestImportsFollowTheLayers(t *testing.T) {
	const module = "github.com/logdirs/logdirs"
	checked := 0
	require.NoError(t, filepath.WalkDir(".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		own, ownEntry := layerOf(path.Dir(filepath.ToSlash(file)))
		for _, spec := range parsed.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			if rest, ours := strings.CutPrefix(name, module); ours && own < len(layers)-1 {
				checked++
				imported, entry := layerOf(path.Join(".", rest))
				assert.True(t, imported < own || entry == ownEntry, "%s imports %s, which is not in an earlier layer", file, name)
			}
		}
		return nil
	}))
	assert.Positive(t, checked)
}
