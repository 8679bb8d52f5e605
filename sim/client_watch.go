package sim

import (
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// clientWatch gathers a [ClientReport]. It only reads the cluster, so a run has the same trace
// with it as without. It is nil unless it was asked for, and its hooks then do nothing.
type clientWatch struct {
	cluster *Cluster
	byKey   map[assignment.Key]*watchedPartition
	all     []*watchedPartition // in order of creation, with the deleted ones
	// touched holds the partitions to judge again before time moves on, unless that is all of them.
	touched    []*watchedPartition
	touchedAll bool
	// unanswered counts the writes that wait at each copy.
	unanswered map[*replica]int
}

type watchedPartition struct {
	truth   *partitionTruth
	created time.Duration
	touched bool
	// views has the partition as each broker was last told of it.
	views   map[int32]assignment.Partition
	writes  Writes
	outages []Outage
}

func newClientWatch(c *Cluster) *clientWatch {
	return &clientWatch{cluster: c, byKey: map[assignment.Key]*watchedPartition{}, unanswered: map[*replica]int{}}
}

// observe takes an event after the checker has.
func (w *clientWatch) observe(e *Event) {
	switch e.Kind {
	case Committed, Rebuilt, Delivered:
		w.metadata(e)
	case Killed, Exited:
		for r, n := range w.unanswered {
			if r.process.dead {
				w.settle(r, n, BrokerDown)
			}
		}
		w.touchAll()
	default:
		w.touch(e.Key)
	}
}

func (w *clientWatch) metadata(e *Event) {
	for _, p := range e.Update.Partitions {
		truth, watched := w.cluster.checker.partitions[p.Key], w.byKey[p.Key]
		if truth != nil && (watched == nil || watched.truth != truth) {
			watched = &watchedPartition{
				truth: truth, created: e.At, views: map[int32]assignment.Partition{}, writes: Writes{Refused: map[Cause]int{}},
			}
			w.byKey[p.Key], w.all = watched, append(w.all, watched)
		}
		if watched != nil && e.Kind == Delivered {
			watched.views[e.Broker] = p
		}
		w.touch(p.Key)
	}
	for _, key := range e.Update.RemovedPartitions {
		w.touch(key)
	}
	if e.Kind == Rebuilt {
		w.touchAll()
	}
}

// touch notes that a partition may have begun or ceased to take writes.
func (w *clientWatch) touch(key assignment.Key) {
	if w == nil {
		return
	}
	if p := w.byKey[key]; p != nil && !p.touched {
		p.touched, w.touched = true, append(w.touched, p)
	}
}

func (w *clientWatch) touchAll() {
	if w != nil {
		w.touchedAll = true
	}
}

// judge begins and ends the outages of the partitions that were touched.
func (w *clientWatch) judge() {
	if w == nil {
		return
	}
	due := w.touched
	if w.touchedAll {
		due = w.all
	}
	for _, p := range due {
		p.touched = false
		p.note(w.cluster.now, w.cluster.obstacle(p))
	}
	w.touched, w.touchedAll = w.touched[:0], false
}

func (p *watchedPartition) note(now time.Duration, cause Cause) {
	last := len(p.outages) - 1
	if last < 0 || !p.outages[last].Ongoing {
		if cause != "" {
			p.outages = append(p.outages, Outage{From: now, Causes: []Cause{cause}, Ongoing: true})
		}
		return
	}
	switch o := &p.outages[last]; {
	case cause == "" && o.From == now:
		p.outages = p.outages[:last]
	case cause == "":
		o.Until, o.Ongoing = now, false
	case !slices.Contains(o.Causes, cause):
		o.Causes = append(o.Causes, cause)
	}
}

// tried counts a write that is sent to a broker, whose copy r may be nil.
func (w *clientWatch) tried(broker int32, key assignment.Key, r *replica) {
	if w == nil {
		return
	}
	p := w.byKey[key]
	p.writes.Tried++
	if r == nil {
		p.writes.Refused[w.cluster.whyNoCopy(broker)]++
		return
	}
	p.writes.Unanswered++
	w.unanswered[r]++
}

// answered counts n writes that were acknowledged if err is nil, and otherwise refused.
func (w *clientWatch) answered(r *replica, n int, err error) {
	if w != nil && !r.process.dead {
		w.settle(r, n, causeOf(err))
	}
}

func (w *clientWatch) settle(r *replica, n int, cause Cause) {
	writes := &w.byKey[r.key].writes
	writes.Unanswered -= n
	if cause == "" {
		writes.Acknowledged += n
	} else {
		writes.Refused[cause] += n
	}
	w.unanswered[r] -= n
	if w.unanswered[r] == 0 {
		delete(w.unanswered, r)
	}
}

var errQueueFull = errors.New("too many writes wait for the leader")

// causeOf names a leader's error, and is empty for none.
func causeOf(err error) Cause {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, stage.ErrNoLeader):
		return NoLeader
	case errors.Is(err, stage.ErrBrokerDown):
		return BrokerDown
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, errcode.RequestTimedOut):
		return NoAnswer
	case errors.Is(err, errQueueFull):
		return QueueFull
	case errors.Is(err, failure.ErrFull), errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return DiskFull
	case errors.Is(err, errcode.NotEnoughReplicas):
		return NotEnoughReplicas
	case errors.Is(err, errcode.NotLeaderOrFollower):
		return NotLeader
	}
	return StorageError
}
