package main

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/examples/internal/demo"
	"github.com/logdirs/logdirs/failure"
)

// startBrokers runs three in this process, with the topic "orders".
func startBrokers(t *testing.T) (c cluster, brokers []*broker) {
	c, controller := newCluster(t), openController(t)
	require.NoError(t, c.format())
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for id := 1; id <= size; id++ {
		cfg := c.nodeConfig(id)
		cfg.Logger, cfg.ProbeInterval = quiet, 20*time.Millisecond
		b := newBroker(cfg, controller)
		b.maxLag, brokers = 2*time.Second, append(brokers, b)
		running.Go(func() { assert.NoError(t, b.run(t.Context())) })
	}
	for _, b := range brokers {
		<-b.opened
	}
	c.insist(t, 1, http.MethodPut, "/topics/orders", "")
	return c, brokers
}

func TestRecordsOutliveTheLeadersDisk(t *testing.T) {
	c, brokers := startBrokers(t)
	assert.Contains(t, c.insist(t, 2, http.MethodPost, "/topics/orders/0", "two coffees\n"), `"offset":0`)
	p, _ := brokers[1].node.Partition("orders", 0)
	led := int(p.Leader)
	r, err := brokers[led-1].node.Replica("orders", 0)
	require.NoError(t, err)

	require.NoError(t, demo.Destroy(r.Dir()))
	assert.Contains(t, c.insist(t, 3, http.MethodPost, "/topics/orders/0", "one tea"), `"offset":1`)
	assert.Equal(t, []string{"two coffees", "one tea"}, c.consume(t, 0))
	assert.Contains(t, c.insist(t, led, http.MethodGet, "/metrics", ""), "\nkafka_log_logmanager_offlinelogdirectorycount 1\n")

	require.NoError(t, os.MkdirAll(r.Dir(), 0o755))
	c.insist(t, led, http.MethodPost, "/dirs/replace?path="+url.QueryEscape(r.Dir()), "")
	eventually(t, func() error {
		if r, err = brokers[led-1].node.Replica("orders", 0); err == nil && !r.Partition().InSync(p.Leader) {
			return fmt.Errorf("not in sync: %+v", r.Partition())
		}
		return err
	})
	copied, err := os.ReadFile(filepath.Join(r.Path(), logName))
	require.NoError(t, err)
	assert.Regexp(t, `^\w{8} 00000000 two coffees\n\w{8} 00000001 one tea\n$`, string(copied))
}

func TestBadRequestsAreRefused(t *testing.T) {
	c, _ := startBrokers(t)
	c.insist(t, 1, http.MethodPost, "/topics/orders/0", "")
	for _, bad := range [][4]string{
		{"POST", "/topics/orders/0", "two\nlines", "400 want one line"},
		{"POST", "/topics/orders/0", strings.Repeat("x", maxValue+1), "400 want one line of up to 65536 bytes"},
		{"POST", "/topics/orders/1", "", "404 UNKNOWN_TOPIC_OR_PARTITION"},
		{"POST", "/topics/orders/first", "", "400 want a number for the partition"},
		{"GET", "/topics/orders/0?from=-1", "", "400 want a number for from"},
		{"PUT", "/topics/orders", "", "TOPIC_ALREADY_EXISTS"},
		{"PUT", "/topics/none?partitions=0", "", "INVALID_PARTITIONS"},
		{"POST", "/fetch", "{", "400 want a fetch"},
		{"POST", "/dirs/replace?path=" + url.QueryEscape(t.TempDir()), "", "LOG_DIR_NOT_FOUND"},
	} {
		_, err := c.call(t.Context(), 1, bad[0], bad[1], bad[2])
		assert.ErrorContains(t, err, bad[3])
	}
	assert.Equal(t, []string{""}, c.consume(t, 0))
}

func TestMetricsKeepAPathAsText(t *testing.T) {
	var out strings.Builder
	writeMetrics(&out, logdirs.Status{QueuedAssignments: 7, Dirs: []logdirs.DirStatus{
		{Path: "a\"\\\nb", State: failure.Stalled}, {Path: "c", State: failure.Full},
	}})
	assert.Subset(t, strings.Split(out.String(), "\n"), []string{
		`kafka_log_logmanager_logdirectoryoffline{logdirectory="a\"\\\nb"} 1`,
		`kafka_log_logmanager_logdirectoryoffline{logdirectory="c"} 0`,
		`kafka_log_logmanager_offlinelogdirectorycount 1`,
		`kafka_server_assignmentsmanager_queuedreplicatodirassignments 7`,
		`logdirs_directory_full{logdirectory="c"} 1`,
	})
}
