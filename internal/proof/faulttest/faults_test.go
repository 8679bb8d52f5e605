//go:build faults && linux

package faulttest

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	size     = 16 << 20
	patience = 10 * time.Second
	tick     = 5 * time.Millisecond
)

var block = make([]byte, 4096)

// open returns a synced file of one block.
func open(t *testing.T, dir string) *os.File {
	t.Helper()
	f, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.Close() })
	require.NoError(t, write(f))
	require.NoError(t, f.Sync())
	return f
}

func write(f *os.File) error {
	_, err := f.Write(block)
	return err
}

func create(dir string) error { return os.WriteFile(filepath.Join(dir, "new"), block, 0o644) }

// hangs checks that op does not return until release is called.
func hangs(t *testing.T, op func() error, release func()) {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- op() }()
	select {
	case err := <-done:
		t.Fatalf("returned %v instead of hanging", err)
	case <-time.After(100 * time.Millisecond):
	}
	release()
	require.NoError(t, <-done)
}

func TestOutOfBytes(t *testing.T) {
	m := Tmpfs(t, size, 0)
	f := open(t, m.Dir)
	free := m.Fill()
	assert.ErrorIs(t, write(f), syscall.ENOSPC)
	_, err := f.WriteAt(block, 0)
	assert.NoError(t, err, "overwriting needs no space")
	free()
	assert.NoError(t, write(f))
}

func TestOutOfInodes(t *testing.T) {
	m := Tmpfs(t, size, 32)
	f := open(t, m.Dir)
	free := m.FillInodes()
	assert.ErrorIs(t, create(m.Dir), syscall.ENOSPC)
	assert.NoError(t, write(f), "appending needs no inode")
	free()
	assert.NoError(t, create(m.Dir))
}

func TestReadOnly(t *testing.T) {
	m := Tmpfs(t, size, 0)
	m.ReadOnly()
	assert.ErrorIs(t, create(m.Dir), syscall.EROFS)
	m.ReadWrite()
	assert.NoError(t, create(m.Dir))
}

func TestAbortIsReadOnlyWithFilesOpen(t *testing.T) {
	m := Ext4(t, size)
	f := open(t, m.Dir)
	m.Abort()
	assert.ErrorIs(t, create(m.Dir), syscall.EROFS)
	assert.ErrorIs(t, write(f), syscall.EROFS)
	_, err := os.ReadFile(f.Name())
	assert.NoError(t, err)
}

func TestUnmount(t *testing.T) {
	m := Tmpfs(t, size, 0)
	f := open(t, m.Dir)
	m.Unmount()
	assert.NoError(t, write(f))
	assert.NoFileExists(t, f.Name())
	assert.NoError(t, create(m.Dir))
	m.Reattach()
	assert.FileExists(t, f.Name())
	assert.NoFileExists(t, filepath.Join(m.Dir, "new"))
}

func TestShutdown(t *testing.T) {
	m := Ext4(t, size)
	f := open(t, m.Dir)
	m.Shutdown()
	assert.ErrorIs(t, write(f), syscall.EIO)
	assert.ErrorIs(t, f.Sync(), syscall.EIO)
	assert.NoError(t, unix.Statfs(m.Dir, new(unix.Statfs_t)))
}

func TestPowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	m := Ext4(t, size)
	require.NoError(t, write(open(t, m.Dir)))
	require.NoError(t, create(m.Dir))
	after := m.AfterPowerCut()
	data, err := os.ReadFile(filepath.Join(after.Dir, "log"))
	require.NoError(t, err)
	assert.Len(t, data, len(block))
	assert.NoFileExists(t, filepath.Join(after.Dir, "new"))
	assert.FileExists(t, filepath.Join(m.Dir, "new"))
}

func TestFreeze(t *testing.T) {
	m := Ext4(t, size)
	f := open(t, m.Dir)
	m.Freeze()
	hangs(t, func() error { return write(f) }, m.Thaw)
}

func TestFaultsRefuseAFolderThatIsNoMount(t *testing.T) {
	// The site is itself on a mount of this test's, in case the check is broken.
	s := site(Ext4(t, size).Dir)
	require.NoError(t, os.Mkdir(s.home(), 0o755))
	assert.ErrorContains(t, s.ioctl(ioctlFreeze, 0), "nothing is mounted")
}

func TestFUSEErrors(t *testing.T) {
	read := func(f *os.File) error { _, err := f.ReadAt(make([]byte, 1), 0); return err }
	reread := func(f *os.File) error { _, err := os.ReadFile(f.Name()); return err }
	rewrite := func(f *os.File) error { return os.WriteFile(f.Name(), block, 0o644) }
	for name, c := range map[string]struct {
		ops          Ops
		errno        syscall.Errno
		fails, works func(*os.File) error
	}{
		"EIO on sync":     {Sync, syscall.EIO, (*os.File).Sync, write},
		"EDQUOT on write": {Write, syscall.EDQUOT, write, read},
		"EDQUOT on close": {Close, syscall.EDQUOT, rewrite, reread},
		"EMFILE on open":  {Open, syscall.EMFILE, reread, read},
		"stale mount":     {All, syscall.ESTALE, reread, nil},
	} {
		t.Run(name, func(t *testing.T) {
			m := FUSE(t)
			f := open(t, m.Dir)
			m.Fail(c.ops, c.errno)
			assert.ErrorIs(t, c.fails(f), c.errno)
			assert.ErrorIs(t, c.fails(f), c.errno, "it lasts")
			if c.works != nil {
				assert.NoError(t, c.works(f))
			}
			m.Heal()
			assert.NoError(t, c.fails(f))
		})
	}
	t.Run("stale once", func(t *testing.T) {
		m := FUSE(t)
		f := open(t, m.Dir)
		m.FailOnce(Read, syscall.ESTALE)
		assert.ErrorIs(t, reread(f), syscall.ESTALE)
		assert.NoError(t, reread(f))
	})
}

func TestFUSEDelay(t *testing.T) {
	m := FUSE(t)
	f := open(t, m.Dir)
	m.Delay(Write, 50*time.Millisecond)
	start := time.Now()
	require.NoError(t, write(f))
	assert.GreaterOrEqual(t, time.Since(start), 50*time.Millisecond)
	m.Delay(Write, time.Hour)
	m.Delay(Write, time.Millisecond)
	require.NoError(t, write(f))
	m.Delay(Sync, time.Hour)
	hangs(t, f.Sync, m.Heal)
}

func TestFUSESillyRename(t *testing.T) {
	m := FUSE(t)
	m.SillyRename()
	folder := filepath.Join(m.Dir, "t-0")
	require.NoError(t, os.Mkdir(folder, 0o755))
	f := open(t, folder)
	require.NoError(t, os.Remove(f.Name()))
	require.NoError(t, os.Rename(folder, folder+"-delete"))
	folder += "-delete"

	left, err := filepath.Glob(filepath.Join(folder, ".nfs*"))
	require.NoError(t, err)
	require.Len(t, left, 1)
	assert.ErrorIs(t, os.Remove(left[0]), syscall.EBUSY)
	assert.ErrorIs(t, os.Remove(folder), syscall.ENOTEMPTY)
	assert.NoError(t, write(f))
	require.NoError(t, f.Close())
	assert.Eventually(t, func() bool { return os.Remove(folder) == nil }, patience, tick)
}

func gone(t *testing.T, dir string) bool {
	mounts, err := os.ReadFile("/proc/self/mounts")
	assert.NoError(t, err)
	_, err = os.Stat(filepath.Dir(dir))
	return os.IsNotExist(err) && !strings.Contains(string(mounts), filepath.Dir(dir))
}

// stuckMounts return a mount and a way to hang its writes.
var stuckMounts = map[string]func(*testing.T) (string, func()){
	"ext4": func(t *testing.T) (string, func()) { m := Ext4(t, size); return m.Dir, m.Freeze },
	"fuse": func(t *testing.T) (string, func()) {
		m := FUSE(t)
		return m.Dir, func() { m.Delay(Write, time.Hour) }
	},
}

func TestNothingIsLeftBehind(t *testing.T) {
	const victimEnv = "LOGDIRS_FAULTTEST_VICTIM"
	if kind := os.Getenv(victimEnv); kind != "" {
		dir, hang := stuckMounts[kind](t)
		f := open(t, dir)
		hang()
		hangs(t, func() error { return write(f) }, func() { fmt.Println(dir) })
		return
	}
	for kind, mount := range stuckMounts {
		var dir string
		t.Run(kind+" after a test", func(t *testing.T) {
			var hang func()
			dir, hang = mount(t)
			hang()
		})
		if dir == "" {
			continue // The subtest has failed, or -run left it out.
		}
		assert.True(t, gone(t, dir))

		t.Run(kind+" after a kill during a write", func(t *testing.T) {
			victim := exec.Command(os.Args[0], "-test.run=^TestNothingIsLeftBehind$")
			victim.Env = append(os.Environ(), victimEnv+"="+kind)
			out, err := victim.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, victim.Start())
			dir, err := bufio.NewReader(out).ReadString('\n')
			require.NoError(t, victim.Process.Kill())
			require.NoError(t, err)
			require.True(t, filepath.IsAbs(dir), dir)
			assert.ErrorContains(t, victim.Wait(), "killed")
			assert.Eventually(t, func() bool { return gone(t, dir) }, patience, tick)
		})
	}
}
