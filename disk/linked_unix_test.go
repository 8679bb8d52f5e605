//go:build unix

package disk

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Kafka deletes its lock file as it stops, and the next broker makes another.
// Lock must notice if that happens between its opening the file and locking it.
func TestAnOpenFileIsLinkedOnlyWhileItsNameLeadsToIt(t *testing.T) {
	name := filepath.Join(t.TempDir(), LockFile)
	f, err := os.Create(name)
	require.NoError(t, err)
	defer f.Close()
	linked := func() bool {
		linked, err := isLinked(f)
		require.NoError(t, err)
		return linked
	}
	require.True(t, linked())
	require.NoError(t, os.Remove(name))
	require.False(t, linked())
	require.NoError(t, os.WriteFile(name, nil, 0o644))
	require.False(t, linked())
}
