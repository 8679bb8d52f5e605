//go:build faults && linux

package local

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

func TestEveryAnswerSurvivesARealPowerCut(t *testing.T) {
	volume := faulttest.Ext4(t, 16<<20)
	const folder = "/new/controller"
	requireKept := func(brokers, partitions int) {
		t.Helper()
		kept := metadata(t, mustOpen(t, volume.AfterPowerCut().Dir+folder))
		require.Len(t, kept.Brokers, brokers)
		require.Len(t, kept.Partitions, partitions)
	}
	c := mustOpen(t, volume.Dir+folder)
	join(t, c, 1, 1)
	requireKept(1, 0)
	_, err := c.CreateTopic(t.Context(), "orders", 3, 1)
	require.NoError(t, err)
	requireKept(1, 3)

	// Opening writes the file anew.
	require.NoError(t, c.Close())
	c = mustOpen(t, volume.Dir+folder)
	requireKept(1, 3)
	require.NoError(t, c.DeleteTopic(t.Context(), "orders"))
	requireKept(1, 0)
}

func TestNothingSucceedsWhileSyncsFail(t *testing.T) {
	volume := faulttest.FUSE(t)
	for _, brokers := range []int{0, 1} { // First there is no file, and then there is.
		for _, sync := range []faulttest.Ops{faulttest.SyncFile, faulttest.SyncDir} {
			volume.Fail(sync, syscall.EIO)
			_, err := Open(volume.Dir, config)
			require.ErrorIs(t, err, syscall.EIO)
			volume.Heal()
		}
		c, err := Open(volume.Dir, config)
		require.NoError(t, err)
		require.Len(t, metadata(t, c).Brokers, brokers)
		require.Empty(t, metadata(t, c).Partitions)
		join(t, c, 1, byte(brokers+1))

		volume.Fail(faulttest.SyncFile, syscall.EIO)
		_, err = c.CreateTopic(t.Context(), "orders", 1, 1)
		require.ErrorIs(t, err, syscall.EIO)
		<-c.Done()
		require.ErrorIs(t, c.Close(), syscall.EIO)
		volume.Heal()
	}
}
