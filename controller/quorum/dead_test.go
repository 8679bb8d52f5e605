//go:build faults && linux

package quorum

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/store"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

// threeWithFirstIn founds a quorum on real sockets, with member 0 in dir.
func threeWithFirstIn(t *testing.T, dir string) *testQuorum {
	q := &testQuorum{TB: t}
	for range 3 {
		i := q.prepare()
		q.configs[i].ElectionTimeout = 300 * time.Millisecond
	}
	q.dirs[0] = dir
	q.found()
	return q
}

func (q *testQuorum) whyFirstStopped() error {
	q.await("member 0 stops", func() bool { return len(q.stopped()) > 0 })
	require.Equal(q, []int{0}, q.stopped())
	why := q.members[0].Close()
	require.ErrorIs(q, why, controller.ErrDiskFailed)
	return why
}

func TestALeaderWhoseDiskDiesStopsAndTheOthersCarryOn(t *testing.T) {
	volume := faulttest.Ext4(t, 16<<20)
	q := threeWithFirstIn(t, volume.Dir)
	q.makeLeader(0)
	volume.Shutdown()
	q.join(q.client(), 1)
	assert.ErrorIs(t, q.whyFirstStopped(), syscall.EIO)
}

func TestAMemberThatCannotSaveATermStops(t *testing.T) {
	volume := faulttest.FUSE(t)
	q := threeWithFirstIn(t, volume.Dir)
	q.makeLeader(1)
	q.join(q.client(), 1)
	q.await("member 0 is current", func() bool { return q.members[0].raft.LastIndex() == q.members[1].raft.LastIndex() })
	volume.Fail(faulttest.Write, syscall.ENOSPC)
	q.makeLeader(2)
	require.ErrorIs(t, q.whyFirstStopped(), syscall.ENOSPC)
	_, err := Open(q.dirs[0], q.configs[0])
	require.ErrorIs(t, err, syscall.ENOSPC)

	volume.Heal()
	q.join(q.client(), 2)
	q.start(0)
	q.await("it catches up", func() bool { return len(q.members[0].machine.machine.BrokerIDs()) == 2 })
}

func TestAMemberThatCannotSaveASnapshotStops(t *testing.T) {
	volume := faulttest.Tmpfs(t, 4<<20, 100)
	q := soleMemberIn(t, volume.Dir)
	q.join(q.client(), 1)
	volume.Fill()
	require.Error(t, q.members[0].raft.Snapshot().Error())
	assert.ErrorIs(t, q.whyFirstStopped(), syscall.ENOSPC)
}

func TestPagesThatCannotBeReadStopAMember(t *testing.T) {
	q := soleMemberIn(t, t.TempDir())
	q.join(q.client(), 1)
	require.NoError(t, os.Truncate(filepath.Join(q.dirs[0], store.QuorumFile), int64(2*os.Getpagesize())))
	require.NoError(t, q.members[0].stable.(*logFile).GetLog(1, new(raft.Log)), "raft would panic")
	assert.ErrorContains(t, q.whyFirstStopped(), "a page cannot be read")
}
