package logdirs

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/replication"
)

func syncFails() error { return os.NewSyscallError("fsync", syscall.ENOSPC) }

func (h *host) hold(g interface{ Hold() (func(), error) }) (release func()) {
	h.t.Helper()
	release, err := g.Hold()
	require.NoError(h.t, err)
	h.t.Cleanup(release)
	return release
}

// cleanlyStarted returns a host whose t-0 is on /d1, and the files whose cache it drops from now on.
func (c *rig) cleanlyStarted() (h *host, dropped chan string) {
	h, dropped = c.host(1, 2), make(chan string, 10)
	h.cfg.FS = droppingFS{h.fs, dropped}
	h.start()
	c.create("t", 1, 1)
	h.stop()
	h.start().put(0, "old")
	return h, dropped
}

func TestTheCacheIsDroppedAfterTheHostHasLetGoHoweverLateThatIs(t *testing.T) {
	for name, then := range map[string]func(h *host, dropped chan string){
		"a sync fails inside Read": func(h *host, _ chan string) { _ = h.replica(0).Read(syncFails) },
		"the host asks to reopen":  func(h *host, _ chan string) { h.replica(0).Reopen(nil) },
		"it lets go after the node has stopped": func(h *host, _ chan string) {
			release := h.hold(h.replica(0))
			_ = h.replica(0).Write(syncFails)
			settle()
			h.stop()
			release()
			settle()
			h.start()
		},
		// Linux drops no page that is still mapped.
		"it lets go after the directory is restored": func(h *host, dropped chan string) {
			release := h.hold(h.replica(0))
			_ = h.replica(0).Read(func() error { return syscall.EIO })
			require.NoError(h.t, h.RestoreDir(h.t.Context(), d1))
			<-dropped
			release()
		},
	} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h, dropped := c.cleanlyStarted()
			old := h.replica(0)
			then(h, dropped)
			settle()
			assert.NotSame(t, old, h.replica(0), name)
			assert.Len(t, dropped, 1, name)
		})
	}
}

func TestAnUnreadableFolderKeepsNoOtherInTheCache(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, dropped := c.cleanlyStarted()
		require.NoError(t, h.fs.Mkdir(filepath.Join(h.replica(0).Path(), "barred"), 0))
		h.drives[d1].on(func(_ memdisk.Op, path string) error {
			if strings.HasSuffix(path, "barred") {
				return syscall.EACCES
			}
			return nil
		})
		_ = h.replica(0).Write(syncFails)
		settle()
		assert.Len(t, dropped, 1)
	})
}

func TestAStopIsNotCleanWhileAnEngineMayHaveRecordsInMemory(t *testing.T) {
	for name, held := range map[string]func(*Replica) gated{
		"a replica":   func(r *Replica) gated { return r.gated },
		"a directory": func(r *Replica) gated { return r.LogDir().gated },
	} {
		for _, closesInTime := range []bool{true, false} {
			inFakeTime(t, func(t *testing.T, c *rig) {
				one, two, three := c.trio(replication.Unsynced)
				two.host.stop()
				three.host.stop()
				h := one.host
				g := held(h.replica(0))
				require.NoError(t, disk.WriteFile(g.FS(), filepath.Join(g.copy.Path, "store"), nil))
				release := h.hold(g)
				if closesInTime {
					go func() { <-g.Done(); release() }()
				}
				h.stop()
				release()
				settle()
				assert.Equal(t, closesInTime, h.start().openedClean()[0], name)
				assert.Equal(t, !closesInTime, slices.Contains(c.partition(0).LastKnown, 1), name)
			})
		}
	}
}

func TestReopeningADirectoryHasEveryReplicaRecovered(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		r := h.replica(0)
		r.LogDir().Reopen(syscall.EMFILE)
		<-r.Done()
		<-r.LogDir().Done()
		h.until(d1, failure.Online)
		pass(time.Minute)
		h.serves(d1, "old")

		h.replica(0).Reopen(syscall.EIO)
		settle()
		assert.Equal(t, failure.Failed, h.dir(d1).State, "the cause is judged")
	})
}

func TestALockThatAnEngineGetsTooLateIsReleased(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		r, result := h.replica(0), make(chan error, 1)
		name := filepath.Join(r.Path(), "LOCK")
		thaw := h.drives[d1].hang()
		go func() { _, err := r.FS().Lock(name); result <- err }()
		h.until(d1, failure.Stalled)
		thaw()
		require.ErrorIs(t, <-result, failure.ErrOffline)
		_, err := h.fs.Lock(name)
		assert.NoError(t, err)
	})
}

func TestAnEngineMakesNoStoreOnABareMountPoint(t *testing.T) {
	for name, create := range map[string]func(disk.FS, string) error{
		"a folder": func(fsys disk.FS, name string) error { return disk.MkdirAll(fsys, filepath.Join(name, "wal")) },
		"a file":   func(fsys disk.FS, name string) error { return disk.WriteFile(fsys, name, nil) },
		"a lock":   func(fsys disk.FS, name string) error { _, err := fsys.Lock(name); return err },
	} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := c.single(2)
			dir := h.replica(0).LogDir()
			require.NoError(t, create(dir.FS(), filepath.Join(d1, "first")), name)
			h.plug(d1, blankDisk())
			assert.Error(t, create(dir.FS(), filepath.Join(d1, "store")), name)
			assert.ErrorIs(t, dir.Err(), failure.ErrOffline, name)
			_, err := h.fs.Stat(filepath.Join(d1, "store"))
			assert.ErrorIs(t, err, fs.ErrNotExist, name)
		})
	}
}

func TestADiscardBesideOnEventWaitsUntilTheHostHasClosedItsFiles(t *testing.T) {
	for _, during := range []EventKind{Leader, Offline} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := c.host(1, 1)
			closed := make(chan error, 1)
			h.cfg.OnEvent = func(e Event) {
				if e.Kind == during {
					go func() { _ = e.Replica.Discard(t.Context(), nil) }()
					time.Sleep(time.Millisecond)
				}
				if e.Kind == Offline && len(closed) == 0 {
					time.Sleep(500 * time.Millisecond)
					_, err := h.fs.Stat(e.Replica.Path())
					closed <- err
				}
			}
			h.start()
			c.create("t", 1, 1)
			if during == Offline {
				require.NoError(t, h.replica(0).Discard(t.Context(), nil))
			}
			pass(2 * time.Second)
			assert.NoError(t, outcome(t, closed), during)
		})
	}
}
