// Package linelog is the replicating host of the rigs. A log is a text file, with a leader
// epoch and a record on each line. A test either drives each fetch by itself, or leaves that
// to a [Cluster].
package linelog

import (
	"context"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

const (
	// FileName is that of the log in its replica's folder. The first write makes it.
	FileName = "records"
	// All is a limit on records that no fetch reaches.
	All = math.MaxInt32

	maxFile = 64 << 20
)

// Log is a [logdirs.Log]. It reads its whole file for each fetch, and never deletes old records.
type Log struct {
	*logdirs.Replica
	fs disk.FS
	// named says that the file's name is durable. Only Sync uses it.
	named bool
}

// New returns the log in a replica's folder, for [logdirs.Replica.Attach].
func New(r *logdirs.Replica, fsys disk.FS) *Log { return &Log{Replica: r, fs: fsys} }

func (l *Log) use(flag int, io func(disk.File) error) error {
	f, err := l.fs.OpenFile(filepath.Join(l.Path(), FileName), os.O_WRONLY|flag, 0o644)
	if err != nil {
		return err
	}
	err = io(f)
	if closing := f.Close(); err == nil {
		return closing
	}
	return err
}

// lines returns the whole lines of the file, and whether a torn one follows.
func (l *Log) lines() (lines []string, torn bool, err error) {
	data, err := disk.ReadFile(l.fs, filepath.Join(l.Path(), FileName), maxFile)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	lines = strings.SplitAfter(string(data), "\n")
	return lines[:len(lines)-1], lines[len(lines)-1] != "", err
}

func (l *Log) write(lines ...string) error {
	return l.use(os.O_CREATE|os.O_APPEND, func(f disk.File) error {
		_, err := f.Write([]byte(strings.Join(lines, "")))
		return err
	})
}

// endsOf returns where each line ends, if the first has the given offset.
func endsOf(lines []string, offset int64) (ends []replication.Position, err error) {
	for _, line := range lines {
		text, _, _ := strings.Cut(line, " ")
		epoch, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return nil, errors.Wrapf(errcode.CorruptMessage, "the record at offset %d has no leader epoch", offset)
		}
		offset++
		ends = append(ends, replication.Position{Epoch: int32(epoch), Offset: offset})
	}
	return ends, nil
}

// Recover implements [logdirs.Log].
func (l *Log) Recover(bool) (contents replication.Contents, err error) {
	lines, torn, err := l.lines()
	if err == nil && torn {
		err = l.Truncate(int64(len(lines)))
	}
	if err == nil {
		contents.Ends, err = endsOf(lines, 0)
	}
	return contents, err
}

// Truncate implements [logdirs.Log].
func (l *Log) Truncate(offset int64) error {
	lines, _, err := l.lines()
	if err != nil {
		return err
	}
	return l.use(0, func(f disk.File) error { return f.Truncate(int64(len(strings.Join(lines[:offset], "")))) })
}

// Sync implements [logdirs.Log].
func (l *Log) Sync() error {
	err := l.use(0, disk.File.Sync)
	switch {
	case errors.Is(err, fs.ErrNotExist) && l.Offsets().End == 0:
		return nil
	case err != nil || l.named:
		return err
	}
	l.named = true // A failure ends the replica.
	return l.fs.SyncDir(l.Path())
}

// Produce appends a record, which has no line break, on a leader.
func (l *Log) Produce(record string) (end replication.Position, err error) {
	return l.Append(func(at replication.Position) (int64, error) { return 1, l.write(fmt.Sprintln(at.Epoch, record)) })
}

// Records returns what the file holds, committed or not.
func (l *Log) Records() (records []string, err error) {
	err = l.Read(func() error {
		lines, _, err := l.lines()
		for _, line := range lines {
			_, record, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			records = append(records, record)
		}
		return err
	})
	return records, err
}

// CopyTo replaces the log in the target of a move with this one, durably.
func (l *Log) CopyTo(to *logdirs.Replica) error {
	var lines []string
	err := l.Read(func() (err error) {
		lines, _, err = l.lines()
		return err
	})
	if err != nil {
		return err
	}
	return to.Write(func() error {
		return disk.WriteFile(l.fs, filepath.Join(to.Path(), FileName), []byte(strings.Join(lines, "")))
	})
}

// fetch carries one fetch to the leader, and takes at most limit records from it.
func (l *Log) fetch(ctx context.Context, leader *Log, fetch replication.Fetch, wait time.Duration, limit int) error {
	var sent []string
	answer, err := leader.WaitFetch(ctx, wait, fetch, func(until int64) error {
		lines, _, err := leader.lines()
		if err == nil && int64(len(lines)) < until {
			return errors.Errorf("the file has %d records, and the log %d", len(lines), until)
		}
		if err == nil {
			sent = lines[fetch.From.Offset:min(until, fetch.From.Offset+int64(limit))]
		}
		return err
	})
	if err != nil {
		return err
	}
	batches, err := endsOf(sent, fetch.From.Offset)
	if err != nil {
		return err
	}
	return l.Follow(fetch, answer, batches, func() error { return l.write(sent...) })
}

// FetchFrom makes one round trip to the leader, for at most limit records.
func (l *Log) FetchFrom(leader *Log, limit int) error {
	fetch, _, err := l.NextFetch()
	if err != nil {
		return err
	}
	return l.fetch(context.Background(), leader, fetch, 0, limit)
}
