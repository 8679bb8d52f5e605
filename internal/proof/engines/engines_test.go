//go:build faults && linux

package engines

import (
	"math"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

const (
	diskSize = 48 << 20
	pause    = 20 * time.Millisecond
)

// TestPebble runs in one process, which Pebble would end if it met an error.
func TestPebble(t *testing.T) {
	// The cases mostly wait, and t.Parallel would run only one per core.
	var running sync.WaitGroup
	for _, stores := range []Stores{PerReplica, PerDisk} {
		for name, run := range cases {
			running.Go(func() { t.Run(string(stores)+"/"+name, func(t *testing.T) { run(t, stores) }) })
		}
	}
	running.Wait()
}

var cases = map[string]func(*testing.T, Stores){
	"topics are deleted": func(t *testing.T, stores Stores) {
		c := newTrial(t, stores, t.TempDir())
		for range 3 {
			doomed := c.create("doomed", pause, 1, 2, 3)
			c.progress(doomed)
			c.requireKept(doomed)
			l, err := c.one().log(doomed.Partition)
			require.NoError(t, err)
			require.NoError(t, c.controller.DeleteTopic(t.Context(), "doomed"))
			c.requireGone(l)
			doomed.stop()
		}
		c.requireUndisturbed()
		c.verify(func() {})
	},
	"replicas move": func(t *testing.T, stores Stores) {
		c := newTrial(t, stores, t.TempDir())
		for _, dir := range []string{c.spare, c.disk, c.spare} {
			for _, p := range []*producer{c.sole, c.shared} {
				source, err := c.one().log(p.Partition)
				require.NoError(t, err)
				require.NoError(t, c.one().MoveTo(t.Context(), p.Partition, dir))
				c.requireGone(source)
			}
			c.progress(c.sole, c.shared)
		}
		c.requireUndisturbed()
		c.verify(func() {})
	},
	"the broker is closed": func(t *testing.T, stores Stores) {
		m := faulttest.Ext4(t, diskSize)
		c := newTrial(t, stores, m.Dir)
		require.NoError(t, c.one().Close())
		c.progress(c.shared)
		c.start(1)
		c.verify(m.Repair)
	},
	"the disk dies":            onExt4(faulttest.Ext4Mount.Shutdown, failure.Failed, faulttest.Ext4Mount.Repair),
	"the disk turns read-only": onExt4(faulttest.Ext4Mount.Abort, failure.Failed, faulttest.Ext4Mount.Repair),
	"the disk hangs":           onExt4(faulttest.Ext4Mount.Freeze, failure.Stalled, faulttest.Ext4Mount.Thaw),
	"the disk is unmounted":    onExt4(faulttest.Ext4Mount.Unmount, failure.Failed, faulttest.Ext4Mount.Reattach),
	"the disk fills": func(t *testing.T, stores Stores) {
		m := faulttest.Ext4(t, diskSize)
		c := newTrial(t, stores, m.Dir)
		free := m.Fill()
		c.await("the disk is out of service for writes", func() bool { return c.status().State != failure.Online })
		c.handsOver()
		free()
		c.verify(m.Repair)
	},
	"a sync fails": func(t *testing.T, stores Stores) {
		m := faulttest.Thin(t, diskSize)
		c := newTrial(t, stores, m.Dir)
		var free func()
		for {
			free = m.Exhaust()
			c.await("the error is met", func() bool { return c.status().State != failure.Online })
			if d := c.status(); d.Errors > 0 || d.State != failure.Full {
				break
			}
			free() // The node's probe has met it first, which spares Pebble.
			c.await("the disk has room again", func() bool { return c.status().State != failure.Full })
		}
		c.handsOver()
		free()
		// Depending on which block was short, the disk is full, has failed, or needs a check as well.
		before, tried := c.sole.count(), false
		c.await("the disk is back", func() bool {
			if c.status().State == failure.Failed {
				// A restore can succeed, and the next read of a lost block fail the disk again.
				if tried || c.one().RestoreDir(t.Context(), c.disk) != nil {
					m.Repair()
					c.restore()
				}
				tried = true
			}
			return c.sole.count() > before+40
		})
		c.verify(m.Repair)
	},
}

// onExt4 returns a case in which a fault takes the disk offline until it is mended.
func onExt4(fault func(faulttest.Ext4Mount), state failure.State, mend func(faulttest.Ext4Mount)) func(*testing.T, Stores) {
	return func(t *testing.T, stores Stores) {
		m := faulttest.Ext4(t, diskSize)
		c := newTrial(t, stores, m.Dir)
		fault(m)
		c.await("the disk is "+state.String(), func() bool { return c.status().State == state })
		c.handsOver()
		mend(m)
		if state == failure.Failed {
			c.restore()
		}
		c.verify(m.Repair)
	}
}

// trial is a cluster whose broker 1 has the disk under test and a spare one. It leads two topics from
// the first, and producers write to them all the time. It has the only copy of sole, so that no
// other broker can make up for what its store loses.
type trial struct {
	*cluster
	disk, spare  string
	sole, shared *producer
}

func newTrial(t *testing.T, stores Stores, disk string) *trial {
	c := &trial{disk: disk, spare: t.TempDir()}
	c.cluster = newCluster(t, stores, 2*time.Second, [3][]string{{disk, c.spare}, {t.TempDir()}, {t.TempDir()}})
	// A busy machine can make the disk slow, and then new replicas would avoid it.
	require.NoError(t, c.one().CordonDir(c.spare))
	c.sole, c.shared = c.create("sole", pause, 1), c.create("shared", pause, 1, 2, 3)
	c.progress(c.sole, c.shared)
	require.Equal(t, 2, c.status().Replicas)
	require.NoError(t, c.one().UncordonDir(c.spare))
	return c
}

func (c *trial) status() logdirs.DirStatus {
	c.Helper()
	dirs := c.one().Status().Dirs
	require.NotEmpty(c, dirs, "the node has stopped: %v", c.one().Err())
	return dirs[0]
}

// handsOver waits until the other brokers have taken over what they can.
func (c *trial) handsOver() {
	c.Helper()
	c.await("another broker leads", func() bool { return c.leader(c.shared) > 1 })
	c.progress(c.shared)
}

func (c *trial) restore() {
	c.Helper()
	c.await("the disk is restored", func() bool { return c.one().RestoreDir(c.Context(), c.disk) == nil })
}

// verify checks that the cluster takes records, and that every replica has all that were ever
// acknowledged. Broker 1 starts anew for that, after meanwhile, and so reads them from its disks.
func (c *trial) verify(meanwhile func()) {
	c.Helper()
	c.progress(c.sole, c.shared)
	require.NoError(c, c.one().Close())
	c.sole.stop()
	c.shared.stop()
	meanwhile()
	c.start(1)
	c.requireKept(c.sole)
	c.requireKept(c.shared)
}

// requireGone waits until nothing is left of a copy on broker 1.
func (c *trial) requireGone(l *log) {
	c.Helper()
	c.await("the folder is gone", func() bool {
		left, err := filepath.Glob(l.replica.Path() + "*")
		return err == nil && len(left) == 0
	})
	if c.stores == PerDisk {
		records, err := l.read(0, math.MaxInt64)
		require.NoError(c, err)
		require.Zero(c, len(records), "records are left in the shared store")
	}
}

// requireUndisturbed checks that the node has had no reason to blame a disk.
func (c *trial) requireUndisturbed() {
	c.Helper()
	for _, d := range c.one().Status().Dirs {
		require.Equal(c, failure.Online, d.State, d.Err)
		require.Zero(c, d.Errors)
	}
}
