// Package store keeps one replica's records as Kafka does: batches in its format 2, in
// segment files that are named after their first offset. It knows nothing of leaders or
// commits. The node calls it as a logdirs.Log, and the broker from inside a Replica's methods.
//
// There are no index files. The index is in memory, at 48 bytes a batch, and is rebuilt from
// the batches' headers when the log is opened.
package store

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"sync"

	"github.com/logdirs/logdirs/disk"
)

// Log is the records in one replica's folder. Recover, Append and Truncate run one at a time,
// which the node sees to. Reads and Close may run alongside anything.
type Log struct {
	fs           disk.FS
	path         string
	segmentBytes int64

	// mu is never held across I/O, so a hung disk holds up only the calls that use it.
	mu       sync.Mutex
	segments []*segment
	// index has every batch, in order. Its elements never change, so a reader may keep a slice.
	index []entry
	// start is the offset at which the first segment begins.
	start int64
	// unsynced lists the segments that have changed since the last sync began, and
	// folderUnsynced says the same of the folder's entries.
	unsynced       []*segment
	folderUnsynced bool
	// cuts counts truncations, so that a read can tell that one has overtaken it.
	cuts   int
	closed bool
}

type segment struct {
	disk.File
	name string
	size int64
}

// entry says where a batch lies.
type entry struct {
	segment      *segment
	at, size     int64
	end          int64 // the offset after its last record
	maxTimestamp int64
	epoch        int32
}

func (s *segment) entry(b Batch) entry {
	end := b.End()
	return entry{segment: s, at: s.size, size: b.size(), end: end.Offset, maxTimestamp: b.int64At(atMaxTimestamp), epoch: end.Epoch}
}

// New returns the log in the folder path, without touching it. A segment is ended once it
// has segmentBytes.
func New(fsys disk.FS, path string, segmentBytes int64) *Log {
	return &Log{fs: fsys, path: path, segmentBytes: segmentBytes}
}

func (l *Log) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

// end returns the offset after the last record. The caller holds mu.
func (l *Log) end() int64 {
	if len(l.index) == 0 {
		return l.start
	}
	return l.index[len(l.index)-1].end
}

// after returns the place in the index of the first batch that ends after an offset.
func after(index []entry, offset int64) int {
	return sort.Search(len(index), func(i int) bool { return index[i].end > offset })
}

func (l *Log) segmentName(base int64) string {
	return filepath.Join(l.path, fmt.Sprintf("%020d.log", base))
}

// open adds the segment that begins at an offset.
func (l *Log) open(base int64, flag int) (*segment, error) {
	name := l.segmentName(base)
	file, err := l.fs.OpenFile(name, os.O_RDWR|flag, 0o644)
	if err != nil {
		return nil, err
	}
	s := &segment{File: file, name: name}
	l.locked(func() {
		if l.closed {
			err = fs.ErrClosed
			return
		}
		l.segments, l.folderUnsynced = append(l.segments, s), true
		l.changed(s)
	})
	if err != nil {
		file.Close()
	}
	return s, err
}

// changed has the next sync cover a segment. The caller holds mu.
func (l *Log) changed(s *segment) {
	if !slices.Contains(l.unsynced, s) {
		l.unsynced = append(l.unsynced, s)
	}
}

// Append writes whole batches that have been checked and have their offsets. It does not sync.
func (l *Log) Append(batches []byte) (err error) {
	var last *segment
	var end int64
	l.locked(func() {
		if len(l.segments) > 0 {
			last = l.segments[len(l.segments)-1]
		}
		end = l.end()
	})
	if last == nil || last.size >= l.segmentBytes {
		last, err = l.open(end, os.O_CREATE|os.O_EXCL)
		if err != nil {
			return err
		}
	}
	if _, err := last.WriteAt(batches, last.size); err != nil {
		return err
	}
	l.locked(func() {
		for rest := Batch(batches); len(rest) > 0; rest = rest[rest.size():] {
			l.index = append(l.index, last.entry(rest))
			last.size += rest.size()
		}
		l.changed(last)
	})
	return nil
}

// Sync makes all that was appended before the call durable.
func (l *Log) Sync() error {
	l.mu.Lock()
	segments, folder, end := l.unsynced, l.folderUnsynced, l.end()
	l.unsynced, l.folderUnsynced = nil, false
	l.mu.Unlock()
	for _, s := range segments {
		if err := s.Sync(); err != nil {
			return err
		}
	}
	if folder {
		if err := l.fs.SyncDir(l.path); err != nil {
			return err
		}
	}
	if len(segments) > 0 {
		l.raiseRecoveryPoint(end)
	}
	return nil
}

// Truncate removes the records from an offset on. If that lies outside the log, it removes
// them all and starts again there.
func (l *Log) Truncate(offset int64) error {
	if err := l.dropRecoveryPoint(); err != nil {
		return err
	}
	var last *segment
	var doomed []*segment
	l.locked(func() {
		kept := after(l.index, offset)
		if offset > l.end() {
			kept = 0
		}
		if kept > 0 {
			e := l.index[kept-1]
			last, e.segment.size = e.segment, e.at+e.size
			l.changed(last)
		} else {
			l.start = offset
		}
		stay := slices.Index(l.segments, last) + 1
		l.index, l.segments, doomed = slices.Clip(l.index[:kept]), slices.Clip(l.segments[:stay]), l.segments[stay:]
		l.unsynced = slices.DeleteFunc(l.unsynced, func(s *segment) bool { return slices.Contains(doomed, s) })
		l.cuts++
	})
	names := make([]string, len(doomed))
	for i, s := range doomed {
		s.Close()
		names[i] = s.name
	}
	if err := l.remove(names); err != nil {
		return err
	}
	if last != nil {
		return last.Truncate(last.size)
	}
	_, err := l.open(offset, os.O_CREATE|os.O_EXCL)
	return err
}

// remove durably removes segments from the last one back, so that a crash leaves no hole.
func (l *Log) remove(names []string) error {
	for _, name := range slices.Backward(names) {
		if err := l.fs.Remove(name); err != nil {
			return err
		}
		if err := l.fs.SyncDir(l.path); err != nil {
			return err
		}
	}
	return nil
}

// Size returns the bytes in all segments.
func (l *Log) Size() (bytes int64) {
	l.locked(func() {
		for _, s := range l.segments {
			bytes += s.size
		}
	})
	return bytes
}

// Close closes the files. Nothing depends on its success: only Sync makes records durable.
func (l *Log) Close() {
	var segments []*segment
	l.locked(func() { segments, l.closed = l.segments, true })
	for _, s := range segments {
		s.Close()
	}
}
