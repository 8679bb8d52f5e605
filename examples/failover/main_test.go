package main

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var row = regexp.MustCompile(`orders-\d +node (\d) on (\S+) +\[[\d ]+\] +node (\d) on (\S+) +\[([\d ]+)\] *(<- moved)?`)

func TestLeadershipLeavesTheDiskAndThenTheNode(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	require.NoError(t, run(t.Context(), t.TempDir(), &out), &out)
	reported, unheard, _ := strings.Cut(out.String(), "\n2. ")

	for text, wholeNode := range map[string]bool{reported: false, unheard: true} {
		removed := regexp.MustCompile(`(\S+) is removed from under node (\d)`).FindStringSubmatch(text)
		require.NotNil(t, removed, text)
		disk, node := removed[1], removed[2]
		assert.Contains(t, text, "a write to orders-0 gets KAFKA_STORAGE_ERROR")
		assert.Contains(t, text, "Every partition takes writes.")
		assert.Equal(t, wholeNode, strings.Contains(text, "the watchdog stops node "+node), text)

		rows := row.FindAllStringSubmatch(text, -1)
		require.Len(t, rows, partitions, text)
		for _, r := range rows {
			nodeBefore, diskBefore, nodeAfter, isrAfter, mark := r[1], r[2], r[3], r[5], r[6]
			hit := diskBefore == disk || wholeNode && nodeBefore == node
			assert.Equal(t, hit, nodeAfter != nodeBefore, r[0])
			assert.Equal(t, hit, mark != "", r[0])
			if hit {
				assert.NotContains(t, isrAfter, node, r[0])
			}
		}
	}
	assert.Contains(t, reported, "are in sync again")
	assert.Contains(t, unheard, "log.dir.failure.timeout.ms (1s)")
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAnInterruptEndsTheRun(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	err := run(ctx, t.TempDir(), writerFunc(func(p []byte) (int, error) {
		if strings.Contains(string(p), "cut off") {
			interrupt()
		}
		return len(p), nil
	}))
	assert.ErrorIs(t, err, context.Canceled)
}
