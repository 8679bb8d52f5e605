//go:build faults && linux

package local

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

func TestRestartOnAFullDisk(t *testing.T) {
	volume := faulttest.Tmpfs(t, 4<<20, 100)
	c := mustOpen(t, volume.Dir)
	join(t, c, 1, 1)
	require.NoError(t, c.Close())
	free := volume.Fill()
	c = mustOpen(t, volume.Dir)
	assert.True(t, metadata(t, c).Brokers[0].Fenced)
	free()
	join(t, c, 2, 1)
	require.NoError(t, c.Close())
	assert.Len(t, metadata(t, mustOpen(t, volume.Dir)).Brokers, 2)
}
