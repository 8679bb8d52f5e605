package quorum

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/controller"
)

// registerMany has a member try to register n brokers at once.
func registerMany(m *Member, first, n int32) {
	var calls sync.WaitGroup
	for id := first; id < first+n; id++ {
		calls.Go(func() { _, _ = m.mount.call(context.Background(), controller.Request{Register: new(registration(id))}) })
	}
	calls.Wait()
}

func (q *testQuorum) state(i int) []byte { return q.members[i].machine.machine.Snapshot().Encode() }

func (q *testQuorum) makeLeader(i int) {
	if leader, self := q.leader(), q.configs[i].Self; leader != i {
		require.NoError(q, q.members[leader].raft.LeadershipTransferToServer(raft.ServerID(self.Addr), raft.ServerAddress(self.RaftAddr)).Error())
	}
	q.await("the chosen leader", q.members[i].Active)
}

func TestADeposedLeaderWithALongUncommittedLogCatchesUp(t *testing.T) {
	// Its log ends before, at and after the new leader's snapshot.
	for _, beyond := range []int64{-1, 0, 100} {
		withQuorum(t, 3, func(t *testing.T, q *testQuorum) {
			old := q.leader()
			deposed := q.members[old]
			registerMany(deposed, 0, 10)
			q.network.setCut(deposed.cfg.Self.RaftAddr, true)
			registerMany(deposed, 1000, 500)
			q.await("it steps down", func() bool { return !deposed.Active() })
			next := q.leader()
			leader := q.members[next]
			registerMany(leader, 2000, 1)
			covered := uint64(int64(deposed.raft.LastIndex()) - beyond)
			registerMany(leader, 3000, int32(covered-leader.raft.LastIndex()))
			require.NoError(t, leader.raft.Snapshot().Error())
			require.Equal(t, covered, leader.raft.LastIndex())
			registerMany(leader, 4000, 10)

			q.network.setCut(deposed.cfg.Self.RaftAddr, false)
			q.await("it catches up", func() bool { return deposed.machine.machine.Offset() == leader.machine.machine.Offset() })
			assert.Equal(t, q.state(next), q.state(old))
			first, err := deposed.stable.(*logFile).FirstIndex()
			require.NoError(t, err)
			assert.Greater(t, first, covered, "it keeps no entry that was never committed")
			q.stop(old)
			q.start(old)
		})
	}
}

// The leader is slow to see its lease end, and a call is held between its check of the
// term and raft. Without the cure, more than half of such trials diverge.
func TestALeaderThatIsDeposedDuringACallDoesNotDiverge(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			q := prepareQuorum(t, 3)
			q.configs[0].ElectionTimeout = 8 * time.Second
			q.found()
			q.makeLeader(0)
			time.Sleep(time.Second)
			synctest.Wait()
			deposed := q.members[0]
			term := deposed.raft.CurrentTerm()
			deposed.mount.wrap = func(record []byte) []byte {
				for deposed.raft.CurrentTerm() == term {
					time.Sleep(time.Millisecond)
				}
				return record
			}
			q.network.setCut(deposed.cfg.Self.RaftAddr, true)
			go registerMany(deposed, 42, 1)
			q.await("another leader", func() bool { return q.members[1].Active() || q.members[2].Active() })
			time.Sleep(300 * time.Millisecond)
			q.network.setCut(deposed.cfg.Self.RaftAddr, false)
			time.Sleep(3 * time.Second)
			registerMany(q.members[q.leader()], 7, 1)
			time.Sleep(2 * time.Second)
			require.Equal(t, q.state(1), q.state(0))
		})
	}
}
