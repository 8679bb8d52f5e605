package logdirs

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/core"
)

// onRealDisks returns a node with the partition t-0, and the directory that does not hold it.
func onRealDisks(t *testing.T) (n *Node, r *Replica, other string) {
	c := newRig(t)
	cfg := Config{NodeID: 1, ClusterID: testCluster, LogDirs: []string{t.TempDir(), t.TempDir()}, Controller: c.Controller, Logger: quiet}
	require.NoError(t, FormatOnce(t.Context(), cfg))
	n, err := Open(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { n.Close() })
	_, err = c.CreateTopic(t.Context(), "t", 1, 1)
	require.NoError(t, err)
	r, err = n.WaitLeader(t.Context(), "t", 0)
	require.NoError(t, err)
	return n, r, cfg.LogDirs[1-slices.Index(cfg.LogDirs, r.Dir())]
}

func hostFiles(t *testing.T, folder string) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || core.OwnFile(name) {
			return err
		}
		data, err := os.ReadFile(filepath.Join(folder, name))
		files[name] = string(data)
		return err
	}))
	return files
}

func TestCopyFilesFollowsEveryKindOfChange(t *testing.T) {
	n, r, other := onRealDisks(t)
	path := func(name string) string { return filepath.Join(r.Path(), name) }
	write := func(name, content string, modified time.Time) {
		require.NoError(t, os.MkdirAll(filepath.Dir(path(name)), 0o755))
		require.NoError(t, os.WriteFile(path(name), []byte(content), 0o644))
		require.NoError(t, os.Chtimes(path(name), modified, modified))
	}
	old, recent := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	large := string(bytes.Repeat([]byte("0123456"), copyPiece/3))
	for _, name := range []string{"sealed", "grown", "cut", "overwritten", "replaced", "removed", "becomes-folder", "gone/file"} {
		write(name, large, old)
	}
	write("same-tick", "before", recent)
	var want map[string]string
	require.NoError(t, n.Move(t.Context(), "t", 0, other, func(ctx context.Context, from, to *Replica) error {
		if err := CopyFiles(ctx, from, to); err != nil || want != nil {
			return err
		}
		assert.Contains(t, to.settled, "sealed", "the second call need not read it")
		write("grown", large+"more", recent)
		write("cut", "012", recent)
		write("overwritten", large[1:]+"!", recent)
		write("same-tick", "after!", recent)
		write("new", large[1:]+"?", old)
		require.NoError(t, os.Rename(path("new"), path("replaced")))
		for _, name := range []string{"removed", "becomes-folder", "gone"} {
			require.NoError(t, os.RemoveAll(path(name)))
		}
		write("becomes-folder/empty", "", recent)
		want = hostFiles(t, from.Path())
		return nil
	}))
	got := hostFiles(t, filepath.Join(other, "t-0"))
	assert.Len(t, got, 7)
	for name, content := range want {
		assert.True(t, got[name] == content, "%s differs", name) // A diff would be megabytes.
	}
}

// endsAt is a context that ends as soon as a file exists.
type endsAt struct {
	context.Context
	path string
}

func (c endsAt) Err() error {
	if _, err := os.Stat(c.path); err == nil {
		return context.Canceled
	}
	return nil
}

// A host's CopyFunc may call CopyFiles in a loop, to retry or to catch up.
func TestCopyFilesSkipsOnlyWhatTheTargetHas(t *testing.T) {
	for name, before := range map[string]func(t *testing.T, from, to *Replica){
		"a call that broke off": func(t *testing.T, from, to *Replica) {
			ctx := endsAt{t.Context(), filepath.Join(to.Path(), "folder", "sealed")}
			require.ErrorIs(t, CopyFiles(ctx, from, to), context.Canceled)
		},
		"a folder that was away during a call": func(t *testing.T, from, to *Replica) {
			here, away := filepath.Join(from.Path(), "folder"), filepath.Join(from.Path(), "away")
			require.NoError(t, CopyFiles(t.Context(), from, to))
			require.NoError(t, os.Rename(here, away))
			require.NoError(t, CopyFiles(t.Context(), from, to))
			require.NoError(t, os.Rename(away, here))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n, r, other := onRealDisks(t)
			sealed, old := filepath.Join(r.Path(), "folder", "sealed"), time.Now().Add(-time.Hour)
			require.NoError(t, os.Mkdir(filepath.Dir(sealed), 0o755))
			require.NoError(t, os.WriteFile(sealed, []byte("records"), 0o644))
			require.NoError(t, os.Chtimes(sealed, old, old))
			var first sync.Once
			require.NoError(t, n.Move(t.Context(), "t", 0, other, func(ctx context.Context, from, to *Replica) error {
				first.Do(func() { before(t, from, to) })
				return CopyFiles(ctx, from, to)
			}))
			assert.Equal(t, map[string]string{"folder/sealed": "records"}, hostFiles(t, filepath.Join(other, "t-0")))
		})
	}
}

func TestCopyFilesRefusesALink(t *testing.T) {
	n, r, other := onRealDisks(t)
	if os.Symlink("elsewhere", filepath.Join(r.Path(), "link")) != nil {
		t.Skip("no symbolic links")
	}
	require.ErrorContains(t, n.Move(t.Context(), "t", 0, other, CopyFiles), "neither a plain file nor a folder")
	assert.NoError(t, r.Err())
}

func TestCopyFilesIsDurable(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		require.NoError(t, disk.MkdirAll(h.fs, filepath.Join(d1, "t-0", "inner")))
		require.NoError(t, disk.WriteFile(h.fs, filepath.Join(d1, "t-0", "inner", "index"), []byte("x")))
		require.NoError(t, h.Move(t.Context(), "t", 0, d2, CopyFiles))
		h.powerCycle().serves(d2, "old")
		size, err := h.replica(0).Size()
		require.NoError(t, err)
		assert.EqualValues(t, len("old")+len("x"), size)
	})
}
