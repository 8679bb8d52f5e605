//go:build faults && linux

package quorum

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

// soleMemberIn founds a quorum of one, which elects itself quickly.
func soleMemberIn(t *testing.T, dir string) *testQuorum {
	q := &testQuorum{TB: t}
	i := q.prepare()
	q.dirs[i], q.configs[i].ElectionTimeout = dir, 50*time.Millisecond
	q.found()
	return q
}

func TestEveryAnswerSurvivesARealPowerCut(t *testing.T) {
	volume := faulttest.Ext4(t, 16<<20)
	q := soleMemberIn(t, volume.Dir)
	cutPower := func() {
		volume = volume.AfterPowerCut()
		q.stop(0)
		q.dirs[0] = volume.Dir
		q.start(0)
		q.leader()
	}
	q.join(q.client(), 1)
	cutPower()
	require.Len(t, q.metadata(q.client()).Brokers, 1)

	// By now the log has been written anew, as it is at every start.
	q.join(q.client(), 2)
	require.NoError(t, q.members[0].raft.Snapshot().Error())
	q.join(q.client(), 3)
	cutPower()
	require.Len(t, q.metadata(q.client()).Brokers, 3)
}

func TestTheLogIsSyncedBeforeItReplacesTheOldOne(t *testing.T) {
	volume := faulttest.FUSE(t)
	q := soleMemberIn(t, volume.Dir)
	q.join(q.client(), 1)
	q.stop(0)
	before := contents(t, volume.Dir)
	volume.Fail(faulttest.SyncFile, syscall.EIO)
	_, err := Open(volume.Dir, q.configs[0])
	require.ErrorIs(t, err, syscall.EIO)
	require.Equal(t, before, contents(t, volume.Dir))
}

func TestNoAnswerComesBeforeItsSync(t *testing.T) {
	volume := faulttest.FUSE(t)
	q := soleMemberIn(t, volume.Dir)
	c := q.client()
	q.join(c, 1)
	volume.Delay(faulttest.SyncFile, time.Hour)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := c.Register(ctx, registration(2))
	require.Error(t, err)
	volume.Heal()
	q.join(c, 2)
}
