// Package crashtest interrupts a piece of disk work at each of its steps, in
// every way that a machine can.
package crashtest

import (
	"errors"
	"os"
	"path"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
)

// Machine is a set of disks in memory.
type Machine struct {
	*memdisk.FS
	mounts []string
}

// NewMachine returns a machine with an empty disk at each of the paths.
func NewMachine(mounts ...string) Machine {
	m := Machine{memdisk.New(), mounts}
	for _, mount := range mounts {
		m.Mount(mount, memdisk.NewDisk())
	}
	return m
}

func (m Machine) clone() Machine {
	c := Machine{memdisk.New(), m.mounts}
	for _, mount := range m.mounts {
		c.Mount(mount, m.DiskAt(mount).Clone())
	}
	return c
}

func (m Machine) each(do func(*memdisk.Disk)) {
	for _, mount := range m.mounts {
		do(m.DiskAt(mount))
	}
}

// PowerCut loses everything that is not synced.
func (m Machine) PowerCut() { m.each(func(d *memdisk.Disk) { d.Crash(nil) }) }

// Put durably writes files, given by path, and the folders above them.
func Put(t testing.TB, fsys disk.FS, files map[string]string) {
	t.Helper()
	for name, content := range files {
		require.NoError(t, disk.MkdirAll(fsys, path.Dir(name)))
		require.NoError(t, disk.WriteFile(fsys, name, []byte(content)))
	}
}

// Files returns the content of every file below root, by relative path.
func Files(t testing.TB, fsys disk.FS, root string) map[string]string {
	t.Helper()
	files := map[string]string{}
	walk(t, fsys, root, func(name string, isFolder bool) {
		if !isFolder {
			data, err := disk.ReadFile(fsys, path.Join(root, name), 1<<30)
			require.NoError(t, err)
			files[name] = string(data)
		}
	})
	return files
}

// walk visits every file and folder below root, by relative path.
func walk(t testing.TB, fsys disk.FS, root string, visit func(name string, isFolder bool)) {
	entries, err := fsys.ReadDir(root)
	require.NoError(t, err)
	for _, entry := range entries {
		visit(entry.Name(), entry.IsDir())
		if entry.IsDir() {
			walk(t, fsys, path.Join(root, entry.Name()), func(name string, isFolder bool) { visit(path.Join(entry.Name(), name), isFolder) })
		}
	}
}

// SyncAll makes everything on the disk that holds name durable, as syncfs(2) does.
func (m Machine) SyncAll(t testing.TB, name string) {
	fsys := m.DiskAt(name).Root()
	require.NoError(t, fsys.SyncDir("/"))
	walk(t, fsys, "/", func(name string, isFolder bool) {
		if isFolder {
			require.NoError(t, fsys.SyncDir(name))
			return
		}
		f, err := fsys.OpenFile(name, os.O_RDONLY, 0)
		require.NoError(t, err)
		require.NoError(t, errors.Join(f.Sync(), f.Close()))
	})
}
