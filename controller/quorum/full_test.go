//go:build faults && linux

package quorum

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

func TestAMemberRestartsOnAFullDisk(t *testing.T) {
	q, volume := &testQuorum{TB: t}, faulttest.Tmpfs(t, 4<<20, 100)
	i := q.prepare()
	q.dirs[i] = volume.Dir
	q.found()
	q.join(q.client(), 1)
	q.stop(i)
	free := volume.Fill()
	q.start(i)
	free()
	require.Len(t, q.metadata(q.client()).Brokers, 1)
	assert.NoFileExists(t, volume.Dir+"/raft.db.tmp")
}
