package quorum

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
)

// The archive is a member's directory in format 1. It never changes: a new format
// gets an archive beside it.
func TestADirectoryInFormat1Opens(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		q.startFrom("testdata/v1.zip")

		update := q.metadata(q.client())
		require.Len(t, update.Brokers, 1)
		assert.Equal(t, []dirid.ID{dirOf(1, 0), dirOf(1, 1), dirOf(1, 2)}, update.Brokers[0].Dirs)
		var names []string
		for _, p := range update.Partitions {
			names = append(names, p.Name())
			assert.EqualValues(t, 1, p.MinISR)
		}
		assert.Equal(t, []string{"in-snapshot-0", "in-snapshot-1", "in-log-0"}, names)
	})
}
