package replication

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/backoff"
)

const (
	// DefaultLagTime is the default of Kafka's replica.lag.time.max.ms.
	DefaultLagTime = 30 * time.Second
	// MaxBatch is the most proposals that one request carries.
	MaxBatch = 5000

	firstRetry = 50 * time.Millisecond
	maxRetry   = 2 * time.Second
)

// Config holds the settings of a [Set].
type Config struct {
	Broker     int32
	Durability Durability
	// LagTime is replica.lag.time.max.ms. Zero means [DefaultLagTime].
	LagTime time.Duration
	// Notify, if set, says that [Set.Poll] or [Set.Changed] has something new. It runs on
	// whichever goroutine called a log, and must neither block nor call the set.
	Notify func()
}

// Set looks after the ISRs of all the partitions that a broker leads. One goroutine owns
// it, while any may call its logs.
//
// One request is out at a time. An idle set sends at once, and batches form while a
// request is out.
type Set struct {
	cfg Config

	// leading lists the logs that had followers at their last update or tick, and barring
	// those that have barred a follower since the registrations last changed.
	leading, barring []*Log
	nextTick         time.Time
	// waiting holds the proposals for the next requests, and out those of the present one.
	waiting, out []*proposal
	retry        backoff.Timer

	// mu guards the lists to which logs add themselves. It is taken after a log's.
	mu                sync.Mutex
	toReview, changed []*Log
}

// place says which of its set's lists a log is in, so that it is in each at most once.
type place struct {
	inLeading, inBarring bool // The set's goroutine owns these.
	inReview, inChanged  bool // The set's lock guards these.
}

// NewSet returns a set with no logs.
func NewSet(cfg Config) *Set {
	cfg.LagTime = cmp.Or(cfg.LagTime, DefaultLagTime)
	return &Set{cfg: cfg}
}

// Origin says how a copy that is opened relates to the one that was open before.
type Origin uint8

const (
	// SameCopy is that copy, or one that was made level with it. It must still hold all
	// that it did.
	SameCopy Origin = iota
	// OtherCopy is an empty or outdated one.
	OtherCopy
)

// Open returns the log for a copy that has been opened, in the state [Recovering].
// brokerEpoch is that of the broker's registration. previous is the closed log that the
// replica last had under that registration, or nil.
func (s *Set) Open(p *assignment.Partition, brokerEpoch int64, previous *Log, origin Origin) *Log {
	l := &Log{set: s, key: p.Key, brokerEpoch: brokerEpoch, err: errRecovering, leaderID: assignment.NoLeader}
	if previous != nil {
		previous.mu.Lock()
		l.partitionEpoch, l.owed = previous.partitionEpoch, previous.outstanding(p.LeaderEpoch)
		l.proposal, previous.proposal = previous.proposal, nil
		if origin == SameCopy {
			l.kept, l.committed = previous.kept, previous.committed
		}
		previous.mu.Unlock()
	}
	if l.proposal != nil {
		l.proposal.log = l
	}
	l.Update(p)
	return l
}

// Changed returns the partitions whose log has been recovered, is no longer [Log.Behind]
// or has a new [Log.Report], since the last call.
func (s *Set) Changed() (keys []assignment.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.changed {
		l.inChanged, keys = false, append(keys, l.key)
	}
	s.changed = nil
	return keys
}

// BrokersChanged says that the registrations in the view have changed, which may let
// followers into ISRs.
func (s *Set) BrokersChanged() {
	for _, l := range s.barring {
		l.inBarring = false
		l.mu.Lock()
		l.unbar()
		l.mu.Unlock()
	}
	s.barring = nil
}

// Poll returns a request that is due, if there is one. Answer it exactly once, with an
// error if it timed out. Poll again after Config.Notify, and at [Set.Wake].
func (s *Set) Poll(now time.Time, view *assignment.View, brokerEpoch int64) (assignment.ISRRequest, bool) {
	s.tick(now)
	for _, l := range s.takeReviews() {
		if p := l.decide(view); p != nil {
			s.waiting = append(s.waiting, p)
		}
	}
	if s.out != nil || len(s.waiting) == 0 || !s.retry.Due(now) {
		return assignment.ISRRequest{}, false
	}
	req := assignment.ISRRequest{BrokerID: s.cfg.Broker, BrokerEpoch: brokerEpoch}
	for len(s.waiting) > 0 && len(s.out) < MaxBatch {
		if p := s.waiting[0]; p.current() {
			s.out, req.Changes = append(s.out, p), append(req.Changes, p.ISRChange)
		}
		s.waiting[0], s.waiting = nil, s.waiting[1:]
	}
	return req, s.out != nil
}

// Answered takes the answer to the request that is out.
func (s *Set) Answered(now time.Time, resp assignment.ISRResponse, err error) {
	failed := false
	for i, p := range s.out {
		code := errcode.RequestTimedOut
		if err == nil && i < len(resp.Codes) {
			code = resp.Codes[i]
		}
		if p.answered(code) {
			s.waiting, failed = append(s.waiting, p), true
		}
	}
	s.out = nil
	if failed {
		s.retry.Failed(now, firstRetry, maxRetry)
	} else {
		s.retry = backoff.Timer{At: now}
	}
}

// Wake returns when to poll next, after a poll that found nothing due. It is the zero
// time if only news can make a request due.
func (s *Set) Wake() time.Time {
	if s.out == nil && len(s.waiting) > 0 && (s.nextTick.IsZero() || s.retry.At.Before(s.nextTick)) {
		return s.retry.At
	}
	return s.nextTick
}

func (s *Set) tick(now time.Time) {
	if now.Before(s.nextTick) {
		return
	}
	if !s.nextTick.IsZero() {
		s.leading = slices.DeleteFunc(s.leading, func(l *Log) bool {
			l.inLeading = l.tick()
			return !l.inLeading
		})
		s.BrokersChanged() // The tick has done its work, but this lets go of logs that are closed.
	}
	s.nextTick = time.Time{}
	if len(s.leading) > 0 {
		s.nextTick = now.Add(s.cfg.LagTime / ticksPerLag)
	}
}

func (s *Set) track(l *Log) {
	if !l.inLeading {
		l.inLeading, s.leading = true, append(s.leading, l)
	}
}

func (s *Set) bar(l *Log) {
	if !l.inBarring {
		l.inBarring, s.barring = true, append(s.barring, l)
	}
}

// review has the next poll look at a log's ISR.
func (s *Set) review(l *Log) { s.enlist(l, &l.inReview, &s.toReview) }

// report has [Set.Changed] list a log.
func (s *Set) report(l *Log) { s.enlist(l, &l.inChanged, &s.changed) }

func (s *Set) enlist(l *Log, listed *bool, list *[]*Log) {
	s.mu.Lock()
	first := len(*list) == 0
	if !*listed {
		*listed, *list = true, append(*list, l)
	}
	s.mu.Unlock()
	if first && s.cfg.Notify != nil {
		s.cfg.Notify()
	}
}

func (s *Set) takeReviews() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	logs := s.toReview
	s.toReview = nil
	for _, l := range logs {
		l.inReview = false
	}
	return logs
}
