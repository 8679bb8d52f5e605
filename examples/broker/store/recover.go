package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// recoveryPointFile holds an offset below which all records are synced, in 8 bytes, and their
// CRC. It tells a torn tail from damage: a crash can tear only what lies past it. It is not
// synced itself, since an earlier value or none is true as well.
const recoveryPointFile = "recovery-point"

// foreignFiles mark a folder that this log must leave alone.
var foreignFiles = map[string]string{
	"records":                 "the lines that the HTTP version of this broker stored, which only that version reads",
	"leader-epoch-checkpoint": "a Kafka broker's indexes, which this broker would not keep up to date",
}

// Recover opens the segments, builds the index and cuts off a torn tail. Damage to records that
// had been synced is errcode.CorruptMessage, and the files then stay as they are.
func (l *Log) Recover(clean bool) (replication.Contents, error) {
	bases, err := l.list()
	if err != nil {
		return replication.Contents{}, err
	}
	synced, err := l.recoveryPoint()
	if err != nil {
		return replication.Contents{}, err
	}
	var contents replication.Contents
	if len(bases) > 0 {
		contents.Start = bases[0]
	}
	checkFrom := synced
	if clean {
		checkFrom = math.MaxInt64
	}

	var index []entry
	var last *segment
	var damage error
	end := replication.Position{Offset: contents.Start}
	for len(bases) > 0 && damage == nil {
		if bases[0] != end.Offset {
			damage = corrupt("%s has no segment for offset %d", l.path, end.Offset)
			break
		}
		last, err = l.open(bases[0], 0)
		if err != nil {
			return contents, err
		}
		bases = bases[1:]
		damage = l.scan(last, &end, checkFrom, func(e entry) {
			index, contents.Ends = append(index, e), append(contents.Ends, end)
		})
	}
	switch {
	case damage != nil && (clean || end.Offset < synced || !errors.Is(damage, errcode.CorruptMessage)):
		return contents, damage
	case end.Offset < synced:
		return contents, corrupt("%s ends at offset %d, and was synced up to %d", l.path, end.Offset, synced)
	case damage != nil:
		err = l.cutTail(last, bases)
	case clean && end.Offset > synced:
		l.raiseRecoveryPoint(end.Offset)
	}
	l.locked(func() { l.start, l.index = contents.Start, index })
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

// scan moves end over each good batch of a segment, and reports it. It checks the CRC of those
// that reach past checkFrom. The others are checked when they are read.
func (l *Log) scan(s *segment, end *replication.Position, checkFrom int64, found func(entry)) error {
	info, err := s.Stat()
	if err != nil {
		return err
	}
	for b := make(Batch, headerSize); s.size < info.Size(); b = b[:headerSize] {
		left := info.Size() - s.size
		if left < headerSize {
			return s.damaged()
		}
		if _, err := s.ReadAt(b, s.size); err != nil {
			return err
		}
		if b.checkHeader() != nil || b.size() > left || b.End().Offset <= end.Offset || b.End().Epoch < end.Epoch {
			return s.damaged()
		}
		e := s.entry(b)
		if e.end > checkFrom {
			b = slices.Grow(b[:0], int(e.size))[:e.size]
			if _, err := s.ReadAt(b, s.size); err != nil {
				return err
			}
			if b.checkCRC() != nil {
				return s.damaged()
			}
		}
		*end = b.End()
		found(e)
		l.locked(func() { s.size += e.size })
	}
	return nil
}

func (s *segment) damaged() error { return corrupt("%s is damaged at byte %d", s.name, s.size) }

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

func encodeRecoveryPoint(offset int64) []byte {
	data := binary.BigEndian.AppendUint64(nil, uint64(offset))
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// recoveryPoint returns zero if the file is missing or torn.
func (l *Log) recoveryPoint() (int64, error) {
	data, err := disk.ReadFile(l.fs, filepath.Join(l.path, recoveryPointFile), 64)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, disk.ErrTooLarge) {
		return 0, err
	}
	if len(data) >= 8 {
		if offset := int64(binary.BigEndian.Uint64(data)); slices.Equal(data, encodeRecoveryPoint(offset)) {
			return offset, nil
		}
	}
	return 0, nil
}

// raiseRecoveryPoint may fail, as on a full disk, which leaves an earlier value or none.
func (l *Log) raiseRecoveryPoint(offset int64) {
	if f, err := l.fs.OpenFile(filepath.Join(l.path, recoveryPointFile), os.O_WRONLY|os.O_CREATE, 0o644); err == nil {
		_, _ = f.Write(encodeRecoveryPoint(offset))
		f.Close()
	}
}

// dropRecoveryPoint durably forgets the recovery point, which a truncation would make untrue.
func (l *Log) dropRecoveryPoint() error {
	if err := l.fs.Remove(filepath.Join(l.path, recoveryPointFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return l.fs.SyncDir(l.path)
}
