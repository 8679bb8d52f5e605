package logdirs

import (
	"io/fs"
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
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
)

// deny fails the opening or listing of a path, and of all below it. It can still be renamed
// or removed, as one with the wrong owner can.
func (d *drive) deny(path string, err error) {
	d.on(func(op memdisk.Op, name string) error {
		opens := op == memdisk.OpOpen || op == memdisk.OpReadDir || op == memdisk.OpCreate
		if opens && (name == path || strings.HasPrefix(name, path+string(filepath.Separator))) {
			return err
		}
		return nil
	})
}

// stoppedWithTwoReplicas returns a stopped host with two disks, whose first holds t-0 and u-0.
func stoppedWithTwoReplicas(c *rig) *host {
	h := c.single(2)
	c.create("u", 1, 1)
	h.stop()
	return h
}

func TestAnUnreadableCopyCostsOnlyItsReplica(t *testing.T) {
	for _, path := range []string{"t-0", "t-0/partition.metadata"} {
		t.Run(path, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := stoppedWithTwoReplicas(c)
				h.drives[d1].deny(filepath.Join(d1, path), syscall.EACCES)
				h.start()
				pass(time.Minute)

				assert.Equal(t, failure.Online, h.dir(d1).State)
				_, err := h.WaitLeader(t.Context(), "u", 0)
				require.NoError(t, err)
				assert.ErrorIs(t, h.Status().Replicas[0].Err, fs.ErrPermission)
				assert.ErrorIs(t, h.whyNot(0), assignment.Unreadable)
				assert.Contains(t, h.news(), "t-0 offline")
				assert.Equal(t, assignment.NoLeader, c.partition(0).Leader)
				assert.ErrorIs(t, h.AcceptLoss("t", 0), errcode.InvalidRequest)
				assert.Equal(t, []string{"t-0", "u-0", "t-1"}, append(h.folders(d1), h.folders(d2)...))

				h.drives[d1].heal()
				pass(2 * time.Minute)
				h.serves(d1, "old")
				assert.Equal(t, 2, h.dir(d1).Replicas)
			})
		})
	}
}

func TestAnUnreadableCopyThatNoDirectoryIsRecordedForIsNotReplaced(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		// This is how Kafka leaves a replica before it has assigned it.
		h := c.host(1, 2).start()
		h.link.cut(everything)
		c.create("t", 1, 1)
		h.crash()
		require.Equal(t, dirid.Unknown, h.recorded())
		folder := filepath.Join(d2, "t-0")
		require.NoError(t, disk.MkdirAll(h.fs, folder))
		require.NoError(t, layout.WriteTopicID(layout.Dir{FS: h.fs, Path: d2}, layout.Copy{Name: "t-0", TopicID: c.partition(0).TopicID}))
		require.NoError(t, disk.WriteFile(h.fs, filepath.Join(folder, "log"), []byte("old")))
		h.drives[d2].deny(folder, syscall.EACCES)
		c.restart()
		h.start()
		pass(time.Minute)
		assert.ErrorIs(t, h.whyNot(0), assignment.Unreadable)
		assert.Empty(t, h.folders(d1))

		h.drives[d2].heal()
		pass(2 * time.Minute)
		h.serves(d2, "old")
	})
}

func TestAReplicaIsRebuiltOnceItsUnreadableFolderIsRemoved(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		h.stop()
		h.drives[d1].deny(filepath.Join(d1, "t-0"), syscall.EACCES)
		h.start()
		pass(time.Minute)
		assert.ErrorIs(t, h.whyNot(0), assignment.Unreadable)
		assert.EqualValues(t, 2, c.partition(0).Leader)

		require.NoError(t, disk.RemoveAll(h.drives[d1].Root(), "/t-0"))
		h.drives[d1].heal()
		pass(2 * time.Minute)
		assert.NoError(t, h.whyNot(0))
		assert.EqualValues(t, 2, c.partition(0).Leader)
	})
}

func TestAForeignFolderThatCannotBeReadCostsNothing(t *testing.T) {
	for _, name := range []string{"lost+found", "backup-2024", "t-1", "t-0.x-future", "t-0.x-stray", "t-0.x-delete"} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := stoppedWithTwoReplicas(c)
				require.NoError(t, disk.MkdirAll(h.fs, filepath.Join(d1, name, "inside")))
				h.drives[d1].deny(filepath.Join(d1, name), syscall.EACCES)
				h.start()
				pass(time.Minute)
				h.serves(d1, "old")
				assert.Equal(t, "old", h.content(1))
				assert.Contains(t, h.folders(d1), name)
			})
		})
	}
}

func TestANewTopicAvoidsAnUnreadableFolderOfItsName(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2)
		require.NoError(t, disk.MkdirAll(h.fs, filepath.Join(d1, "t-0")))
		h.drives[d1].deny(filepath.Join(d1, "t-0"), syscall.EACCES)
		h.start()
		c.create("t", 1, 1)
		assert.Equal(t, d2, h.replica(0).Dir())
	})
}

func TestADisksErrorInOneFolderStillFailsTheDirectory(t *testing.T) {
	for _, path := range []string{"t-0", "t-0/partition.metadata", "logdirs.metadata", "logdirs.probe"} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := stoppedWithTwoReplicas(c)
			h.drives[d1].deny(filepath.Join(d1, path), syscall.EIO)
			assert.Equal(t, failure.Failed, h.start().dir(d1).State, path)
		})
	}
}

// forgetful wraps Kafka's layout as a host's may, and drops the copies on any error.
type forgetful struct{ layout.Kafka }

func (l forgetful) Scan(d layout.Dir) ([]layout.Copy, error) {
	found, err := l.Kafka.Scan(d)
	if err != nil {
		return nil, err
	}
	return found, nil
}

func TestAScanThatDropsItsCopiesFailsTheDirectory(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := stoppedWithTwoReplicas(c)
		h.cfg.Layout = forgetful{}
		h.drives[d1].deny(filepath.Join(d1, "t-0"), syscall.EACCES)
		assert.Equal(t, failure.Failed, h.start().dir(d1).State)
	})
}

func TestTheNodeReplacesItsOwnFilesIfItCannotUseThem(t *testing.T) {
	for _, name := range []string{"logdirs.metadata", "logdirs.metadata.tmp", "logdirs.probe", "logdirs.reserve", "logdirs.stop"} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := stoppedWithTwoReplicas(c)
				path, raw := filepath.Join(d1, name), h.drives[d1].Root()
				require.NoError(t, disk.WriteFile(h.fs, path, []byte("root's")))
				h.drives[d1].on(func(op memdisk.Op, opened string) error {
					if opened != path || op != memdisk.OpOpen && op != memdisk.OpCreate {
						return nil
					}
					if data, _ := disk.ReadFile(raw, "/"+name, diskSize); string(data) == "root's" {
						return syscall.EACCES
					}
					return nil
				})
				h.start()
				pass(time.Minute)
				h.serves(d1, "old")
				kept, err := disk.ReadFile(raw, "/"+name+".1.bak", diskSize)
				require.NoError(t, err)
				assert.Equal(t, "root's", string(kept))
			})
		})
	}
}
