package demo

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/replication"
)

const (
	// RecordSize is the size of every record.
	RecordSize = 4 << 10
	// slotSize is what a record takes in the file, where its leader epoch comes first.
	slotSize = 4 + RecordSize
)

// Log is a replica's records in one file. It has no checksums, and never deletes old records.
type Log struct {
	*logdirs.Replica
	// Disk is held during each write, so whoever locks it makes the disk hang.
	Disk sync.Mutex

	recovered atomic.Bool
}

func (l *Log) use(io func(*os.File) error) error {
	f, err := os.OpenFile(filepath.Join(l.Path(), "records"), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(io(f), f.Close())
}

func (l *Log) read(from, until int64) ([]byte, error) {
	slots := make([]byte, (until-from)*slotSize)
	return slots, l.use(func(f *os.File) error {
		_, err := f.ReadAt(slots, from*slotSize)
		return err
	})
}

func (l *Log) write(offset int64, slots []byte) error {
	l.Disk.Lock()
	defer l.Disk.Unlock()
	return l.use(func(f *os.File) error {
		_, err := f.WriteAt(slots, offset*slotSize)
		return err
	})
}

// endsOf returns where each of some slots ends, if the first has the given offset.
func endsOf(slots []byte, offset int64) (ends []replication.Position) {
	for slot := range slices.Chunk(slots, slotSize) {
		offset++
		ends = append(ends, replication.Position{Epoch: int32(binary.BigEndian.Uint32(slot)), Offset: offset})
	}
	return ends
}

// Recover implements [logdirs.Log]. It leaves out a torn record, which the next one overwrites.
func (l *Log) Recover(bool) (contents replication.Contents, err error) {
	err = l.use(func(f *os.File) error {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		slots, err := l.read(0, info.Size()/slotSize)
		contents.Ends = endsOf(slots, 0)
		return err
	})
	return contents, err
}

// Truncate implements [logdirs.Log].
func (l *Log) Truncate(offset int64) error {
	return l.use(func(f *os.File) error { return f.Truncate(offset * slotSize) })
}

// Sync implements [logdirs.Log].
func (l *Log) Sync() error {
	if err := l.use((*os.File).Sync); err != nil {
		return err
	}
	return disk.OS{}.SyncDir(l.Path())
}

// Produce appends records on a leader, and returns nil once they are committed.
func (l *Log) Produce(ctx context.Context, records ...[RecordSize]byte) error {
	end, err := l.Append(func(at replication.Position) (int64, error) {
		var slots []byte
		for i := range records {
			slots = append(binary.BigEndian.AppendUint32(slots, uint32(at.Epoch)), records[i][:]...)
		}
		return int64(len(records)), l.write(at.Offset, slots)
	})
	if err != nil {
		return err
	}
	return l.WaitCommitted(ctx, end)
}

// Records reads all the records that the replica holds, one after another.
func (l *Log) Records() (records []byte, err error) {
	err = l.Read(func() error {
		slots, err := l.read(0, l.Offsets().Held)
		for slot := range slices.Chunk(slots, slotSize) {
			records = append(records, slot[slotSize-RecordSize:]...)
		}
		return err
	})
	return records, err
}

// fetch makes one round trip to the leader, which a real broker does over the network.
func (l *Log) fetch(ctx context.Context, leader *Log, fetch replication.Fetch) error {
	var slots []byte
	answer, err := leader.WaitFetch(ctx, 500*time.Millisecond, fetch, func(until int64) (err error) {
		slots, err = leader.read(fetch.From.Offset, until)
		return err
	})
	if err != nil {
		return err
	}
	return l.Follow(fetch, answer, endsOf(slots, fetch.From.Offset), func() error { return l.write(fetch.From.Offset, slots) })
}
