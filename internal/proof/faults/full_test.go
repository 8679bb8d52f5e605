//go:build faults && linux

package faults_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

var fullDiskCases = []faultCase{
	{"out of bytes on tmpfs", func(t *testing.T) {
		m := faulttest.Tmpfs(t, mountSize, 0)
		fillAndFree(newTrial(t, m), m.Fill)
	}},
	{"out of bytes on ext4", func(t *testing.T) {
		m := faulttest.Ext4(t, mountSize)
		fillAndFree(newTrial(t, m.Mount), m.Fill)
	}},
	{"out of inodes", func(t *testing.T) {
		m := faulttest.Tmpfs(t, mountSize, 200)
		fillAndFree(newTrial(t, m), m.FillInodes)
	}},
	{"filled by its own records", func(t *testing.T) {
		x := newTrial(t, faulttest.Tmpfs(t, mountSize, 0))
		var err error
		for err == nil {
			err = x.appendRecord(x.sole, strings.Repeat("x", 1<<20))
		}
		x.did("the failed write")
		x.handsOver(failure.Full, reactionLimit)

		require.NoError(t, x.sole.Reclaim(func() error { return os.Truncate(recordFile(x.sole), int64(len(firstRecord))) }))
		x.did("deleting records")
		x.servesAgain(reactionLimit)
	}},
	{"deleting a topic makes room", func(t *testing.T) {
		m := faulttest.Tmpfs(t, mountSize, 0)
		x := newTrial(t, m)
		require.NoError(t, x.appendRecord(x.createIn(x.faulty, "large", 1), strings.Repeat("x", mountSize/2)))
		m.Fill()
		x.did("filling")
		x.handsOver(failure.Full, reactionLimit)
		x.deleteTopic("large")
		x.servesAgain(reactionLimit)
	}},
}

// fillAndFree has another program take all the room, again and again, while the
// node deletes a topic and restarts.
func fillAndFree(x *trial, fill func() (free func())) {
	x.createIn(x.faulty, "doomed", 1)
	fillers := []func(){fill()}
	x.did("filling")
	x.handsOver(failure.Full, reactionLimit)
	x.requireRecord(x.sole)
	x.stays(failure.Full, 3*time.Second)

	fillers = append(fillers, fill())
	x.deleteTopic("doomed")

	x.restart(func() { fillers = append(fillers, fill()) })
	x.becomes(failure.Full, reactionLimit)
	x.stays(failure.Full, 3*time.Second)
	sole := x.leader(x.node, "sole")
	x.requireRecord(sole)
	require.ErrorIs(x, x.appendRecord(sole, "no room\n"), failure.ErrFull)
	require.EqualValues(x, 2, x.partition("shared").Leader)

	for _, free := range fillers {
		free()
	}
	x.did("freeing")
	x.servesAgain(reactionLimit)
}

// deleteTopic waits until nothing is left of a topic in the faulty directory.
func (x *trial) deleteTopic(topic string) {
	x.Helper()
	require.NotEmpty(x, x.glob(topic+"-*"))
	require.NoError(x, x.controller.DeleteTopic(x.Context(), topic))
	x.did("deleting a topic")
	x.await("its folder is gone", reactionLimit, func() bool { return len(x.glob(topic+"-*")) == 0 })
	x.note("the folder was gone")
}

func (x *trial) glob(pattern string) []string {
	x.Helper()
	names, err := filepath.Glob(filepath.Join(x.faulty, pattern))
	require.NoError(x, err)
	return names
}
