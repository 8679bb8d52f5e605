package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
)

func TestLogRecoversFromATornWriteAndRefusesDamage(t *testing.T) {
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

	data, err := os.ReadFile(name)
	require.NoError(t, err)
	data[l.before(1).end+100]++
	require.NoError(t, os.WriteFile(name, data, 0o644))
	_, err = openLog(r)
	assert.ErrorContains(t, err, "is damaged at record 1")
}

func mustOpen(t *testing.T, r *logdirs.Replica) *log {
	l, err := openLog(r)
	require.NoError(t, err)
	return l
}
