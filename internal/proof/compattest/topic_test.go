//go:build kafka && linux

package compattest

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
)

// topic has one partition, and plays the host on each of its nodes. Records are
// replicated only while the test waits in one of its methods. A follower takes
// its leader's log as it is, so a wrong leader destroys records everywhere.
type topic struct {
	t       testing.TB
	cluster *cluster
	name    string
	nodes   []*node
	// lagging holds the followers that do not fetch.
	lagging map[*node]bool

	acked      string               // the log up to its last acknowledged record
	ackedUnder assignment.Partition // what its leader knew before it wrote that record
	sent       int
}

// create makes a topic without waiting for its replicas.
func (c *cluster) create(t testing.TB, minISR int, nodes ...*node) *topic {
	t.Helper()
	tp := &topic{t: t, cluster: c, name: fmt.Sprint("topic", c.serial.Add(1)), nodes: nodes, lagging: map[*node]bool{}}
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

func logPath(r *logdirs.Replica) string { return filepath.Join(r.Path(), "records") }

func (n *node) read(r *logdirs.Replica) (string, error) {
	var log []byte
	err := r.Read(func() (err error) {
		if log, err = disk.ReadFile(n.fs, logPath(r), 1<<20); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return string(log), err
}

func (n *node) write(r *logdirs.Replica, log string) error {
	return r.Write(func() error {
		f, err := n.fs.OpenFile(logPath(r), os.O_WRONLY|os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		defer f.Close()
		if _, err := f.WriteAt([]byte(log), 0); err != nil {
			return err
		}
		if err := f.Truncate(int64(len(log))); err != nil {
			return err
		}
		if err := f.Sync(); err != nil {
			return err
		}
		return n.fs.SyncDir(r.Path())
	})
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

// lead gives a node that believes it leads one turn: it appends the record, if
// any, copies its log to the followers, and proposes one for the ISR. It reports
// whether the record is acknowledged.
func (tp *topic) lead(n *node, record string) bool {
	tp.t.Helper()
	r := tp.replica(n)
	if r == nil {
		return false
	}
	p := r.Partition()
	if p.Leader != n.id {
		return false
	}
	log, err := n.read(r)
	if err != nil {
		return false
	}
	if p.LeaderEpoch >= tp.ackedUnder.LeaderEpoch && !strings.HasPrefix(log, tp.acked) {
		tp.t.Fatalf("records are lost: the leader has %q, but %q was acknowledged (%s)", log, tp.acked, describe(p))
	}
	if log += record; record != "" && n.write(r, log) != nil {
		return false
	}
	level := []int32{n.id}
	for _, follower := range tp.nodes {
		if follower != n && tp.fetch(follower, p, log) {
			level = append(level, follower.id)
		}
	}
	if i := slices.IndexFunc(level, func(id int32) bool { return !p.InSync(id) }); i >= 0 {
		// Nothing is acknowledged while the outcome may be open.
		_ = tp.propose(n, p, level[i])
		return false
	}
	if record == "" || len(level) < len(p.ISR) || len(p.Eligible) > 0 {
		return false
	}
	tp.acked, tp.ackedUnder = log, p
	return true
}

func (tp *topic) propose(leader *node, p assignment.Partition, follower int32) error {
	ctx, cancel := context.WithTimeout(tp.t.Context(), patience)
	defer cancel()
	return leader.ProposeISR(ctx, p, append(slices.Clone(p.ISR), follower))
}

// fetch reports whether a follower has made the leader's log durable, under the
// leader epoch and the directory that the leader knows.
func (tp *topic) fetch(n *node, leaders assignment.Partition, log string) bool {
	r := tp.replica(n)
	if r == nil || tp.lagging[n] {
		return false
	}
	own := r.Partition()
	dir, _ := own.Dir(n.id)
	want, _ := leaders.Dir(n.id)
	return own.LeaderEpoch == leaders.LeaderEpoch && dir == want && n.write(r, log) == nil
}

// await replicates until done. All along, a leader must hold every record that
// was acknowledged.
func (tp *topic) await(what string, done func() bool) {
	tp.t.Helper()
	until(tp.t, what, func() bool {
		for _, n := range tp.nodes {
			tp.lead(n, "")
		}
		return done()
	})
}

// produce has one more record acknowledged, which also shows that none is lost.
func (tp *topic) produce() {
	tp.t.Helper()
	until(tp.t, "a record is acknowledged", func() bool {
		tp.sent++
		return slices.ContainsFunc(tp.nodes, func(n *node) bool { return tp.lead(n, fmt.Sprint(tp.sent, " ")) })
	})
}

// awaitLeader waits until Kafka has n lead, and n has its replica open for that.
func (tp *topic) awaitLeader(n *node) {
	tp.t.Helper()
	tp.await(fmt.Sprint(n.id, " leads"), func() bool {
		r := tp.replica(n)
		return tp.state().Leader == n.id && r != nil && r.Partition().Leader == n.id
	})
	tp.lead(n, "")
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
	log, err := n.read(from)
	if err != nil {
		return err
	}
	return n.write(to, log)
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
