package quorum

import (
	"io/fs"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/controller/recovery"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
)

func TestASurvivorFoundsANewQuorum(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := newQuorum(t, 3)
		c := old.client()
		old.join(c, 1)
		old.join(c, 2)
		survivor := old.leader()
		for _, name := range []string{"in-the-snapshot", "in-the-log"} {
			require.NoError(t, old.members[survivor].raft.Snapshot().Error())
			_, err := c.CreateTopicOn(t.Context(), name, [][]int32{{2}})
			require.NoError(t, err)
		}
		before := old.metadata(c)
		for i := range 3 {
			old.stop(i)
		}
		_, err := ReadStore(old.dirs[survivor], "another")
		require.ErrorIs(t, err, errcode.InconsistentClusterID)
		state, err := ReadStore(old.dirs[survivor], "test")
		require.NoError(t, err)
		require.Equal(t, before, state)

		fsys := memdisk.NewDisk().Root()
		require.NoError(t, disk.WriteFile(fsys, "/meta.properties", []byte("version=1\nnode.id=1\ncluster.id=test\ndirectory.id="+dirOf(1, 0).String()+"\n")))
		survey, err := recovery.Read(fsys, nil, "/")
		require.NoError(t, err)
		opts := recovery.Options{Term: dirid.ID{9}}
		opts.Stores = append(opts.Stores, state)
		plan, err := recovery.NewPlan([]recovery.Survey{survey}, opts)
		require.NoError(t, err)

		q := prepareQuorum(t, 3)
		require.ErrorIs(t, Create(old.dirs[survivor], q.configs[0].Self, plan.Snapshot), fs.ErrExist)
		require.NoError(t, Create(q.dirs[0], q.configs[0].Self, plan.Snapshot))
		c = q.client()
		for i := range 3 {
			q.start(i)
			q.leader()
			if i > 0 {
				require.NoError(t, c.AddMember(t.Context(), q.configs[i].Self))
			}
		}
		q.stop(0)
		q.join(c, 1)
		after := q.metadata(c)
		assert.ElementsMatch(t, before.Topics, after.Topics)
		assert.True(t, after.History.Contains(before.History.Mark(before.Offset), after.Offset))
		q.start(0)
	})
}
