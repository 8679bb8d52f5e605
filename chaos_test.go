package logdirs

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/memdisk"
)

// The simulator checks the core. This checks the goroutines around it: writers,
// operators and faults all at once.
func TestConcurrentCallsAndFaultsLoseNoAcknowledgedWrite(t *testing.T) {
	for seed := range uint64(chaosSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			inFakeTime(t, func(t *testing.T, c *rig) { chaos(t, c.single(3), seed) })
		})
	}
}

const chaosSeeds = 4

func chaos(t *testing.T, h *host, seed uint64) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var actors sync.WaitGroup
	repeat := func(every time.Duration, act func(random *rand.Rand, dir string)) {
		seed += 1 << 32
		random := rand.New(rand.NewPCG(seed, 0))
		actors.Go(func() {
			for ctx.Err() == nil {
				// Whole steps make the actors wake at the same moments.
				time.Sleep(every * time.Duration(1+random.IntN(3)))
				act(random, diskPath(random.IntN(3)))
			}
		})
	}

	var acknowledged [2][]string
	for i := range int32(2) {
		repeat(250*time.Millisecond, func(random *rand.Rand, _ string) {
			record := fmt.Sprint(random.Uint64())
			if r, err := h.Replica("t", i); err == nil && h.write(r, " "+record) == nil {
				acknowledged[i] = append(acknowledged[i], record)
			}
		})
		// Faults make most of the operators' calls fail, which is the point.
		repeat(500*time.Millisecond, func(random *rand.Rand, dir string) {
			ctx, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(6))*250*time.Millisecond)
			defer cancel()
			slowly := h.levelThen(func(int) error { time.Sleep(250 * time.Millisecond); return nil })
			switch random.IntN(5) {
			case 0:
				_ = h.RestoreDir(ctx, dir)
			case 1:
				_ = h.DrainDir(ctx, dir, slowly)
				_ = h.UncordonDir(dir)
			default:
				_ = h.Move(ctx, "t", random.Int32N(2), dir, slowly)
			}
			assert.Len(t, h.Status().Replicas, 2)
		})
	}
	repeat(time.Second, func(random *rand.Rand, dir string) {
		lasts := time.Second
		switch d := h.drives[dir]; random.IntN(5) {
		case 0:
			d.fail(syscall.EIO)
		case 1:
			d.fail(syscall.ENOSPC, memdisk.OpWrite, memdisk.OpMkdir)
		case 2:
			lasts = time.Duration(1+random.IntN(14)) * time.Second
			defer d.hang()()
		case 3:
			h.link.hold(1 + traffic(random.IntN(int(everything))))
		default:
			h.link.cut(1 + traffic(random.IntN(int(everything))))
		}
		time.Sleep(lasts)
		h.drives[dir].heal()
		h.link.mend()
	})
	actors.Wait()

	pass(time.Minute)
	for dir := range h.drives {
		require.NoError(t, h.RestoreDir(t.Context(), dir))
	}
	pass(15 * time.Second)
	for i := range int32(2) {
		require.NotEmpty(t, acknowledged[i])
		assert.Subset(t, strings.Fields(h.content(i)), acknowledged[i])
		assert.EqualValues(t, 1, h.rig.partition(i).Leader)
		h.put(i, "")
	}
	h.stop()
}
