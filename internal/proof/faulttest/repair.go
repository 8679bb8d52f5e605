//go:build linux

package faulttest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Repair unmounts the disk, checks it and mounts it again, which undoes Shutdown and Abort and
// empties the cache. The test fails if a file on it stays open.
func (m Ext4Mount) Repair() {
	m.t.Helper()
	for _, path := range []string{m.Dir, m.site.home()} {
		err := unix.Unmount(path, 0)
		for end := time.Now().Add(10 * time.Second); errors.Is(err, unix.EBUSY) && time.Now().Before(end); err = unix.Unmount(path, 0) {
			time.Sleep(20 * time.Millisecond)
		}
		require.NoError(m.t, err, "unmount %s, on which this process has open: %q", path, openBelow(path))
	}
	check := exec.Command("e2fsck", "-f", "-y", m.site.store())
	out, err := check.CombinedOutput()
	const mended = 1
	require.True(m.t, err == nil || check.ProcessState.ExitCode() == mended, "e2fsck: %v: %s", err, out)
	m.mountImage()
}

// openBelow lists the files below a folder that this process has open.
func openBelow(dir string) (open []string) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if path, err := os.Readlink(link); err == nil && strings.HasPrefix(path, dir) {
			open = append(open, path)
		}
	}
	return open
}

// ThinMount is ext4 on a volume that takes its blocks from a pool as they are first written.
type ThinMount struct {
	Ext4Mount
	pool *Mount
}

// Thin is like [Ext4] on a thin volume. Its pool is in memory.
func Thin(t T, bytes int64) ThinMount {
	t.Helper()
	pool := Tmpfs(t, bytes+1<<20, 0)
	m := ThinMount{Ext4Mount{newMount(t)}, pool}
	image, err := os.Create(filepath.Join(pool.Dir, "image"))
	require.NoError(t, err)
	defer image.Close()
	require.NoError(t, image.Truncate(bytes))
	require.NoError(t, os.Symlink(image.Name(), m.site.store()))
	m.format("-b", "4096", "-E", "nodiscard,lazy_itable_init=0,lazy_journal_init=0")
	// The image gets all its blocks now, so that the journal is never short of one.
	require.NoError(t, unix.Fallocate(int(image.Fd()), 0, 0, bytes))
	return m
}

// Exhaust empties the pool until free is called. The filesystem still shows room, and takes
// writes into its cache, but a sync of new blocks fails with ENOSPC or EIO.
func (m ThinMount) Exhaust() (free func()) {
	m.t.Helper()
	for _, command := range [][]string{{"sync", "-f", m.site.home()}, {"fstrim", m.site.home()}} {
		out, err := exec.Command(command[0], command[1:]...).CombinedOutput()
		require.NoError(m.t, err, "%s: %s", command[0], out)
	}
	return m.pool.Fill()
}
