package quorum

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/store"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
)

func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(name)
			files[name] = string(data)
		}
		return err
	}))
	return files
}

func TestAnUnusableDirectoryIsLeftUntouched(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		c := q.client()
		q.join(c, 1)
		require.NoError(t, q.members[0].raft.Snapshot().Error())
		q.join(c, 2)
		_, err := Open(q.dirs[0], q.configs[0])
		require.ErrorIs(t, err, disk.ErrLocked)
		q.stop(0)
		_, err = local.Open(q.dirs[0], local.Config{ClusterID: "test"})
		require.ErrorContains(t, err, "another kind of controller")

		edit := func(dir string, change func(*raftboltdb.BoltStore) error) error {
			bolt, err := raftboltdb.NewBoltStore(filepath.Join(dir, store.QuorumFile))
			require.NoError(t, err)
			defer bolt.Close()
			return change(bolt)
		}
		identify := func(id string) func(string) error {
			return func(dir string) error {
				return edit(dir, func(bolt *raftboltdb.BoltStore) error { return bolt.Set([]byte(identityKey), []byte(id)) })
			}
		}
		for name, test := range map[string]struct {
			change func(dir string) error
			want   error
		}{
			"another cluster": {identify(`{"Format":1,"ClusterID":"other"}`), errcode.InconsistentClusterID},
			"newer":           {identify(`{"Format":2}`), controller.ErrNewer},
			"no log":          {func(dir string) error { return os.Remove(filepath.Join(dir, store.QuorumFile)) }, controller.ErrDamaged},
			"log cut short": {func(dir string) error {
				return os.Truncate(filepath.Join(dir, store.QuorumFile), int64(2*os.Getpagesize()))
			}, controller.ErrDamaged},
			"gap in the log": {func(dir string) error {
				return edit(dir, func(bolt *raftboltdb.BoltStore) error {
					last, _ := bolt.LastIndex()
					return bolt.DeleteRange(last-1, last-1)
				})
			}, controller.ErrDamaged},
			"snapshot cut short": {func(dir string) error {
				found, _ := filepath.Glob(filepath.Join(dir, "snapshots", "*", "state.bin"))
				return os.Truncate(found[0], 10)
			}, controller.ErrDamaged},
		} {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS(q.dirs[0])))
			require.NoError(t, test.change(dir))
			before := contents(t, dir)
			_, err := Open(dir, q.configs[0])
			assert.ErrorIs(t, err, test.want, name)
			assert.True(t, assert.ObjectsAreEqual(before, contents(t, dir)), "%s: the files changed", name)
		}

		q.start(0)
		assert.Len(t, q.metadata(c).Brokers, 2)
	})
}
