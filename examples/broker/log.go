package main

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"syscall"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/disk"
)

const (
	logName    = "records"
	headerSize = len("checksum ldrepoch ")
	maxValue   = 64 << 10
	// maxBatch bounds one read or write, and so what a crash can leave unfinished.
	maxBatch = 1 << 20
)

// log is a replica's records: a file with a line for each. A line starts with a
// checksum of the log so far and the leader epoch in which it was appended.
type log struct {
	replica *logdirs.Replica
	guard   func(io func() error) error // the replica's Write
	index   []entry                     // of the durable records
}

type entry struct {
	end   int64 // where the next line starts
	epoch int32
	sum   uint32
}

// openLog recovers a log as after a crash, or starts one.
func openLog(r *logdirs.Replica) (*log, error) {
	l := &log{replica: r, guard: r.Write}
	// What an earlier process left unsynced is about to count as durable.
	err := l.guard(func() error {
		return errors.Join(l.withFile(os.O_RDWR|os.O_CREATE, (*os.File).Sync), disk.OS{}.SyncDir(r.Path()))
	})
	for more := true; more && err == nil; {
		var batch []byte
		batch, err = l.readAt(l.before(l.end()).end, maxBatch+1)
		found := l.parse(batch)
		l.index, more = append(l.index, found...), len(found) > 0
		if !more && err == nil && len(batch) > 0 {
			err = l.judgeTail(batch)
		}
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

// judgeTail looks at what follows the last good line. A crash leaves at most an
// unfinished line, which the next write replaces. Anything else may have been
// acknowledged, so it is reported as the disk's fault, and the node gives up the
// directory: a shortened log that led would shorten the other replicas too.
func (l *log) judgeTail(tail []byte) error {
	lostNewline := len(l.parse(slices.Concat(tail[:len(tail)-1], []byte("\n")))) > 0
	if len(tail) > maxBatch || bytes.Contains(tail, []byte("\n")) || lostNewline {
		damage := fmt.Errorf("%s is damaged at record %d: %w", l.replica.Path(), l.end(), syscall.EIO)
		return l.replica.Read(func() error { return damage })
	}
	slog.Warn("dropping an unfinished last line", "replica", l.replica.Path(), "record", l.end(), "bytes", len(tail))
	return nil
}

// end returns the offset of the next record.
func (l *log) end() int { return len(l.index) }

// before returns the entry of the record before an offset.
func (l *log) before(offset int) entry {
	if offset == 0 {
		return entry{epoch: -1}
	}
	return l.index[offset-1]
}

// endOf returns the offset after the last record of an epoch or an earlier one.
func (l *log) endOf(epoch int32) int {
	return sort.Search(l.end(), func(i int) bool { return l.index[i].epoch > epoch })
}

func checksum(previous uint32, rest []byte) (sum uint32, prefix []byte) {
	sum = crc32.Update(previous, crc32.IEEETable, rest)
	return sum, fmt.Appendf(nil, "%08x ", sum)
}

// parse returns the entries of as many lines as are whole and continue the log.
func (l *log) parse(batch []byte) (found []entry) {
	last := l.before(l.end())
	for line := range bytes.Lines(batch) {
		if len(line) <= headerSize {
			break
		}
		sum, prefix := checksum(last.sum, line[headerSize/2:])
		epoch, err := strconv.ParseInt(string(line[headerSize/2:headerSize-1]), 16, 32)
		if err != nil || !bytes.HasPrefix(line, prefix) {
			break
		}
		last = entry{last.end + int64(len(line)), int32(epoch), sum}
		found = append(found, last)
	}
	return found
}

// add appends a new record.
func (l *log) add(epoch int32, value []byte) error {
	rest := fmt.Appendf(nil, "%08x %s\n", epoch, value)
	_, prefix := checksum(l.before(l.end()).sum, rest)
	return l.write(l.end(), slices.Concat(prefix, rest))
}

// write durably replaces all from an offset on with a batch of lines.
func (l *log) write(offset int, batch []byte) error {
	l.index = l.index[:offset]
	start, found := l.before(offset).end, l.parse(batch)
	if len(found) != bytes.Count(batch, []byte("\n")) {
		return errors.New("the records do not continue this log")
	}
	err := l.guard(func() error {
		return l.withFile(os.O_WRONLY, func(f *os.File) error {
			if err := f.Truncate(start); err != nil {
				return err
			}
			if _, err := f.WriteAt(batch, start); err != nil {
				return err
			}
			return f.Sync()
		})
	})
	if err == nil {
		l.index = append(l.index, found...)
	}
	return err
}

// read returns the lines from one offset up to another, or a batch of them.
func (l *log) read(from, to int) ([]byte, error) {
	start := l.before(from).end
	fit := sort.Search(to-from, func(i int) bool { return l.index[from+i].end-start > maxBatch })
	return l.readAt(start, l.before(from+fit).end-start)
}

func (l *log) readAt(start, most int64) (batch []byte, err error) {
	err = l.replica.Read(func() error {
		return l.withFile(os.O_RDONLY, func(f *os.File) (err error) {
			batch, err = io.ReadAll(io.NewSectionReader(f, start, most))
			return err
		})
	})
	return batch, err
}

// withFile keeps no file open, so a replica that ends leaves nothing to close.
func (l *log) withFile(flag int, use func(*os.File) error) error {
	f, err := os.OpenFile(filepath.Join(l.replica.Path(), logName), flag, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}
