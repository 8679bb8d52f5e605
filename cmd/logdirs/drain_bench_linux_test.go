package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// cost is the time that some work took, on the clock and on the processors.
type cost struct{ wall, cpu time.Duration }

func (c *cost) add(b *testing.B, work func()) {
	cpu := func() (sum time.Duration) {
		for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
			var usage syscall.Rusage
			require.NoError(b, syscall.Getrusage(who, &usage))
			sum += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		}
		return sum
	}
	syscall.Sync() // Neither side pays for the other's writes.
	start, used := time.Now(), cpu()
	work()
	c.wall, c.cpu = c.wall+time.Since(start), c.cpu+cpu()-used
}

// BenchmarkDrainBesideCp copies 20,000 small replicas from /dev/shm to $TMPDIR, once with
// cp -a, sync and diff -r, and once with a drain, which also removes them. The target is 1.5 for wall/cp.
func BenchmarkDrainBesideCp(b *testing.B) {
	const replicas = 20_000
	var tools, drain cost
	for b.Loop() {
		from, err := os.MkdirTemp("/dev/shm", "logdirs")
		require.NoError(b, err)
		b.Cleanup(func() { os.RemoveAll(from) })
		root := b.TempDir()
		logdirs := stoppedBroker(b, root, from, filepath.Join(root, "to"))
		fillReplicas(b, from, replicas, map[string]string{
			"00000000000000000000.log": fmt.Sprintf("%2000s", "records"), "00000000000000000000.index": "",
			"00000000000000000000.timeindex": "twelve bytes", "leader-epoch-checkpoint": "0\n1\n0 0\n",
		})
		tools.add(b, func() {
			out, err := exec.CommandContext(b.Context(), "sh", "-c", `cp -a "$0" "$1" && sync && diff -r "$0" "$1"`, from, filepath.Join(root, "copy")).CombinedOutput()
			require.NoError(b, err, "%s", out)
		})
		drain.add(b, func() {
			require.Contains(b, logdirs("drain", "--min-free", "0", from), fmt.Sprint("moved ", replicas, " replicas"))
		})
	}
	b.ReportMetric(drain.wall.Seconds()/float64(b.N), "drain-s")
	b.ReportMetric(float64(drain.wall)/float64(tools.wall), "wall/cp")
	b.ReportMetric(float64(drain.cpu)/float64(tools.cpu), "cpu/cp")
}
