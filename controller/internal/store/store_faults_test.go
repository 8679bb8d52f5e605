//go:build faults && linux

package store

import (
	"log/slog"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

func TestRewriteGoesOnInPlaceOnlyWhenTheCopyDoesNotFit(t *testing.T) {
	for name, c := range map[string]struct {
		fails   faulttest.Ops
		errno   syscall.Errno
		inPlace bool
		left    string
	}{
		"the disk is full":      {faulttest.Write, syscall.ENOSPC, true, "old"},
		"the quota is spent":    {faulttest.Write, syscall.EDQUOT, true, "old"},
		"the write fails":       {faulttest.Write, syscall.EIO, false, "old"},
		"the leftover stays":    {faulttest.Remove, syscall.EIO, false, "old"},
		"the rename fails":      {faulttest.Rename, syscall.EIO, false, "old"},
		"the folder's sync":     {faulttest.SyncDir, syscall.EIO, false, "new"},
		"no room for that sync": {faulttest.SyncDir, syscall.ENOSPC, false, "new"},
	} {
		t.Run(name, func(t *testing.T) {
			volume := faulttest.FUSE(t)
			file := volume.Dir + "/" + LocalFile
			crashtest.Put(t, disk.OS{}, map[string]string{file: "old"})
			require.NoError(t, os.WriteFile(file+disk.TempSuffix, []byte("left by a crash"), 0o600))
			volume.Fail(c.fails, c.errno)
			inPlace, err := Rewrite(file, slog.New(slog.DiscardHandler), func(temp string) error {
				require.NoFileExists(t, temp)
				return os.WriteFile(temp, []byte("new"), 0o600)
			})
			require.Equal(t, c.inPlace, inPlace)
			if inPlace {
				require.NoError(t, err)
				require.NoFileExists(t, file+disk.TempSuffix)
			} else {
				require.ErrorIs(t, err, c.errno)
			}
			require.Equal(t, c.left, crashtest.Files(t, disk.OS{}, volume.Dir)[LocalFile])
		})
	}
}

func TestReadDoesNotTakeAFileThatItCannotSeeForAMissingOne(t *testing.T) {
	volume := faulttest.FUSE(t)
	volume.Fail(faulttest.Lookup, syscall.EIO)
	_, err := Read(volume.Dir+"/"+LocalFile, func() error { return nil })
	require.ErrorIs(t, err, syscall.EIO)
}
