package core

import (
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/metaprops"
)

// watchRig watches /d, which has a fault, and /good, which must stay healthy.
type watchRig struct {
	t        *testing.T
	fs       *memdisk.FS
	disk     *memdisk.Disk
	fault    atomic.Pointer[func() error]
	watcher  *Watcher
	finished chan *Task
	last     Condition
}

func watching(t *testing.T, test func(*watchRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &watchRig{t: t, fs: memdisk.New(), disk: memdisk.NewDisk(), finished: make(chan *Task, 2), last: Unseen}
		r.disk.Hook = func(memdisk.Op, string) error {
			if fault := r.fault.Load(); fault != nil {
				return (*fault)()
			}
			return nil
		}
		r.fs.Mount("/d", r.disk)
		paths := []string{"/d", "/good"}
		_, err := metaprops.Format(r.fs, metaprops.FormatOptions{Paths: paths, ClusterID: "test", NodeID: 1})
		require.NoError(t, err)
		r.watcher = NewWatcher(Config{LogDirs: paths, FS: r.fs, Notify: func() {}}, time.Now())
		r.expect(3*time.Second, Healthy)
		test(r)
	})
}

// expect runs the watcher for a while, in which /d must go through exactly these conditions.
func (r *watchRig) expect(period time.Duration, want ...Condition) {
	r.t.Helper()
	var got []Condition
	for end := time.After(period); ; {
		effects := r.watcher.Step(time.Now())
		for _, task := range effects.Tasks {
			go func() { task.Run(); r.finished <- task }()
		}
		if now := r.watcher.Dirs()[0].Condition; now != r.last {
			got, r.last = append(got, now), now
		}
		select {
		case task := <-r.finished:
			r.watcher.Finish(task)
		case <-time.After(time.Until(effects.Wake)):
		case <-end:
			assert.Equal(r.t, want, got)
			assert.Equal(r.t, Healthy, r.watcher.Dirs()[1].Condition)
			return
		}
	}
}

func TestWatcherSeesAHangAndItsEnd(t *testing.T) {
	watching(t, func(r *watchRig) {
		thawed, stuck := make(chan struct{}), new(atomic.Int32)
		r.fault.Store(new(func() error { stuck.Add(1); <-thawed; return nil })) //nolint:unparam // It is a fault's signature.
		r.expect(9*time.Second, Slow)
		r.expect(time.Minute, Hung)
		assert.EqualValues(r.t, 1, stuck.Load(), "a hung disk collects no threads")
		close(thawed)
		r.expect(4 * time.Second)
		r.expect(4*time.Second, Healthy)
	})
}

func TestWatcherSeesAFailureOnceHoweverLongItLasts(t *testing.T) {
	watching(t, func(r *watchRig) {
		r.fault.Store(new(func() error { return syscall.EIO }))
		r.expect(time.Minute, Failed)
		r.fault.Store(nil)
		r.expect(8*time.Second, Healthy)
	})
}

func TestWatcherSeesAnUnmountAndHoldsNothing(t *testing.T) {
	watching(t, func(r *watchRig) {
		lock, err := r.fs.Lock("/d/.lock")
		require.NoError(r.t, err)
		require.NoError(r.t, lock.Close())
		r.fs.Unmount("/d")
		r.expect(time.Minute, Unmounted)
		entries, _ := r.fs.ReadDir("/d")
		assert.Empty(r.t, entries)
		r.fs.Mount("/d", r.disk)
		r.expect(8*time.Second, Healthy)
	})
}

func TestWatcherSeesADiskFill(t *testing.T) {
	watching(t, func(r *watchRig) {
		r.disk.SetCapacity(1<<20, 2)
		r.expect(time.Minute, Full)
		r.disk.SetCapacity(1<<20, 1000)
		r.expect(2*time.Second, Healthy)
	})
}

func TestWatcherBlamesNoDiskForItsOwnWantOfDescriptors(t *testing.T) {
	watching(t, func(r *watchRig) {
		r.fault.Store(new(func() error { return syscall.EMFILE }))
		r.expect(time.Minute)
	})
}
