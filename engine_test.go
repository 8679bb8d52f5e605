package logdirs

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/failure"
)

// transcript collects what a node logs.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (h *host) transcribe() *transcript {
	s := &transcript{}
	h.cfg.Logger = slog.New(slog.NewTextHandler(s, nil))
	return s
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// waysToHold start the host and have it keep t-0 in hand, until the function that they return.
var waysToHold = map[string]func(*rig, *host) (letGo func()){
	"an operation": func(c *rig, h *host) func() {
		h.start()
		c.create("t", 2, 1)
		op, err := h.replica(0).Begin(failure.Write)
		require.NoError(h.t, err)
		return func() { assert.Error(h.t, op.End(nil)) }
	},
	"a hold": func(c *rig, h *host) func() {
		h.start()
		c.create("t", 2, 1)
		release, err := h.replica(0).Hold()
		require.NoError(h.t, err)
		return release
	},
	"OnEvent": func(c *rig, h *host) func() {
		closed, letGo := context.WithCancel(h.t.Context())
		h.cfg.OnEvent = func(e Event) {
			if e.Replica != nil && e.Partition.Index == 0 && (e.Kind == Removed || e.Kind == Offline) {
				<-closed.Done()
			}
		}
		h.start()
		c.create("t", 2, 1)
		return letGo
	},
}

func TestAFolderIsNeitherRenamedNorReusedUntilTheHostHasLetGo(t *testing.T) {
	for name, hold := range waysToHold {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := c.host(1, 1)
			logged := h.transcribe()
			letGo := hold(c, h)
			h.put(0, "old")
			c.deleteTopic()
			c.create("t", 1, 1)
			c.create("u", 1, 1)
			pass(time.Minute)
			text, err := disk.ReadFile(h.fs, filepath.Join(d1, "t-0", "log"), diskSize)
			require.NoError(t, err, name)
			assert.Equal(t, "old", string(text), name)
			assert.ErrorContains(t, h.whyNot(0), "not recorded", name)
			assert.ErrorContains(t, h.Status().Replicas[0].Err, "has not let go", name)
			assert.Contains(t, logged.String(), "has not let go of "+filepath.Join(d1, "t-0"), name)
			assert.Positive(t, h.dir(d1).Held, name)
			_, err = h.Replica("u", 0)
			assert.NoError(t, err, "%s holds up nothing else", name)

			letGo()
			pass(2 * time.Second)
			h.put(0, "new")
			assert.Equal(t, "new", h.content(0), name)
			assert.Equal(t, []string{"t-0", "u-0"}, h.folders(d1), name)
			assert.Zero(t, h.dir(d1).Held, name)
		})
	}
}

func TestADirectoryIsUnlockedOnlyOnceTheHostHasLetGo(t *testing.T) {
	for name, hold := range waysToHold {
		for ending, end := range map[string]func(*host){
			"Close":     (*host).stop,
			"a failure": func(h *host) { _ = h.replica(0).Read(func() error { return syscall.EIO }) },
		} {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.host(1, 2)
				letGo := hold(c, h)
				end(h)
				pass(time.Minute)
				assert.True(t, h.locked(d1), "%s, %s", name, ending)
				letGo()
				pass(2 * time.Second)
				assert.False(t, h.locked(d1), "%s, %s", name, ending)
			})
		}
	}
}

func TestAHoldOutlastsARestoreAndHoldsUpOnlyItsReplica(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1)
		letGo := waysToHold["a hold"](c, h)
		require.Error(t, h.replica(1).Read(func() error { return syscall.EIO }))
		require.NoError(t, h.RestoreDir(t.Context(), d1))
		settle()
		h.put(1, "x")
		assert.Error(t, h.whyNot(0))
		letGo()
		settle()
		h.put(0, "x")
	})
}

func TestAnEnginesFilesystemIsGatedAndWorksUntilTheHostLetsGo(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		r, other := h.replica(0), h.replica(1)
		_, err := r.FS().Stat(filepath.Join(r.Path(), "absent"))
		assert.True(t, os.IsNotExist(err), "it gets the errors that it expects as they are")
		assert.Zero(t, h.dir(d1).Errors)

		h.drives[d2].fail(syscall.EIO, memdisk.OpSync)
		require.ErrorIs(t, disk.WriteFile(other.FS(), logOf(other), nil), syscall.EIO)
		assert.ErrorIs(t, other.Err(), failure.ErrOffline)
		h.drives[d2].heal()

		release, err := r.Hold()
		require.NoError(t, err)
		c.deleteTopic()
		assert.NoError(t, disk.WriteFile(r.FS(), logOf(r), []byte("closing")))
		_, err = r.Hold()
		assert.Error(t, err)
		release()
		release()
		assert.ErrorIs(t, disk.WriteFile(r.FS(), logOf(r), nil), fs.ErrClosed)
	})
}

func TestWhatAnEngineForgetsToCloseIsClosedOnceItHasLetGo(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(1)
		r := h.replica(0)
		lock := filepath.Join(r.Path(), "LOCK")
		release, err := r.Hold()
		require.NoError(t, err)
		_, err = r.FS().Lock(lock)
		require.NoError(t, err)
		r.Reopen(errors.New("the engine has failed halfway"))
		settle()
		_, err = h.cfg.FS.Lock(lock)
		require.ErrorIs(t, err, disk.ErrLocked)

		release()
		settle()
		_, err = h.cfg.FS.Lock(lock)
		assert.NoError(t, err)
	})
}

func TestAWholeDirectoryHasAGateOfItsOwn(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		dir := h.replica(0).LogDir()
		require.Equal(t, d1, dir.Path())
		release, err := dir.Hold()
		require.NoError(t, err)
		c.deleteTopic()
		require.NoError(t, dir.Write(func() error { return nil }), "it outlasts its replicas")
		c.create("t", 1, 1)
		require.Same(t, dir, h.replica(0).LogDir())

		require.Error(t, dir.Write(func() error { return os.NewSyscallError("fsync", syscall.ENOSPC) }))
		pass(time.Minute)
		assert.Equal(t, failure.Stalled, h.dir(d1).State)
		release()
		h.until(d1, failure.Online)
		assert.Error(t, dir.Err())
		assert.NoError(t, h.replica(0).LogDir().Err())
	})
}

// droppingFS notes the files whose cache is dropped.
type droppingFS struct {
	disk.FS
	dropped chan string
}

type droppingFile struct {
	disk.File
	drop func()
}

func (f droppingFile) DropCache() error { f.drop(); return nil }

func (d droppingFS) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	f, err := d.FS.OpenFile(name, flag, perm)
	if err != nil {
		return nil, err
	}
	return droppingFile{f, func() { d.dropped <- name }}, nil
}

func TestTheCacheIsDroppedBeforeAHostRereadsAfterAFailedSync(t *testing.T) {
	for name, tc := range map[string]struct {
		then func(*host)
		want int
	}{
		"a sync fails for want of space": {func(h *host) {
			_ = h.replica(0).Write(func() error { return os.NewSyscallError("fsync", syscall.ENOSPC) })
		}, 1},
		"a sync fails, and the directory is restored": {func(h *host) {
			_ = h.replica(0).Write(func() error { return os.NewSyscallError("fsync", syscall.EIO) })
			settle()
			require.NoError(h.t, h.RestoreDir(h.t.Context(), d1))
		}, 1},
		"the process is killed": {func(h *host) {
			require.NoError(h.t, h.do(func() error { h.core.Stop(ErrClosed); return nil }))
			pass(10 * time.Second)
			h.start()
		}, 1},
		"a clean stop": {func(h *host) { h.stop(); h.start() }, 0},
	} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h, dropped := c.cleanlyStarted()
			tc.then(h)
			settle()
			require.NoError(t, h.replica(0).Err(), name)
			require.Len(t, dropped, tc.want, name)
			if tc.want > 0 {
				assert.Equal(t, logOf(h.replica(0)), <-dropped, name)
			}
		})
	}
}

func TestAnErrorAboutAnotherFilesystemFailsNoDirectory(t *testing.T) {
	for err, want := range map[error]failure.State{
		&fs.PathError{Op: "open", Path: "/backup/export", Err: syscall.EROFS}:          failure.Online,
		&fs.PathError{Op: "sync", Path: d1 + "0/export", Err: syscall.EIO}:             failure.Online,
		&os.LinkError{Op: "rename", Old: "/tmp/a", New: "/tmp/b", Err: syscall.ENOSPC}: failure.Online,
		&fs.PathError{Op: "sync", Path: d1, Err: syscall.EIO}:                          failure.Failed,
		&fs.PathError{Op: "openat", Path: "log", Err: syscall.EIO}:                     failure.Failed,
		&os.LinkError{Op: "rename", Old: "/tmp/a", New: d1 + "/b", Err: syscall.EIO}:   failure.Failed,
	} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := c.single(2)
			require.Error(t, h.replica(0).Read(func() error { return err }))
			pass(2 * time.Second)
			assert.Equal(t, want, h.dir(d1).State, "%v", err)
		})
	}
}

func TestErrorsThatSayNothingAreCountedAndLoggedAndHaveTheDiskProbed(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2)
		h.cfg.ProbeInterval = time.Hour
		logged := h.transcribe()
		h.start()
		c.create("t", 1, 1)
		pass(time.Hour - time.Minute)
		h.drives[d1].fail(syscall.EIO, memdisk.OpSync)
		r := h.replica(0)
		require.Error(t, r.Write(func() error { return fmt.Errorf("engine: %s", syscall.EIO.Error()) }))
		settle()
		assert.Equal(t, failure.Failed, h.dir(d1).State)
		assert.EqualValues(t, 1, h.dir(d1).Errors)
		assert.Contains(t, logged.String(), "engine: ")
	})
}

func TestABlockedHostHidesNoLogLine(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2)
		h.cfg.OnEvent = func(Event) { <-t.Context().Done() }
		logged := h.transcribe()
		h.start().drives[d1].fail(syscall.EIO)
		pass(2 * time.Second)
		assert.Contains(t, logged.String(), "log directory is failed")
	})
}

func TestAHostHoldsLeadershipBackUntilItIsReady(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		h.stop()
		ready, recovered := make(chan struct{}), 0
		var from *Node
		h.cfg.Ready, h.cfg.OnEvent = ready, func(e Event) {
			from = e.Node
			if e.Kind == Opened {
				assert.NoError(t, e.Replica.Recover(func() error { time.Sleep(time.Minute); return nil }))
				recovered++
			}
		}
		require.NoError(t, h.open(t.Context()))
		assert.Equal(t, 2, recovered)
		settle()
		assert.Same(t, h.Node, from)
		assert.Equal(t, assignment.NoLeader, c.partition(0).Leader)
		close(ready)
		settle()
		assert.EqualValues(t, 1, c.partition(0).Leader)
	})
}

func TestOnEventMayDiscardTheReplicaThatItIsGiven(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		h.stop()
		discarded := make(chan error, 2)
		h.cfg.OnEvent = func(e Event) {
			if e.Kind == Opened {
				discarded <- e.Replica.Discard(t.Context(), errors.New("bad checksum"))
			}
		}
		h.start()
		assert.NoError(t, <-discarded)
		assert.NoError(t, <-discarded)
	})
}

func TestRestoreDirSeesAFailureThatItsCallerHas(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		r := h.replica(0)
		require.NoError(t, h.await(t.Context(), func(done func(error)) {
			_ = r.Read(func() error { return syscall.EIO })
			h.core.Restore(d1, done)
		}))
		assert.Equal(t, failure.Online, h.dir(d1).State)
	})
}

func TestATopicThatCouldNotBeMadeGetsALeaderAfterARestart(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		var hosts []*host
		for id := range int32(3) {
			hosts = append(hosts, c.host(id+1, 1).start())
			hosts[id].drives[d1].fail(syscall.ENOSPC, memdisk.OpMkdir)
		}
		c.create("t", 1, 1, 2, 3)
		require.Contains(t, c.partition(0).Dirs, assignment.Vacant)
		for _, h := range hosts {
			h.stop()
			h.start()
		}
		for _, h := range hosts {
			h.drives[d1].heal()
		}
		pass(time.Minute)
		assert.NotEqual(t, assignment.NoLeader, c.partition(0).Leader)
		for _, h := range hosts {
			assert.Equal(t, h.dir(d1).ID, h.recorded())
		}
	})
}
