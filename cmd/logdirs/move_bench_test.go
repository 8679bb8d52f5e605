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

// BenchmarkDryRunOnDisk times a drain's plan for 100,000 replicas of a stopped broker. Nearly all
// of that is the look at each folder. The target is 2 s.
func BenchmarkDryRunOnDisk(b *testing.B) {
	root := b.TempDir()
	config, from := filepath.Join(root, "server.properties"), filepath.Join(root, "from")
	logdirs := func(args ...string) string {
		var out bytes.Buffer
		require.Zero(b, run(b.Context(), append(args, "-c", config), &out, &out), "%s", &out)
		return out.String()
	}
	require.NoError(b, os.WriteFile(config, []byte("node.id=1\nlog.dirs="+filepath.ToSlash(from+","+root+"/to")), 0o600))
	logdirs("format", "-t", "9rVbuijaG37wmwSzjdeu5A")
	for i := range 100_000 {
		folder := filepath.Join(from, fmt.Sprint("t-", i))
		require.NoError(b, os.Mkdir(folder, 0o700))
		require.NoError(b, os.WriteFile(filepath.Join(folder, "partition.metadata"), []byte("version: 0\ntopic_id: Jq0hT3xZQ9uD7mYcW1bLkw"), 0o600))
		require.NoError(b, os.WriteFile(filepath.Join(folder, "00000000000000000000.log"), nil, 0o600))
	}
	for b.Loop() {
		require.Equal(b, 100_001, strings.Count(logdirs("drain", "-n", from), "would move"))
	}
}
