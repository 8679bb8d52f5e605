package disk_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
)

func ExampleOS_Lock() {
	dir, _ := os.MkdirTemp("", "logs")
	defer os.RemoveAll(dir)

	lock, err := disk.OS{}.Lock(filepath.Join(dir, disk.LockFile))
	if err != nil {
		panic(err)
	}
	defer lock.Close()
	fmt.Println(disk.WriteFile(disk.OS{}, filepath.Join(dir, "note"), []byte("durable")))
	data, err := disk.ReadFile(disk.OS{}, filepath.Join(dir, "note"), 100)
	fmt.Println(string(data), err)
	// Output:
	// <nil>
	// durable <nil>
}

func TestWriteFileLeavesTheOldOrTheNew(t *testing.T) {
	base := crashtest.NewMachine("/d")
	crashtest.Put(t, base, map[string]string{"/d/f": "old"})
	crashtest.Sweep(t, base, func(m crashtest.Machine) error { return disk.WriteFile(m, "/d/f", []byte("new")) },
		func(t *testing.T, m crashtest.Machine, fault crashtest.Fault, err error) {
			if fault == crashtest.Error {
				require.NotContains(t, crashtest.Files(t, m, "/d"), "f"+disk.TempSuffix, "a full disk needs the space back")
			}
			if err == nil {
				m.PowerCut()
				require.Equal(t, map[string]string{"f": "new"}, crashtest.Files(t, m, "/d"))
			}
			require.Contains(t, []string{"old", "new"}, crashtest.Files(t, m, "/d")["f"])
		})
}

func TestMkdirAllIsDurableWhenRepeated(t *testing.T) {
	work := func(m crashtest.Machine) error { return disk.MkdirAll(m, "/d/a/b/c") }
	base := crashtest.NewMachine("/d")
	require.NoError(t, disk.MkdirAll(base, "/d/a"))
	crashtest.Sweep(t, base, work, func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
		require.NoError(t, work(m))
		m.PowerCut()
		_, err := m.Stat("/d/a/b/c")
		require.NoError(t, err)
	})
}

func TestMkdirAllFailsOnADriveThatDoesNotExist(t *testing.T) {
	fsys := memdisk.New()
	fsys.DiskAt("/").Hook = func(memdisk.Op, string) error { return fs.ErrNotExist }
	require.ErrorIs(t, disk.MkdirAll(fsys, "/a/b"), fs.ErrNotExist)
}

func TestReadFileKeepsToItsLimit(t *testing.T) {
	name := filepath.Join(t.TempDir(), "f")
	for _, size := range []int{1, 255, 256, 257, 70000} {
		content := strings.Repeat("x", size)
		require.NoError(t, os.WriteFile(name, []byte(content), 0o644))
		data, err := disk.ReadFile(disk.OS{}, name, int64(size))
		require.NoError(t, err)
		require.Equal(t, content, string(data))
		_, err = disk.ReadFile(disk.OS{}, name, int64(size)-1)
		require.ErrorIs(t, err, disk.ErrTooLarge)
	}
	require.ErrorIs(t, disk.MkdirAll(disk.OS{}, name), fs.ErrExist)
}

func TestRemoveAllDoesNotFollowLinks(t *testing.T) {
	dir := filepath.ToSlash(t.TempDir())
	crashtest.Put(t, disk.OS{}, map[string]string{dir + "/keep/f": "x", dir + "/gone/sub/f": "y"})
	if err := os.Symlink(dir+"/keep", dir+"/gone/link"); err != nil {
		t.Skip(err)
	}
	for range 2 {
		require.NoError(t, disk.RemoveAll(disk.OS{}, dir+"/gone"))
	}
	require.Equal(t, map[string]string{"keep/f": "x"}, crashtest.Files(t, disk.OS{}, dir))
}

func TestLockHasOneHolder(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		lock, err := disk.OS{}.Lock(filepath.Join(dir, disk.LockFile))
		require.NoError(t, err)
		_, err = disk.OS{}.Lock(filepath.Join(dir, disk.LockFile))
		require.ErrorIs(t, err, disk.ErrLocked)
		require.NoError(t, lock.Close())
	}
	_, err := disk.OS{}.Lock(filepath.Join(dir, "missing", disk.LockFile))
	require.ErrorIs(t, err, fs.ErrNotExist)

	usage, err := disk.OS{}.Usage(dir)
	require.NoError(t, err)
	require.Positive(t, usage.FreeBytes)
	require.LessOrEqual(t, usage.FreeBytes, usage.Bytes)
}
