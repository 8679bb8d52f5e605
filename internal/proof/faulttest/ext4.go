//go:build linux

package faulttest

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// From linux/fs.h and linux/ext4.h.
const (
	ioctlFreeze        = 0xc0045877
	ioctlThaw          = 0xc0045878
	ioctlExt4Shutdown  = 0x8004587d
	shutdownNoLogFlush = 2
)

// Ext4Mount is ext4 on a loop device.
type Ext4Mount struct{ *Mount }

// Ext4 formats and mounts an image of so many bytes, at least 8 MiB.
func Ext4(t T, bytes int64) Ext4Mount {
	t.Helper()
	m := Ext4Mount{newMount(t)}
	image := m.site.store()
	require.NoError(t, os.WriteFile(image, nil, 0o600))
	require.NoError(t, os.Truncate(image, bytes))
	m.format()
	return m
}

func (m Ext4Mount) format(options ...string) {
	m.t.Helper()
	out, err := exec.Command("mkfs.ext4", append(options, "-q", "-F", "-m", "0", m.site.store())...).CombinedOutput()
	require.NoError(m.t, err, "mkfs.ext4: %s", out)
	m.mountImage()
	require.NoError(m.t, os.Remove(filepath.Join(m.Dir, "lost+found")))
}

func (m Ext4Mount) mountImage() {
	m.t.Helper()
	// A loop device that mount sets up frees itself on unmounting. The journal's
	// timer is set far off, so that it does not make up for a missing sync.
	out, err := exec.Command("mount", "-t", "ext4", "-o", "loop,errors=remount-ro,commit=600", m.site.store(), m.site.home()).CombinedOutput()
	require.NoError(m.t, err, "mount ext4 on a loop device: %s", out)
	m.Reattach()
}

// AfterPowerCut mounts a copy of the disk as a power cut would leave it now: it
// has what reached the device, and nothing that is only in the kernel's cache.
// m goes on working. Nothing may write to it during the call.
func (m Ext4Mount) AfterPowerCut() Ext4Mount {
	m.t.Helper()
	image, err := os.ReadFile(m.site.store())
	require.NoError(m.t, err)
	after := Ext4Mount{newMount(m.t)}
	require.NoError(m.t, os.WriteFile(after.site.store(), image, 0o600))
	after.mountImage()
	return after
}

// Shutdown kills the disk for good. Writes and syncs fail with EIO, while
// statfs still succeeds.
func (m Ext4Mount) Shutdown() {
	m.t.Helper()
	require.NoError(m.t, m.site.ioctl(ioctlExt4Shutdown, shutdownNoLogFlush))
}

// Abort turns the disk read-only for good, as ext4 does by itself after an
// error, whatever files are open.
func (m Ext4Mount) Abort() {
	m.t.Helper()
	m.remount(0, "abort")
}

// Freeze hangs every write until Thaw, or the end of the test. Reads go on.
func (m Ext4Mount) Freeze() {
	m.t.Helper()
	// Clean-ups run last first, so earlier ones need not wait for the keeper.
	m.t.Cleanup(m.Thaw)
	require.NoError(m.t, m.site.ioctl(ioctlFreeze, 0))
}

// Thaw undoes Freeze. It does nothing if the disk is not frozen.
func (m Ext4Mount) Thaw() {
	m.t.Helper()
	if err := m.site.ioctl(ioctlThaw, 0); !errors.Is(err, unix.EINVAL) {
		require.NoError(m.t, err)
	}
}
