package logdirs

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/replication"
)

// syncsTake makes each sync on a drive take from half of a time to all of it.
func (d *drive) syncsTake(most time.Duration) {
	d.on(func(op memdisk.Op, _ string) error {
		if op == memdisk.OpSync {
			select {
			case <-time.After(most/2 + rand.N(most/2)):
			case <-d.t.Context().Done():
			}
		}
		return nil
	})
}

// busy has a replica written every 10 ms until the test ends.
func (h *host) busy(r *Replica) {
	go func() {
		for ctx := h.t.Context(); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			_ = h.write(r, "")
		}
	}()
	h.t.Cleanup(func() { time.Sleep(time.Second) })
}

// leaves returns how long it takes for a broker to leave the ISR of t-0.
func (c *rig) leaves(broker int32) time.Duration {
	began := time.Now()
	for c.partition(0).InSync(broker) {
		require.Less(c.t, time.Since(began), time.Minute, "broker %d stays in sync", broker)
		pass(10 * time.Millisecond)
	}
	return time.Since(began)
}

func TestASlowDiskHandsOverSoonAndTakesItsReplicasBack(t *testing.T) {
	hang := func(d *drive) func() { return d.hang(memdisk.OpSync) }
	for name, tc := range map[string]struct {
		fault  func(*drive) (end func())
		busy   bool
		within time.Duration
	}{
		"it hangs under writes":    {hang, true, 500 * time.Millisecond},
		"it hangs while idle":      {hang, false, 2 * time.Second},
		"it is a hundredfold slow": {func(d *drive) func() { d.syncsTake(100 * time.Millisecond); return func() {} }, false, 5 * time.Second},
	} {
		for broker := range int32(2) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				one, two, _ := c.trio(replication.Synced)
				h := []*host{one.host, two.host}[broker]
				h.drives[d1].syncsTake(time.Millisecond)
				if tc.busy {
					h.busy(h.replica(0))
				}
				pass(10*time.Second + rand.N(time.Second))
				end := tc.fault(h.drives[d1])
				assert.LessOrEqual(t, c.leaves(broker+1), tc.within, name)
				assert.EqualValues(t, 2-broker, c.partition(0).Leader, name)
				status := h.dir(d1)
				assert.True(t, status.Slow && status.State == failure.Online && status.HandOvers == 1, "%s: %+v", name, status)

				end()
				h.drives[d1].heal()
				pass(8 * time.Second)
				assert.Equal(t, status.ID, h.recorded(), name)
			})
		}
	}
}

func TestASpinningDiskIsNoSlowSSD(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1)
		h.drives[d1].syncsTake(60 * time.Millisecond)
		h.start()
		c.host(2, 1).start()
		c.create("t", 1, 1, 2)
		pass(time.Second)
		h.busy(h.replica(0))
		pass(30 * time.Second)
		h.drives[d1].syncsTake(600 * time.Millisecond)
		pass(2 * time.Minute)
		assert.Zero(t, h.dir(d1).HandOvers)
	})
}

func TestDisksThatAreAllSlowAtOnceLeaveTheMinimumInSync(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Synced)
		pass(5 * time.Second)
		for _, l := range []*records{one, two, three} {
			l.host.link.hold(updates) // None sees what the others do.
			l.host.drives[d1].syncsTake(200 * time.Millisecond)
		}
		for range 60 {
			pass(100 * time.Millisecond)
			require.GreaterOrEqual(t, len(c.partition(0).ISR), 2)
		}
		assert.True(t, one.host.dir(d1).Slow && two.host.dir(d1).Slow && three.host.dir(d1).Slow)
		for _, l := range []*records{one, two, three} {
			l.host.link.mend()
			l.host.drives[d1].heal()
		}
		pass(time.Second)
	})
}

func TestASlowReplicaComesBackWhenThePartitionNeedsIt(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Synced)
		pass(5 * time.Second)
		three.host.drives[d1].syncsTake(100 * time.Millisecond)
		c.leaves(3)
		two.host.stop()
		pass(time.Second)
		one.level(three)
		assert.True(t, three.host.dir(d1).Slow)
		assert.Equal(t, []int32{1, 3}, c.partition(0).ISR)
		three.host.drives[d1].heal()
		pass(time.Second)
	})
}

func TestALongOperationOnAHealthyDiskCostsOnlyItsReplicasSeat(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		c.create("u", 1, 1, 2)
		long, done := context.WithCancel(t.Context())
		r, result := h.replica(0), make(chan error, 1)
		go func() { result <- r.Write(func() error { <-long.Done(); return nil }) }()
		assert.InDelta(t, 10.5, c.leaves(1).Seconds(), 0.7)
		pass(time.Minute)
		u, err := h.WaitLeader(t.Context(), "u", 0)
		require.NoError(t, err)
		assert.Equal(t, d1, u.Dir())
		assert.Zero(t, h.dir(d1).HandOvers)

		done()
		require.NoError(t, outcome(t, result))
		pass(2 * time.Second)
		h.serves(d1, "old")
	})
}

// The gate tells only so many ages apart.
func TestManyLongOperationsCostNoOtherReplicaItsSeat(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1).start()
		c.host(2, 1).start()
		c.create("t", 21, 1, 2)
		for i := range int32(20) {
			op, err := h.replica(i + 1).Begin(failure.Write)
			require.NoError(t, err)
			defer op.End(nil) //nolint:errcheck // it only has to end
			pass(100 * time.Millisecond)
		}
		for range 500 {
			require.NoError(t, h.replica(0).Write(func() error { time.Sleep(30 * time.Millisecond); return nil }))
		}
		assert.True(t, c.partition(0).InSync(1))
		assert.False(t, c.partition(1).InSync(1))
	})
}

func TestNeitherOutliersNorAMomentWithoutCPUHideASlowDisk(t *testing.T) {
	for name, noise := range map[string]func(*host){
		"one sync in five was slow before": func(h *host) {
			for range 10 {
				h.drives[d1].syncsTake(20 * time.Millisecond)
				pass(time.Second)
				h.drives[d1].syncsTake(time.Millisecond)
				pass(4 * time.Second)
			}
		},
		"the node is woken late as it begins": func(h *host) {
			go func() {
				for range 120 {
					_ = h.do(func() error { time.Sleep(20 * time.Millisecond); return nil })
					time.Sleep(time.Millisecond)
				}
			}()
		},
	} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := c.host(1, 1)
			h.drives[d1].syncsTake(time.Millisecond)
			h.start()
			c.host(2, 1).start()
			c.create("t", 1, 1, 2)
			h.busy(h.replica(0))
			pass(10 * time.Second)
			noise(h)
			require.Zero(t, h.dir(d1).HandOvers, name)
			h.drives[d1].syncsTake(100 * time.Millisecond)
			assert.Less(t, c.leaves(1), 9*time.Second, name)
			h.drives[d1].heal()
		})
	}
}
