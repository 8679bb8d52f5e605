package layout

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	"golang.org/x/text/encoding"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/textfile"
)

// Checkpoint is the name of a file that holds one offset per partition.
type Checkpoint string

// A log directory has four checkpoints. In each, a missing entry is normal.
const (
	// HighWatermarks says how far each log is committed.
	HighWatermarks Checkpoint = "replication-offset-checkpoint"
	// RecoveryPoints says how far each log is flushed.
	RecoveryPoints Checkpoint = "recovery-point-offset-checkpoint"
	// LogStartOffsets says below which offset records count as deleted.
	LogStartOffsets Checkpoint = "log-start-offset-checkpoint"
	// CleanerOffsets says how far each log is compacted.
	CleanerOffsets Checkpoint = "cleaner-offset-checkpoint"
)

// Checkpoints returns all four checkpoints.
func Checkpoints() [4]Checkpoint {
	return [...]Checkpoint{HighWatermarks, RecoveryPoints, LogStartOffsets, CleanerOffsets}
}

const (
	// LeaderEpochFile is the file in a replica's folder that lists where each
	// leader epoch starts.
	LeaderEpochFile = "leader-epoch-checkpoint"
	// MaxCheckpointSize is the most bytes read of any checkpoint: enough for a
	// million partitions with names of 100 characters.
	MaxCheckpointSize = 128 << 20
)

// Offsets is the content of a [Checkpoint].
type Offsets map[TopicPartition]int64

// Epoch is an entry of a [LeaderEpochFile].
type Epoch struct {
	Epoch       int32
	StartOffset int64
}

// ReadOffsets reads a checkpoint. A missing or empty file has no entries.
//
// A byte-order mark, blank lines and stray spaces read as the clean file does,
// but Kafka refuses them: quirks has the first of each kind. If the file is
// damaged, the error wraps a [disk.Flaw] and offsets holds the entries that
// are still legible, for a repair to keep.
func ReadOffsets(d Dir, c Checkpoint) (offsets Offsets, quirks []disk.Flaw, err error) {
	offsets = Offsets{}
	quirks, err = readEntries(d, string(c), "topic partition offset", func(fields []string) bool {
		partition, partitionErr := strconv.ParseInt(fields[1], 10, 32)
		offset, offsetErr := strconv.ParseInt(fields[2], 10, 64)
		if partitionErr != nil || offsetErr != nil {
			return false
		}
		offsets[TopicPartition{fields[0], int32(partition)}] = offset
		return true
	})
	return offsets, quirks, err
}

// WriteOffsets durably replaces a checkpoint. Entries go in order.
func WriteOffsets(d Dir, c Checkpoint, offsets Offsets) error {
	data := header(len(offsets))
	for _, tp := range slices.SortedFunc(maps.Keys(offsets), TopicPartition.Compare) {
		if tp.Topic == "" || strings.ContainsFunc(tp.Topic, func(r rune) bool { return r == 0 || isSpace(r) }) {
			return errors.Wrapf(fs.ErrInvalid, "write %s: it cannot hold topic %q", d.join(string(c)), tp.Topic)
		}
		data = fmt.Appendf(data, "%s %d %d\n", tp.Topic, tp.Index, offsets[tp])
	}
	return disk.WriteFile(d.FS, d.join(string(c)), data)
}

// Compare orders partitions by topic, then by number.
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(strings.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Index, other.Index))
}

// ReadEpochs reads the leader epochs of r, by the rules of [ReadOffsets].
func ReadEpochs(d Dir, r Copy) (epochs []Epoch, quirks []disk.Flaw, err error) {
	quirks, err = readEntries(d, r.Name+"/"+LeaderEpochFile, "epoch offset", func(fields []string) bool {
		epoch, epochErr := strconv.ParseInt(fields[0], 10, 32)
		offset, offsetErr := strconv.ParseInt(fields[1], 10, 64)
		if epochErr != nil || offsetErr != nil {
			return false
		}
		epochs = append(epochs, Epoch{int32(epoch), offset})
		return true
	})
	return epochs, quirks, err
}

// WriteEpochs durably replaces the leader epochs of r.
func WriteEpochs(d Dir, r Copy, epochs []Epoch) error {
	data := header(len(epochs))
	for _, e := range epochs {
		data = fmt.Appendf(data, "%d %d\n", e.Epoch, e.StartOffset)
	}
	return disk.WriteFile(d.FS, d.join(r.Name, LeaderEpochFile), data)
}

func header(count int) []byte { return fmt.Appendf(nil, "0\n%d\n", count) }

// isSpace is Java's idea of white space in a pattern.
func isSpace(r rune) bool { return r == ' ' || '\t' <= r && r <= '\r' }

// readEntries hands add each entry that has as many fields as shape.
func readEntries(d Dir, name, shape string, add func(fields []string) bool) ([]disk.Flaw, error) {
	path := d.join(name)
	data, err := disk.ReadFile(d.FS, path, MaxCheckpointSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	quirks, err := parseEntries(data, shape, add)
	return quirks, errors.Wrap(err, path)
}

func parseEntries(data []byte, shape string, add func(fields []string) bool) (quirks []disk.Flaw, damage error) {
	quirk := func(line int, text string) {
		if !slices.ContainsFunc(quirks, func(f disk.Flaw) bool { return f.Text == text }) {
			quirks = append(quirks, disk.Flaw{Line: line, Text: text})
		}
	}
	damaged := func(line int, format string, args ...any) {
		if damage == nil {
			damage = disk.Flaw{Line: line, Text: fmt.Sprintf(format, args...)}
		}
	}
	text, marked := textfile.Decode(data, encoding.Nop)
	if marked {
		quirk(1, byteOrderMark)
	}
	var (
		width           = strings.Count(shape, " ") + 1
		fields          = make([]string, 0, width+1)
		seen            int // lines that are not blank
		count, countsAt int
	)
	unfinished := textfile.Unfinished(text)
	for number, raw := range textfile.Lines(text) {
		fields = fields[:0]
		for field := range strings.FieldsFuncSeq(raw, isSpace) {
			if fields = append(fields, field); len(fields) > width {
				break
			}
		}
		if len(fields) == 0 {
			quirk(number, "Kafka refuses a blank line")
			continue
		}
		seen++
		if isSpace(rune(raw[0])) || seen <= 2 && raw != fields[0] {
			quirk(number, "Kafka refuses a stray space here")
		}
		switch {
		case strings.Contains(raw, "\x00"):
			damaged(number, "NUL bytes, as a crash or a failing disk leaves them")
		case seen == 1 && (len(fields) != 1 || fields[0] != "0"):
			damaged(number, "the version is %.40q: want 0", raw)
		case seen == 1:
		case seen == 2:
			n, err := strconv.ParseInt(fields[0], 10, 32)
			if count, countsAt = int(n), number; err != nil || n < 0 || len(fields) != 1 {
				damaged(number, "the count is %.40q: want the number of entries", raw)
			}
		case number == unfinished:
			damaged(number, "the last entry has no line break, so its offset may be cut short")
		case len(fields) != width || !add(fields):
			damaged(number, "the entry is %.60q: want %q", raw, shape)
		}
	}
	if entries := max(seen-2, 0); entries != count {
		damaged(countsAt, "the count is %d, but the entries number %d", count, entries)
	}
	return quirks, damage
}
