//go:build kafka && linux

package compattest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// These scenarios are about min.insync.replicas and eligible leader replicas.

// Kafka takes the minimum from the replicas before the change, so the ISR of a finished move is
// below it. It then lists the removed broker as eligible until the partition next changes.
func removedReplicaStaysEligible(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 2, a)
	tp.nodes = append(tp.nodes, b)
	require.NoError(t, c.Reassign(patiently(t), tp.name, 0, []int32{b.id}))
	tp.awaitLeader(b)
	tp.produce()
	require.Equal(t, []int32{b.id}, tp.ackedUnder.Replicas)
	require.Equal(t, []int32{a.id}, tp.ackedUnder.Eligible)
}

func belowTheMinimum(t *testing.T, c *cluster) {
	a, b := c.startNode(t).place(0), c.startNode(t).place(0)
	tp := c.newTopic(t, 2, a, b)
	b.stop()
	tp.await("the leader is alone in the ISR", func() bool { return len(tp.awaitLog(a).Partition().ISR) == 1 })
	_, err := tp.send(a)
	require.ErrorIs(t, err, errcode.NotEnoughReplicas)

	b.start()
	tp.awaitWhole(a.d[0], b.d[0])
}

// The last leader loses its records, and returns first. Kafka would elect it if it passed for clean.
func cleanStopsAndAPowerCut(t *testing.T, c *cluster) {
	var nodes []*node
	for range 3 {
		n := c.newNode(t)
		n.cfg.Durability = replication.Unsynced
		nodes = append(nodes, n.start().place(0))
	}
	last, second, first := nodes[0], nodes[1], nodes[2]
	tp := c.newTopic(t, 2, nodes...)
	first.stop()
	tp.produce()
	second.stop()
	tp.awaitISR(last)
	second.crash() // A clean stop has synced its records, so this takes none.
	last.crash()

	last.start()
	records, err := tp.awaitLog(last).Records()
	require.NoError(t, err)
	require.Less(t, len(records), len(tp.acked), "the power cut was to take records")
	first.start()
	tp.requireLeaderless()
	require.Equal(t, []int32{second.id}, tp.state().Eligible)

	second.start()
	tp.awaitLeader(second)
	tp.awaitWhole(last.d[0], second.d[0], first.d[0])
}
