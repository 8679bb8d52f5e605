//go:build kafka

package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var tinySize = sizes{
	partitions: 10_000, warmUps: 2, leaderPartitions: 96, pausePartitions: 96, warmWrites: 24,
	records: 2000, createReplicas: 120, slowWindow: time.Second, patience: 30 * time.Second, hasty: true,
}

func TestRowsAgainstKafka(t *testing.T) {
	for rows, want := range map[string][]string{
		"failover,memory,assign,fence,format": {"failover-100", "failover-1000", "failover", "memory", "assign", "fence", "format"},
		"error-to-leader,create":              {"error-to-leader", "create"},
		"pause-dead,produce":                  {"pause-dead", "produce"},
	} {
		t.Run(rows, func(t *testing.T) {
			t.Parallel()
			var stdout, stderr strings.Builder
			chart := filepath.Join(t.TempDir(), "versus.svg")
			err := run(t.Context(), tinySize, []string{"--rows", rows, "--rounds", "1", "--metadata-min-age", "100ms", "--json", "--chart", chart}, &stdout, &stderr)
			t.Log(stderr.String())
			require.NoError(t, err)
			require.NotContains(t, stderr.String(), errNoMounts.Error())
			var results []struct {
				Name               string
				Ours, Kafka, Ratio float64
			}
			require.NoError(t, json.Unmarshal([]byte(stdout.String()), &results))
			var names []string
			for _, r := range results {
				names = append(names, r.Name)
				assert.Positive(t, min(r.Ours, r.Kafka, r.Ratio), r.Name)
			}
			assert.Equal(t, want, names)
			assert.FileExists(t, chart)
		})
	}
}
