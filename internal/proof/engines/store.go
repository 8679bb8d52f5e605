package engines

import (
	"cmp"
	"io/fs"
	"math"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

// place is where a store lives: a *logdirs.Replica or a *logdirs.LogDir.
type place interface {
	Path() string
	FS() disk.FS
	Hold() (release func(), err error)
	Done() <-chan struct{}
	Reopen(cause error)
}

var errClosed = errors.Wrap(fs.ErrClosed, "the store is not open")

// store is a Pebble database that lasts as long as its place.
type store struct {
	place place

	// mu keeps the database from closing while it is in use, at which Pebble would panic.
	mu    sync.RWMutex
	db    *pebble.DB // It is nil unless the store is open.
	files *files
}

// open opens the database, unless it is open already. It takes long, and may be tried again.
func (s *store) open() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db != nil {
		return nil
	}
	// Pebble's goroutines use the folder until Close has returned, so the node must leave it alone.
	release, err := s.place.Hold()
	if err != nil {
		return err
	}
	files := newFiles(s.place.FS())
	db, err := pebble.Open(filepath.Join(s.place.Path(), "pebble"), options(files))
	if err == nil && files.err() != nil {
		err = db.Close()
	}
	if err := cmp.Or(files.err(), err); err != nil {
		release()
		return err
	}
	s.db, s.files = db, files
	go func() {
		defer release()
		select {
		case <-s.place.Done():
		case <-files.failed.Done():
		}
		s.close()
	}()
	return nil
}

// close closes the database. If that has lost writes, the node has its replicas recovered.
func (s *store) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.db.Close()
	s.db = nil
	if err := cmp.Or(s.files.err(), err); err != nil {
		s.place.Reopen(err)
	}
}

// use runs io on the database. Pebble is never told that a write has failed, so this is where the
// error comes out, and nothing else may touch the database.
func (s *store) use(io func(*pebble.DB) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.db == nil {
		return errClosed
	}
	err := s.files.err()
	if err == nil {
		err = io(s.db)
	}
	return cmp.Or(s.files.err(), err)
}

func options(files *files) *pebble.Options {
	return &pebble.Options{
		FS:     files,
		Logger: quiet{pebble.DefaultLogger},
		// By default this ends the process, also for a table that is missing because its disk is.
		EventListener: &pebble.EventListener{DataCorruption: func(info pebble.DataCorruptionInfo) { files.fail(info.Details) }},
		// No compaction succeeds after a failure, so a write that waited for one would never return.
		L0StopWritesThreshold: math.MaxInt32,
		// A real broker wants far more. This has a short test meet flushes and compactions.
		MemTableSize: 64 << 10,
	}
}

// quiet drops Pebble's remarks, since the node logs what goes wrong with a disk.
type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any)  {}
func (quiet) Errorf(string, ...any) {}
