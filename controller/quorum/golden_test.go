package quorum

import (
	"archive/zip"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
)

// The archive is a member's directory in format 1. It never changes: a new format
// gets an archive beside it.
func TestADirectoryInFormat1Opens(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		stored, err := zip.OpenReader("testdata/v1.zip")
		require.NoError(t, err)
		defer stored.Close()
		q.stop(0)
		q.dirs[0], q.configs[0].Bootstrap = t.TempDir(), nil
		require.NoError(t, os.CopyFS(q.dirs[0], stored))
		q.start(0)

		update := q.metadata(q.client())
		require.Len(t, update.Brokers, 1)
		assert.Equal(t, []dirid.ID{dirOf(1, 0), dirOf(1, 1), dirOf(1, 2)}, update.Brokers[0].Dirs)
		var names []string
		for _, p := range update.Partitions {
			names = append(names, p.Name())
		}
		assert.Equal(t, []string{"in-snapshot-0", "in-snapshot-1", "in-log-0"}, names)
	})
}
