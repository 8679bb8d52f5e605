package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyTheDeadDirectoryLosesItsLeader(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), t.TempDir(), &out))
	before, after, _ := strings.Cut(out.String(), "disk-1a is removed.\n")

	assert.Contains(t, before, "controller: orders-0 has leader 1, in sync [1 2]\n")
	assert.Contains(t, before, "broker 1:   writes to orders-0\n")
	id := regexp.MustCompile(`disk-1a has the ID (\S{22})\n`).FindStringSubmatch(before)
	require.NotNil(t, id, before)

	failedWrite, rest, _ := strings.Cut(after, "\n")
	assert.Contains(t, failedWrite, "broker 1:   cannot write to orders-0")
	assert.Equal(t, `  broker 1:   log directory is offline (KAFKA_STORAGE_ERROR): disk-1a no longer has its ID
  broker 1:   sends a heartbeat with `+id[1]+` offline
  controller: orders-0 has leader 2, in sync [2]
  controller: orders-1 has leader 1, in sync [1 2]
  broker 2:   writes to orders-0
  broker 1:   writes to orders-1
`, rest)
}
