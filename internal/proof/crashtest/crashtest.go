// Package crashtest interrupts a piece of disk work at each of its steps, in
// every way that a machine can.
package crashtest

import (
	"path"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/internal/interrupt"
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

func (m Machine) disks() (all interrupt.Disks) {
	for _, mount := range m.mounts {
		all = append(all, m.DiskAt(mount))
	}
	return all
}

// with returns a machine like m that has other disks.
func (m Machine) with(disks interrupt.Disks) Machine {
	c := Machine{memdisk.New(), m.mounts}
	for i, mount := range m.mounts {
		c.Mount(mount, disks[i])
	}
	return c
}

func (m Machine) clone() Machine { return m.with(m.disks().Clone()) }

// PowerCut loses everything that is not synced.
func (m Machine) PowerCut() { m.disks().Crash(nil) }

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
