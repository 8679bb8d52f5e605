package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/examples/internal/demo"
)

// A record is the leader epoch under which it was appended, and then its number
// over and over. Two logs that have the same epoch at an offset agree up to there.
const recordSize = 4 << 10

func newRecord(epoch int32, number int64) []byte {
	record := bytes.Repeat(binary.BigEndian.AppendUint64(nil, uint64(number)), recordSize/8)
	binary.BigEndian.PutUint64(record, uint64(epoch))
	return record
}

func parseRecord(record []byte) (epoch int32, number int64) {
	return int32(binary.BigEndian.Uint64(record)), int64(binary.BigEndian.Uint64(record[8:]))
}

// log is a replica's records. All its I/O passes through the replica.
type log struct {
	replica *logdirs.Replica
	disk    *sync.Mutex // held to make the disk hang
	end     int64       // the number of durable records
}

func logFile(r *logdirs.Replica) string { return filepath.Join(r.Path(), "records") }

// open finds the last whole record, and creates the file if the replica is new.
func (l *log) open() error {
	return l.replica.Write(func() error {
		if err := demo.Append(logFile(l.replica), nil); err != nil {
			return err
		}
		info, err := os.Stat(logFile(l.replica))
		if err != nil {
			return err
		}
		l.end = info.Size() / recordSize
		return disk.OS{}.SyncDir(l.replica.Path())
	})
}

// write replaces all that lies past offset with records, durably.
func (l *log) write(offset int64, records []byte) error {
	l.end = offset
	err := l.replica.Write(func() error {
		l.disk.Lock()
		defer l.disk.Unlock()
		if err := os.Truncate(logFile(l.replica), offset*recordSize); err != nil {
			return err
		}
		return demo.Append(logFile(l.replica), records)
	})
	if err == nil {
		l.end += int64(len(records) / recordSize)
	}
	return err
}

func (l *log) read(offset, count int64) ([]byte, error) {
	records := make([]byte, count*recordSize)
	return records, l.replica.Read(func() error {
		f, err := os.Open(logFile(l.replica))
		if err != nil {
			return err
		}
		_, err = f.ReadAt(records, offset*recordSize)
		return errors.Join(err, f.Close())
	})
}

// epochBefore returns the epoch of the record before offset, or -1 at the start.
func (l *log) epochBefore(offset int64) (int32, error) {
	if offset == 0 {
		return -1, nil
	}
	record, err := l.read(offset-1, 1)
	epoch, _ := parseRecord(record)
	return epoch, err
}
