//go:build faults && linux

package local

import (
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/store"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

// writeUntilStopped returns how many topics were stored, and why the controller stopped.
func writeUntilStopped(t *testing.T, c *Controller) (int, error) {
	for stored := range 10_000 {
		if _, err := c.CreateTopic(t.Context(), "t"+strconv.Itoa(stored), 1, 1); err != nil {
			require.ErrorIs(t, err, controller.ErrDiskFailed)
			<-c.Done()
			require.ErrorIs(t, c.Watch(t.Context(), assignment.Scope{}, func(assignment.Update) {}), controller.ErrDiskFailed)
			require.ErrorIs(t, c.Close(), controller.ErrDiskFailed)
			return stored, c.Close()
		}
	}
	require.FailNow(t, "the controller did not stop")
	return 0, nil
}

func openWithBroker(t *testing.T, dir string) *Controller {
	c, err := Open(dir, config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	join(t, c, 1, 1)
	return c
}

func TestADeadDiskStopsTheController(t *testing.T) {
	volume := faulttest.Ext4(t, 16<<20)
	c := openWithBroker(t, volume.Dir)
	volume.Shutdown()
	stored, why := writeUntilStopped(t, c)
	assert.Zero(t, stored)
	assert.ErrorIs(t, why, syscall.EIO)
}

func TestPagesThatCannotBeReadStopTheController(t *testing.T) {
	dir := t.TempDir()
	c := openWithBroker(t, dir)
	require.NoError(t, os.Truncate(filepath.Join(dir, store.LocalFile), int64(2*os.Getpagesize())))
	_, why := writeUntilStopped(t, c)
	assert.ErrorContains(t, why, "a page cannot be read")
	assert.NotContains(t, why.Error(), "stays open")
}

func TestAFullDiskStopsTheControllerAndLosesNothing(t *testing.T) {
	volume := faulttest.Tmpfs(t, 4<<20, 100)
	c := openWithBroker(t, volume.Dir)
	free := volume.Fill()
	stored, why := writeUntilStopped(t, c)
	assert.ErrorIs(t, why, syscall.ENOSPC)
	free()
	assert.Len(t, metadata(t, mustOpen(t, volume.Dir)).Topics, stored)
}
