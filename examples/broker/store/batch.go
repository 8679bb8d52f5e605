package store

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// These are the places of the fields in the header of a batch.
const (
	atBaseOffset      = 0
	atLength          = 8
	atLeaderEpoch     = 12 // The length counts from here.
	atMagic           = 16
	atCRC             = 17
	atAttributes      = 21 // The CRC covers the batch from here.
	atLastOffsetDelta = 23
	atBaseTimestamp   = 27
	atMaxTimestamp    = 35
	atProducerID      = 43
	atCount           = 57
	headerSize        = 61
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is a record batch in Kafka's format 2, which is the same on the wire and on disk.
// Its methods need at least a whole header.
type Batch []byte

func (b Batch) int32At(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

// size returns the length of the whole batch, according to its header.
func (b Batch) size() int64 { return atLeaderEpoch + int64(b.int32At(atLength)) }

// Offsets returns how many offsets the batch takes.
func (b Batch) Offsets() int64 { return int64(b.int32At(atLastOffsetDelta)) + 1 }

// End returns the batch's leader epoch, and the offset after its last record.
func (b Batch) End() replication.Position {
	return replication.Position{Epoch: b.int32At(atLeaderEpoch), Offset: b.int64At(atBaseOffset) + b.Offsets()}
}

// Stamp gives the batch its base offset and leader epoch, which the CRC does not cover.
func (b Batch) Stamp(at replication.Position) {
	binary.BigEndian.PutUint64(b[atBaseOffset:], uint64(at.Offset))
	binary.BigEndian.PutUint32(b[atLeaderEpoch:], uint32(at.Epoch))
}

func (b Batch) checkHeader() error {
	switch {
	case b[atMagic] != 2:
		return corrupt("a batch has the format %d, not 2", b[atMagic])
	case b.size() < headerSize || b.Offsets() < 1:
		return corrupt("a batch claims %d bytes and %d offsets", b.size(), b.Offsets())
	}
	return nil
}

func (b Batch) checkCRC() error {
	if crc32.Checksum(b[atAttributes:], castagnoli) != uint32(b.int32At(atCRC)) {
		return corrupt("a batch does not match its CRC")
	}
	return nil
}

// Split checks the batches in data, and returns the whole ones with the end of each. A batch
// that is cut short is left out, since Kafka's answer to a fetch may end with one.
func Split(data []byte) (whole []byte, ends []replication.Position, err error) {
	rest := Batch(data)
	for len(rest) >= headerSize {
		if err := rest.checkHeader(); err != nil {
			return nil, nil, err
		}
		if rest.size() > int64(len(rest)) {
			break
		}
		if err := rest[:rest.size()].checkCRC(); err != nil {
			return nil, nil, err
		}
		ends, rest = append(ends, rest.End()), rest[rest.size():]
	}
	return data[:len(data)-len(rest)], ends, nil
}

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), errcode.CorruptMessage)
}
