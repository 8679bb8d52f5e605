package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheREADMEShowsThisProgram(t *testing.T) {
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	_, program, found := strings.Cut(string(source), "\npackage main")
	require.True(t, found)
	assert.Contains(t, string(readme), "package main"+program)
}

func TestASecondRunFindsItsReplica(t *testing.T) {
	t.Chdir(t.TempDir())
	main()
	main()
	logs, err := filepath.Glob("data/disk?/orders-0/log")
	require.NoError(t, err)
	require.Len(t, logs, 1)
	content, err := os.ReadFile(logs[0])
	require.NoError(t, err)
	assert.Equal(t, "hello\nhello\n", string(content))
}
