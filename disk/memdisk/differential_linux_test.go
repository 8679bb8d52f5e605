package memdisk_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
)

func TestBehavesLikeLinux(t *testing.T) {
	temp := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		root, err := os.MkdirTemp(temp, "")
		require.NoError(t, err)
		fake := memdisk.New()
		fake.Mount(root, memdisk.NewDisk())
		linux, mem := &actor{fs: unsynced{}, root: root}, &actor{fs: fake, root: root}
		defer linux.closeAll()
		for _, s := range drawSteps(t) {
			want, wantErr := s.run(linux)
			got, gotErr := s.run(mem)
			require.Equal(t, describe(wantErr), describe(gotErr), s.name)
			require.Equal(t, want, got, s.name)
		}
		require.Equal(t, tree(t, linux.fs, root), tree(t, fake, root))
	})
}

// describe gives an error's text with the types that os promises.
func describe(err error) string {
	if errors.Is(err, disk.ErrLocked) {
		return "locked"
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Sprint("path error: ", e)
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return fmt.Sprint("link error: ", e)
	}
	return fmt.Sprint(err, err == io.EOF) //nolint:errorlint // EOF must come unwrapped
}

// unsynced is the real filesystem without the wait for successful syncs.
type unsynced struct{ disk.OS }

func (u unsynced) SyncDir(name string) error {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return nil
	} else if err == nil {
		_, err = os.ReadDir(name) // the same refusal as opening a file as a folder
		return err
	}
	return u.OS.SyncDir(name)
}

func TestLongNamesAreRefusedLikeLinux(t *testing.T) {
	root := t.TempDir()
	fake := memdisk.New()
	fake.Mount(root, memdisk.NewDisk())
	for _, n := range []int{255, 256} {
		name := root + "/" + strings.Repeat("x", n)
		require.Equal(t, describe(os.Mkdir(name, 0o755)), describe(fake.Mkdir(name, 0o755)))
	}
}
