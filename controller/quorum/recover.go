package quorum

import (
	stderrors "errors"
	"io"
	"math"
	"net"
	"path/filepath"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/engine"
	"github.com/logdirs/logdirs/controller/internal/store"
)

// Create writes the directory of the first member of a new quorum that has the given state, such
// as that of a plan from package recovery. [Open] it with the same Self and no Bootstrap, and add
// the others on empty directories with [Client.AddMember].
//
// It never overwrites a store: the error then wraps fs.ErrExist.
func Create(path string, self Peer, state *controller.Snapshot) error {
	for _, addr := range []string{self.Addr, self.RaftAddr} {
		if host, port, err := net.SplitHostPort(addr); err != nil || host == "" || port == "" {
			return errors.Errorf("a member's address is a host and a port, not %q", addr)
		}
	}
	if self.Addr == self.RaftAddr {
		return errors.Errorf("a member needs two different addresses, and both are %q", self.Addr)
	}
	err := store.Create(path, func() error {
		// The log comes last. Without it, Open refuses the directory.
		if err := createSnapshot(path, self, state); err != nil {
			return err
		}
		return store.Replace(filepath.Join(path, store.QuorumFile), func(temp string) error {
			return createLog(temp, &Config{ClusterID: state.ClusterID(), Self: self}, nil)
		})
	})
	return errors.WithMessagef(err, "create a quorum member in %q", path)
}

// createSnapshot stores the state as a snapshot with no log before it, which raft therefore sends
// to each member that is added. The index is the state's offset, far past the end of any old log.
func createSnapshot(dir string, self Peer, state *controller.Snapshot) error {
	snapshots, err := raft.NewFileSnapshotStore(dir, 1, io.Discard)
	if err != nil {
		return errors.WithStack(err)
	}
	members := raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(self.Addr), Address: raft.ServerAddress(self.RaftAddr)}}}
	index := uint64(max(state.Offset(), 1))
	_, addresses := raft.NewInmemTransport("") // It only encodes them.
	sink, err := snapshots.Create(raft.SnapshotVersionMax, index, 1, members, index, addresses)
	if err != nil {
		return errors.WithStack(err)
	}
	if err := (snapshot{state}).Persist(sink); err != nil {
		return stderrors.Join(err, sink.Cancel())
	}
	return errors.WithStack(sink.Close())
}

// ReadStore returns all the metadata in the directory of a stopped member, and leaves its files as
// they are. The member cannot know whether its last entries were committed, and they are included.
// The error wraps fs.ErrNotExist if the directory has no member.
func ReadStore(path, clusterID string) (assignment.Update, error) {
	file, machine := filepath.Join(path, store.QuorumFile), engine.NewMachine(controller.Config{ClusterID: clusterID})
	if err := store.ReadExisting(file, func() error { return replay(file, clusterID, machine) }); err != nil {
		return assignment.Update{}, errors.WithMessagef(err, "read the stopped quorum member in %q", path)
	}
	return machine.Snapshot().Full(), nil
}

func replay(file, clusterID string, machine *engine.Machine) error {
	log, err := raftboltdb.New(raftboltdb.Options{Path: file, BoltOptions: readOnly()})
	if err != nil {
		return store.Damaged(file, err)
	}
	defer log.Close()
	if _, err := checkIdentity(file, log, clusterID); err != nil {
		return err
	}
	covered, err := restoreLatest(filepath.Dir(file), machine)
	if err != nil {
		return err
	}
	last, err := log.LastIndex()
	if err != nil {
		return store.Damaged(file, err)
	}
	for index := covered + 1; index <= last; index++ {
		var entry raft.Log
		if err := log.GetLog(index, &entry); err != nil {
			return store.Damaged(file, errors.Wrapf(err, "entry %d", index))
		}
		if entry.Type != raft.LogCommand {
			continue
		}
		if _, err := machine.Apply(entry.Data); err != nil {
			return errors.WithMessagef(err, "entry %d", index)
		}
	}
	return nil
}

// restoreLatest loads a directory's snapshot, if it has one, and returns the last index that it covers.
func restoreLatest(dir string, machine *engine.Machine) (uint64, error) {
	snapshots, err := raft.NewFileSnapshotStore(dir, math.MaxInt, io.Discard)
	if err != nil {
		return 0, errors.WithStack(err)
	}
	saved, err := snapshots.List()
	if err != nil || len(saved) == 0 {
		return 0, errors.WithStack(err)
	}
	_, content, err := snapshots.Open(saved[0].ID)
	if err != nil {
		return 0, errors.WithMessagef(controller.ErrDamaged, "snapshot %s: %v", saved[0].ID, err)
	}
	defer content.Close()
	data, err := io.ReadAll(content)
	if err != nil {
		return 0, errors.WithStack(err)
	}
	return saved[0].Index, machine.Restore(data)
}
