//go:build faults && linux

package quorum

import (
	"context"
	"maps"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/controller/internal/store"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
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

// Opening the log syncs it, so the power is cut before that.
func TestTheLogIsWholeOnDiskAsSoonAsItHasItsName(t *testing.T) {
	volume := faulttest.Ext4(t, 16<<20)
	file := filepath.Join(volume.Dir, store.QuorumFile)
	self := Peer{"127.0.0.1:100", "127.0.0.1:200"} // Nothing listens or dials.
	cfg := &Config{ClusterID: "test", Self: self, Bootstrap: []Peer{self}, Logger: quiet}
	for _, write := range []func(temp string) error{
		func(temp string) error { return createLog(temp, cfg, raft.NewInmemSnapshotStore()) },
		func(temp string) error { return copyLog(file, temp) },
	} {
		require.NoError(t, store.Replace(file, write))
		after := volume.AfterPowerCut()
		require.True(t, maps.Equal(crashtest.Files(t, disk.OS{}, volume.Dir), crashtest.Files(t, disk.OS{}, after.Dir)))
	}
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
