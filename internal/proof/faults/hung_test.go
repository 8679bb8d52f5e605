//go:build faults && linux

package faults_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

var hungDiskCases = []faultCase{
	{"frozen while idle", func(t *testing.T) {
		m := faulttest.Ext4(t, mountSize)
		x := newTrial(t, m.Mount)
		m.Freeze()
		x.did("freezing")
		x.handsOver(failure.Stalled, stallLimit)
		x.stays(failure.Stalled, 8*time.Second)
		m.Thaw()
		x.did("thawing")
		x.servesAgain(stallLimit)
	}},
	{"frozen while busy", func(t *testing.T) {
		m := faulttest.Ext4(t, mountSize)
		x := newTrial(t, m.Mount)
		writer, waiter := x.keepWriting(x.shared), make(chan error, 1)
		grant, err := x.shared.Acquire(t.Context(), space.DefaultBufferMemory)
		require.NoError(t, err)
		defer grant.Release()
		go func() {
			_, err := x.sole.Acquire(t.Context(), 1)
			waiter <- err
		}()

		m.Freeze()
		x.did("freezing")
		x.stays(failure.Online, 3*time.Second)
		x.requireSpared()
		other, err := x.spared.Acquire(t.Context(), space.DefaultBufferMemory)
		require.NoError(t, err, "each directory has its own budget")
		other.Release()

		x.handsOver(failure.Stalled, stallLimit)
		require.ErrorIs(t, x.outcome(waiter), failure.ErrOffline)
		require.Empty(t, writer, "the write is still stuck")
		m.Thaw()
		x.did("thawing")
		require.ErrorIs(t, x.outcome(writer), failure.ErrOffline, "it landed, but too late to be acknowledged")
		x.servesAgain(stallLimit)
	}},
	{"frozen at the start", func(t *testing.T) {
		m := faulttest.Ext4(t, mountSize)
		x := newTrial(t, m.Mount)
		x.restart(m.Freeze)
		x.startedOffline(failure.Stalled)
		m.Thaw()
		x.did("thawing")
		x.servesAgain(stallLimit)
	}},
	{"frozen across a restart", func(t *testing.T) {
		m := faulttest.Ext4(t, mountSize)
		x := newTrial(t, m.Mount)
		writer := x.keepWriting(x.shared)
		m.Freeze()
		x.stays(failure.Online, 2*time.Second)
		x.did("calling Close")
		x.restart(func() {
			x.note("it returned")
			require.Less(t, time.Since(x.stepTime), reactionLimit)
		})
		x.startedOffline(failure.Stalled)
		require.ErrorIs(t, x.dirStatus().Err, disk.ErrLocked, "the stuck write must not land under a new owner")
		m.Thaw()
		x.did("thawing")
		require.Error(t, x.outcome(writer))
		x.servesAgain(stallLimit)
	}},
	{"a server that answers nothing", func(t *testing.T) {
		m := faulttest.FUSE(t)
		x := newTrial(t, m.Mount)
		m.Delay(faulttest.All, time.Hour)
		x.did("hanging")
		x.handsOver(failure.Stalled, stallLimit)
		m.Heal()
		x.did("healing")
		x.servesAgain(stallLimit)
	}},
	{"slow while busy", func(t *testing.T) {
		m := faulttest.FUSE(t)
		x := newTrial(t, m.Mount)
		writer := x.keepWriting(x.sole)
		x.bearsWith(m)
		require.Empty(t, writer)
	}},
	{"slow in every operation", func(t *testing.T) {
		m := faulttest.FUSE(t)
		x := newTrial(t, m.Mount)
		m.Delay(faulttest.All, 300*time.Millisecond)
		x.stays(failure.Online, 20*time.Second)
		m.Heal()
		x.requireAvailable()
	}},
	{"frozen for a moment", func(t *testing.T) {
		m := faulttest.Thin(t, mountSize) // It lies in memory, so it is fast on a busy machine too.
		x := newTrial(t, m.Mount)
		x.keepWriting(x.sole)
		m.Freeze()
		x.did("freezing")
		x.leader(x.peer, "shared")
		x.note("node 2 led")
		status := x.dirStatus()
		m.Thaw()
		require.Equal(t, failure.Online, status.State, "leadership must not wait for the stall")
		require.True(t, status.Slow)
		require.NoError(t, x.appendRecord(x.sole, "nobody else can take it\n"))
		x.await("the disk is quick again", stallLimit, func() bool { return !x.dirStatus().Slow })
		require.Same(t, x.shared, x.takeBack("shared"), "the replica has stayed open")
	}},
	{"a long operation on a healthy disk", func(t *testing.T) {
		x := newTrial(t, faulttest.Tmpfs(t, mountSize, 0))
		compaction, err := x.shared.Begin(failure.Write)
		require.NoError(t, err)
		x.did("beginning")
		x.await("its replica hands over", stallLimit, func() bool { return x.partition("shared").Leader == 2 })
		x.note("node 2 led")
		x.stays(failure.Online, 4*time.Second)
		require.NoError(t, x.appendRecord(x.sole, "its neighbour goes on\n"))
		require.NoError(t, compaction.End(nil))
		x.servesAgain(reactionLimit)
	}},
	{"slow while idle", func(t *testing.T) {
		m := faulttest.FUSE(t)
		newTrial(t, m.Mount).bearsWith(m)
	}},
}

// bearsWith makes every sync take half the stall timeout, for twice that timeout. The
// directory stays online, and may hand over only what another broker can take.
func (x *trial) bearsWith(m faulttest.FUSEMount) {
	x.Helper()
	m.Delay(faulttest.Sync, 5*time.Second)
	x.stays(failure.Online, 20*time.Second)
	x.requireAvailable()
}

// requireAvailable checks that slowness has cost no partition its writes. Whether it has moved
// the shared one depends on how fast the disk usually is, and on how busy the CPU is.
func (x *trial) requireAvailable() {
	x.Helper()
	require.EqualValues(x, 1, x.partition("sole").Leader)
	require.NoError(x, x.appendRecord(x.sole, "still leading\n"))
	leader := x.node
	if x.partition("shared").Leader == 2 {
		leader = x.peer
	}
	require.NoError(x, x.appendRecord(x.leader(leader, "shared"), "still available\n"))
	x.requireSpared()
}

func (x *trial) requireUndisturbed() {
	x.Helper()
	require.NoError(x, x.appendRecord(x.shared, "still leading\n"))
	require.EqualValues(x, 1, x.partition("shared").Leader)
	require.Len(x, x.partition("shared").ISR, 2)
	x.requireSpared()
}
