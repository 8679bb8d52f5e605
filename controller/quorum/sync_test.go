//go:build faults && linux

package quorum

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/store"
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

// Raft syncs the log soon after it starts, so the power is cut before that.
func TestTheLogIsWholeOnDiskAsSoonAsItIsCreatedOrWrittenAnew(t *testing.T) {
	volume := faulttest.Ext4(t, 16<<20)
	self := Peer{"127.0.0.1:100", "127.0.0.1:200"} // Nothing listens or dials.
	cfg := &Config{ClusterID: "test", Self: self, Bootstrap: []Peer{self}, Logger: quiet}
	requireFounded := func(dir string) {
		log, _, err := openFiles(dir, cfg, NewStateMachine(controller.Config{ClusterID: "test"}, quiet))
		require.NoError(t, err)
		defer log.Close()
		last, err := log.LastIndex()
		require.NoError(t, err)
		require.EqualValues(t, 1, last)
	}
	for range 2 {
		requireFounded(volume.Dir)
		after := volume.AfterPowerCut()
		require.FileExists(t, after.Dir+"/"+store.QuorumFile)
		requireFounded(after.Dir)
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
