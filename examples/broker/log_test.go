package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
)

func TestLogRecoversFromATornWrite(t *testing.T) {
	s := newStage(t)
	r, err := s.node.WaitLeader(t.Context(), "orders", 0)
	require.NoError(t, err)
	l, name := mustOpen(t, r), filepath.Join(r.Path(), logName)
	for range 20 {
		require.NoError(t, l.add(3, bytes.Repeat([]byte("x"), maxValue)))
	}
	require.NoError(t, l.add(4, nil))
	assert.Equal(t, l.index, mustOpen(t, r).index)
	batch, err := l.read(0, l.end())
	require.NoError(t, err)
	assert.Len(t, batch, 15*(headerSize+maxValue+1), "as many whole lines as fit")

	require.NoError(t, os.Truncate(name, l.before(l.end()).end-1))
	l = mustOpen(t, r)
	assert.Equal(t, 20, l.end())
	require.NoError(t, l.add(5, []byte("next")))
	assert.Equal(t, l.index, mustOpen(t, r).index)
}

func TestADamagedLogFailsItsReplica(t *testing.T) {
	const line = headerSize + len("value\n")
	for name, at := range map[string]int{"first line": headerSize, "last line": line + headerSize, "last newline": 2*line - 1} {
		t.Run(name, func(t *testing.T) {
			r, err := newStage(t).node.WaitLeader(t.Context(), "orders", 0)
			require.NoError(t, err)
			l, file := mustOpen(t, r), filepath.Join(r.Path(), logName)
			require.NoError(t, l.add(1, []byte("value")))
			require.NoError(t, l.add(1, []byte("value")))
			data, err := os.ReadFile(file)
			require.NoError(t, err)
			data[at]++
			require.NoError(t, os.WriteFile(file, data, 0o644))

			_, err = openLog(r)
			require.ErrorContains(t, err, fmt.Sprint("is damaged at record ", at/line))
			require.Error(t, r.Err())
			kept, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.Equal(t, data, kept)
		})
	}
}

func TestOnlyTheFirstLaunchFormats(t *testing.T) {
	c := newCluster(t)
	require.NoError(t, c.format())
	for _, lost := range append(c.nodeConfig(1).LogDirs, c.memberDir(1)) {
		require.NoError(t, os.RemoveAll(lost))
	}
	require.NoError(t, c.format())
	assert.NoDirExists(t, c.nodeConfig(1).LogDirs[0])
	assert.NoDirExists(t, c.memberDir(1))
	assert.Empty(t, c.memberConfig(1).Bootstrap)
}

func mustOpen(t *testing.T, r *logdirs.Replica) *log {
	l, err := openLog(r)
	require.NoError(t, err)
	return l
}
