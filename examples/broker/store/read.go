package store

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/logdirs/logdirs/errcode"
)

var errOvertaken = fmt.Errorf("the log was truncated during the read: %w", errcode.NotLeaderOrFollower)

// view is the batches of a log that end at or before some offset, at one moment.
type view struct {
	log   *Log
	index []entry
	cuts  int
}

func (l *Log) view(until int64) view {
	l.mu.Lock()
	defer l.mu.Unlock()
	return view{l, l.index[:after(l.index, until)], l.cuts}
}

// Read appends to dst the batch that holds the offset from, and those after it, as far as they
// end by until and fit in limit bytes. With atLeastOne, the first is read even if it does not
// fit. It checks every batch, and reports damage as errcode.CorruptMessage.
func (l *Log) Read(dst []byte, from, until int64, limit int, atLeastOne bool) ([]byte, error) {
	v := l.view(until)
	rest := v.index[after(v.index, from):]
	count, size := 0, int64(0)
	for _, e := range rest {
		size += e.size
		if e.segment != rest[0].segment || size > int64(limit) && (count > 0 || !atLeastOne) {
			break
		}
		count++
	}
	if count == 0 {
		return dst, nil
	}
	return v.read(dst, rest[:count])
}

// read appends a run of batches from one segment.
func (v view) read(dst []byte, run []entry) ([]byte, error) {
	first, last := run[0], run[len(run)-1]
	size := int(last.at + last.size - first.at)
	dst = slices.Grow(dst, size)
	data := dst[len(dst) : len(dst)+size]
	_, err := first.segment.ReadAt(data, first.at)
	overtaken := false
	v.log.locked(func() { overtaken = v.log.cuts != v.cuts })
	switch {
	case overtaken:
		return dst, errOvertaken
	case errors.Is(err, io.EOF):
		return dst, corrupt("%s has lost its end", first.segment.name)
	case err != nil:
		return dst, err
	}
	for _, e := range run {
		b := Batch(data[e.at-first.at:][:e.size])
		if b.checkHeader() != nil || b.size() != e.size || b.End().Offset != e.end || b.End().Epoch != e.epoch || b.checkCRC() != nil {
			return dst, corrupt("%s is damaged at byte %d", e.segment.name, e.at)
		}
	}
	return dst[:len(dst)+size], nil
}

// FirstSince returns the offset and timestamp of the first record before until that is no
// older than since, or -1 for both.
func (l *Log) FirstSince(since, until int64) (offset, timestamp int64, err error) {
	v := l.view(until)
	i := slices.IndexFunc(v.index, func(e entry) bool { return e.maxTimestamp >= since })
	if i < 0 {
		return -1, -1, nil
	}
	data, err := v.read(nil, v.index[i:i+1])
	if err != nil {
		return -1, -1, err
	}
	return Batch(data).firstSince(since)
}

// MaxTimestamp returns the latest timestamp of the records before until, or -1.
func (l *Log) MaxTimestamp(until int64) int64 {
	latest := int64(-1)
	for _, e := range l.view(until).index {
		latest = max(latest, e.maxTimestamp)
	}
	return latest
}

// EpochAt returns the leader epoch of the record at an offset, or -1 if there is none yet.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := after(l.index, offset); i < len(l.index) {
		return l.index[i].epoch
	}
	return -1
}
