package quorum

import (
	"sync/atomic"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/controller/internal/store"
)

// currentTermKey is where raft keeps its term.
const currentTermKey = "CurrentTerm"

// logFile is raft's log and stable store. Its first failure halts the state machine.
//
// Raft panics if it cannot save a term or read a committed entry, so those two calls
// pretend to succeed. That is safe because halting has by then silenced the member:
// it sends, stores and applies nothing more.
type logFile struct {
	name    string
	bolt    *store.Guarded[*raftboltdb.BoltStore]
	machine *StateMachine
}

func fetch[T any](f *logFile, get func(*raftboltdb.BoltStore) (T, error)) (T, error) {
	var value, none T
	if err := f.machine.Err(); err != nil {
		return none, err
	}
	err := f.bolt.Do(func(bolt *raftboltdb.BoltStore) (err error) {
		value, err = get(bolt)
		return err
	})
	switch {
	case err == nil:
		return value, nil
	case errors.Is(err, raft.ErrLogNotFound), errors.Is(err, raftboltdb.ErrKeyNotFound):
		return none, err
	}
	return none, f.fail(f.name, err)
}

func (f *logFile) fail(file string, cause error) error {
	if cause == nil {
		return nil
	}
	err := store.Failed(file, cause)
	f.machine.halt(err)
	return err
}

func (f *logFile) write(change func(*raftboltdb.BoltStore) error) error {
	_, err := fetch(f, func(bolt *raftboltdb.BoltStore) (struct{}, error) { return struct{}{}, change(bolt) })
	return err
}

func (f *logFile) FirstIndex() (uint64, error) { return fetch(f, (*raftboltdb.BoltStore).FirstIndex) }
func (f *logFile) LastIndex() (uint64, error)  { return fetch(f, (*raftboltdb.BoltStore).LastIndex) }

func (f *logFile) GetLog(index uint64, entry *raft.Log) (err error) {
	*entry, err = fetch(f, func(bolt *raftboltdb.BoltStore) (stored raft.Log, err error) {
		err = bolt.GetLog(index, &stored)
		return stored, err
	})
	if f.machine.Err() != nil {
		*entry, err = raft.Log{Index: index, Type: raft.LogNoop}, nil
	}
	return err
}

func (f *logFile) StoreLog(entry *raft.Log) error { return f.StoreLogs([]*raft.Log{entry}) }

func (f *logFile) StoreLogs(entries []*raft.Log) error {
	return f.write(func(bolt *raftboltdb.BoltStore) error { return bolt.StoreLogs(entries) })
}

func (f *logFile) DeleteRange(first, last uint64) error {
	return f.write(func(bolt *raftboltdb.BoltStore) error { return bolt.DeleteRange(first, last) })
}

func (f *logFile) Get(key []byte) ([]byte, error) {
	return fetch(f, func(bolt *raftboltdb.BoltStore) ([]byte, error) { return bolt.Get(key) })
}

func (f *logFile) GetUint64(key []byte) (uint64, error) {
	return fetch(f, func(bolt *raftboltdb.BoltStore) (uint64, error) { return bolt.GetUint64(key) })
}

func (f *logFile) Set(key, value []byte) error {
	return f.write(func(bolt *raftboltdb.BoltStore) error { return bolt.Set(key, value) })
}

func (f *logFile) SetUint64(key []byte, value uint64) error {
	err := f.write(func(bolt *raftboltdb.BoltStore) error { return bolt.SetUint64(key, value) })
	if string(key) == currentTermKey {
		return nil
	}
	return err
}

// entryID names an entry of raft's log.
type entryID struct{ index, term uint64 }

// snapshotFiles is raft's snapshot store. A snapshot that cannot be saved halts the
// state machine, and one that is saved takes the place of a log that disagrees with it.
type snapshotFiles struct {
	raft.SnapshotStore
	dir  string
	file *logFile
	log  raft.LogStore // file, behind its cache
	// latest is the last entry that the latest snapshot covers, or nil.
	latest atomic.Pointer[entryID]
}

func newSnapshotFiles(dir string, files raft.SnapshotStore, file *logFile, log raft.LogStore) (*snapshotFiles, error) {
	s := &snapshotFiles{SnapshotStore: files, dir: dir, file: file, log: log}
	saved, err := files.List()
	if err == nil && len(saved) > 0 {
		err = s.adopt(entryID{saved[0].Index, saved[0].Term})
	}
	return s, errors.WithStack(err)
}

// adopt drops the entries that a snapshot covers, unless they lead up to it. Raft
// would keep some, and as leader send them out although they were never committed.
func (s *snapshotFiles) adopt(last entryID) error {
	s.latest.Store(&last)
	var entry raft.Log
	if s.log.GetLog(last.index, &entry) == nil && entry.Term == last.term {
		return nil
	}
	return s.log.DeleteRange(0, last.index)
}

func (s *snapshotFiles) Create(
	version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		return nil, s.file.fail(s.dir, err)
	}
	return snapshotSink{sink, s, entryID{index, term}}, nil
}

type snapshotSink struct {
	raft.SnapshotSink
	files *snapshotFiles
	last  entryID
}

func (s snapshotSink) Write(data []byte) (int, error) {
	n, err := s.SnapshotSink.Write(data)
	return n, s.files.file.fail(s.files.dir, err)
}

func (s snapshotSink) Close() error {
	if err := s.SnapshotSink.Close(); err != nil {
		return s.files.file.fail(s.files.dir, err)
	}
	return s.files.adopt(s.last)
}
