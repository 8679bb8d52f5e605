// Package metalog turns the bytes of Kafka's metadata log and snapshots into
// updates. It opens no file and no connection.
package metalog

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/errcode"
)

// ErrCorrupt is wrapped by the errors for bytes that Kafka cannot have written.
var ErrCorrupt = errors.New("corrupt metadata")

const (
	// A batch's length counts from lengthEnd, and its checksum from checksumEnd.
	lengthEnd   = 12
	checksumEnd = 21
	// maxBatchBytes is eight times the largest batch that Kafka writes.
	maxBatchBytes = 64 << 20

	compressionBits = 0x07
	controlBit      = 0x20
)

type batch struct{ kmsg.RecordBatch }

// end returns the offset after the batch's last record.
func (b *batch) end() int64 { return b.FirstOffset + int64(b.LastOffsetDelta) + 1 }

// split returns the whole batches in data, and the start of a further one.
func split(data []byte) (batches []batch, rest []byte, err error) {
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	for len(data) >= lengthEnd {
		length := binary.BigEndian.Uint32(data[lengthEnd-4:])
		if length > maxBatchBytes {
			return nil, nil, errors.Wrapf(ErrCorrupt, "a batch of %d bytes", length)
		}
		size := lengthEnd + int(length)
		if size > len(data) {
			break
		}
		var b batch
		switch err := b.ReadFrom(data[:size]); {
		case err != nil, b.Magic != 2, b.FirstOffset < 0, b.end() <= b.FirstOffset:
			return nil, nil, errors.Wrap(ErrCorrupt, "malformed batch header")
		case crc32.Checksum(data[checksumEnd:size], castagnoli) != uint32(b.CRC):
			return nil, nil, errors.Wrapf(ErrCorrupt, "wrong checksum in the batch at offset %d", b.FirstOffset)
		case b.Attributes&compressionBits != 0:
			return nil, nil, errors.Wrapf(errcode.UnsupportedVersion, "the metadata batch at offset %d is compressed", b.FirstOffset)
		}
		batches, data = append(batches, b), data[size:]
	}
	return batches, data, nil
}

// each visits the batch's metadata records. A control batch has none.
func (b *batch) each(visit func(offset int64, rec record) error) error {
	if b.Attributes&controlBit != 0 {
		return nil
	}
	return b.eachRaw(func(offset int64, _, value []byte) error {
		rec, err := unframe(value)
		if err != nil {
			return err
		}
		return visit(offset, rec)
	})
}

// eachRaw visits the batch's records without decoding them.
func (b *batch) eachRaw(visit func(offset int64, key, value []byte) error) error {
	for data := b.Records; len(data) > 0; {
		length, n := kbin.Varint(data)
		var r kmsg.Record
		if n <= 0 || length < 0 || int(length) > len(data)-n || r.ReadFrom(data[:n+int(length)]) != nil ||
			r.OffsetDelta < 0 || r.OffsetDelta > b.LastOffsetDelta {
			return errors.Wrapf(ErrCorrupt, "malformed record in the batch at offset %d", b.FirstOffset)
		}
		data = data[n+int(length):]
		offset := b.FirstOffset + int64(r.OffsetDelta)
		if err := visit(offset, r.Key, r.Value); err != nil {
			return errors.Wrapf(err, "metadata record at offset %d", offset)
		}
	}
	return nil
}
