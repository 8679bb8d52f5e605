package logdirs

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/failure"
)

// mirror is a [CopyFunc] that clears the target, copies the files that pass keep,
// and takes a missing folder for an empty one.
func (h *host) mirror(keep func(name string) bool) CopyFunc {
	fsys := h.cfg.FS
	return func(_ context.Context, from, to *Replica) error {
		return to.Write(func() error {
			old, err := fsys.ReadDir(to.Path())
			require.NoError(h.t, err)
			for _, file := range old {
				require.NoError(h.t, fsys.Remove(filepath.Join(to.Path(), file.Name())))
			}
			files, _ := fsys.ReadDir(from.Path())
			for _, file := range files {
				if keep(file.Name()) {
					data, err := disk.ReadFile(fsys, filepath.Join(from.Path(), file.Name()), diskSize)
					require.NoError(h.t, err)
					require.NoError(h.t, disk.WriteFile(fsys, filepath.Join(to.Path(), file.Name()), data))
				}
			}
			return nil
		})
	}
}

func onlyLog(name string) bool { return name == "log" }

func TestMoveFromAVanishedSourceDoesNotCount(t *testing.T) {
	for name, vanish := range map[string]func(*host) (undo func()){
		"unmounted": func(h *host) func() {
			h.fs.Unmount(d1)
			return func() { h.fs.Mount(d1, h.drives[d1].Disk) }
		},
		"folder gone": func(h *host) func() {
			folder := h.replica(0).Path()
			require.NoError(h.t, h.fs.Rename(folder, folder+"-away"))
			return func() { require.NoError(h.t, h.fs.Rename(folder+"-away", folder)) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.single(2)
				var undo func()
				require.Error(t, h.DrainDir(t.Context(), d1, func(ctx context.Context, from, to *Replica) error {
					err := h.mirror(onlyLog)(ctx, from, to)
					if undo == nil {
						undo = vanish(h)
					}
					return err
				}))
				settle()
				assert.Error(t, h.whyNot(0))
				assert.Equal(t, []int{1, 1}, []int{h.dir(d2).Replicas, h.dir(d2).Strays}, "the target may be all that is left")
				h.stop()
				undo()
				h.start().serves(d1, "old")
			})
		})
	}
}

func TestMovedCopyKeepsItsIdentityWhateverTheHostCopies(t *testing.T) {
	for name, keep := range map[string]func(string) bool{"its own files": onlyLog, "every file": func(string) bool { return true }} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.single(3)
				require.NoError(t, h.Move(t.Context(), "t", 0, d3, h.mirror(keep)))
				id := h.dir(d3).ID
				h.crash()
				copies, err := layout.Kafka{}.Scan(layout.Dir{FS: h.fs, Path: d3})
				require.NoError(t, err)
				require.Len(t, copies, 1)
				assert.Equal(t, c.partition(0).TopicID, copies[0].TopicID)
				assert.ElementsMatch(t, []any{id}, copies[0].Homes)
				c.restart()
				h.start().serves(d3, "old")
			})
		})
	}
}

func TestAnErrorFailsOnlyTheDirectoryThatItNames(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		source, target := h.replica(0), h.replica(1)
		about := func(r *Replica) error { return &fs.PathError{Op: "read", Path: logOf(r), Err: syscall.EIO} }
		assert.ErrorIs(t, source.Read(func() error {
			return target.Write(func() error { return errors.Wrap(about(source), "copy") })
		}), syscall.EIO)
		pass(2 * time.Second)
		assert.Equal(t, []failure.State{failure.Failed, failure.Online}, []failure.State{h.dir(d1).State, h.dir(d2).State})

		assert.Error(t, target.Write(func() error { return fmt.Errorf("%w, %w", about(source), about(target)) }))
		assert.ErrorIs(t, target.Err(), failure.ErrOffline)
		settle()
		assert.ErrorIs(t, h.Status().Replicas[1].Err, failure.ErrOffline)
	})
}

func TestSourceThatDiesDuringThePromotionLeavesTheTargetAside(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(3)
		source := h.replica(0)
		require.ErrorIs(t, h.Move(t.Context(), "t", 0, d3, h.levelThen(func(call int) error {
			if call == 2 {
				time.AfterFunc(2*time.Second, h.drives[d3].hang(memdisk.OpRename))
				time.AfterFunc(time.Second, func() { assert.Error(t, source.Read(func() error { return syscall.EIO })) })
			}
			return nil
		})), syscall.EIO)
		pass(2 * time.Second)
		require.Len(t, h.folders(d3), 1)
		assert.Equal(t, 1, h.dir(d3).Strays)
	})
}
