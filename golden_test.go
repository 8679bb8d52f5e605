package logdirs

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/controller/local"
)

// The archive is what two runs of examples/embed leave in format 1: a local
// controller and two log directories. It never changes: a new format gets an
// archive beside it.
func TestDirectoriesInFormat1Open(t *testing.T) {
	stored, err := zip.OpenReader("testdata/v1.zip")
	require.NoError(t, err)
	defer stored.Close()
	root := t.TempDir()
	require.NoError(t, os.CopyFS(root, stored))

	controller, err := local.Open(filepath.Join(root, "controller"), local.Config{ClusterID: "demo", Logger: quiet})
	require.NoError(t, err)
	defer controller.Close()
	n, err := Open(t.Context(), Config{
		NodeID: 1, LogDirs: []string{filepath.Join(root, "disk1"), filepath.Join(root, "disk2")}, Controller: controller, Logger: quiet,
	})
	require.NoError(t, err)
	defer n.Close()

	r, err := n.Replica("orders", 0)
	require.NoError(t, err)
	assert.EqualValues(t, 1, r.Partition().Leader)
	records, err := os.ReadFile(logOf(r))
	require.NoError(t, err)
	assert.Equal(t, "hello\nhello\n", string(records))
}
