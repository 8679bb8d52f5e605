package memdisk_test

import (
	"io/fs"
	"os"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
)

func mounted() (*memdisk.FS, *memdisk.Disk) {
	m, d := memdisk.New(), memdisk.NewDisk()
	m.Mount("/mnt/d", d)
	return m, d
}

func usage(t require.TestingT, d *memdisk.Disk) disk.Usage {
	u, err := d.Root().Usage("/")
	require.NoError(t, err)
	return u
}

func TestCapacity(t *testing.T) {
	m, d := mounted()
	d.SetCapacity(10, 2)
	f := create(t, m, "/mnt/d/f", "123456")
	assert.Equal(t, disk.Usage{Bytes: 10, FreeBytes: 4, Inodes: 2}, usage(t, d))
	assert.ErrorIs(t, m.Mkdir("/mnt/d/g", 0o755), syscall.ENOSPC)
	n, err := f.Write([]byte("789abc"))
	assert.ErrorIs(t, err, syscall.ENOSPC)
	assert.Equal(t, 4, n)

	d.SetCapacity(5, 2)
	_, err = f.WriteAt([]byte("xy"), 8)
	assert.NoError(t, err)
	assert.ErrorIs(t, f.Truncate(11), syscall.ENOSPC)
	require.NoError(t, m.Remove("/mnt/d/f"))
	assert.Zero(t, usage(t, d).FreeBytes, "an open file keeps its space")
	require.NoError(t, f.Close())
	assert.Equal(t, disk.Usage{Bytes: 5, FreeBytes: 5, Inodes: 2, FreeInodes: 1}, usage(t, d))
}

func TestUsageAddsUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := memdisk.NewDisk()
		d.SillyRename = rapid.Bool().Draw(t, "nfs")
		a, want := &actor{fs: d.Root()}, usage(t, d)
		for _, s := range drawSteps(t) {
			_, _ = s.run(a)
		}
		a.closeAll()
		for name, content := range tree(t, d.Root(), "") {
			require.NotContains(t, name, ".nfs")
			want.FreeInodes--
			if content != "/" {
				want.FreeBytes -= int64(len(content))
			}
		}
		require.Equal(t, want, usage(t, d))
	})
}

func TestMounts(t *testing.T) {
	m, d := mounted()
	f := create(t, m, "/mnt/d/f", "on ")
	for _, name := range []string{"/mnt/d", "mnt/d/", `\mnt\d\f`, "/mnt//x/../d/./f"} {
		assert.Same(t, d, m.DiskAt(name), name)
	}
	assert.Same(t, m.DiskAt("/"), m.DiskAt("/mnt/d2"))
	assert.ErrorIs(t, m.Rename("/mnt/d/f", "/f"), syscall.EXDEV)
	assert.ErrorIs(t, m.Remove("/mnt/d"), syscall.EBUSY)

	m.Unmount("/mnt/d")
	m.DiskAt("/").Crash(nil)
	assert.Empty(t, tree(t, m, "/mnt/d"))
	create(t, m, "/mnt/d/stray", "")
	_, err := f.Write([]byte("the disk"))
	require.NoError(t, err)
	m.Mount("/elsewhere", d)
	assert.Equal(t, map[string]string{"f": "on the disk"}, tree(t, m, "/elsewhere"))
}

func TestHookFailsEachOperationAsOSWould(t *testing.T) {
	m, d := mounted()
	const name = "/mnt/d/f"
	f := create(t, m, name, "data")
	var seen memdisk.Op
	d.Hook = func(op memdisk.Op, _ string) error { seen = op; return syscall.EIO }
	check := func(op memdisk.Op, mutates bool, osOp string, err error) {
		t.Helper()
		assert.Equal(t, op.String(), seen.String())
		assert.Equal(t, mutates, op.Mutates(), op)
		assert.Equal(t, &fs.PathError{Op: osOp, Path: name, Err: syscall.EIO}, err)
	}
	check(memdisk.OpOpen, false, "open", failure(m.OpenFile(name, os.O_RDONLY, 0)))
	check(memdisk.OpCreate, true, "open", failure(m.OpenFile(name, os.O_WRONLY|os.O_TRUNC, 0)))
	check(memdisk.OpStat, false, "stat", failure(m.Stat(name)))
	check(memdisk.OpReadDir, false, "open", failure(m.ReadDir(name)))
	check(memdisk.OpUsage, false, "statfs", failure(m.Usage(name)))
	check(memdisk.OpLock, true, "open", failure(m.Lock(name)))
	check(memdisk.OpMkdir, true, "mkdir", m.Mkdir(name, 0))
	check(memdisk.OpRemove, true, "remove", m.Remove(name))
	check(memdisk.OpSyncDir, true, "sync", m.SyncDir(name))
	check(memdisk.OpRead, false, "read", failure(f.Read(make([]byte, 1))))
	check(memdisk.OpWrite, true, "write", failure(f.Write([]byte("more"))))
	check(memdisk.OpTruncate, true, "truncate", f.Truncate(0))
	check(memdisk.OpSync, true, "sync", f.Sync())
	check(memdisk.OpClose, false, "close", f.Close())
	assert.Equal(t, &os.LinkError{Op: "rename", Old: name, New: name + "2", Err: syscall.EIO}, m.Rename(name, name+"2"))
	assert.Equal(t, map[string]string{"f": "data"}, tree(t, d.Root(), ""), "nothing changed, and Root has no hook")
}

func failure[T any](_ T, err error) error { return err }

func TestAHookMayBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, d := mounted()
		thaw := make(chan struct{})
		d.Hook = func(op memdisk.Op, _ string) error {
			if op == memdisk.OpSync {
				<-thaw
			}
			return nil
		}
		f, synced := create(t, m, "/mnt/d/f", "data"), make(chan error)
		go func() { synced <- f.Sync() }()
		synctest.Wait()
		assert.Len(t, tree(t, m, "/mnt/d"), 1)
		d.Crash(nil)
		close(thaw)
		assert.ErrorIs(t, <-synced, fs.ErrClosed)
	})
}

func TestSillyRename(t *testing.T) {
	m, d := mounted()
	d.SillyRename = true
	require.NoError(t, m.Mkdir("/mnt/d/t-0", 0o755))
	f := create(t, m, "/mnt/d/t-0/log", "data")
	require.NoError(t, m.Remove("/mnt/d/t-0/log"))
	left, err := m.ReadDir("/mnt/d/t-0")
	require.NoError(t, err)
	require.Len(t, left, 1)
	assert.Regexp(t, `^\.nfs[0-9a-f]+$`, left[0].Name())
	assert.ErrorIs(t, m.Remove("/mnt/d/t-0/"+left[0].Name()), syscall.EBUSY)
	assert.ErrorIs(t, m.Remove("/mnt/d/t-0"), syscall.ENOTEMPTY)

	crashed := d.Clone()
	crashed.Crash(keepAll)
	assert.NoError(t, crashed.Root().Remove("/t-0/"+left[0].Name()), "a power loss leaves an ordinary file")

	require.NoError(t, m.Rename("/mnt/d/t-0", "/mnt/d/t-0-delete"))
	require.NoError(t, f.Close())
	assert.NoError(t, m.Remove("/mnt/d/t-0-delete"))
}

func TestConcurrentUse(t *testing.T) {
	m, d := mounted()
	want := map[string]string{}
	var group sync.WaitGroup
	for i := range 8 {
		name := strconv.Itoa(i)
		want[name] = name
		group.Go(func() {
			for range 50 {
				assert.NoError(t, disk.WriteFile(m, "/mnt/d/"+name, []byte(name)))
				m.Mount("/mnt/"+name, d.Clone())
				m.Unmount("/mnt/" + name)
			}
		})
	}
	group.Wait()
	assert.Equal(t, want, afterCrash(t, d, nil))
}

func BenchmarkAppendAndSync(b *testing.B) {
	m, _ := mounted()
	f, record := create(b, m, "/mnt/d/log", ""), make([]byte, 16)
	b.ReportAllocs()
	for i := 1; b.Loop(); i++ {
		if i%100_000 == 0 {
			f = create(b, m, "/mnt/d/log", "")
			require.NoError(b, f.Truncate(0))
		}
		if _, err := f.Write(record); err != nil || f.Sync() != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkProbe reads one file, overwrites and syncs another, and measures.
func BenchmarkProbe(b *testing.B) {
	m, _ := mounted()
	create(b, m, "/mnt/d/meta.properties", "directory.id=x")
	buf := make([]byte, 128)
	b.ReportAllocs()
	for b.Loop() {
		id, err1 := m.OpenFile("/mnt/d/meta.properties", os.O_RDONLY, 0)
		probe, err2 := m.OpenFile("/mnt/d/probe", os.O_WRONLY|os.O_CREATE, 0o644)
		if err1 != nil || err2 != nil || failure(id.Read(buf)) != nil || id.Close() != nil ||
			failure(probe.Write(buf)) != nil || probe.Sync() != nil || probe.Close() != nil || failure(m.Usage("/mnt/d")) != nil {
			b.Fatal("the probe failed")
		}
	}
}
