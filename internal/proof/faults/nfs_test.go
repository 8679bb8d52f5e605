//go:build faults && linux

package faults_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

var nfsCases = []faultCase{
	{"EIO on a replica's sync", func(t *testing.T) {
		m := faulttest.FUSE(t)
		x := newTrial(t, m.Mount)
		require.ErrorIs(t, x.writeInto(func() { m.Fail(faulttest.Sync, unix.EIO) }), unix.EIO)
		m.Heal() // a second sync would succeed, with the data gone
		x.handsOver(failure.Failed, reactionLimit)
		x.restore()
	}},
	{"EIO on sync while idle", func(t *testing.T) {
		m := faulttest.FUSE(t)
		x := newTrial(t, m.Mount)
		m.FailOnce(faulttest.Sync, unix.EIO)
		x.did("the fault")
		x.handsOver(failure.Failed, reactionLimit)
		require.ErrorIs(t, x.dirStatus().Err, unix.EIO)
	}},
	{"EDQUOT on write", func(t *testing.T) { exceedQuota(t, faulttest.Write) }},
	{"EDQUOT on close", func(t *testing.T) { exceedQuota(t, faulttest.Close) }},
	{"EDQUOT on sync", func(t *testing.T) { exceedQuota(t, faulttest.Sync) }},
	{"ESTALE once", func(t *testing.T) {
		m := faulttest.FUSE(t)
		x := newTrial(t, m.Mount)
		// The first goes to a probe, since the directory is idle.
		m.FailOnce(faulttest.Read, unix.ESTALE)
		x.stays(failure.Online, 3*time.Second)
		x.await("a write gets ESTALE", reactionLimit, func() bool {
			return errors.Is(x.writeInto(func() { m.FailOnce(faulttest.Write, unix.ESTALE) }), unix.ESTALE)
		})
		x.stays(failure.Online, 3*time.Second)
		x.requireUndisturbed()
	}},
	{"ESTALE for good", func(t *testing.T) {
		m := faulttest.FUSE(t)
		x := newTrial(t, m.Mount)
		m.Fail(faulttest.All, unix.ESTALE)
		x.did("the fault")
		x.handsOver(failure.Failed, reactionLimit)
		require.ErrorIs(t, x.dirStatus().Err, unix.ESTALE)
		m.Heal()
		x.restore()
	}},
	{"a deleted file stays open across a restart", func(t *testing.T) {
		m := faulttest.FUSE(t)
		m.SillyRename()
		x := newTrial(t, m.Mount)
		held, err := os.Open(recordFile(x.createIn(x.faulty, "doomed", 1)))
		require.NoError(t, err)
		defer held.Close()
		require.NoError(t, x.controller.DeleteTopic(t.Context(), "doomed"))
		leftover := func() bool { return len(x.glob("doomed-0.*-delete/.nfs*")) == 1 }
		x.await("the file is renamed aside", reactionLimit, leftover)
		x.stays(failure.Online, 3*time.Second)
		x.requireUndisturbed()
		x.createIn(x.faulty, "doomed", 1) // the name is free

		x.restart(func() {})
		x.becomes(failure.Online, reactionLimit)
		x.stays(failure.Online, 2*time.Second)
		require.True(t, leftover())
		require.Equal(t, 1, x.dirStatus().Deleting)

		require.NoError(t, held.Close())
		x.did("closing the file")
		x.await("the folder is gone", stallLimit, func() bool { return x.dirStatus().Deleting == 0 })
		x.note("the folder was gone")
		require.Empty(t, x.glob("*-delete"))
		x.requireRecord(x.leader(x.node, "doomed"))
		x.servesAgain(reactionLimit)
	}},
}

// exceedQuota fails ops with EDQUOT, while statfs goes on showing plenty of room.
func exceedQuota(t *testing.T, ops faulttest.Ops) {
	m := faulttest.FUSE(t)
	x := newTrial(t, m.Mount)
	require.ErrorIs(t, x.writeInto(func() { m.Fail(ops, unix.EDQUOT) }), unix.EDQUOT)
	x.handsOver(failure.Full, reactionLimit)
	x.requireRecord(x.sole)
	x.stays(failure.Full, 4*time.Second)
	m.Heal()
	x.did("raising the quota")
	x.servesAgain(stallLimit)
}

// writeInto starts a fault during a write to the shared topic, which therefore
// meets it even if a probe does so first.
func (x *trial) writeInto(fault func()) error {
	return x.shared.Write(func() error {
		fault()
		x.did("the fault")
		return appendToFile(indexFile(x.shared), "into the fault\n")
	})
}
