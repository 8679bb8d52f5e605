package sim

import (
	"encoding/binary"
	"os"

	"github.com/logdirs/logdirs/disk"
)

// A replica's log is one file of records. Each is eight bytes, and unique in the
// run, so it stands for the whole log up to it.
const (
	recordsFile = "records"
	recordSize  = 8
)

// logFile is a replica's open log.
type logFile struct {
	disk.File
	length int
	buf    [recordSize]byte
}

// withLog opens the log in a folder, runs use, and makes the result durable.
func (p *Process) withLog(folder string, use func(*logFile) error) error {
	f, err := p.FS.OpenFile(folder+"/"+recordsFile, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	log := &logFile{File: f, length: int(info.Size() / recordSize)}
	// The name must be durable before the first record is written, since a log
	// that has records is taken to need no such sync.
	if log.length == 0 {
		if err := p.FS.SyncDir(folder); err != nil {
			return err
		}
	}
	if err := use(log); err != nil {
		return err
	}
	return f.Sync()
}

// common returns how many records the log has in common with another.
func (f *logFile) common(other []uint64) (int, error) {
	n := min(f.length, len(other))
	for ; n > 0; n-- {
		if _, err := f.ReadAt(f.buf[:], int64(n-1)*recordSize); err != nil {
			return 0, err
		}
		if binary.BigEndian.Uint64(f.buf[:]) == other[n-1] {
			break
		}
	}
	return n, nil
}

func (f *logFile) read() ([]uint64, error) {
	records := make([]uint64, f.length)
	return records, binary.Read(f.File, binary.BigEndian, records)
}

// match makes the log equal to records, of which it has the first kept already.
func (f *logFile) match(records []uint64, kept int) error {
	if kept < f.length {
		if err := f.Truncate(int64(kept) * recordSize); err != nil {
			return err
		}
	}
	if kept == len(records) {
		return nil
	}
	data := f.buf[:0]
	for _, record := range records[kept:] {
		data = binary.BigEndian.AppendUint64(data, record)
	}
	_, err := f.WriteAt(data, int64(kept)*recordSize)
	return err
}

// ReadRecords returns the records in a replica's folder, for a move.
func (p *Process) ReadRecords(folder string) (records []uint64, err error) {
	err = p.withLog(folder, func(f *logFile) (err error) {
		records, err = f.read()
		return err
	})
	return records, err
}

// WriteRecords durably makes a replica's folder hold exactly these records.
func (p *Process) WriteRecords(folder string, records []uint64) error {
	_, err := p.matchRecords(folder, records)
	return err
}

// matchRecords is WriteRecords, and returns how many of them were there before.
func (p *Process) matchRecords(folder string, records []uint64) (kept int, err error) {
	err = p.withLog(folder, func(f *logFile) (err error) {
		kept, err = f.common(records)
		if err != nil {
			return err
		}
		return f.match(records, kept)
	})
	return kept, err
}
