package local

import (
	"archive/zip"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The archive is a store in format 1, with one topic in its snapshot and one in its
// log, each on brokers 2, 1 and 3. It never changes.
func TestAStoreInFormat1OpensAndKeepsItsMinimumOf1(t *testing.T) {
	stored, err := zip.OpenReader("testdata/v1.zip")
	require.NoError(t, err)
	defer stored.Close()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, stored))
	c := mustOpen(t, dir)
	for id := range int32(3) {
		join(t, c, id+1, 3)
	}
	_, err = c.CreateTopicOn(t.Context(), "new", [][]int32{{2, 1, 3}})
	require.NoError(t, err)

	type row struct {
		minISR        int32
		isr, eligible []int32
	}
	got := map[string]row{}
	for _, p := range metadata(t, mustOpen(t, crashCopy(t, dir))).Partitions {
		assert.Equal(t, []int32{2, 1, 3}, p.Replicas)
		got[p.Topic] = row{p.MinISR, p.ISR, p.Eligible}
	}
	assert.Equal(t, map[string]row{"in-snapshot": {1, []int32{2}, nil}, "in-log": {1, []int32{2}, nil}, "new": {2, []int32{2}, []int32{1, 3}}}, got)
}
