package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

const firstSegment = "/00000000000000000000.log"

func encodeRecords(values ...string) (records []byte) {
	for i, value := range values {
		body := (&kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(10 * i), Value: []byte(value)}).AppendTo(nil)[1:]
		records = append(binary.AppendVarint(records, int64(len(body))), body...)
	}
	return records
}

// encode returns a batch with the right length and CRC, whatever change does to the rest.
func encode(change func(*kmsg.RecordBatch), values ...string) Batch {
	b := kmsg.RecordBatch{
		Magic: 2, ProducerID: -1, LastOffsetDelta: int32(len(values) - 1), NumRecords: int32(len(values)), Records: encodeRecords(values...),
	}
	if change != nil {
		change(&b)
	}
	b.Length = int32(headerSize - atLeaderEpoch + len(b.Records))
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[atAttributes:], castagnoli))
	return b.AppendTo(nil)
}

func compressed(t *testing.T, codec kgo.CompressionCodec) func(*kmsg.RecordBatch) {
	compressor, err := kgo.DefaultCompressor(codec)
	require.NoError(t, err)
	return func(b *kmsg.RecordBatch) {
		records, used := compressor.Compress(new(bytes.Buffer), b.Records)
		require.Positive(t, used)
		b.Records, b.Attributes = records, int16(used)
	}
}

func TestValidateRefusesWhatAConsumerCouldNotRead(t *testing.T) {
	good := encode(nil, "a", "b")
	flipped := slices.Clone(good)
	flipped[len(flipped)-2]++
	with := func(change func(*kmsg.RecordBatch)) Batch { return encode(change, "a", "b") }
	for name, c := range map[string]struct {
		batch []byte
		want  errcode.Code
	}{
		"good":             {good, errcode.None},
		"empty":            {nil, errcode.InvalidRecord},
		"cut short":        {good[:len(good)-1], errcode.InvalidRecord},
		"two batches":      {slices.Concat(good, good), errcode.InvalidRecord},
		"wrong CRC":        {flipped, errcode.CorruptMessage},
		"too large":        {encode(nil, string(make([]byte, MaxBatchBytes))), errcode.MessageTooLarge},
		"old format":       {with(func(b *kmsg.RecordBatch) { b.Magic = 1 }), errcode.CorruptMessage},
		"no offsets":       {with(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = -1 }), errcode.CorruptMessage},
		"too many offsets": {with(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 2 }), errcode.InvalidRecord},
		"wrong count":      {with(func(b *kmsg.RecordBatch) { b.NumRecords = 3 }), errcode.InvalidRecord},
		"an offset twice":  {with(func(b *kmsg.RecordBatch) { b.Records = slices.Repeat(encodeRecords("a"), 2) }), errcode.InvalidRecord},
		"a torn record":    {with(func(b *kmsg.RecordBatch) { b.Records = b.Records[:len(b.Records)-1] }), errcode.InvalidRecord},
		"not compressed":   {with(func(b *kmsg.RecordBatch) { b.Attributes = 1 }), errcode.InvalidRecord},
		"idempotent":       {with(func(b *kmsg.RecordBatch) { b.ProducerID = 7 }), errcode.UnsupportedForMessageFormat},
		"a control batch":  {with(func(b *kmsg.RecordBatch) { b.Attributes = 0x20 }), errcode.UnsupportedForMessageFormat},
	} {
		_, err := Validate(c.batch)
		assert.Equal(t, c.want, errcode.Of(err), "%s: %v", name, err)
	}
}

func TestEveryCodecIsReadUpToTheLimit(t *testing.T) {
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		_, err := Validate(encode(compressed(t, codec), "a", "b"))
		assert.NoError(t, err)
		err = encode(compressed(t, codec), string(make([]byte, maxPlainBytes))).eachRecord(nil)
		assert.ErrorContains(t, err, "decompress up to")
	}
}

func recoverLog(d *memdisk.Disk, clean bool) (*Log, replication.Contents, error) {
	machine := memdisk.New()
	machine.Mount("/", d)
	l := New(machine, "/", 200)
	contents, err := l.Recover(clean)
	return l, contents, err
}

// reopen recovers the log in the root of a disk, as the node would.
func reopen(t *testing.T, d *memdisk.Disk) (*Log, replication.Contents) {
	t.Helper()
	l, contents, err := recoverLog(d, false)
	require.NoError(t, err)
	require.NoError(t, l.Sync())
	return l, contents
}

func write(t *testing.T, l *Log, offset int64, values ...string) Batch {
	b := encode(nil, values...)
	b.Stamp(replication.Position{Offset: offset})
	require.NoError(t, l.Append(b))
	return b
}

func readAllBatches(t *testing.T, l *Log, from int64) (batches []Batch) {
	for {
		data, err := l.Read(nil, from, 1<<40, 0, true)
		require.NoError(t, err)
		if len(data) == 0 {
			return batches
		}
		batches, from = append(batches, data), Batch(data).End().Offset
	}
}

func TestAPowerCutKeepsAPrefixWithAllThatWasSynced(t *testing.T) {
	for seed := range uint64(200) {
		random, d := rand.New(rand.NewPCG(seed, 0)), memdisk.NewDisk()
		l, _ := reopen(t, d)
		var model []Batch
		start, synced := int64(0), 0
		end := func() int64 { return start + 2*int64(len(model)) }
		for step := range 60 {
			switch n := random.IntN(20); {
			case n < 12:
				model = append(model, write(t, l, end(), fmt.Sprint(step), "x"))
				continue
			case n < 15:
			case n < 17:
				model = model[:random.IntN(len(model)+1)]
				require.NoError(t, l.Truncate(end()))
			case n < 18:
				start, model = end()+5, nil
				require.NoError(t, l.Truncate(start))
			default:
				d.Crash(func(n int) int { return random.IntN(n + 1) })
				var contents replication.Contents
				l, contents = reopen(t, d)
				require.Equal(t, start, contents.Start, "seed %d", seed)
				require.GreaterOrEqual(t, len(contents.Ends), synced, "seed %d", seed)
				require.LessOrEqual(t, len(contents.Ends), len(model), "seed %d", seed)
				model = model[:len(contents.Ends)]
			}
			require.NoError(t, l.Sync())
			synced = len(model)
			require.Equal(t, slices.Concat(model), slices.Concat(readAllBatches(t, l, start)), "seed %d", seed)
		}
	}
}

func edit(t *testing.T, d *memdisk.Disk, change func(f disk.File) error) {
	f, err := d.Root().OpenFile(firstSegment, os.O_RDWR, 0)
	require.NoError(t, err)
	defer f.Close()
	require.NoError(t, change(f))
}

func TestOnlyWhatWasNeverSyncedIsCutOff(t *testing.T) {
	whole := memdisk.NewDisk()
	l, _ := reopen(t, whole)
	first := write(t, l, 0, "synced")
	require.NoError(t, l.Sync())
	second := write(t, l, 1, "unsynced")
	for size := range len(first) + len(second) {
		d := whole.Clone()
		edit(t, d, func(f disk.File) error { return f.Truncate(int64(size)) })
		if size < len(first) {
			_, _, err := recoverLog(d, false)
			require.ErrorIs(t, err, errcode.CorruptMessage, "at %d bytes", size)
			continue
		}
		if size > len(first) {
			_, _, err := recoverLog(d, true)
			require.ErrorIs(t, err, errcode.CorruptMessage, "a clean stop tears nothing")
		}
		l, _ := reopen(t, d)
		require.Equal(t, []Batch{first}, readAllBatches(t, l, 0))
		stored, err := disk.ReadFile(d.Root(), firstSegment, 1000)
		require.NoError(t, err)
		require.Equal(t, []byte(first), stored)
	}

	edit(t, whole, func(f disk.File) error {
		_, err := f.WriteAt([]byte("?"), int64(len(first)+len(second)-3))
		return err
	})
	l, _ = reopen(t, whole)
	assert.Equal(t, []Batch{first}, readAllBatches(t, l, 0), "the last batch has its length, but not its content")
}

func TestAReadFindsDamageInAnyByte(t *testing.T) {
	d := memdisk.NewDisk()
	l, _ := reopen(t, d)
	b := write(t, l, 0, "a")
	for at := range b {
		for _, value := range []byte{b[at] ^ 1, b[at]} {
			edit(t, d, func(f disk.File) error {
				_, err := f.WriteAt([]byte{value}, int64(at))
				return err
			})
			_, err := l.Read(nil, 0, 1, 1000, true)
			require.Equal(t, value != b[at], errcode.Of(err) == errcode.CorruptMessage, "byte %d: %v", at, err)
		}
	}
}

func TestAReadThatATruncationOvertakesIsNotDamage(t *testing.T) {
	d := memdisk.NewDisk()
	l, _ := reopen(t, d)
	write(t, l, 0, "a")
	write(t, l, 1, "b")
	d.Hook = func(op memdisk.Op, _ string) error {
		if op == memdisk.OpRead {
			return l.Truncate(1)
		}
		return nil
	}
	_, err := l.Read(nil, 0, 2, 1000, true)
	assert.ErrorIs(t, err, errOvertaken)
}

func TestAFolderInAnotherFormatIsLeftAlone(t *testing.T) {
	for name := range foreignFiles {
		d := memdisk.NewDisk()
		require.NoError(t, disk.WriteFile(d.Root(), "/"+name, []byte("kept")))
		_, _, err := recoverLog(d, false)
		require.ErrorContains(t, err, "left as it is")
		require.NotErrorIs(t, err, errcode.CorruptMessage, "that would have it discarded")
	}
}
