package space

import (
	"cmp"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

const (
	defaultShare      = 20 // default marks are a twentieth of the disk
	defaultMaxBytes   = 4 << 30
	defaultMaxInodes  = 10_000
	defaultMaxReserve = 8 << 20
	blockSize         = 4096
)

// NoReserve is the value of [Watermarks.ReserveBytes] that turns the reserve off.
const NoReserve = -1

// Watermarks decide when a disk is full. It becomes full when its free bytes
// or inodes fall below the full mark, and stays so until both are a margin
// above it, at the resume mark.
//
// The zero value scales with the disk:
//
//	disk     full below   resumes at   reserve
//	16 MiB   819 KiB      1.6 MiB      204 KiB
//	1 GiB    51 MiB       102 MiB      8 MiB
//	20 TB    4 GiB        8 GiB        8 MiB
//
// A margin is cut to half of what lies above the full mark, so that an emptied
// disk resumes. A filesystem that reports no size, or no number of inodes, is
// never full by that measure.
type Watermarks struct {
	// FullBytes and FullPercent set the full mark, as free bytes and as the
	// free percentage of the disk. The higher one counts. If both are 0 the
	// mark is 5% of the disk, at most 4 GiB.
	FullBytes   int64
	FullPercent float64
	// MarginBytes is the distance from the full mark to the resume mark. The
	// default is 5% of the disk, at most 4 GiB, or twice ReserveBytes if that
	// is more.
	MarginBytes int64

	// FullInodes and MarginInodes are the same for inodes. The default of each
	// is 5% of all inodes, at most 10,000.
	FullInodes, MarginInodes int64

	// ReserveBytes is the size of the reserve file, or [NoReserve]. The default
	// is a quarter of the margin, at most 8 MiB.
	ReserveBytes int64
}

// Validate names the first setting that makes no sense.
func (w Watermarks) Validate() error {
	for _, setting := range []struct {
		name  string
		value int64
	}{{"FullBytes", w.FullBytes}, {"MarginBytes", w.MarginBytes}, {"FullInodes", w.FullInodes}, {"MarginInodes", w.MarginInodes}} {
		if setting.value < 0 {
			return errors.Errorf("watermarks: %s is %d, and must not be negative", setting.name, setting.value)
		}
	}
	switch {
	case !(w.FullPercent >= 0 && w.FullPercent < 100): // NaN too
		return errors.Errorf("watermarks: FullPercent is %v, and must be from 0 to below 100", w.FullPercent)
	case w.ReserveBytes < NoReserve:
		return errors.Errorf("watermarks: ReserveBytes is %d, and must be a size or NoReserve", w.ReserveBytes)
	case w.MarginBytes > 0 && w.ReserveBytes > w.MarginBytes/2:
		return errors.Errorf("watermarks: ReserveBytes (%d) is more than half of MarginBytes (%d), so making and releasing the reserve could flip the disk's state",
			w.ReserveBytes, w.MarginBytes)
	}
	return nil
}

// Full reports whether a disk is full, given whether it was at the last look.
func (w Watermarks) Full(u disk.Usage, wasFull bool) bool {
	return w.bytes(u).short(u.FreeBytes, wasFull) || w.inodes(u).short(u.FreeInodes, wasFull)
}

// ReserveSize is the size to hand to [Reserve]. It is 0 if the reserve is
// turned off, or if the disk is so near a full mark that the file might take
// it there. Releasing a reserve of this size never lifts a disk from below the
// full mark to the resume mark.
func (w Watermarks) ReserveSize(u disk.Usage) int64 {
	bytes := w.bytes(u)
	size := min(cmp.Or(w.ReserveBytes, min(bytes.margin/4, defaultMaxReserve)), bytes.margin/2)
	size -= size % blockSize
	// Twice the size leaves room for the filesystem's own bookkeeping.
	if size <= 0 || bytes.short(u.FreeBytes-2*size, false) || w.inodes(u).short(u.FreeInodes-1, false) {
		return 0
	}
	return size
}

// marks are the watermarks of one measure on one disk.
type marks struct{ full, margin int64 }

func (w Watermarks) bytes(u disk.Usage) marks {
	usual := defaultMark(u.Bytes, defaultMaxBytes)
	full := cmp.Or(max(w.FullBytes, int64(float64(u.Bytes)/100*w.FullPercent)), usual)
	return fit(u.Bytes, full, cmp.Or(w.MarginBytes, max(usual, 2*min(w.ReserveBytes, u.Bytes/2))))
}

func (w Watermarks) inodes(u disk.Usage) marks {
	usual := defaultMark(u.Inodes, defaultMaxInodes)
	return fit(u.Inodes, cmp.Or(w.FullInodes, usual), cmp.Or(w.MarginInodes, usual))
}

func defaultMark(total, limit int64) int64 { return min(max(total/defaultShare, 1), limit) }

func fit(total, full, margin int64) marks {
	if total <= 0 {
		return marks{}
	}
	return marks{full, min(margin, max(total-full, 0)/2)}
}

func (m marks) short(free int64, wasFull bool) bool {
	if wasFull {
		m.full += m.margin
	}
	return m.full > 0 && free < m.full
}
