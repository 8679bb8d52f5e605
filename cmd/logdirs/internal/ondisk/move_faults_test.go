//go:build faults && linux

package ondisk

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

func TestMovedReplicasSurviveARealPowerCut(t *testing.T) {
	for _, replicas := range []int{2, 17} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			from, to := faulttest.Tmpfs(t, 16<<20, 0), faulttest.Ext4(t, 16<<20)
			moveAll(t, Host{}, from.Dir, to.Dir, putReplicas(t, disk.OS{}, from.Dir, to.Dir, replicas))
			require.Equal(t, crashtest.Files(t, disk.OS{}, to.Dir), crashtest.Files(t, disk.OS{}, to.AfterPowerCut().Dir))
		})
	}
}

func TestFlushReportsADeadDisk(t *testing.T) {
	volume := faulttest.Ext4(t, 16<<20)
	flusher := Host{}.Flusher(volume.Dir)
	require.NotNil(t, flusher)
	defer flusher.Close()
	require.NoError(t, flusher.Flush())
	require.NoError(t, os.WriteFile(volume.Dir+"/0.log", []byte("records"), 0o644))
	volume.Shutdown()
	require.ErrorIs(t, flusher.Flush(), syscall.EIO)
}

// On FUSE, syncfs(2) may not reach the server, so each file must be synced.
func TestMoveKeepsTheSourceWhenTheTargetCannotSync(t *testing.T) {
	from, to := faulttest.Tmpfs(t, 16<<20, 0), faulttest.FUSE(t)
	require.Nil(t, Host{}.Flusher(to.Dir))
	names := putReplicas(t, disk.OS{}, from.Dir, to.Dir, 1)
	plan, err := Tool{FS: Host{}, workers: 1}.PlanMove(from.Dir, to.Dir, names, false)
	require.NoError(t, err)
	defer plan.Close()
	// The disk fails once the copy is under way, after the journal was synced.
	err = plan.Run(func(_, _ int64) { to.Fail(faulttest.SyncFile, syscall.EIO) }, func([]Move) {})
	require.ErrorContains(t, err, syscall.EIO.Error())
	require.FileExists(t, from.Dir+"/t-0/0.log")
}
