// Package journal is the format of logdirs.metadata, a log directory's own record of the
// controller's metadata for the replicas in it. A node notices by it that a controller has
// forgotten something, and a lost controller is rebuilt from it.
//
// The file is a series of frames, each of which adds to those before. It is started afresh,
// by an atomic rename, by each process and whenever it has grown well past its content.
package journal

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/heartbeat"
)

const (
	// FileName is the journal's name in a log directory.
	FileName = "logdirs.metadata"
	// maxSize is far above the journal of a million replicas.
	maxSize = 1 << 30
	version = 1
	// A frame starts with the length of its body, and the body's CRC-32C.
	headerSize = 8
)

// ErrNewer means that the journal was written by a later version of the library.
var ErrNewer = errors.New("it was written by a newer version of logdirs")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Entry is the metadata as of one point in the controller's history. The partitions and
// topics are those that the directory holds, or in a later frame those that have changed.
type Entry struct {
	Mark heartbeat.Mark
	// Terms are those of the history that leads to Mark, which tell whether two journals have
	// the same past. A later frame has none unless they have changed.
	Terms []assignment.Term
	// Brokers lists the cluster's registered brokers, and Dirs this broker's online
	// directories. They tell whose journals are missing from a rebuild.
	Brokers    []int32
	Dirs       []dirid.ID
	Topics     []assignment.Topic
	Partitions []assignment.Partition
}

// Rewrite durably replaces the journal in dir with one entry, and returns its size.
func Rewrite(fsys disk.FS, dir string, e Entry) (int, error) {
	frame := e.frame()
	return len(frame), disk.WriteFile(fsys, filepath.Join(dir, FileName), frame)
}

// Append durably adds an entry, and returns its size. After an error, call [Rewrite] next: no
// frame counts after one that is torn.
func Append(fsys disk.FS, dir string, e Entry) (int, error) {
	f, err := fsys.OpenFile(filepath.Join(dir, FileName), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	frame := e.frame()
	if _, err := f.Write(frame); err != nil {
		return 0, err
	}
	return len(frame), f.Sync()
}

// ReadMark returns the last mark in dir's journal. It is zero if there is no journal, or no
// whole frame.
func ReadMark(fsys disk.FS, dir string) (mark heartbeat.Mark, err error) {
	_, err = eachFrame(fsys, dir, func(d *decoder) { mark = d.mark() })
	return mark, err
}

// Read returns the sum of dir's journal: its last mark, and the last state of each topic and
// partition, in order. It may list some whose folder has gone since. The file is torn if it
// goes on after the last whole frame, through a crash or through damage.
func Read(fsys disk.FS, dir string) (sum Entry, torn bool, err error) {
	topics, partitions := map[dirid.ID]assignment.Topic{}, map[assignment.Key]assignment.Partition{}
	torn, err = eachFrame(fsys, dir, func(d *decoder) {
		sum.Mark = d.mark()
		if terms := d.terms(); terms != nil {
			sum.Terms = terms
		}
		sum.Brokers, sum.Dirs = d.brokers(), d.ids()
		for range d.count() {
			t := d.topic()
			topics[t.ID] = t
		}
		for range d.count() {
			p := d.partition()
			p.Topic = topics[p.TopicID].Name
			partitions[p.Key] = p
		}
	})
	if err != nil {
		return Entry{}, false, err
	}
	sum.Topics = slices.SortedFunc(maps.Values(topics), func(a, b assignment.Topic) int { return a.ID.Compare(b.ID) })
	sum.Partitions = slices.SortedFunc(maps.Values(partitions), func(a, b assignment.Partition) int { return a.Compare(b.Key) })
	return sum, torn, nil
}

func eachFrame(fsys disk.FS, dir string, read func(*decoder)) (torn bool, err error) {
	path := filepath.Join(dir, FileName)
	data, err := disk.ReadFile(fsys, path, maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	for err == nil && len(data) > headerSize {
		size, sum := int64(binary.BigEndian.Uint32(data)), binary.BigEndian.Uint32(data[4:])
		data = data[headerSize:]
		if size == 0 || size > int64(len(data)) || crc32.Checksum(data[:size], castagnoli) != sum {
			return true, nil // A crash has torn the last frame, on which nothing was done.
		}
		if data[0] != version {
			return false, errors.WithMessage(ErrNewer, path)
		}
		d := decoder{body: bytes.NewBuffer(data[1:size])}
		read(&d)
		err, data = errors.WithMessage(d.err, path), data[size:]
	}
	return len(data) > 0, err
}

func (e Entry) frame() []byte {
	out := encoder(append(make([]byte, headerSize, 64+96*len(e.Partitions)), version))
	out.mark(e.Mark)
	out.terms(e.Terms)
	out.brokers(e.Brokers)
	out.ids(e.Dirs)
	out.number(int64(len(e.Topics)))
	for _, t := range e.Topics {
		out.topic(t)
	}
	out.number(int64(len(e.Partitions)))
	for i := range e.Partitions {
		out.partition(&e.Partitions[i])
	}
	binary.BigEndian.PutUint32(out, uint32(len(out)-headerSize))
	binary.BigEndian.PutUint32(out[4:], crc32.Checksum(out[headerSize:], castagnoli))
	return out
}
