package disk_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs/disk"
)

func TestLockAndTheJVMsExcludeEachOther(t *testing.T) {
	name := filepath.Join(t.TempDir(), disk.LockFile)
	jvm, err := os.Create(name)
	require.NoError(t, err)
	jvmLock := func() error { return unix.FcntlFlock(jvm.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) }
	defer jvm.Close()

	lock, err := disk.OS{}.Lock(name)
	require.NoError(t, err)
	require.ErrorIs(t, jvmLock(), unix.EAGAIN)
	require.NoError(t, lock.Close())

	require.NoError(t, jvmLock())
	_, err = disk.OS{}.Lock(name)
	require.ErrorIs(t, err, disk.ErrLocked)
}

// A duplicate of a descriptor is what a child has between its fork and its exec.
func TestClosingReleasesALockWhoseDescriptorsAreShared(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, disk.LockFile)
	lock, err := disk.OS{}.Lock(name)
	require.NoError(t, err)
	shared := 0
	for fd := range 256 {
		if target, _ := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd)); shared < 2 && (target == name || target == dir) {
			twin, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 256)
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, unix.Close(twin)) })
			shared++
		}
	}
	require.Equal(t, 2, shared)

	require.NoError(t, lock.Close())
	lock, err = disk.OS{}.Lock(name)
	require.NoError(t, err)
	require.NoError(t, lock.Close())
}

func TestLockOutlivesItsFile(t *testing.T) {
	name := filepath.Join(t.TempDir(), disk.LockFile)
	lock, err := disk.OS{}.Lock(name)
	require.NoError(t, err)
	defer lock.Close()
	require.NoError(t, os.Remove(name))
	_, err = disk.OS{}.Lock(name)
	require.ErrorIs(t, err, disk.ErrLocked)

	other, err := disk.OS{}.Lock(name + "2")
	require.NoError(t, err)
	require.NoError(t, other.Close())

	require.NoError(t, lock.Close())
	next, err := disk.OS{}.Lock(name)
	require.NoError(t, err, "the refused attempt has kept nothing")
	require.NoError(t, next.Close())
}

// Kafka deletes its lock file as it stops, which may be at any point of Lock.
func TestLockSucceedsWhileItsFileIsDeleted(t *testing.T) {
	name := filepath.Join(t.TempDir(), disk.LockFile)
	for range 3000 {
		var kafka sync.WaitGroup
		kafka.Go(func() { _ = os.Remove(name) }) // The last round may have removed it.
		lock, err := disk.OS{}.Lock(name)
		require.NoError(t, err)
		kafka.Wait()
		require.NoError(t, lock.Close())
	}
}

func TestReadFileDoesNotHangOnAPipe(t *testing.T) {
	name := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, unix.Mkfifo(name, 0o644))
	data, err := disk.ReadFile(disk.OS{}, name, 100)
	require.NoError(t, err)
	require.Empty(t, data)
}
