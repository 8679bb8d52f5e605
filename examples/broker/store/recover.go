package store

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// foreignFiles mark a folder that this log must leave alone.
var foreignFiles = map[string]string{
	"records":                 "the lines that the HTTP version of this broker stored, which only that version reads",
	"leader-epoch-checkpoint": "a Kafka broker's indexes, which this broker would not keep up to date",
}

// Gate runs one piece of I/O, as Replica.Read does.
type Gate func(io func() error) error

// findings is what Scan has found. If the tail is torn, it begins at the size of the segment
// torn, and takes in the segments that begin at the offsets later.
type findings struct {
	contents replication.Contents
	// synced is the recovery point.
	synced int64
	torn   *segment
	later  []int64
	err    error
}

// Scan opens the segments and builds the index, and changes nothing. Call it before the node
// calls Recover. A long log could not be read in there: the node would take one call that
// long for a hung disk. Scan passes the gate anew for each batch.
func (l *Log) Scan(clean bool, gate Gate) {
	l.found.err = l.scan(clean, gate, &l.found)
}

// Recover reports what Scan has found, and cuts off a torn tail. Damage to records that had
// been synced is errcode.CorruptMessage, and the files then stay as they are.
func (l *Log) Recover(clean bool) (replication.Contents, error) {
	found := l.found
	l.found = findings{}
	if found.err == nil && found.torn != nil {
		found.err = l.cutTail(found.torn, found.later)
	}
	if ends := found.contents.Ends; found.err == nil && clean && len(ends) > 0 && ends[len(ends)-1].Offset > found.synced {
		l.raiseRecoveryPoint(ends[len(ends)-1].Offset)
	}
	return found.contents, found.err
}

func (l *Log) scan(clean bool, gate Gate, found *findings) error {
	var bases []int64
	err := gate(func() (err error) {
		bases, err = l.list()
		if err == nil {
			found.synced, err = l.recoveryPoint()
		}
		return err
	})
	if err != nil {
		return err
	}
	s := scanner{log: l, gate: gate, checkFrom: found.synced}
	if clean {
		s.checkFrom = math.MaxInt64
	}
	if len(bases) > 0 {
		found.contents.Start, s.end.Offset = bases[0], bases[0]
	}
	for len(bases) > 0 && err == nil {
		if bases[0] != s.end.Offset {
			err = corrupt("%s has no segment for offset %d", l.path, s.end.Offset)
			break
		}
		err, bases = s.scanSegment(bases[0]), bases[1:]
	}
	switch {
	case err != nil && (clean || s.end.Offset < found.synced || !errors.Is(err, errcode.CorruptMessage)):
		return err
	case s.end.Offset < found.synced:
		return corrupt("%s ends at offset %d, and was synced up to %d", l.path, s.end.Offset, found.synced)
	case err != nil:
		found.torn, found.later = s.segment, bases
	}
	for _, e := range s.index {
		found.contents.Ends = append(found.contents.Ends, replication.Position{Epoch: e.epoch, Offset: e.end})
	}
	l.locked(func() { l.start, l.index = found.contents.Start, s.index })
	return nil
}

// list returns the offsets at which the segments begin, in order.
func (l *Log) list() (bases []int64, err error) {
	files, err := l.fs.ReadDir(l.path)
	for _, file := range files {
		if what, foreign := foreignFiles[file.Name()]; foreign {
			return nil, fmt.Errorf("%s holds %s; it is left as it is", l.path, what)
		}
		digits, isLog := strings.CutSuffix(file.Name(), ".log")
		if base, err := strconv.ParseUint(digits, 10, 63); isLog && len(digits) == 20 && err == nil {
			bases = append(bases, int64(base))
		}
	}
	return bases, err
}

// scanner reads a log's batches in order. It checks the CRC of those that reach past checkFrom.
// The others are checked when they are fetched.
type scanner struct {
	log       *Log
	gate      Gate
	checkFrom int64

	// The good batches so far are in index, and end at end, which is at the size of segment.
	index   []entry
	end     replication.Position
	segment *segment
	batch   Batch
}

func (s *scanner) scanSegment(base int64) error {
	var info fs.FileInfo
	err := s.gate(func() (err error) {
		s.segment, err = s.log.open(base, 0)
		if err == nil {
			info, err = s.segment.Stat()
		}
		return err
	})
	for err == nil && s.segment.size < info.Size() {
		err = s.scanBatch(info.Size() - s.segment.size)
	}
	return err
}

// scanBatch takes the next batch, from a segment that has so many bytes left.
func (s *scanner) scanBatch(left int64) error {
	if left < headerSize {
		return s.damaged()
	}
	if err := s.read(headerSize); err != nil {
		return err
	}
	end := s.batch.End()
	if s.batch.checkHeader() != nil || s.batch.size() > left || end.Offset <= s.end.Offset || end.Epoch < s.end.Epoch {
		return s.damaged()
	}
	e := s.segment.entry(s.batch)
	if e.end > s.checkFrom {
		if err := s.read(int(e.size)); err != nil {
			return err
		}
		if s.batch.checkCRC() != nil {
			return s.damaged()
		}
	}
	s.index, s.end = append(s.index, e), end
	s.log.locked(func() { s.segment.size += e.size })
	return nil
}

func (s *scanner) read(size int) error {
	s.batch = slices.Grow(s.batch[:0], size)[:size]
	return s.gate(func() error {
		_, err := s.segment.ReadAt(s.batch, s.segment.size)
		return err
	})
}

func (s *scanner) damaged() error {
	return corrupt("%s is damaged at byte %d", s.segment.name, s.segment.size)
}

// cutTail removes all that follows the last good batch. The node syncs next.
func (l *Log) cutTail(last *segment, later []int64) error {
	names := make([]string, len(later))
	for i, base := range later {
		names[i] = l.segmentName(base)
	}
	if err := l.remove(names); err != nil {
		return err
	}
	return last.Truncate(last.size)
}
