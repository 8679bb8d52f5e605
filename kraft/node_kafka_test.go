//go:build kafka

package kraft_test

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/kraft"
	"github.com/logdirs/logdirs/metaprops"
	"github.com/logdirs/logdirs/replication"
)

// node is a machine with two disks that can die, and the process that runs on it.
type node struct {
	*logdirs.Node
	cfg    logdirs.Config
	client *kraft.Client
	disks  [2]*memdisk.Disk
	dirs   []dirid.ID
	dead   [2]atomic.Bool
}

func (s shared) startNode(t *testing.T, id int32, durability replication.Durability) *node {
	n := &node{disks: [2]*memdisk.Disk{memdisk.NewDisk(), memdisk.NewDisk()}, cfg: logdirs.Config{
		NodeID: id, ClusterID: s.ID, LogDirs: []string{"/a", "/b"}, Durability: durability,
		Logger: slog.New(slog.DiscardHandler), BrokerHeartbeatInterval: 500 * time.Millisecond,
	}}
	n.mount()
	formatted, err := metaprops.Format(n.cfg.FS, metaprops.FormatOptions{Paths: n.cfg.LogDirs, ClusterID: s.ID, NodeID: id})
	require.NoError(t, err)
	for _, dir := range formatted {
		n.dirs = append(n.dirs, dir.Props.DirectoryID)
	}
	s.open(t, n)
	return n
}

func (n *node) mount() {
	fsys := memdisk.New()
	for i, disk := range n.disks {
		disk.Hook = func(memdisk.Op, string) error {
			if n.dead[i].Load() {
				return syscall.EIO
			}
			return nil
		}
		fsys.Mount(n.cfg.LogDirs[i], disk)
	}
	n.cfg.FS = fsys
}

// open starts a process, and waits until the metadata shows it unfenced.
func (s shared) open(t *testing.T, n *node) {
	n.client = connect(t, kraft.Config{ClusterID: s.ID, Controllers: s.Addrs()})
	n.cfg.Controller = n.client
	process, err := logdirs.Open(t.Context(), n.cfg)
	require.NoError(t, err)
	t.Cleanup(func() { process.Close() })
	n.Node = process
	epoch := process.Status().Epoch
	s.all.broker(t, n.cfg.NodeID, func(b assignment.Broker) bool { return b.Epoch == epoch && !b.Fenced })
}

// crash cuts the power. The process is left with disks that nobody will read.
func (n *node) crash(t *testing.T) {
	require.NoError(t, n.client.Close())
	for i, disk := range n.disks {
		n.disks[i] = disk.Clone()
		n.disks[i].Crash(nil)
	}
	n.mount()
}

// nodeRestarts restarts the leader of a partition whose other eligible replica stays
// away, so that only the node's own eligibility can give the partition a leader.
func (s shared) nodeRestarts(t *testing.T) {
	for i, c := range []struct {
		name           string
		durability     replication.Durability
		crashes, leads bool
	}{
		{"synced and crashed", replication.Synced, true, true},
		{"unsynced and stopped", replication.Unsynced, false, true},
		{"unsynced and crashed", replication.Unsynced, true, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			id := int32(30 + 2*i)
			n, other := s.startNode(t, id, c.durability), s.join(t, id+1)
			key := createTopic(t, s.Cluster, fmt.Sprint("restart", i), twoInSync, []int32{id, id + 1})[0]
			s.all.partition(t, key, 1) // The node has recorded its directory.
			other.beat(t, heartbeat.Request{WantFence: true})
			require.Equal(t, []int32{id + 1}, s.all.partition(t, key, 2).Eligible)
			if c.crashes {
				n.crash(t)
			} else {
				require.NoError(t, n.Close())
			}
			s.open(t, n)

			// Kafka elects in the batch that unfences the node.
			p := s.all.partition(t, key, 0)
			require.Equal(t, c.leads, p.Leader == id, "%+v", p)
			require.Equal(t, []int32{id + 1}, p.Eligible)
		})
	}
}

// unreportableFailure has a node's disks die after Kafka has come to fail on any
// heartbeat that reports them.
func (s shared) unreportableFailure(t *testing.T) {
	n, other := s.startNode(t, 20, replication.Synced), s.join(t, 21)
	for i, key := range createTopic(t, s.Cluster, "deleted", nil, []int32{21}, []int32{21}) {
		// Kafka does not ask whose directory this is. The node itself would stay in the ISR.
		other.assign(t, assignment.Assignment{Key: key, Dir: n.dirs[i]})
		require.Empty(t, s.all.partition(t, key, 2).ISR)
	}
	require.NoError(t, s.DeleteTopic(t.Context(), "deleted"))
	other.beat(t, heartbeat.Request{WantFence: true})

	keys := createTopic(t, s.Cluster, "kept", nil, []int32{20}, []int32{20})
	on := map[dirid.ID]assignment.Key{}
	s.all.await(t, "a partition in each directory", func() bool {
		for _, key := range keys {
			dir, _ := s.all.partitions[key].Dir(20)
			on[dir] = key
		}
		return on[n.dirs[0]] != assignment.Key{} && on[n.dirs[1]] != assignment.Key{}
	})
	leader := func(dir int) int32 { return s.all.partitions[on[n.dirs[dir]]].Leader }

	n.dead[0].Store(true)
	s.all.await(t, "the dead disk to stop leading", func() bool { return leader(0) == assignment.NoLeader })
	s.all.change(func() {
		assert.EqualValues(t, 20, leader(1))
		assert.Equal(t, n.dirs[1:], s.all.brokers[20].Dirs)
	})
	n.dead[1].Store(true)
	s.all.await(t, "the node to be fenced", func() bool { return s.all.brokers[20].Fenced && leader(1) == assignment.NoLeader })
	require.NoError(t, n.Err())
}

func (s shared) nodeRecovers(t *testing.T) {
	node := s.startNode(t, 11, replication.Synced)
	old := s.join(t, 10)
	key := createTopic(t, s.Cluster, "recovery", nil, []int32{10})[0]
	require.NoError(t, s.Reassign(t.Context(), "recovery", 0, []int32{10, 11}))
	s.all.await(t, "the node's directory", func() bool {
		dir, _ := s.all.partitions[key].Dir(11)
		return !dir.Reserved()
	})
	old.beat(t, heartbeat.Request{WantFence: true})
	before := s.all.partition(t, key, 3)
	require.NoError(t, s.Elect(t.Context(), "recovery", 0, true))

	// The election is one change, and the end of the recovery is the next.
	p := s.all.partition(t, key, before.PartitionEpoch+2)
	require.Equal(t, []int32{11}, p.ISR)
	require.False(t, s.recovering(t, node.Status().Epoch, p))
}
