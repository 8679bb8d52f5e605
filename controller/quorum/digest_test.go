package quorum

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/controller"
)

// spoil applies a record to one member only.
func (q *testQuorum) spoil(i int, broker int32) {
	record := controller.New(controller.Config{ClusterID: "test"}, time.Now()).Register(time.Now(), registration(broker)).Record
	_, err := q.members[i].machine.machine.Apply(record)
	require.NoError(q, err)
}

func (q *testQuorum) stopped() (members []int) {
	for i, m := range q.members {
		select {
		case <-m.Done():
			members = append(members, i)
		default:
		}
	}
	return members
}

func TestOnlyTheMemberThatDiffersStops(t *testing.T) {
	for name, test := range map[string]struct {
		afterLeader int
		busy        bool
	}{"the leader": {0, false}, "a follower": {1, false}, "a follower that never rests": {1, true}} {
		t.Run(name, func(t *testing.T) {
			withQuorum(t, 3, func(t *testing.T, q *testQuorum) {
				c, odd := q.client(), (q.leader()+test.afterLeader)%3
				q.join(c, 1)
				time.Sleep(4 * compareInterval)
				require.Empty(t, q.stopped())
				q.spoil(odd, 99)
				q.join(c, 2)
				if test.busy {
					for id := range int32((digestInterval + 2*compareInterval) / (2 * time.Second)) {
						time.Sleep(2 * time.Second)
						q.join(c, 100+id)
					}
				} else {
					time.Sleep(4 * compareInterval)
				}
				require.Equal(t, []int{odd}, q.stopped())
				require.ErrorIs(t, q.members[odd].Close(), ErrDiverged)
				_, err := Open(q.dirs[odd], q.configs[odd])
				require.ErrorIs(t, err, ErrDiverged)
				q.join(c, 3)
				for _, b := range q.metadata(c).Brokers {
					assert.NotEqualValues(t, 99, b.ID)
				}
			})
		})
	}
}

func TestWithoutAMajorityThatAgreesNobodyStops(t *testing.T) {
	withQuorum(t, 3, func(t *testing.T, q *testQuorum) {
		q.join(q.client(), 1)
		q.spoil(0, 98)
		q.spoil(1, 99)
		q.join(q.client(), 2)
		time.Sleep(4 * compareInterval)
		assert.NotEqual(t, q.members[0].digester.latest(), q.members[1].digester.latest())
		assert.Empty(t, q.stopped())
	})
}
