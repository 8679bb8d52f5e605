package ondisk

import (
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/metaprops"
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

func TestANewDiskGoesToTheBrokersUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a folder away")
	}
	root := t.TempDir()
	putFiles(t, root, map[string][]byte{"old/meta.properties": []byte(meta(sourceID))})
	require.NoError(t, os.Chown(root+"/old", 1234, 1234))
	tool := Tool{FS: Host{}, Config: &metaprops.ServerConfig{NodeID: new(int32(1)), LogDirs: []string{root + "/old", root + "/new"}}}
	_, err := tool.Format("demo", true)
	require.NoError(t, err)
	for _, name := range []string{"new", "new/meta.properties", "new/.lock"} {
		info, err := os.Stat(root + "/" + name)
		require.NoError(t, err)
		require.Equal(t, 1234, attributesOf(info).uid, name)
	}
}
