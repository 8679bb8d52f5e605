package ondisk

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
)

// apart makes a move copy, although the test has one filesystem.
type apart struct{ Host }

func (apart) SameMount(string, string) bool { return false }

func TestCopyKeepsOwnersModesTimesAndHoles(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	crashtest.Put(t, disk.OS{}, map[string]string{
		from + "/meta.properties": meta(sourceID), to + "/meta.properties": meta(targetID),
		from + "/log-start-offset-checkpoint": "0\n1\nt 0 1\n", from + "/t-0/sub/0.index": "head",
	})
	require.NoError(t, os.Truncate(from+"/t-0/sub/0.index", 10<<20))
	require.NoError(t, os.Symlink("sub/0.index", from+"/t-0/link"))
	owner, when := os.Geteuid(), time.Unix(1e9, 123)
	if owner == 0 {
		owner = 1234
	}
	kept := []string{"t-0/sub/0.index", "t-0/sub", "t-0"}
	for _, name := range kept {
		require.NoError(t, os.Chown(filepath.Join(from, name), owner, -1))
		require.NoError(t, os.Chmod(filepath.Join(from, name), 0o751))
		require.NoError(t, os.Chtimes(filepath.Join(from, name), when, when))
	}
	require.NoError(t, os.Chown(to, owner, -1))

	plan, err := Tool{FS: apart{}}.PlanMove(from, to, []string{"t-0"}, false)
	require.NoError(t, err)
	defer plan.Close()
	require.NoError(t, plan.Run(nil, func([]Move) {}))

	for _, name := range append(kept, disk.LockFile, "log-start-offset-checkpoint") {
		info, err := os.Stat(filepath.Join(to, name))
		require.NoError(t, err)
		require.Equal(t, owner, attributesOf(info).uid, name)
		require.Less(t, attributesOf(info).allocated, int64(1<<20), name)
		if name[0] == 't' {
			require.EqualValues(t, 0o751, info.Mode().Perm(), name)
			require.True(t, info.ModTime().Equal(when), name)
		}
	}
	data, err := os.ReadFile(to + "/t-0/link")
	require.NoError(t, err)
	require.Len(t, data, 10<<20)
	require.Equal(t, "head\x00", string(data[:5]))
}

func TestFinishTakesNoLinkForACopy(t *testing.T) {
	for name, c := range map[string]struct {
		link func(old, name string) error
		what string
	}{
		"a link to the folder":  {os.Symlink, "/t-0"},
		"a link to a segment":   {os.Symlink, "/t-0/0.log"},
		"a link to a subfolder": {os.Symlink, "/t-0/sub"},
		"a hard link":           {os.Link, "/t-0/0.log"},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := t.TempDir(), t.TempDir()
			for dir, id := range map[string]dirid.ID{from: sourceID, to: targetID} {
				crashtest.Put(t, disk.OS{}, map[string]string{
					dir + "/meta.properties": meta(id), dir + "/t-0/partition.metadata": topicFile,
					dir + "/t-0/0.log": "records", dir + "/t-0/sub/1.log": "more",
				})
			}
			tool := Tool{FS: Host{}}
			require.NoError(t, tool.writeJournal(&logDir{Dir: layout.Dir{Path: from, ID: sourceID}}, &logDir{Dir: layout.Dir{Path: to}},
				[]Move{{Name: "t-0", replica: layout.Copy{TopicID: dirid.ID{7}}}}))
			require.NoError(t, os.RemoveAll(to+c.what))
			require.NoError(t, c.link(from+c.what, to+c.what))

			_, err := tool.PlanMove(from, to, nil, false)
			require.ErrorContains(t, err, "is a link")
			require.FileExists(t, from+"/t-0/0.log")
		})
	}
}

// populate makes two directories, with n small replicas in the first.
func populate(b *testing.B, n int) (dirs, names []string) {
	dirs = []string{b.TempDir(), b.TempDir()}
	crashtest.Put(b, disk.OS{}, map[string]string{dirs[0] + "/meta.properties": meta(sourceID), dirs[1] + "/meta.properties": meta(targetID)})
	for i := range n {
		names = append(names, fmt.Sprint("t-", i))
		require.NoError(b, os.Mkdir(filepath.Join(dirs[0], names[i]), 0o755))
		for name, content := range map[string]string{"partition.metadata": topicFile, "leader-epoch-checkpoint": "0\n1\n0 0\n", "0.log": ""} {
			require.NoError(b, os.WriteFile(filepath.Join(dirs[0], names[i], name), []byte(content), 0o644))
		}
	}
	return dirs, names
}

// BenchmarkVerify runs as the command does. The target is 2 s on two idle cores. Root takes the
// longer way, on which it checks each file's permissions for the broker's user.
func BenchmarkVerify(b *testing.B) {
	dirs, _ := populate(b, 100_000)
	if os.Geteuid() == 0 {
		require.NoError(b, filepath.WalkDir(dirs[0], func(path string, _ os.DirEntry, _ error) error { return os.Lchown(path, 1234, 1234) }))
		require.NoError(b, os.Chown(dirs[1], 1234, 1234))
	}
	for b.Loop() {
		report, err := Watched(Tool{FS: Host{}}, dirs, func(tool Tool) (Report, error) { return tool.Verify(dirs), nil })
		require.NoError(b, err)
		require.True(b, report.OK)
	}
}

func BenchmarkMove(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("replicas=", n), func(b *testing.B) {
			dirs, names := populate(b, n)
			for b.Loop() {
				plan, err := Tool{FS: apart{}}.PlanMove(dirs[0], dirs[1], names, false)
				require.NoError(b, err)
				require.NoError(b, plan.Run(nil, func([]Move) {}))
				plan.Close()
				dirs[0], dirs[1] = dirs[1], dirs[0]
			}
		})
	}
}
