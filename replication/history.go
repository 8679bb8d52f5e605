package replication

import (
	"math"
	"slices"
	"sort"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
)

// history is Kafka's leader epoch cache: which leader wrote which offsets of a log. Two
// logs that have a record of the same epoch at the same offset agree up to there.
type history struct {
	start int64
	// ends has the end of each epoch's records. Epochs and offsets both rise strictly.
	ends []Position
}

// historyOf refuses impossible contents as the broker's mistake. Only the broker can tell that a
// copy is corrupt, and one mistake of its own must not condemn every copy.
func historyOf(c Contents) (history, error) {
	var h history
	if c.Start < 0 {
		return h, errors.Wrapf(errcode.InvalidRequest, "the log is said to start at offset %d", c.Start)
	}
	if err := h.check(c.Ends, math.MaxInt32, errcode.InvalidRequest); err != nil {
		return h, err
	}
	for _, end := range c.Ends {
		h.extend(end)
	}
	if h.end().Offset < c.Start {
		h.ends = nil
	}
	h.trim(c.Start)
	return h, nil
}

func (h *history) end() Position {
	if len(h.ends) == 0 {
		return Position{Epoch: NoEpoch, Offset: h.start}
	}
	return h.ends[len(h.ends)-1]
}

// check returns a refusal unless ends could follow the log, under no later epoch than latest.
func (h *history) check(ends []Position, latest int32, refusal errcode.Code) error {
	last := h.end()
	for _, next := range ends {
		if next.Epoch < max(last.Epoch, 0) || next.Epoch > latest || next.Offset <= last.Offset {
			return errors.Wrapf(refusal, "records of epoch %d that end at offset %d cannot follow those of epoch %d that end at %d",
				next.Epoch, next.Offset, last.Epoch, last.Offset)
		}
		last = next
	}
	return nil
}

func (h *history) extend(to Position) {
	if last := len(h.ends) - 1; last >= 0 && h.ends[last].Epoch == to.Epoch {
		h.ends[last] = to
	} else {
		h.ends = append(h.ends, to)
	}
}

// endOf returns the end of the latest epoch up to the given one that has records. If
// there is none, it returns the start of the log under the given epoch, as Kafka does.
func (h *history) endOf(epoch int32) Position {
	if end := h.end(); end.Epoch == epoch {
		return end
	}
	later := sort.Search(len(h.ends), func(i int) bool { return h.ends[i].Epoch > epoch })
	if later == 0 {
		return Position{Epoch: epoch, Offset: h.start}
	}
	return h.ends[later-1]
}

// at returns the position of the log's prefix that ends at offset.
func (h *history) at(offset int64) Position {
	i := sort.Search(len(h.ends), func(i int) bool { return h.ends[i].Offset >= offset })
	if i == len(h.ends) || offset <= h.start {
		return Position{Epoch: NoEpoch, Offset: offset}
	}
	return Position{Epoch: h.ends[i].Epoch, Offset: offset}
}

// compare tells how a follower's log, which ends at theirs, relates to this one.
func (h *history) compare(theirs Position) (Outcome, Position) {
	if theirs.Epoch != NoEpoch {
		if ours := h.endOf(theirs.Epoch); ours.Epoch < theirs.Epoch || ours.Offset < theirs.Offset {
			return Diverged, ours
		}
	}
	if theirs.Offset < h.start || theirs.Offset > h.end().Offset {
		return OutOfRange, Position{}
	}
	return Matched, Position{}
}

// predates reports whether a follower's log reaches this one's start with an epoch of which
// nothing is left here. The two may then have parted anywhere before the start.
func (h *history) predates(theirs Position) bool {
	return theirs.Epoch != NoEpoch && h.start > 0 && theirs.Offset >= h.start && (len(h.ends) == 0 || theirs.Epoch < h.ends[0].Epoch)
}

// truncate makes offset the end. If that lies outside the log, no record is left.
func (h *history) truncate(offset int64) {
	last := h.at(offset)
	if last.Epoch == NoEpoch {
		h.start, h.ends = offset, nil
		return
	}
	h.ends = slices.DeleteFunc(h.ends, func(p Position) bool { return p.Epoch > last.Epoch })
	h.extend(last)
}

// trim moves the start forward. The last epoch stays known even if its records are gone.
func (h *history) trim(start int64) {
	h.start = start
	for len(h.ends) > 1 && h.ends[0].Offset < start {
		h.ends = h.ends[1:]
	}
}
