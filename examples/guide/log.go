package main

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// A record is stored as a checksum, the length of its value, its leader epoch and the value.
type record struct {
	Epoch int32
	Value []byte
}

const headerSize = 12

// decode returns the records up to the first that is torn or damaged.
func decode(data []byte) (records []record) {
	for len(data) >= headerSize {
		size := headerSize + int64(binary.BigEndian.Uint32(data[4:]))
		if size > int64(len(data)) || crc32.ChecksumIEEE(data[4:size]) != binary.BigEndian.Uint32(data) {
			break
		}
		records = append(records, record{int32(binary.BigEndian.Uint32(data[8:])), data[headerSize:size]})
		data = data[size:]
	}
	return records
}

// ends gives each record's epoch and the offset after it, if the first record is at offset from.
func ends(from int64, records []record) (positions []replication.Position) {
	for i, r := range records {
		positions = append(positions, replication.Position{Epoch: r.Epoch, Offset: from + int64(i) + 1})
	}
	return positions
}

// fileLog is a logdirs.Log in one file. The node runs one append or truncation at a time,
// while reads go on. So mu guards index against the reads, and is never held across I/O.
type fileLog struct {
	fs    disk.FS
	dir   string
	file  disk.File
	mu    sync.Mutex
	index []int64 // Where each record starts in the file, and then where the last one ends.
}

func (l *fileLog) Recover(clean bool) (contents replication.Contents, err error) {
	file, err := l.fs.OpenFile(filepath.Join(l.dir, "records"), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return contents, err
	}
	l.file, l.index = file, []int64{0}
	data, err := io.ReadAll(file)
	if err != nil {
		return contents, err
	}
	records := decode(data)
	for i, r := range records {
		l.index = append(l.index, l.index[i]+headerSize+int64(len(r.Value)))
	}
	if end := l.index[len(records)]; end < int64(len(data)) {
		if clean { // No crash explains the damage, so the node is to set this copy aside.
			return contents, fmt.Errorf("offset %d is damaged: %w", len(records), errcode.CorruptMessage)
		}
		if err := file.Truncate(end); err != nil {
			return contents, err
		}
	}
	return replication.Contents{Ends: ends(0, records)}, l.fs.SyncDir(l.dir) // The file may be new.
}

func (l *fileLog) Sync() error { return l.file.Sync() }

// Truncate never gets an offset outside the log, since this broker trims nothing.
func (l *fileLog) Truncate(offset int64) error {
	l.mu.Lock()
	l.index = l.index[:offset+1]
	l.mu.Unlock()
	return l.file.Truncate(l.index[offset])
}

func (l *fileLog) close() {
	if l.file != nil {
		l.file.Close()
	}
}

func (l *fileLog) append(records ...record) error {
	for _, r := range records {
		data := append(make([]byte, headerSize), r.Value...)
		binary.BigEndian.PutUint32(data[4:], uint32(len(r.Value)))
		binary.BigEndian.PutUint32(data[8:], uint32(r.Epoch))
		binary.BigEndian.PutUint32(data, crc32.ChecksumIEEE(data[4:]))
		end := l.index[len(l.index)-1]
		if _, err := l.file.WriteAt(data, end); err != nil {
			return err
		}
		l.mu.Lock()
		l.index = append(l.index, end+int64(len(data)))
		l.mu.Unlock()
	}
	return nil
}

// read returns up to 100 of the records from one offset until another.
func (l *fileLog) read(from, until int64) ([]record, error) {
	until = min(until, from+100)
	l.mu.Lock()
	if until >= int64(len(l.index)) { // A deposed leader has truncated meanwhile.
		l.mu.Unlock()
		return nil, io.EOF
	}
	start, data := l.index[from], make([]byte, l.index[until]-l.index[from])
	l.mu.Unlock()
	if _, err := l.file.ReadAt(data, start); err != nil {
		return nil, err
	}
	records := decode(data)
	if end := from + int64(len(records)); end != until {
		return nil, fmt.Errorf("offset %d is damaged: %w", end, errcode.CorruptMessage)
	}
	return records, nil
}
