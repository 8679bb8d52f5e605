//go:build faults && linux

package faults_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

var deadDiskCases = []faultCase{
	{"read-only while idle", func(t *testing.T) {
		m := faulttest.Ext4(t, mountSize)
		x := newTrial(t, m.Mount)
		m.Abort()
		x.did("turning read-only")
		x.handsOver(failure.Failed, reactionLimit)
		require.ErrorIs(t, x.dirStatus().Err, unix.EROFS)
	}},
	{"read-only at the start, then restored", func(t *testing.T) {
		m := faulttest.Tmpfs(t, mountSize, 0)
		x := newTrial(t, m)
		x.restart(m.ReadOnly)
		x.startedOffline(failure.Failed)
		require.ErrorIs(t, x.node.RestoreDir(t.Context(), x.faulty), unix.EROFS)
		m.ReadWrite()
		x.restore()
	}},
	{"dead while idle, then replaced", func(t *testing.T) {
		m, spare := faulttest.Ext4(t, mountSize), faulttest.Tmpfs(t, mountSize, 0)
		x := newTrial(t, m.Mount)
		old := x.dirStatus().ID
		m.Shutdown()
		x.did("the disk died")
		x.handsOver(failure.Failed, reactionLimit)
		require.ErrorIs(t, x.dirStatus().Err, unix.EIO)
		require.ErrorIs(t, x.node.RestoreDir(t.Context(), x.faulty), unix.EIO)

		m.Unmount()
		require.NoError(t, unix.Mount(spare.Dir, m.Dir, "", unix.MS_BIND, ""))
		require.Error(t, x.node.RestoreDir(t.Context(), x.faulty), "a blank disk is not the old one")
		require.NoError(t, x.node.ReplaceDir(t.Context(), x.faulty))
		require.NotEqual(t, old, x.dirStatus().ID)
		x.requireRecord(x.takeBack("shared"))

		x.stays(failure.Online, 2*time.Second)
		require.Equal(t, assignment.NoLeader, x.partition("sole").Leader, "no empty replacement copy leads")
		require.NoError(t, x.node.AcceptLoss("sole", 0))
		require.NoError(t, x.appendRecord(x.leader(x.node, "sole"), "afresh\n"))
		x.requireSpared()
	}},
	{"dead while busy", func(t *testing.T) {
		m := faulttest.Ext4(t, mountSize)
		x := newTrial(t, m.Mount)
		writer := x.keepWriting(x.shared)
		m.Shutdown()
		x.did("the disk died")
		x.handsOver(failure.Failed, reactionLimit)
		require.Error(t, x.outcome(writer))
	}},
	{"dead under a mapped file", func(t *testing.T) {
		// Not ext4, which goes on serving mapped pages after a shutdown.
		m := faulttest.FUSE(t)
		x := newTrial(t, m.Mount)
		f, err := os.Open(recordFile(x.shared))
		require.NoError(t, err)
		defer f.Close()
		mapped, err := unix.Mmap(int(f.Fd()), 0, len(firstRecord), unix.PROT_READ, unix.MAP_PRIVATE)
		require.NoError(t, err)
		defer func() { require.NoError(t, unix.Munmap(mapped)) }()

		err = x.shared.Read(func() error {
			m.Fail(faulttest.Read, unix.EIO) // after admission, so that no probe forestalls the access
			x.did("the disk died")
			return failure.GuardMapped(func() error {
				t.Errorf("read %q from a dead disk", mapped[0])
				return nil
			})
		})
		require.ErrorIs(t, err, failure.ErrMappedFault)
		require.ErrorIs(t, x.sole.Err(), failure.ErrOffline, "at once, without a probe")
		x.handsOver(failure.Failed, reactionLimit)
	}},
	{"unmounted while idle, across a restart", func(t *testing.T) {
		m := faulttest.Tmpfs(t, mountSize, 0)
		x := newTrial(t, m)
		m.Unmount()
		x.did("unmounting")
		x.handsOver(failure.Failed, reactionLimit)
		require.Error(t, x.node.RestoreDir(t.Context(), x.faulty))
		x.restart(func() {})
		x.startedOffline(failure.Failed)
		require.Empty(t, x.glob("*"), "on the parent filesystem")
		m.Reattach()
		x.restore()
	}},
	{"unmounted while busy", func(t *testing.T) {
		m := faulttest.Tmpfs(t, mountSize, 0)
		x := newTrial(t, m)
		writer := x.keepWriting(x.shared)
		m.Unmount()
		x.did("unmounting")
		x.handsOver(failure.Failed, reactionLimit)
		require.ErrorIs(t, x.outcome(writer), failure.ErrOffline, "though the open file still works")
		require.Empty(t, x.glob("*"), "on the parent filesystem")
		m.Reattach()
		x.restore()
	}},
	{"unmounted while a large topic is created", func(t *testing.T) {
		m := faulttest.Ext4(t, 4*mountSize)
		x := newTrial(t, m.Mount)
		x.cordon(x.healthy)
		_, err := x.controller.CreateTopicOn(t.Context(), "large", slices.Repeat([][]int32{{1}}, 200))
		require.NoError(t, err)
		x.await("the first folder is made", reactionLimit, func() bool { return len(x.glob("large-*")) > 0 })
		m.Unmount()
		x.did("unmounting")
		x.becomes(failure.Failed, reactionLimit)
		// No check by path can stop the one folder that was being made.
		landed := x.glob("*")
		t.Logf("%d folders landed on the parent filesystem", len(landed))
		require.LessOrEqual(t, len(landed), 1)

		// Had that one counted as a replica, its partition would now lack its copy.
		m.Reattach()
		x.restore()
		x.await("every partition serves", stallLimit, func() bool {
			return !slices.ContainsFunc(x.node.Status().Replicas, func(r logdirs.ReplicaStatus) bool {
				return r.Err != nil || r.Partition.Leader != 1
			})
		})
	}},
	{"unmounted just before a topic is created", func(t *testing.T) {
		m := faulttest.Tmpfs(t, mountSize, 0)
		x := newTrial(t, m)
		uncordon := x.cordon(x.healthy)
		m.Unmount()
		x.did("unmounting")
		require.Equal(t, x.healthy, x.create("new", 1).Dir())
		uncordon()
		x.handsOver(failure.Failed, reactionLimit)
		require.Empty(t, x.glob("*"), "on the parent filesystem")
	}},
}

// startedOffline checks a node that was opened without its faulty directory.
func (x *trial) startedOffline(state failure.State) {
	x.Helper()
	x.becomes(state, reactionLimit)
	x.stays(state, 2*time.Second)
	require.EqualValues(x, 2, x.partition("shared").Leader)
	require.Equal(x, assignment.NoLeader, x.partition("sole").Leader)
	x.requireSpared()
}

// restore checks that a repaired directory waits for the operator, and then serves.
func (x *trial) restore() {
	x.Helper()
	x.stays(failure.Failed, 2*time.Second)
	x.did("calling RestoreDir")
	require.NoError(x, x.node.RestoreDir(x.Context(), x.faulty))
	x.servesAgain(reactionLimit)
}
