package store

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/logdirs/logdirs/errcode"
)

const (
	// MaxBatchBytes is the default of Kafka's message.max.bytes.
	MaxBatchBytes = 1<<20 + 12
	// maxPlainBytes bounds the records of one batch once they are decompressed.
	maxPlainBytes = 32 << 20

	// codecBits are the attributes that name the compression, and logAppendTime is the one
	// that gives every record the batch's timestamp. The others belong to transactions.
	codecBits     = 0x07
	logAppendTime = 0x08
)

// Validate checks all of what a producer has sent for one partition, so that nothing is
// stored that a consumer could not read.
func Validate(data []byte) (Batch, error) {
	if len(data) > MaxBatchBytes {
		return nil, fmt.Errorf("a batch has %d bytes, and the limit is %d: %w", len(data), MaxBatchBytes, errcode.MessageTooLarge)
	}
	whole, ends, err := Split(data)
	if err != nil {
		return nil, err
	}
	b := Batch(data)
	switch {
	case len(ends) != 1 || len(whole) != len(data):
		return nil, fmt.Errorf("want exactly one whole batch: %w", errcode.InvalidRecord)
	case b.int64At(atProducerID) >= 0 || b.attributes()&^codecBits != 0:
		return nil, fmt.Errorf("this broker has no idempotence or transactions, so set enable.idempotence=false: %w", errcode.UnsupportedForMessageFormat)
	}
	next, inOrder := int64(0), true
	err = b.eachRecord(func(offsetDelta, _ int64) {
		inOrder = inOrder && offsetDelta == next
		next++
	})
	if err == nil && (!inOrder || next != b.Offsets()) {
		err = fmt.Errorf("the records do not number the batch's %d offsets: %w", b.Offsets(), errcode.InvalidRecord)
	}
	return b, err
}

func (b Batch) attributes() int32 { return b.int32At(atAttributes) >> 16 }

// firstSince returns the offset and timestamp of the first record that is no older than
// since, or -1 for both.
func (b Batch) firstSince(since int64) (offset, timestamp int64, err error) {
	offset, timestamp = -1, -1
	err = b.eachRecord(func(offsetDelta, stamped int64) {
		if offset < 0 && stamped >= since {
			offset, timestamp = b.int64At(atBaseOffset)+offsetDelta, stamped
		}
	})
	return offset, timestamp, err
}

var (
	plainBuffers = sync.Pool{New: func() any { return new([maxPlainBytes]byte) }}
	// NewReader fails only on a bad option.
	unzstd, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxPlainBytes))
)

// eachRecord parses every record of the batch.
func (b Batch) eachRecord(visit func(offsetDelta, timestamp int64)) error {
	records := kbin.Reader{Src: b[headerSize:]}
	if codec := b.attributes() & codecBits; codec != 0 {
		buffer := plainBuffers.Get().(*[maxPlainBytes]byte)
		defer plainBuffers.Put(buffer)
		plain, err := decompress(buffer[:0], records.Src, codec)
		if err != nil {
			return fmt.Errorf("decompress up to %d bytes of records: %w: %w", maxPlainBytes, err, errcode.InvalidRecord)
		}
		records.Src = plain
	}
	count := int32(0)
	for ; len(records.Src) > 0; count++ {
		r := kbin.Reader{Src: records.VarintBytes()}
		r.Int8() // the attributes
		timestamp, offsetDelta := b.int64At(atBaseTimestamp)+r.Varlong(), r.Varint()
		r.VarintBytes() // the key
		r.VarintBytes() // the value
		headers := r.Varint()
		for ; headers > 0 && r.VarintBytes() != nil; headers-- {
			r.VarintBytes()
		}
		if !r.Ok() || headers != 0 || len(r.Src) > 0 {
			return fmt.Errorf("record %d of a batch is malformed: %w", count, errcode.InvalidRecord)
		}
		if b.attributes()&logAppendTime != 0 {
			timestamp = b.int64At(atMaxTimestamp)
		}
		visit(int64(offsetDelta), timestamp)
	}
	if count != b.int32At(atCount) {
		return fmt.Errorf("a batch claims %d records and has %d: %w", b.int32At(atCount), count, errcode.InvalidRecord)
	}
	return nil
}

// decompress fails if the result does not fit the capacity of dst.
func decompress(dst, src []byte, codec int32) ([]byte, error) {
	switch codec {
	case 1:
		r, err := gzip.NewReader(bytes.NewReader(src))
		if err != nil {
			return nil, err
		}
		return readAll(dst, r)
	case 2:
		return xerial.DecodeCapped(dst, src)
	case 3:
		return readAll(dst, lz4.NewReader(bytes.NewReader(src)))
	case 4:
		return unzstd.DecodeAll(src, dst)
	}
	return nil, fmt.Errorf("unknown codec %d", codec)
}

func readAll(dst []byte, r io.Reader) ([]byte, error) {
	for len(dst) < cap(dst) {
		n, err := r.Read(dst[len(dst):cap(dst)])
		dst = dst[:len(dst)+n]
		if err == io.EOF {
			return dst, nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, errors.New("there are more")
}
