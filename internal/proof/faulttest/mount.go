//go:build linux

package faulttest

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// T is what this package needs of a test. A program can supply its own, whose
// FailNow must not return.
type T interface {
	require.TestingT
	Helper()
	Cleanup(func())
}

// Mount is a filesystem that lasts as long as a test. Its methods fail the
// test if they cannot do their job, so call them from the test's goroutine.
type Mount struct {
	// Dir is where the filesystem appears. It starts empty.
	Dir string

	t      T
	site   site
	keeper *keeper
}

// site is the temporary folder of one mount.
type site string

// home is where the filesystem is mounted for the whole test. Faults go there
// and never to dir, which shows the machine's own disk while unmounted.
func (s site) home() string { return filepath.Join(string(s), "home") }

// dir is a bind mount of home.
func (s site) dir() string { return filepath.Join(string(s), "mnt") }

// store is the image or folder that holds the filesystem's data.
func (s site) store() string { return filepath.Join(string(s), "store") }

// ioctl acts on the filesystem at home, and refuses to if none is mounted.
func (s site) ioctl(request uint, arg int) error {
	fd, err := unix.Open(s.home(), unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return errors.WithStack(err)
	}
	defer unix.Close(fd)
	var inner, outer unix.Stat_t
	if unix.Fstat(fd, &inner) != nil || unix.Stat(string(s), &outer) != nil || inner.Dev == outer.Dev {
		return errors.Errorf("nothing is mounted at %s", s.home())
	}
	return errors.WithStack(unix.IoctlSetPointerInt(fd, request, arg))
}

// newMount prepares a site, and checks that this process may mount.
func newMount(t T) *Mount {
	t.Helper()
	// Not t.TempDir, whose clean-up would descend into a mount that is left.
	base, err := os.MkdirTemp("", "faulttest")
	require.NoError(t, err)
	s := site(base)
	m := &Mount{Dir: s.dir(), t: t, site: s, keeper: startKeeper(t, s)}
	require.NoError(t, os.Mkdir(s.home(), 0o755))
	require.NoError(t, os.Mkdir(s.dir(), 0o755))

	err = unix.Mount(s.home(), s.dir(), "", unix.MS_BIND, "")
	require.NoError(t, err, "real faults need the right to mount filesystems")
	m.Unmount()
	return m
}

// Tmpfs mounts a filesystem in memory of so many bytes and inodes. With 0
// inodes it has no fixed number of them.
func Tmpfs(t T, bytes, inodes int64) *Mount {
	t.Helper()
	m := newMount(t)
	require.NoError(t, unix.Mount("faulttest", m.site.home(), "tmpfs", 0, fmt.Sprintf("size=%d,nr_inodes=%d", bytes, inodes)))
	m.Reattach()
	return m
}

// Unmount detaches the filesystem lazily: open files go on working, while Dir
// shows an empty folder of the parent filesystem.
func (m *Mount) Unmount() {
	m.t.Helper()
	require.NoError(m.t, unix.Unmount(m.Dir, unix.MNT_DETACH))
}

// Reattach undoes Unmount. The filesystem comes back with its data.
func (m *Mount) Reattach() {
	m.t.Helper()
	require.NoError(m.t, unix.Mount(m.site.home(), m.Dir, "", unix.MS_BIND, ""))
}

// ReadOnly remounts the filesystem read-only. Linux refuses while a file is
// open for writing, a lock file included: use [Ext4Mount.Abort] then.
func (m *Mount) ReadOnly() {
	m.t.Helper()
	m.remount(unix.MS_RDONLY, "")
}

// ReadWrite undoes ReadOnly.
func (m *Mount) ReadWrite() {
	m.t.Helper()
	m.remount(0, "")
}

func (m *Mount) remount(flags uintptr, options string) {
	m.t.Helper()
	require.NoError(m.t, unix.Mount("", m.site.home(), "", unix.MS_REMOUNT|flags, options), "remount")
}

// Fill uses up every free byte of a Tmpfs or Ext4 mount with one file in Dir,
// until free is called.
func (m *Mount) Fill() (free func()) {
	m.t.Helper()
	f, err := os.CreateTemp(m.site.home(), "filler")
	require.NoError(m.t, err)
	// A large write can fail while a small one still fits.
	for _, size := range []int{1 << 20, 1 << 10} {
		for chunk := make([]byte, size); err == nil; {
			_, err = f.Write(chunk)
		}
		require.ErrorIs(m.t, err, syscall.ENOSPC)
		err = nil
	}
	require.NoError(m.t, f.Close())
	return m.remover(f.Name())
}

// FillInodes uses up every free inode of a Tmpfs or Ext4 mount with empty
// files in Dir, until free is called.
func (m *Mount) FillInodes() (free func()) {
	m.t.Helper()
	var stat unix.Statfs_t
	require.NoError(m.t, unix.Statfs(m.site.home(), &stat))
	require.NotZero(m.t, stat.Files, "the filesystem has no fixed number of inodes")
	var names []string
	for {
		f, err := os.CreateTemp(m.site.home(), "filler")
		if err != nil {
			require.ErrorIs(m.t, err, syscall.ENOSPC)
			return m.remover(names...)
		}
		require.NoError(m.t, f.Close())
		names = append(names, f.Name())
	}
}

func (m *Mount) remover(names ...string) func() {
	return func() {
		m.t.Helper()
		for _, name := range names {
			require.NoError(m.t, os.Remove(name))
		}
	}
}
