package logdirs

import (
	"context"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
	"github.com/logdirs/logdirs/metaprops"
)

const someID = "q1w2e3r4t5y6u7i8o9p0aA"

func metaPath(dir string) string { return filepath.Join(dir, metaprops.FileName) }

func (h *host) meta(dir string) string {
	data, err := disk.ReadFile(h.fs, metaPath(dir), metaprops.MaxSize)
	require.NoError(h.t, err)
	return string(data)
}

func (h *host) setMeta(dir, content string) {
	require.NoError(h.t, disk.WriteFile(h.fs, metaPath(dir), []byte(content)))
}

func (h *host) editMeta(dir, old, replacement string) {
	require.Contains(h.t, h.meta(dir), old)
	h.setMeta(dir, strings.Replace(h.meta(dir), old, replacement, 1))
}

func TestOneBadDirectoryStartsOfflineAndUntouched(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil func(*host)
		cause string
	}{
		"empty file":      {func(h *host) { h.setMeta(d2, "") }, "meta.properties"},
		"zero-filled":     {func(h *host) { h.setMeta(d2, strings.Repeat("\x00", 122)) }, "meta.properties"},
		"unknown version": {func(h *host) { h.editMeta(d2, "version=1", "version=2") }, "version"},
		"quoted number":   {func(h *host) { h.editMeta(d2, "node.id=1", `node.id="1"`) }, "node.id"},
		"file deleted":    {func(h *host) { require.NoError(h.t, h.fs.Remove(metaPath(d2))) }, "meta.properties"},
		"not mounted":     {func(h *host) { h.fs.Unmount(d2) }, "meta.properties"},
		"unreadable":      {func(h *host) { h.drives[d2].fail(syscall.EIO) }, syscall.EIO.Error()},
		"unwritable":      {func(h *host) { h.drives[d2].fail(syscall.EACCES, memdisk.OpCreate, memdisk.OpLock) }, disk.LockFile},
		"locked": {func(h *host) {
			_, err := h.fs.Lock(filepath.Join(d2, disk.LockFile))
			require.NoError(h.t, err)
		}, disk.ErrLocked.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.single(2)
				h.stop()
				tc.spoil(h)
				before := crashtest.Files(t, h.drives[d2].Root(), "/")
				require.NoError(t, FormatOnce(t.Context(), h.cfg))
				h.start()

				assert.True(t, h.dir(d2).State.Offline())
				assert.ErrorContains(t, h.dir(d2).Err, tc.cause)
				assert.Equal(t, before, crashtest.Files(t, h.drives[d2].Root(), "/"))
				h.serves(d1, "old")
				assert.ErrorIs(t, h.DrainDir(t.Context(), d2, h.level), failure.ErrOffline)
				assert.Equal(t, errcode.KafkaStorageError, ErrorCode(h.whyNot(1)))
				assert.EqualValues(t, -1, c.partition(1).Leader)
				assert.Equal(t, []string{"t-0"}, h.folders(d1))
			})
		})
	}
}

func TestLockedDirectoryJoinsWhenItsLockIsReleased(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		h.stop()
		lock, err := h.fs.Lock(filepath.Join(d1, disk.LockFile))
		require.NoError(t, err)
		h.start()
		pass(time.Minute)
		assert.Equal(t, failure.Stalled, h.dir(d1).State)
		require.NoError(t, lock.Close())
		assert.Less(t, h.until(d1, failure.Online), 10*time.Second)
		h.serves(d1, "old")
	})
}

func TestOpenRefusesTheWrongDirectoriesAndReleasesThem(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil func(*host)
		want  error
		names []string
	}{
		"other cluster": {func(h *host) { h.editMeta(d2, testCluster, "other") }, metaprops.ErrForeignCluster, []string{d2, "other", testCluster}},
		"other node":    {func(h *host) { h.cfg.NodeID = 7 }, metaprops.ErrForeignNode, []string{d1, d2}},
		"clone":         {func(h *host) { h.plug(d2, h.drives[d1].Clone()) }, metaprops.ErrDuplicateID, []string{d1, d2}},
		"reserved ID": {func(h *host) {
			h.setMeta(d2, "version=0\nbroker.id=1\ndirectory.id="+dirid.Lost.String())
		}, metaprops.ErrReservedID, []string{d2}},
		"none usable": {func(h *host) {
			h.drives[d1].fail(syscall.EIO)
			h.setMeta(d2, "")
		}, syscall.EIO, []string{d1, d2}},
		"dead metadata directory": {func(h *host) {
			h.cfg.MetadataLogDir = d2
			h.drives[d2].fail(syscall.EROFS, memdisk.OpCreate)
		}, syscall.EROFS, []string{"metadata directory " + d2}},
		"other controller": {func(h *host) {
			h.cfg.ClusterID = ""
			h.editMeta(d1, testCluster, "other")
			h.editMeta(d2, testCluster, "other")
		}, errcode.InconsistentClusterID, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h, began := c.host(1, 2), time.Now()
				tc.spoil(h)
				err := h.open(t.Context())
				assert.ErrorIs(t, err, tc.want)
				for _, name := range tc.names {
					assert.ErrorContains(t, err, name)
				}
				assert.Less(t, time.Since(began), time.Second)
				assert.False(t, h.locked(d1) || h.locked(d2))
			})
		})
	}
}

func TestMetaPropertiesAsPeopleSaveItKeepsItsID(t *testing.T) {
	const clean = "directory.id=" + someID + "\nversion=1\nnode.id=1\ncluster.id=" + testCluster + "\n"
	for name, content := range map[string]string{
		"byte-order mark": "\ufeff" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"trailing spaces": strings.ReplaceAll(clean, "\n", "  \n") + "\n",
		"version 0":       "version=0\nbroker.id=1\ncluster.id=" + testCluster + "\ndirectory.id=" + someID,
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.host(1, 2)
				h.setMeta(d2, content)
				h.start()
				pass(3 * time.Second)
				assert.Equal(t, failure.Online, h.dir(d2).State)
				assert.Equal(t, someID, h.dir(d2).ID.String())
				assert.Equal(t, content, h.meta(d2))
			})
		})
	}
}

func TestOldDirectoryGetsAnIDOnceAndKeepsItsVersion(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2)
		h.setMeta(d2, "version=0\nbroker.id=1\nowner=ops\ncluster.id="+testCluster)
		id := h.start().dir(d2).ID
		h.crash()
		c.restart()
		assert.Equal(t, id, h.start().dir(d2).ID)
		assert.Subset(t, strings.Fields(h.meta(d2)), []string{"version=0", "owner=ops", "directory.id=" + id.String()})
	})
}

func TestForeignFoldersAreLeftAlone(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1)
		for _, name := range []string{".snapshot", "backup", "lost+found"} {
			require.NoError(t, h.fs.Mkdir(filepath.Join(d1, name), 0o755))
		}
		h.start()
		c.create("t", 1, 1)
		assert.Equal(t, []string{".snapshot", "backup", "lost+found", "t-0"}, h.folders(d1))
	})
}

func TestCloneOnAnotherNodeIsNotRegistered(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.host(1, 1).start(), c.host(2, 1)
		two.plug(d1, one.drives[d1].Clone())
		two.editMeta(d1, "node.id=1", "node.id=2")
		assert.ErrorContains(t, two.open(t.Context()), one.dir(d1).ID.String())
		assert.False(t, two.locked(d1))
	})
}

func TestOpenWithoutAControllerSaysWhatItWaitedFor(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, began := c.host(1, 1), time.Now()
		h.link.cut(everything)
		err := h.open(t.Context())
		assert.ErrorIs(t, err, errCut)
		assert.ErrorContains(t, err, "initial.broker.registration.timeout.ms")
		assert.InDelta(t, 60, time.Since(began).Seconds(), 1)

		for cut, phase := range map[traffic]string{everything: "registering", updates: "catching up"} {
			h := c.host(int32(cut), 1)
			h.link.cut(cut)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			err = h.open(ctx)
			cancel()
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorContains(t, err, "still "+phase)
			assert.ErrorContains(t, err, errCut.Error())
			assert.False(t, h.locked(d1))
		}
	})
}

// unauthorized is a controller that lets nobody read its metadata.
type unauthorized struct{ Controller }

func (unauthorized) Watch(context.Context, assignment.Scope, func(assignment.Update)) error {
	return errcode.ClusterAuthorizationFailed
}

func TestOpenGivesUpAtOnceOnMetadataThatItMayNotRead(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, began := c.host(1, 1), time.Now()
		h.cfg.Controller = unauthorized{h.link}
		assert.ErrorIs(t, h.open(t.Context()), errcode.ClusterAuthorizationFailed)
		assert.Less(t, time.Since(began), time.Second)
	})
}

// clinging is a controller that never lets a broker shut down.
type clinging struct{ Controller }

func (c clinging) Heartbeat(ctx context.Context, req heartbeat.Request) (heartbeat.Response, error) {
	req.WantShutDown = false
	return c.Controller.Heartbeat(ctx, req)
}

func TestControlledShutdownTakesOneSessionTimeoutAtMost(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1)
		h.cfg.Controller = clinging{h.link}
		h.start()
		began := time.Now()
		h.stop()
		assert.InDelta(t, 9, time.Since(began).Seconds(), 0.1)
	})
}

func TestCloseReleasesEverythingAndLaterCallsSaySo(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		r, began := h.replica(0), time.Now()
		require.True(t, h.locked(d1))
		require.NoError(t, h.Close())
		assert.Less(t, time.Since(began), 200*time.Millisecond)
		assert.EqualValues(t, 2, c.partition(0).Leader)
		assert.False(t, h.locked(d1) || h.locked(d2))

		_, acquired := r.Acquire(t.Context(), 1)
		for _, err := range []error{
			h.Err(), h.Status().Err, h.write(r, "x"), acquired, h.whyNot(0), h.CordonDir(d1), h.RetireDir(d1), h.AcceptLoss("t", 0),
			h.AddDir(t.Context(), d3), h.RestoreDir(t.Context(), d1), h.ReplaceDir(t.Context(), d1),
			h.Move(t.Context(), "t", 0, d2, h.level), h.DrainDir(t.Context(), d1, h.level), r.Attach(&records{}),
		} {
			assert.ErrorIs(t, err, ErrClosed)
		}
		assert.Equal(t, heartbeat.Stopped, h.Status().Phase)
		assert.NoError(t, h.Close())
	})
}

func TestCloseGivesUpOnAControllerThatIsGone(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		refused, ignored := c.pair()
		refused.link.cut(everything)
		ignored.link.hold(everything)
		pass(time.Minute)
		for h, limit := range map[*host]time.Duration{refused: time.Second, ignored: 9 * time.Second} {
			began := time.Now()
			assert.NoError(t, h.Close())
			assert.LessOrEqual(t, time.Since(began), limit)
			assert.False(t, h.locked(d1))
		}
	})
}

func TestOpenGoesOnWithoutADirectoryThatLoadsSlowly(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2)
		h.cfg.Placement = func(_ assignment.Partition, dirs []assignment.Dir) int { return len(dirs) - 1 }
		h.start()
		c.create("t", 40, 1)
		h.stop()
		h.drives[d2].on(func(memdisk.Op, string) error { time.Sleep(200 * time.Millisecond); return nil })
		h.cfg.InitialBrokerRegistrationTimeout = 3 * time.Second
		h.start()
		assert.Equal(t, failure.Stalled, h.dir(d2).State)

		h.drives[d2].heal()
		pass(time.Second)
		h.put(39, "new")
	})
}

func TestOpenKeepsToItsContextWhenTheControllerHangs(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1)
		h.link.hold(updates)
		time.AfterFunc(500*time.Millisecond, func() { h.link.hold(everything) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		require.ErrorIs(t, h.open(ctx), context.DeadlineExceeded)
		assert.LessOrEqual(t, time.Since(began), 2100*time.Millisecond)
	})
}
