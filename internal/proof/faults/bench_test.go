//go:build faults && linux

package faults_test

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

// BenchmarkHandOver reports how long it takes from a fault of a fast disk until another node leads.
// Each round takes some ten seconds to set up, so give a count, as in -benchtime 5x.
func BenchmarkHandOver(b *testing.B) {
	hang := func(busy bool) func(*round) (*trial, func()) {
		return func(r *round) (*trial, func()) {
			m := faulttest.Ext4(r, 4*mountSize)
			x := newTrial(r, m.Mount)
			if busy {
				x.keepWriting(x.shared)
			}
			return x, m.Freeze
		}
	}
	b.Run("hung under writes", func(b *testing.B) { timeHandOver(b, hang(true)) })
	b.Run("hung while idle", func(b *testing.B) { timeHandOver(b, hang(false)) })
	b.Run("a hundred times slower", func(b *testing.B) {
		timeHandOver(b, func(r *round) (*trial, func()) {
			m := faulttest.FUSE(r)
			m.Delay(faulttest.Sync, time.Millisecond)
			x := newTrial(r, m.Mount)
			x.keepWriting(x.shared)
			usual := medianSync(r, m.Dir)
			return x, func() { m.Delay(faulttest.Sync, 100*usual) }
		})
	})
}

func timeHandOver(b *testing.B, setUp func(*round) (x *trial, fault func())) {
	// All lies in memory, so that the disk is fast whatever else the machine does.
	b.Setenv("TMPDIR", faulttest.Tmpfs(b, 2<<30, 0).Dir)
	var times []time.Duration
	for b.Loop() {
		func() {
			r := &round{B: b}
			defer r.end()
			x, fault := setUp(r)
			time.Sleep(5*time.Second + rand.N(time.Second)) // The fault may come at any time between two probes.
			require.EqualValues(b, 1, x.partition("shared").Leader, "it has handed over with no fault")
			ctx, cancel := context.WithTimeout(b.Context(), stallLimit)
			defer cancel()
			began, usual := time.Now(), x.dirStatus().Latency
			fault()
			_, _ = x.peer.WaitLeader(ctx, "shared", 0) // A miss counts as the whole limit.
			times = append(times, time.Since(began))
			b.Logf("%v, with probes that usually take %v", time.Since(began), usual)
		}()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times).Seconds(), "s-median")
	b.ReportMetric(slices.Max(times).Seconds(), "s-worst")
}

// round cleans up after one round of a benchmark, so that its nodes do not slow the next.
type round struct {
	*testing.B
	cleanUps []func()
}

func (r *round) Cleanup(f func()) { r.cleanUps = append(r.cleanUps, f) }

func (r *round) end() {
	for _, f := range slices.Backward(r.cleanUps) {
		f()
	}
}

func medianSync(t testing.TB, dir string) time.Duration {
	f, err := os.Create(filepath.Join(dir, "timed"))
	require.NoError(t, err)
	defer f.Close()
	times := make([]time.Duration, 101)
	for i := range times {
		began := time.Now()
		require.NoError(t, writeAndSync(f, "x"))
		times[i] = time.Since(began)
	}
	return median(times)
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
