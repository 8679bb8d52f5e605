package assignment

import (
	"container/heap"
	"time"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/backoff"
)

const (
	firstBackoff = 100 * time.Millisecond // after a failed request
	firstRepeat  = 500 * time.Millisecond // until an answered entry goes again
	maxBackoff   = 10 * time.Second
)

// Queue holds the assignments that a broker wants its metadata to show. A reply
// proves little, since a late request can undo it, so an entry is sent again
// and again, with back-off, until it is dropped. The zero value is empty.
//
// One request is out at a time. An idle queue sends at once, and batches form
// while a request is out.
type Queue struct {
	entries  map[Key]*entry
	waiting  entryHeap
	sent     []*entry // of the request that is out, nil if none is
	sequence int64
	added    uint64
	retry    backoff.Timer
}

type entry struct {
	Assignment
	since  time.Time
	repeat backoff.Timer // zero until it has been answered once
	urgent bool
	order  uint64
	index  int // in the heap, or -1
}

// Set asks for an assignment to be reported, in place of any other for the same
// partition. An urgent one goes ahead of the rest and does not wait out a
// back-off. Setting the same again changes nothing, except to make it urgent.
func (q *Queue) Set(now time.Time, a Assignment, urgent bool) {
	if old := q.entries[a.Key]; old != nil && old.Assignment == a && (old.urgent || !urgent) {
		return
	}
	q.Drop(a.Key)
	if q.entries == nil {
		q.entries = map[Key]*entry{}
	}
	q.added++
	e := &entry{Assignment: a, since: now, urgent: urgent, order: q.added}
	q.entries[a.Key] = e
	heap.Push(&q.waiting, e)
	if urgent {
		q.retry = backoff.Timer{}
	}
}

// Drop forgets a partition's entry: the metadata shows it, or the broker is no
// longer a replica.
func (q *Queue) Drop(key Key) {
	if e := q.entries[key]; e != nil {
		delete(q.entries, key)
		if e.index >= 0 {
			heap.Remove(&q.waiting, e.index)
		}
	}
}

// Poll returns a request that is due, if there is one. Answer it exactly once,
// with an error if it timed out.
func (q *Queue) Poll(now time.Time, broker int32, epoch int64) (Request, bool) {
	if q.sent != nil || !q.retry.Due(now) {
		return Request{}, false
	}
	var batch []Assignment
	for len(batch) < MaxBatch && len(q.waiting) > 0 && q.waiting[0].repeat.Due(now) {
		e := heap.Pop(&q.waiting).(*entry)
		q.sent, batch = append(q.sent, e), append(batch, e.Assignment)
	}
	if batch == nil {
		return Request{}, false
	}
	q.sequence++
	return Request{BrokerID: broker, BrokerEpoch: epoch, Sequence: q.sequence, Assignments: batch}, true
}

// Answered takes the answer to the request that is out. It returns the entries
// that the controller accepted and that were not replaced or dropped meanwhile.
func (q *Queue) Answered(now time.Time, resp Response, err error) []Assignment {
	var accepted []Assignment
	for i, e := range q.sent {
		if q.entries[e.Key] != e {
			continue
		}
		if err == nil {
			if i < len(resp.Codes) && resp.Codes[i] == errcode.None {
				accepted = append(accepted, e.Assignment)
			}
			e.repeat.Failed(now, firstRepeat, maxBackoff)
		}
		heap.Push(&q.waiting, e)
	}
	// An urgent entry that arrived meanwhile has not had its try yet.
	untried := len(q.waiting) > 0 && len(q.sent) > 0 && q.waiting[0].urgent && !q.sent[0].urgent
	q.sent = nil
	if err == nil || untried {
		q.retry = backoff.Timer{At: now}
	} else {
		q.retry.Failed(now, firstBackoff, maxBackoff)
	}
	return accepted
}

// Wake returns when to poll next, after a poll that found nothing due. It is
// the zero time if only news can make a request due.
func (q *Queue) Wake() time.Time {
	switch {
	case q.sent != nil || len(q.waiting) == 0:
		return time.Time{}
	case q.retry.At.After(q.waiting[0].repeat.At):
		return q.retry.At
	}
	return q.waiting[0].repeat.At
}

// Len returns the number of entries, sent or not.
func (q *Queue) Len() int { return len(q.entries) }

// Oldest returns when the oldest entry was set, or the zero time.
func (q *Queue) Oldest() time.Time {
	var oldest time.Time
	for _, e := range q.entries {
		if oldest.IsZero() || e.since.Before(oldest) {
			oldest = e.since
		}
	}
	return oldest
}

// entryHeap orders entries by due time, then urgency, then arrival.
type entryHeap []*entry

func (h entryHeap) Len() int { return len(h) }

func (h entryHeap) Less(i, j int) bool {
	switch a, b := h[i], h[j]; {
	case !a.repeat.At.Equal(b.repeat.At):
		return a.repeat.At.Before(b.repeat.At)
	case a.urgent != b.urgent:
		return a.urgent
	default:
		return a.order < b.order
	}
}

func (h entryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *entryHeap) Push(x any) {
	e := x.(*entry)
	e.index = len(*h)
	*h = append(*h, e)
}

func (h *entryHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], e.index = nil, -1
	*h = (*h)[:last]
	return e
}
