package admin

import (
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
)

func TestWhoeverCanWriteAFolderCanWriteWhatIsCreatedInIt(t *testing.T) {
	group := os.Getegid()
	if os.Geteuid() == 0 {
		group = 1234
	}
	for _, c := range []struct{ parent, file, folder fs.FileMode }{
		{0o775 | fs.ModeSetgid, 0o664, 0o775 | fs.ModeSetgid},
		{0o770, 0o664, 0o775},
		{0o777, 0o666, 0o777},
	} {
		dir := t.TempDir()
		require.NoError(t, os.Chown(dir, -1, group))
		require.NoError(t, os.Chmod(dir, c.parent))
		lock, err := Host{}.Lock(dir + "/.lock")
		require.NoError(t, err)
		require.NoError(t, lock.Close())
		require.NoError(t, disk.MkdirAll(Host{}, dir+"/a/b"))
		require.NoError(t, disk.WriteFile(Host{}, dir+"/a/b/file", nil))

		for name, want := range map[string]fs.FileMode{".lock": c.file, "a/b": c.folder | fs.ModeDir, "a/b/file": c.file} {
			info, err := os.Stat(dir + "/" + name)
			require.NoError(t, err)
			require.Equal(t, want, info.Mode(), "%s in %s", name, c.parent)
			require.Equal(t, group, attributesOf(info).gid, "%s in %s", name, c.parent)
		}
	}
}
