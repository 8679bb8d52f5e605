//go:build unix

package logdirs

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkIdle reports the share of one core that an idle node with 12 real
// directories uses, its embedded controller included.
func BenchmarkIdle(b *testing.B) {
	cfg := Config{ClusterID: testCluster, Controller: newRig(b).Controller, Logger: quiet}
	cfg.Watermarks.FullBytes = 1
	for range 12 {
		cfg.LogDirs = append(cfg.LogDirs, b.TempDir())
	}
	require.NoError(b, FormatOnce(b.Context(), cfg))
	n, err := Open(b.Context(), cfg)
	require.NoError(b, err)
	defer n.Close()
	time.Sleep(3 * time.Second) // the reserve files are made meanwhile

	cpu := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := cpu()
	for b.Loop() {
		time.Sleep(5 * time.Second)
	}
	b.ReportMetric(100*float64(cpu()-before)/float64(b.Elapsed()), "%core")
}
