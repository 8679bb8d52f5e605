//go:build faults && linux

package faults_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

var repairCases = []faultCase{
	{"dead, then repaired in place", func(t *testing.T) {
		m := faulttest.Ext4(t, mountSize)
		x := newTrial(t, m.Mount)
		m.Shutdown()
		x.did("the disk died")
		x.handsOver(failure.Failed, reactionLimit)
		m.Repair()
		x.restore()
	}},
	{"reread after a failed sync", func(t *testing.T) {
		m := faulttest.Thin(t, mountSize)
		x := newTrial(t, m.Mount)
		free := m.Exhaust()
		// A small write may fit in blocks that ext4 has set aside.
		require.ErrorIs(t, x.appendRecord(x.sole, strings.Repeat("x", 1<<20)), unix.ENOSPC)
		free()

		var again *logdirs.Replica
		x.await("the host gets the replica again", reactionLimit, func() bool {
			again, _ = x.node.Replica("sole", 0)
			return again != nil && again != x.sole
		})
		var seen, stored []byte
		if err := readAll(again, &seen); err != nil {
			require.ErrorIs(t, err, unix.EIO, "which ext4 may answer for the blocks that it has lost")
		}
		x.restart(m.Repair)
		require.NoError(t, readAll(x.leader(x.node, "sole"), &stored))
		require.True(t, bytes.HasPrefix(stored, []byte(firstRecord)))
		require.LessOrEqual(t, bytes.Count(seen, []byte("x")), bytes.Count(stored, []byte("x")), "the host saw bytes that the disk lacks")
	}},
}

func readAll(r *logdirs.Replica, into *[]byte) error {
	return r.Read(func() (err error) {
		*into, err = os.ReadFile(recordFile(r))
		return err
	})
}
