//go:build faults && linux

package disk_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

func TestWhatIsCalledDurableSurvivesARealPowerCut(t *testing.T) {
	volume := faulttest.Ext4(t, 16<<20)
	require.NoError(t, disk.MkdirAll(disk.OS{}, volume.Dir+"/a/b"))
	require.DirExists(t, volume.AfterPowerCut().Dir+"/a/b")
	for _, content := range []string{"old", "new"} {
		require.NoError(t, disk.WriteFile(disk.OS{}, volume.Dir+"/a/f", []byte(content)))
		require.Equal(t, map[string]string{"a/f": content}, crashtest.Files(t, disk.OS{}, volume.AfterPowerCut().Dir))
	}
}

func TestOSReportsTheErrorsOfARealDisk(t *testing.T) {
	fsys := disk.OS{}
	writeFile := func(dir string) error { return disk.WriteFile(fsys, filepath.Join(dir, "f"), []byte("x")) }
	mkdirAll := func(dir string) error { return disk.MkdirAll(fsys, filepath.Join(dir, "a")) }
	usage := func(dir string) error { _, err := fsys.Usage(dir); return err }
	lock := func(dir string) error { _, err := fsys.Lock(filepath.Join(dir, disk.LockFile)); return err }
	readFile := func(dir string) error { _, err := disk.ReadFile(fsys, filepath.Join(dir, "f"), 10); return err }
	removeAll := func(dir string) error { return disk.RemoveAll(fsys, filepath.Join(dir, "f")) }
	volume := faulttest.FUSE(t)
	require.NoError(t, os.WriteFile(volume.Dir+"/f", []byte("x"), 0o644))
	for name, c := range map[string]struct {
		fails faulttest.Ops
		call  func(dir string) error
	}{
		"SyncDir opens":              {faulttest.Open, fsys.SyncDir},
		"SyncDir syncs":              {faulttest.SyncDir, fsys.SyncDir},
		"MkdirAll syncs":             {faulttest.SyncDir, mkdirAll},
		"WriteFile creates":          {faulttest.Create, writeFile},
		"WriteFile writes":           {faulttest.Write, writeFile},
		"WriteFile syncs the file":   {faulttest.SyncFile, writeFile},
		"WriteFile closes":           {faulttest.Close, writeFile},
		"WriteFile renames":          {faulttest.Rename, writeFile},
		"WriteFile syncs the folder": {faulttest.SyncDir, writeFile},
		"ReadFile reads":             {faulttest.Read, readFile},
		"RemoveAll removes":          {faulttest.Remove, removeAll},
		"Usage measures":             {faulttest.Lookup, usage},
		"Lock creates":               {faulttest.Create, lock},
	} {
		volume.Fail(c.fails, syscall.EIO)
		require.ErrorIs(t, c.call(volume.Dir), syscall.EIO, name)
		volume.Heal()
	}
}

func TestSyncDirAcceptsAFilesystemThatCannotSyncFolders(t *testing.T) {
	volume := faulttest.FUSE(t)
	volume.Fail(faulttest.SyncDir, syscall.EINVAL)
	require.NoError(t, disk.OS{}.SyncDir(volume.Dir))
}
