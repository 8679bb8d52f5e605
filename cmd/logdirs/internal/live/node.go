package live

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"sync"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/errcode"
)

// Node is a running node. A move there lasts only as long as the call that asked for it.
type Node struct {
	client *admin.Client

	mu    sync.Mutex
	calls map[*flight]*moveCall
}

// moveCall is what the node has said of a move so far.
type moveCall struct {
	copied   int64
	returned bool
	err      error
	// gone says that the move failed because the replica has left the node.
	gone bool
}

// NewNode returns the node behind a client.
func NewNode(client *admin.Client) *Node {
	return &Node{client: client, calls: map[*flight]*moveCall{}}
}

// NodePath returns a directory as a node spells it, given those that it lists. The node has a working
// directory of its own, so any other path is made absolute if it can be. No disk is asked, since it may hang.
func NodePath(listed []string, name string) string {
	name = filepath.Clean(name)
	if absolute, err := filepath.Abs(name); err == nil && !slices.Contains(listed, name) {
		return absolute
	}
	return name
}

// Describe lists the directories with their replicas.
func (n *Node) Describe(ctx context.Context) (Description, error) {
	status, err := n.summary(ctx)
	if err != nil {
		return Description{}, err
	}
	dirs, err := n.client.LogDirs(ctx)
	described := Description{ClusterID: status.ClusterID, BrokerID: status.NodeID, local: true}
	for _, d := range dirs {
		dir := nodeDir(d.Status)
		for _, r := range d.Replicas {
			tp := layout.TopicPartition{Topic: r.Topic, Index: r.Index}
			dir.Replicas = append(dir.Replicas, Replica{Partition: tp, Bytes: max(r.Size, UnknownSize), MovingTo: r.MovingTo})
		}
		described.Dirs = append(described.Dirs, dir)
	}
	return described, err
}

func (n *Node) summary(ctx context.Context) (logdirs.Status, error) {
	status, err := n.client.Summary(ctx)
	if err != nil {
		return status, err
	}
	return status, errors.WithMessage(status.Err, "the node has stopped")
}

func nodeDir(d logdirs.DirStatus) Dir {
	return Dir{
		Path: d.Path, ID: d.ID, State: d.State.String(), Err: d.Err, Offline: d.State.Offline(), Cordoned: d.Cordoned,
		Usage: d.Usage, Strays: d.Strays, Deleting: d.Deleting,
	}
}

func (n *Node) cordon(ctx context.Context, paths []string) (bool, error) {
	for _, path := range paths {
		if err := n.client.Cordon(ctx, path); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (n *Node) begin(ctx context.Context, flights []*flight) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, f := range flights {
		call, m := new(moveCall), f.Move
		n.calls[f] = call
		go func() {
			err := n.client.Move(ctx, m.Partition.Topic, m.Partition.Index, m.To, func(p admin.Progress) {
				n.mu.Lock()
				defer n.mu.Unlock()
				call.copied = p.Copied
			})
			gone := err != nil && n.hasLeft(ctx, m.Partition, err)
			n.mu.Lock()
			defer n.mu.Unlock()
			call.returned, call.err, call.gone = true, err, gone
		}()
	}
	return nil
}

// hasLeft reports whether a replica whose move failed was deleted or reassigned meanwhile. If
// that happened during the copy, the error is whichever the host's CopyFunc ran into.
func (n *Node) hasLeft(ctx context.Context, tp layout.TopicPartition, cause error) bool {
	if errors.Is(cause, errcode.UnknownTopicOrPartition) {
		return true
	}
	status, err := n.client.Status(ctx)
	return err == nil && status.Err == nil && !slices.ContainsFunc(status.Replicas, func(r logdirs.ReplicaStatus) bool {
		return r.Partition.Topic == tp.Topic && r.Partition.Index == tp.Index
	})
}

func (n *Node) look(ctx context.Context, flights []*flight) ([]Dir, error) {
	if err := n.update(flights); err != nil {
		return nil, err
	}
	status, err := n.summary(ctx)
	var dirs []Dir
	for _, d := range status.Dirs {
		dirs = append(dirs, nodeDir(d))
	}
	return dirs, err
}

func (n *Node) update(flights []*flight) (failed error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, f := range flights {
		switch call := n.calls[f]; {
		case call == nil:
			failed = cmp.Or(failed, errors.Errorf("another caller is moving %s to %s: wait for it, or stop it", f.Partition, f.To))
		case !call.returned:
			f.copied = call.copied
			continue
		case call.err == nil:
			f.stage = arrived
		case call.gone:
			f.stage = gone
		default:
			failed = cmp.Or(failed, call.err)
		}
		delete(n.calls, f)
	}
	return failed
}
