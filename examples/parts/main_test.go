package main

import (
	"io"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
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

func TestABrokerWithNoDiskLeftWaitsForOne(t *testing.T) {
	c := controller.New(controller.Config{ClusterID: clusterID}, time.Now())
	b, err := newBroker(1, []string{t.TempDir(), t.TempDir()}, io.Discard)
	require.NoError(t, err)
	require.NoError(t, settle(c, []*broker{b}, io.Discard))

	key := assignment.Key{TopicID: dirid.ID{7}}
	require.NoError(t, c.Commit(c.CreateTopic(controller.Topic{ID: key.TopicID, Name: "orders", Replicas: [][]int32{{1}}})).Err)
	for _, d := range b.dirs {
		d.gate.Report(syscall.EIO)
	}
	var out strings.Builder
	require.NoError(t, settle(c, []*broker{b}, &out))
	assert.Contains(t, out.String(), "orders-0 has leader -1")
	assert.Equal(t, assignment.New, b.replicas[key].State())
}
