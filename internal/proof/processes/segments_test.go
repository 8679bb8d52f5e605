//go:build faults && linux

package processes

import (
	"encoding/binary"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/sim"
)

// sum stands for a record in the trace. No two records that are produced have the same value.
func sum(value []byte) uint64 {
	h := fnv.New64a()
	h.Write(value)
	return h.Sum64()
}

// witnessedFS shows the checker each write to a segment.
type witnessedFS struct {
	disk.OS
	witness *witness
}

func (f witnessedFS) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	file, err := f.OS.OpenFile(name, flag, perm)
	if place, known := f.witness.folders.Load(filepath.Dir(name)); known && err == nil && filepath.Ext(name) == ".log" {
		return &segment{File: file, witness: f.witness, place: place.(sim.Event)}, nil
	}
	return file, err
}

// segment sees a write only after the node has admitted it. But appends run one at a time, so
// that decision came after the write before it had ended.
type segment struct {
	disk.File
	witness *witness
	// place has the Key and the Disk.
	place sim.Event
	// admit began when the last write ended. That write's records are tail, which ends at end.
	admit func(outcome, instead sim.Event) bool
	tail  []uint64
	end   int64
}

var unordered = sim.Event{Kind: sim.Scripted, Text: "a write met a failure halfway"}

func (s *segment) WriteAt(batches []byte, at int64) (int, error) {
	w, base := s.witness, int64(binary.BigEndian.Uint64(batches))
	op := uint64(os.Getpid())<<32 | uint64(w.ops.Add(1))
	vouch := w.step(s.place.Disk)
	admitted := s.admit != nil && s.admit(sim.Event{Kind: sim.Admitted, Op: op, Key: s.place.Key, Disk: s.place.Disk}, unordered)
	if base != s.end {
		s.tail = nil // The log has been truncated.
	}
	n, err := s.File.WriteAt(batches, at)
	if refused := (sim.Event{Kind: sim.Refused, Op: op}); admitted && err != nil {
		w.record(refused)
	} else if admitted {
		vouch(sim.Event{Kind: sim.Counted, Op: op, Key: s.place.Key, Offset: base - int64(len(s.tail)), Log: s.tail}, refused)
	}

	written := recordsIn(batches)
	s.admit, s.tail, s.end = w.step(s.place.Disk), nil, base+int64(len(written))
	for _, r := range written {
		s.tail = append(s.tail, sum(r.Value))
	}
	return n, err
}

// recordsIn returns the records of the whole batches at the start of some bytes.
func recordsIn(batches []byte) []*kgo.Record {
	read, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
		&kmsg.FetchResponseTopicPartition{RecordBatches: batches}, decompressor, nil)
	return read.Records
}

var decompressor = kgo.DefaultDecompressor()
