package quorum

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	stderrors "errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/pkg/errors"
	"go.etcd.io/bbolt"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/store"
	"github.com/logdirs/logdirs/errcode"
)

// identity is kept beside raft's term and vote.
type identity struct {
	Format    int
	ClusterID string
	Addr      string
}

const (
	identityKey = "logdirs"
	admittedKey = "logdirs-admitted"
	divergedKey = "logdirs-diverged"
	storeFormat = 1
)

func readOnly() *bbolt.Options { return &bbolt.Options{ReadOnly: true, Timeout: time.Second} }

// openFiles checks a directory without changing it, and restores its snapshot
// into the machine. It then writes the log anew, which gives back free space and
// trusts no page that was not checked. On a full disk it uses the log as it is.
func openFiles(dir string, cfg *Config, machine *StateMachine) (*logFile, raft.SnapshotStore, error) {
	file := filepath.Join(dir, store.QuorumFile)
	snapshots, err := raft.NewFileSnapshotStore(dir, 1, raftLog{cfg.Logger})
	if err != nil {
		return nil, nil, errors.WithStack(err)
	}
	saved, err := snapshots.List()
	if err != nil {
		return nil, nil, errors.WithStack(err)
	}
	exists, err := store.Read(file, func() error {
		if err := checkLog(file, cfg, saved); err != nil {
			return err
		}
		for _, meta := range saved {
			_, content, err := snapshots.Open(meta.ID)
			if err != nil {
				return errors.WithMessagef(controller.ErrDamaged, "snapshot %s: %v", meta.ID, err)
			}
			if err := stderrors.Join(machine.Restore(content), content.Close()); err != nil {
				return err
			}
		}
		_, err = store.Rewrite(file, cfg.Logger, func(temp string) error { return copyLog(file, temp) })
		return err
	})
	if err == nil && !exists {
		if len(saved) > 0 {
			return nil, nil, store.Damaged(file, errors.New("it is missing, and a snapshot is there"))
		}
		err = store.Replace(file, func(temp string) error { return createLog(temp, cfg, snapshots) })
	}
	if err != nil {
		return nil, nil, err
	}
	// A crash can leave half a snapshot, which raft ignores and never removes.
	entries, _ := os.ReadDir(filepath.Join(dir, "snapshots"))
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".tmp") {
			_ = os.RemoveAll(filepath.Join(dir, "snapshots", entry.Name()))
		}
	}
	bolt, err := store.Guard(file, func() (*raftboltdb.BoltStore, error) {
		return raftboltdb.New(raftboltdb.Options{Path: file, BoltOptions: &bbolt.Options{Timeout: time.Second}})
	})
	if err != nil {
		return nil, nil, err
	}
	return &logFile{file, bolt, machine}, snapshots, nil
}

func createLog(file string, cfg *Config, snapshots raft.SnapshotStore) (err error) {
	bolt, err := raftboltdb.NewBoltStore(file)
	if err != nil {
		return err
	}
	defer func() { err = stderrors.Join(err, bolt.Close()) }()
	id, err := json.Marshal(identity{storeFormat, cfg.ClusterID, cfg.Self.Addr})
	if err != nil {
		return err
	}
	if err := bolt.Set([]byte(identityKey), id); err != nil || len(cfg.Bootstrap) == 0 {
		return err
	}
	var founders raft.Configuration
	for _, peer := range cfg.Bootstrap {
		founders.Servers = append(founders.Servers, raft.Server{ID: raft.ServerID(peer.Addr), Address: raft.ServerAddress(peer.RaftAddr)})
	}
	// Founders write the same first entry, in whatever order they list each other.
	slices.SortFunc(founders.Servers, func(a, b raft.Server) int { return cmp.Compare(a.ID, b.ID) })
	return raft.BootstrapCluster(cfg.raftConfig(), bolt, bolt, snapshots, nil, founders)
}

func copyLog(file, target string) error {
	from, err := bbolt.Open(file, 0, readOnly())
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := bbolt.Open(target, 0o600, nil)
	if err != nil {
		return err
	}
	defer to.Close() // Each of its transactions was synced.
	return bbolt.Compact(to, from, 64<<20)
}

// checkIdentity returns whose log it is, unless it is of no use to this cluster.
func checkIdentity(file string, bolt *raftboltdb.BoltStore, clusterID string) (identity, error) {
	var id identity
	stored, _ := bolt.Get([]byte(identityKey))
	switch err := json.Unmarshal(stored, &id); {
	case err != nil:
		return id, store.Damaged(file, errors.New("it names no cluster"))
	case id.Format > storeFormat:
		return id, errors.WithMessagef(controller.ErrNewer, "format %d, and this version reads %d", id.Format, storeFormat)
	case id.ClusterID != clusterID:
		return id, errors.WithMessagef(errcode.InconsistentClusterID, "it belongs to cluster %q, not %q", id.ClusterID, clusterID)
	}
	if mark, _ := bolt.Get([]byte(divergedKey)); len(mark) > 0 {
		return id, errors.WithStack(ErrDiverged)
	}
	return id, nil
}

// checkLog finds what would make raft panic, or the state machine halt, later.
func checkLog(file string, cfg *Config, saved []*raft.SnapshotMeta) error {
	bolt, err := raftboltdb.New(raftboltdb.Options{Path: file, BoltOptions: readOnly()})
	if err != nil {
		return store.Damaged(file, err)
	}
	defer bolt.Close()
	switch id, err := checkIdentity(file, bolt, cfg.ClusterID); {
	case err != nil:
		return err
	case id.Addr != cfg.Self.Addr:
		return errors.Errorf("it belongs to member %s, not %s", id.Addr, cfg.Self.Addr)
	}
	last, err := bolt.LastIndex()
	if err != nil {
		return store.Damaged(file, err)
	}
	var covered uint64
	if len(saved) > 0 {
		covered = saved[0].Index
	}
	for index := last; index > 0; index-- {
		var entry raft.Log
		switch err := bolt.GetLog(index, &entry); {
		case errors.Is(err, raft.ErrLogNotFound) && index <= covered:
			return nil
		case err != nil || entry.Index != index:
			return store.Damaged(file, errors.Errorf("entry %d is missing or unreadable, and no snapshot replaces it", index))
		case entry.Type == raft.LogCommand:
			if err := controller.Record(entry.Data).Check(); err != nil {
				return errors.WithMessagef(err, "entry %d", index)
			}
		case entry.Type == raft.LogConfiguration:
			raft.DecodeConfiguration(entry.Data) // It panics on damage, which store.Read reports.
		}
	}
	return nil
}

// raftLog passes raft's log lines on to slog.
type raftLog struct{ logger *slog.Logger }

func (l raftLog) Write(line []byte) (int, error) {
	head, text, _ := bytes.Cut(line, []byte("]"))
	level := slog.LevelDebug
	if bytes.HasSuffix(head, []byte("WARN")) {
		level = slog.LevelInfo // Raft warns of every election.
	} else if bytes.HasSuffix(head, []byte("ERROR")) {
		level = slog.LevelWarn // These are mostly an absent peer.
	}
	l.logger.Log(context.Background(), level, string(bytes.TrimSpace(text)))
	return len(line), nil
}
