//go:build unix

package admin_test

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/admin"
)

func TestSocketIsItsOwnersAtAnyLengthOfPath(t *testing.T) {
	r := newRig(t, nil)
	defer syscall.Umask(syscall.Umask(0))
	long := strings.Repeat("x", 200)
	for _, name := range []string{"a/s", long + "/s", "a/" + long} {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.Mkdir(filepath.Dir(path), 0o777))
		server, err := admin.Serve(path, admin.Config{Node: r.node})
		require.NoError(t, err)
		info, err := os.Lstat(path)
		require.NoError(t, err)
		assert.Equal(t, fs.ModeSocket|0o600, info.Mode())
		assert.NoError(t, admin.NewClient(path).Cordon(t.Context(), "/d1"))
		require.NoError(t, server.Close())
		assert.Empty(t, names(t, filepath.Dir(path)))
	}
}

func TestListenReplacesOnlyAStaleSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("file", []byte("keep"), 0o600))
	_, err := admin.Listen("file")
	require.ErrorContains(t, err, "something other than a socket")

	other, err := net.ListenUnix("unix", &net.UnixAddr{Name: "s", Net: "unix"})
	require.NoError(t, err)
	_, err = admin.Listen("s")
	require.ErrorContains(t, err, "another process is serving")
	other.SetUnlinkOnClose(false)
	require.NoError(t, other.Close())
	ours, err := admin.Listen("s")
	require.NoError(t, err)

	require.NoError(t, os.Rename("file", "s"))
	require.NoError(t, ours.Close())
	assert.Equal(t, []string{"s"}, names(t, "."), "what has taken its place stays")
}
