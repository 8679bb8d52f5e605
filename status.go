package logdirs

import (
	"cmp"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/core"
)

// Status is a node at one moment. A stopped node lists no directories or
// replicas. It can be written as JSON and read back, and errors.Is still works on its errors.
type Status struct {
	NodeID    int32
	ClusterID string
	Phase     heartbeat.Phase
	// Epoch and MetadataOffset are -1 until there is one.
	Epoch          int64
	MetadataOffset int64
	// Dirs is in the order of Config.LogDirs, followed by any that were added.
	Dirs []DirStatus
	// Replicas is ordered by name.
	Replicas []ReplicaStatus
	Counts   ReplicaCounts
	// QueuedAssignments counts the reports that the metadata does not show yet.
	// QueuedSince is when the oldest was made.
	QueuedAssignments int
	QueuedSince       time.Time `json:",omitzero"`
	// ControllerErr is set while requests or the metadata stream are failing.
	ControllerErr error
	// ControllerAnswered is when a request to the controller last succeeded.
	ControllerAnswered time.Time `json:",omitzero"`
	// Err is what [Node.Err] returns.
	Err error
}

// DirStatus describes a log directory.
type DirStatus struct {
	Path string
	// ID is [dirid.Unknown] if it could not be read.
	ID dirid.ID
	// State is Stalled also for a directory that is slow to load.
	State failure.State
	// Err is the first cause of a state other than Online.
	Err      error
	Cordoned bool
	// Retired is set in the last event about a directory. Its State is then Failed,
	// however healthy it was.
	Retired bool
	// Replicas counts its copies, Strays those that were set aside, and Deleting
	// those that are still to be removed. For an offline directory, these and Usage
	// are as last seen.
	Replicas int
	Strays   int
	Deleting int
	Usage    disk.Usage
	// Held counts the folders of ended replicas that the host has not let go of.
	Held int
	// Slow means that the disk is far slower than it usually is, and has handed over what other
	// brokers can take. HandOvers counts such spells, and Latency is a probe's usual time.
	Slow      bool
	HandOvers int64
	Latency   time.Duration
	// Errors counts the host's operations that have failed there since the node was opened.
	Errors int64
	// PendingBytes is what [Replica.Acquire] has granted and not got back.
	PendingBytes int64
	// Deadline is the watchdog's, while the failure is still being reported.
	Deadline time.Time `json:",omitzero"`
}

// ReplicaStatus describes one of the node's replicas.
type ReplicaStatus struct {
	Partition assignment.Partition
	// Dir is the path of the directory that holds it, or empty if none is known to.
	Dir string
	// Err says why it is not open. It usually wraps [failure.ErrOffline] or an
	// [assignment.Reason].
	Err error
	// MovingTo is the target of a move that began at MoveStart, or empty.
	MovingTo  string
	MoveStart time.Time `json:",omitzero"`
}

// ReplicaCounts counts a node's replicas, as Kafka's ReplicaManager does.
type ReplicaCounts struct {
	// Total counts them all, Offline those that are not open, and Moving those on their way to
	// another directory.
	Total, Offline, Moving int
	// Leaders counts the partitions that the node leads. The rest count those among them whose
	// ISR lacks a replica, has exactly min.insync.replicas members, and has fewer.
	Leaders, UnderReplicated, AtMinISR, UnderMinISR int
	// Leaderless counts the replicas whose partition has no leader.
	Leaderless int
}

// Status returns a snapshot. It touches no disk.
func (n *Node) Status() Status {
	replicas := []ReplicaStatus{}
	s := n.summary(func() {
		replicas = slices.Grow(replicas, len(n.core.Replicas()))
		for _, r := range n.core.Replicas() {
			replicas = append(replicas, n.replicaStatus(r))
		}
	})
	slices.SortFunc(replicas, func(a, b ReplicaStatus) int {
		return cmp.Or(cmp.Compare(a.Partition.Topic, b.Partition.Topic), cmp.Compare(a.Partition.Index, b.Partition.Index))
	})
	s.Replicas = replicas
	return s
}

// Summary is [Node.Status] without the list of replicas, and is cheap enough to poll.
func (n *Node) Summary() Status { return n.summary(func() {}) }

// summary also runs more on the core's goroutine, at the same moment.
func (n *Node) summary(more func()) Status {
	s := Status{NodeID: n.cfg.NodeID, Phase: heartbeat.Stopped, Epoch: -1, MetadataOffset: -1}
	_ = n.do(func() error { // It fails only if the node has stopped, as Err says.
		c := n.core
		s.ClusterID, s.Phase, s.Epoch, s.MetadataOffset = c.ClusterID(), c.Phase(), c.Epoch(), c.View().Offset()
		s.QueuedAssignments, s.QueuedSince = c.Queue()
		s.ControllerErr, s.ControllerAnswered = cmp.Or(c.MetadataErr(), c.ControllerErr()), c.ControllerAnswered()
		for _, d := range c.Dirs() {
			s.Dirs = append(s.Dirs, n.dirStatus(d))
		}
		for _, r := range c.Replicas() {
			s.Counts.add(r, n.cfg.NodeID)
		}
		more()
		return nil
	})
	if err := n.stream.err.Load(); err != nil && s.ControllerErr == nil && n.Err() == nil {
		s.ControllerErr = *err
	}
	s.Err = n.Err()
	return s
}

func (c *ReplicaCounts) add(r *core.Replica, self int32) {
	count := func(counter *int, applies bool) {
		if applies {
			*counter++
		}
	}
	p := r.Partition()
	leads, minISR := p.Leader == self, max(int(p.MinISR), 1)
	c.Total++
	count(&c.Offline, !r.IsOpen())
	count(&c.Moving, r.Move() != nil)
	count(&c.Leaderless, p.Leader == assignment.NoLeader)
	count(&c.Leaders, leads)
	count(&c.UnderReplicated, leads && len(p.ISR) < len(p.Replicas)-len(p.Adding))
	count(&c.AtMinISR, leads && len(p.ISR) == minISR)
	count(&c.UnderMinISR, leads && len(p.ISR) < minISR)
}

func (n *Node) dirStatus(d *core.Dir) DirStatus {
	s := DirStatus{
		Path: d.Path(), ID: d.ID(), Cordoned: d.Cordoned(), Retired: d.Retired(), Usage: d.Usage(),
		PendingBytes: n.budget(d.ID()).Pending(), Deadline: n.core.Deadline(d),
	}
	s.State, s.Err = d.State()
	s.Slow, s.HandOvers, s.Latency = d.Pace()
	s.Held, s.Errors = n.core.Held(d), d.Errors()
	s.Replicas, s.Strays, s.Deleting = d.Folders()
	return s
}

func (n *Node) replicaStatus(r *core.Replica) ReplicaStatus {
	s := ReplicaStatus{Partition: r.Partition()}
	if d := n.core.Holder(r); d != nil {
		s.Dir = d.Path()
	}
	if !r.IsOpen() {
		s.Err = n.core.Unavailable(s.Partition.Key)
	}
	if m := r.Move(); m != nil {
		s.MovingTo, s.MoveStart = m.Target, m.Began
	}
	return s
}
