package store

import (
	"errors"
	"fmt"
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

// Recover opens the segments, builds the index, and cuts off a torn tail. Damage to records that
// had been synced is errcode.CorruptMessage, and the files then stay as they are.
func (l *Log) Recover(clean bool) (contents replication.Contents, err error) {
	bases, err := l.list()
	if err != nil {
		return contents, err
	}
	synced, err := l.recoveryPoint()
	if err != nil {
		return contents, err
	}
	s := scanner{log: l, checkFrom: synced}
	if clean {
		s.checkFrom = math.MaxInt64
	}
	if len(bases) > 0 {
		contents.Start, s.end.Offset = bases[0], bases[0]
	}
	for len(bases) > 0 && err == nil {
		if bases[0] != s.end.Offset {
			err = corrupt("%s has no segment for offset %d", l.path, s.end.Offset)
			break
		}
		err, bases = s.scanSegment(bases[0]), bases[1:]
	}
	switch {
	case err != nil && (clean || s.end.Offset < synced || !errors.Is(err, errcode.CorruptMessage)):
		return contents, err
	case s.end.Offset < synced:
		return contents, corrupt("%s ends at offset %d, and was synced up to %d", l.path, s.end.Offset, synced)
	case err != nil:
		err = l.cutTail(s.segment, bases)
	case clean && s.end.Offset > synced:
		l.raiseRecoveryPoint(s.end.Offset)
	}
	for _, e := range s.index {
		contents.Ends = append(contents.Ends, replication.Position{Epoch: e.epoch, Offset: e.end})
	}
	l.locked(func() { l.start, l.index = contents.Start, s.index })
	return contents, err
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
	checkFrom int64

	// The good batches so far are in index, and end at end, which is at the size of segment.
	index   []entry
	end     replication.Position
	segment *segment
	batch   Batch
}

func (s *scanner) scanSegment(base int64) (err error) {
	s.segment, err = s.log.open(base, 0)
	if err != nil {
		return err
	}
	info, err := s.segment.Stat()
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
	_, err := s.segment.ReadAt(s.batch, s.segment.size)
	return err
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
