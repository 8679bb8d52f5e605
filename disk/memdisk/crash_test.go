package memdisk_test

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
)

func keepAll(n int) int { return n }

func keepRandom(seed uint64) func(int) int {
	r := rand.New(rand.NewPCG(seed, 0))
	return func(n int) int { return r.IntN(n + 1) }
}

// create leaves the file open, and neither it nor its name synced.
func create(t require.TestingT, fsys disk.FS, name, content string) disk.File {
	f, err := fsys.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o644)
	require.NoError(t, err)
	_, err = f.Write([]byte(content))
	require.NoError(t, err)
	return f
}

func afterCrash(t require.TestingT, d *memdisk.Disk, keep func(int) int) map[string]string {
	twin := d.Clone()
	twin.Crash(keep)
	return tree(t, twin.Root(), "")
}

func TestDataAndNamesNeedTheirOwnSyncs(t *testing.T) {
	d := memdisk.NewDisk()
	synced := create(t, d.Root(), "/synced", "data")
	create(t, d.Root(), "/unsynced", "data")
	require.NoError(t, synced.Sync())
	assert.Empty(t, afterCrash(t, d, nil))
	require.NoError(t, d.Root().SyncDir("/"))
	assert.Equal(t, map[string]string{"synced": "data", "unsynced": ""}, afterCrash(t, d, nil))
}

func TestCrashKeepsAPrefixOfEachFilesWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := memdisk.NewDisk()
		f := create(t, d.Root(), "/f", "durable")
		require.NoError(t, f.Sync())
		require.NoError(t, d.Root().SyncDir("/"))
		history := []map[string]string{tree(t, d.Root(), "")}
		for i := range rapid.IntRange(1, 8).Draw(t, "writes") {
			at := rapid.IntRange(0, 12).Draw(t, "at")
			if rapid.Bool().Draw(t, "truncate") && at != len(history[i]["f"]) {
				require.NoError(t, f.Truncate(int64(at)))
			} else {
				_, err := f.WriteAt(fmt.Append(nil, "<", i, ">"), int64(at))
				require.NoError(t, err)
			}
			history = append(history, tree(t, d.Root(), ""))
		}
		for k, want := range history {
			require.Equal(t, want, afterCrash(t, d, func(int) int { return k }))
		}
	})
}

func TestCrashesAfterRandomWork(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d, again := memdisk.NewDisk(), memdisk.NewDisk()
		d.SillyRename = rapid.Bool().Draw(t, "nfs")
		again.SillyRename = d.SillyRename
		for range 2 {
			actors := []*actor{{fs: d.Root()}, {fs: again.Root()}}
			for _, s := range drawSteps(t) {
				for _, a := range actors {
					_, _ = s.run(a)
				}
			}
			require.Equal(t, tree(t, d.Root(), ""), afterCrash(t, d, keepAll))

			seed := rapid.Uint64().Draw(t, "seed")
			fromClone := afterCrash(t, d, keepRandom(seed))
			d.Crash(keepRandom(seed))
			again.Crash(keepRandom(seed))
			left := tree(t, d.Root(), "")
			require.Equal(t, left, fromClone, "a clone crashes alike")
			require.Equal(t, left, tree(t, again.Root(), ""), "the same steps give the same crash")
			require.Equal(t, left, afterCrash(t, d, nil), "what survived is durable")
		}
	})
}

func TestRenamesNeitherLoseNorDoubleAFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := memdisk.NewDisk()
		fsys := d.Root()
		require.NoError(t, fsys.Mkdir("/a", 0o755))
		require.NoError(t, disk.WriteFile(fsys, "/a/f", []byte("precious")))
		require.NoError(t, fsys.SyncDir("/"))
		for i := range 12 {
			now := tree(t, fsys, "")
			names := slices.Sorted(maps.Keys(now))
			folders := append(slices.DeleteFunc(slices.Clone(names), func(n string) bool { return now[n] != "/" }), ".")
			folder := rapid.SampledFrom(folders).Draw(t, "folder")
			switch fresh := fmt.Sprint(folder, "/", i); rapid.IntRange(0, 3).Draw(t, "kind") {
			case 0:
				require.NoError(t, fsys.Mkdir(fresh, 0o755))
			case 1:
				require.NoError(t, fsys.SyncDir(folder))
			default:
				_ = fsys.Rename(rapid.SampledFrom(names).Draw(t, "from"), fresh) // not into itself
			}
			left := slices.Collect(maps.Values(afterCrash(t, d, keepRandom(rapid.Uint64().Draw(t, "seed")))))
			require.Equal(t, []string{"precious"}, slices.DeleteFunc(left, func(c string) bool { return c == "/" }))
		}
	})
}

func TestFilesAndLocksDieWithTheProcess(t *testing.T) {
	for name, end := range map[string]func(*memdisk.Disk){
		"crash":   func(d *memdisk.Disk) { d.Crash(keepAll) },
		"release": (*memdisk.Disk).Release,
	} {
		t.Run(name, func(t *testing.T) {
			d := memdisk.NewDisk()
			f := create(t, d.Root(), "/f", "data")
			old, err := d.Root().Lock("/lock")
			require.NoError(t, err)
			end(d)
			assert.ErrorIs(t, f.Sync(), fs.ErrClosed)
			_, err = d.Root().Lock("/lock")
			require.NoError(t, err)
			assert.ErrorIs(t, old.Close(), fs.ErrClosed)
			_, err = d.Root().Lock("/lock")
			assert.ErrorIs(t, err, disk.ErrLocked, "a dead lock cannot free its successor")
		})
	}
}

func TestReleaseSyncsNothing(t *testing.T) {
	d := memdisk.NewDisk()
	create(t, d.Root(), "/f", "data")
	d.Release()
	assert.Equal(t, map[string]string{"f": "data"}, tree(t, d.Root(), ""))
	assert.Empty(t, afterCrash(t, d, nil))
}

func TestACrashTearsAWrite(t *testing.T) {
	old, fresh := strings.Repeat("o", 1000), strings.Repeat("n", 1200)
	for name, c := range map[string]struct {
		offset int64
		keep   int
		want   string
	}{
		"an append, at any byte":        {1000, 3, old + "nnn"},
		"an append, never whole":        {1000, 5000, old + fresh[1:]},
		"an append, lost":               {1000, 0, old},
		"an overwrite, at a sector":     {100, 700, old[:100] + fresh[:412] + old[512:]},
		"an overwrite, within a sector": {100, 300, old},
		"an overwrite, past the end":    {100, 903, old[:100] + fresh[:903]},
	} {
		d := memdisk.NewDisk()
		require.NoError(t, disk.WriteFile(d.Root(), "/f", []byte(old)))
		f, err := d.Root().OpenFile("/f", os.O_WRONLY, 0)
		require.NoError(t, err)
		_, err = f.WriteAt([]byte(fresh), c.offset)
		require.NoError(t, err)
		require.NoError(t, f.Truncate(7))
		answers := []int{0, c.keep}
		d.CrashTorn(func(int) int {
			defer func() { answers = answers[1:] }()
			return answers[0]
		})
		data, err := disk.ReadFile(d.Root(), "/f", 1<<20)
		require.NoError(t, err)
		require.Equal(t, c.want, string(data), name)
	}
}
