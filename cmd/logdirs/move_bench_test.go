package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// stoppedBroker formats the directories, and returns a function that runs a command on them.
func stoppedBroker(b *testing.B, root string, dirs ...string) (logdirs func(args ...string) string) {
	config := filepath.Join(root, "server.properties")
	logdirs = func(args ...string) string {
		var out bytes.Buffer
		require.Zero(b, run(b.Context(), append(args, "-c", config), &out, &out), "%s", &out)
		return out.String()
	}
	require.NoError(b, os.WriteFile(config, []byte("node.id=1\nlog.dirs="+filepath.ToSlash(strings.Join(dirs, ","))), 0o600))
	b.Setenv("XDG_STATE_HOME", b.TempDir())
	logdirs("format", "-t", "9rVbuijaG37wmwSzjdeu5A")
	return logdirs
}

// fillReplicas makes n replicas, each with a topic ID and the given files.
func fillReplicas(b *testing.B, dir string, n int, files map[string]string) {
	files["partition.metadata"] = "version: 0\ntopic_id: Jq0hT3xZQ9uD7mYcW1bLkw"
	for i := range n {
		folder := filepath.Join(dir, fmt.Sprint("t-", i))
		require.NoError(b, os.Mkdir(folder, 0o700))
		for name, content := range files {
			require.NoError(b, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
		}
	}
}

// BenchmarkDryRunOnDisk times a drain's plan for 100,000 replicas of a stopped broker. Nearly all
// of that is the look at each folder. The target is 2 s.
func BenchmarkDryRunOnDisk(b *testing.B) {
	root := b.TempDir()
	from := filepath.Join(root, "from")
	logdirs := stoppedBroker(b, root, from, filepath.Join(root, "to"))
	fillReplicas(b, from, 100_000, map[string]string{"00000000000000000000.log": ""})
	for b.Loop() {
		require.Equal(b, 100_001, strings.Count(logdirs("drain", "-n", from), "would move"))
	}
}
