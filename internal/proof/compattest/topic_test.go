//go:build kafka && linux

package compattest

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/proof/linelog"
	"github.com/logdirs/logdirs/replication"
)

// topic has one partition, and plays the host on each of its nodes. Records are
// replicated only while the test waits in one of its methods. All along, a leader
// must hold every record that was acknowledged.
type topic struct {
	t       testing.TB
	cluster *cluster
	name    string
	nodes   []*node
	// lagging holds the followers that do not fetch.
	lagging map[*node]bool
	logs    map[*node]*linelog.Log

	acked      []string             // the log up to its last acknowledged record
	ackedUnder assignment.Partition // what its leader knew before it wrote that record
	sent       int
}

// create makes a topic without waiting for its replicas.
func (c *cluster) create(t testing.TB, minISR int, nodes ...*node) *topic {
	t.Helper()
	tp := &topic{t: t, cluster: c, name: fmt.Sprint("topic", c.serial.Add(1)), nodes: nodes, lagging: map[*node]bool{}, logs: map[*node]*linelog.Log{}}
	_, err := c.CreateTopic(patiently(t), tp.name, [][]int32{ids(nodes)}, map[string]string{"min.insync.replicas": fmt.Sprint(minISR)})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			for _, p := range c.history(tp.folder()) {
				t.Log(describe(p))
			}
		}
	})
	return tp
}

// newTopic makes a topic that the first node leads, with records on every node.
func (c *cluster) newTopic(t testing.TB, minISR int, nodes ...*node) *topic {
	t.Helper()
	tp := c.create(t, minISR, nodes...)
	tp.awaitISR(nodes...)
	tp.produce()
	tp.awaitLeader(nodes[0])
	return tp
}

func ids(nodes []*node) []int32 {
	ids := make([]int32, len(nodes))
	for i, n := range nodes {
		ids[i] = n.id
	}
	return ids
}

func (tp *topic) folder() string { return tp.name + "-0" }

// state returns what Kafka has recorded. The cluster's reader has a connection of
// its own, so it first has to catch up with whatever a node may have acted on.
func (tp *topic) state() assignment.Partition {
	tp.t.Helper()
	for _, n := range tp.nodes {
		if known, ok := n.Partition(tp.name, 0); ok {
			until(tp.t, "the reader has caught up", func() bool {
				read := tp.cluster.partition(tp.folder())
				return read.Key == known.Key && read.PartitionEpoch >= known.PartitionEpoch
			})
		}
	}
	return tp.cluster.partition(tp.folder())
}

func (tp *topic) on(d *drive) bool {
	dir, _ := tp.state().Dir(d.node.id)
	return dir == d.id
}

// replica returns a node's open replica, or nil.
func (tp *topic) replica(n *node) *logdirs.Replica {
	r, err := n.Replica(tp.name, 0)
	if err != nil || r.Err() != nil {
		return nil
	}
	return r
}

func (tp *topic) awaitReplica(n *node) (r *logdirs.Replica) {
	tp.t.Helper()
	tp.await("the replica is open", func() bool { r = tp.replica(n); return r != nil })
	return r
}

// log returns the log in a node's open replica, which it attaches if that is new, or nil.
func (tp *topic) log(n *node) *linelog.Log {
	r := tp.replica(n)
	if r == nil {
		return nil
	}
	if l := tp.logs[n]; l == nil || l.Replica != r {
		tp.logs[n] = linelog.New(r, n.fs)
		if r.Attach(tp.logs[n]) != nil {
			return nil
		}
	}
	return tp.logs[n]
}

func (tp *topic) awaitLog(n *node) (l *linelog.Log) {
	tp.t.Helper()
	tp.await("the log is attached", func() bool { l = tp.log(n); return l != nil })
	return l
}

// lead gives a node that believes it leads one turn, in which each follower fetches once. It
// reports whether the node took it.
func (tp *topic) lead(n *node) bool {
	tp.t.Helper()
	leader := tp.log(n)
	if leader == nil {
		return false
	}
	p := leader.Partition()
	records, err := leader.Records()
	if p.Leader != n.id || err != nil {
		return false
	}
	if p.LeaderEpoch >= tp.ackedUnder.LeaderEpoch && !slices.Equal(records[:min(len(records), len(tp.acked))], tp.acked) {
		tp.t.Fatalf("records are lost: the leader has %q, but %q was acknowledged (%s)", records, tp.acked, describe(p))
	}
	for _, other := range tp.nodes {
		if follower := tp.log(other); follower != nil && other != n && !tp.lagging[other] {
			_ = follower.FetchFrom(leader, linelog.All) // A refusal costs only this turn.
		}
	}
	return true
}

// await replicates until done.
func (tp *topic) await(what string, done func() bool) {
	tp.t.Helper()
	until(tp.t, what, func() bool {
		for _, n := range tp.nodes {
			tp.lead(n)
		}
		return done()
	})
}

// send appends the next record on a node, if that takes it.
func (tp *topic) send(n *node) (replication.Position, error) {
	l := tp.log(n)
	if l == nil {
		return replication.Position{}, errors.New("the node has no log")
	}
	tp.sent++
	return l.Produce(fmt.Sprint(tp.sent))
}

// acknowledges sends a record to a node, and replicates until that is committed or has failed.
func (tp *topic) acknowledges(n *node) bool {
	tp.t.Helper()
	if !tp.lead(n) {
		return false
	}
	leader := tp.logs[n]
	p := leader.Partition()
	end, err := tp.send(n)
	if err != nil {
		return false
	}
	records, err := leader.Records()
	if err != nil {
		return false
	}
	result := make(chan error, 1)
	go func() { result <- leader.WaitCommitted(tp.t.Context(), end) }()
	tp.await("the record is committed or fails", func() bool { return len(result) > 0 })
	if <-result != nil {
		return false
	}
	tp.acked, tp.ackedUnder = records, p
	return true
}

// produce has one more record acknowledged, which also shows that none is lost.
func (tp *topic) produce() {
	tp.t.Helper()
	until(tp.t, "a record is acknowledged", func() bool { return slices.ContainsFunc(tp.nodes, tp.acknowledges) })
}

// awaitLeader waits until Kafka has n lead, and n has its replica open for that.
func (tp *topic) awaitLeader(n *node) {
	tp.t.Helper()
	tp.await(fmt.Sprint(n.id, " leads"), func() bool {
		r := tp.replica(n)
		return tp.state().Leader == n.id && r != nil && r.Partition().Leader == n.id
	})
	tp.lead(n)
}

func (tp *topic) awaitISR(nodes ...*node) {
	tp.t.Helper()
	tp.await(fmt.Sprint("the ISR is ", ids(nodes)), func() bool {
		p := tp.state()
		return len(p.ISR) == len(nodes) && !slices.ContainsFunc(nodes, func(n *node) bool { return !p.InSync(n.id) })
	})
}

// awaitWhole waits until the replicas on these drives are recorded and in sync.
func (tp *topic) awaitWhole(drives ...*drive) {
	tp.t.Helper()
	for _, d := range drives {
		tp.await(fmt.Sprint(d.node.id, " is in sync on ", d.path), func() bool { return tp.on(d) && tp.state().InSync(d.node.id) })
	}
	tp.produce()
}

// requireLeaderless waits for the partition to lose its leader, and then has
// Kafka try to elect one for longer than a heartbeat interval.
func (tp *topic) requireLeaderless() {
	tp.t.Helper()
	tp.await("there is no leader", func() bool { return tp.state().Leader == assignment.NoLeader })
	epoch, end := tp.state().LeaderEpoch, time.Now().Add(3*time.Second)
	for ; time.Now().Before(end); time.Sleep(250 * time.Millisecond) {
		require.ErrorContains(tp.t, tp.cluster.Elect(tp.t.Context(), tp.name, 0, false), "PREFERRED_LEADER_NOT_AVAILABLE")
	}
	require.Equal(tp.t, epoch, tp.state().LeaderEpoch, "a leader was elected meanwhile")
}

// requireWaiting checks why a node does not serve its replica.
func (tp *topic) requireWaiting(n *node, why assignment.Reason) {
	tp.t.Helper()
	tp.await(fmt.Sprint(n.id, " says: ", why), func() bool {
		_, err := n.Replica(tp.name, 0)
		return errors.Is(err, why)
	})
}

// copyLog is a [logdirs.CopyFunc].
func (n *node) copyLog(_ context.Context, from, to *logdirs.Replica) error {
	return linelog.New(from, n.fs).CopyTo(to)
}

// moveByHand does what mv does, on a machine whose node is stopped.
func (tp *topic) moveByHand(from, to *drive) {
	fsys, source, target := from.node.fs, filepath.Join(from.path, tp.folder()), filepath.Join(to.path, tp.folder())
	entries, err := fsys.ReadDir(source)
	require.NoError(tp.t, err)
	require.NoError(tp.t, disk.MkdirAll(fsys, target))
	for _, entry := range entries {
		data, err := disk.ReadFile(fsys, filepath.Join(source, entry.Name()), 1<<20)
		require.NoError(tp.t, err)
		require.NoError(tp.t, disk.WriteFile(fsys, filepath.Join(target, entry.Name()), data))
	}
	tp.deleteByHand(from)
}

func (tp *topic) deleteByHand(d *drive) {
	require.NoError(tp.t, disk.RemoveAll(d.node.fs, filepath.Join(d.path, tp.folder())))
}
