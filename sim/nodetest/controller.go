package nodetest

import (
	"context"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// pace is how the controller works. Each but the first is a word of the step controller.
type pace string

const (
	prompt     pace = ""
	paused     pace = "pause"
	overloaded pace = "overload"
	slow       pace = "slow"
)

// slowCommit is how long a slow controller takes over a record.
const slowCommit = 3 * time.Second

var errFailover = errors.New("the active controller has changed")

// quorum runs the library's controller with the faults of the step controller, and tells the
// checker of each record before any broker hears of it. The cluster's mu guards all of it.
type quorum struct {
	cluster *cluster
	state   *controller.Controller
	pace    pace
	// term ends when another controller takes over.
	term    context.Context
	endTerm context.CancelFunc
	// pending holds the records that have yet to commit.
	pending  []pending
	watchers map[*watcher]bool
	alarm    *time.Timer
}

type pending struct {
	due    time.Time
	record controller.Record
	reply  func(controller.Result)
}

type watcher struct {
	scope assignment.Scope
	queue []assignment.Update
	news  chan struct{}
}

func newQuorum(c *cluster) *quorum {
	cfg := controller.Config{ClusterID: clusterID, BrokerSessionTimeout: c.shape.Timeouts.BrokerSessionTimeout}
	q := &quorum{cluster: c, state: controller.New(cfg, time.Now()), watchers: map[*watcher]bool{}}
	q.alarm = time.AfterFunc(time.Hour, func() { c.locked(q.work) })
	q.activate()
	return q
}

// activate begins a term. The records that have not committed are lost.
func (q *quorum) activate() {
	q.term, q.endTerm = context.WithCancel(q.cluster.ctx)
	q.pending = nil
	q.state.Activate(time.Now())
	q.commit(q.state.BeginTerm(q.cluster.newID()), func(controller.Result) {})
}

// change plays the step controller.
func (q *quorum) change(word string) stage.Reason {
	next := pace(word)
	if word == "resume" || word == "failover" {
		next = prompt
	}
	if q.pace == paused || q.pace == slow || next == paused || word == "failover" {
		q.cluster.observe(sim.Event{Kind: sim.Interrupted})
	}
	why := stage.Set(&q.pace, next)
	if word == "failover" {
		q.endTerm()
		q.activate()
		why = stage.Applied
	}
	q.work()
	return why
}

// serve takes a request, and calls reply once its effect is committed, if it ever is.
func (q *quorum) serve(req controller.Request, reply func(controller.Result)) {
	offset := q.state.Offset()
	q.commit(q.state.Decide(time.Now(), req), func(result controller.Result) {
		result.Heartbeat.Offset = offset
		reply(result)
	})
	q.work()
}

func (q *quorum) commit(d controller.Decision, reply func(controller.Result)) {
	if d.Record == nil {
		reply(d.Result)
		return
	}
	next := pending{time.Now(), d.Record, reply}
	if q.pace == slow {
		next.due = next.due.Add(slowCommit)
		q.cluster.observe(sim.Event{Kind: sim.Interrupted})
	}
	q.pending = append(q.pending, next)
}

// work commits the records and ends the sessions that are due, and sets the alarm for the next.
func (q *quorum) work() {
	if q.pace == paused || q.cluster.err() != nil {
		return
	}
	now := time.Now()
	if wake := q.state.Wake(); !wake.IsZero() && !wake.After(now) {
		q.commit(q.state.Tick(now), func(controller.Result) {})
	}
	for len(q.pending) > 0 && (q.pace != slow || !q.pending[0].due.After(now)) {
		next := q.pending[0]
		q.pending = q.pending[1:]
		q.apply(next)
	}
	wake := q.state.Wake()
	if len(q.pending) > 0 && (wake.IsZero() || q.pending[0].due.Before(wake)) {
		wake = q.pending[0].due
	}
	if !wake.IsZero() {
		q.alarm.Reset(max(time.Until(wake), latency))
	}
}

func (q *quorum) apply(next pending) {
	result, err := q.state.Apply(next.record)
	if err != nil {
		q.cluster.fail(err)
		return
	}
	if q.pace == slow {
		q.cluster.observe(sim.Event{Kind: sim.Interrupted})
	}
	q.cluster.committed(q.state.Update(assignment.Scope{All: true}, result.Changes))
	for w := range q.watchers {
		w.queue = append(w.queue, q.state.Update(w.scope, result.Changes))
		signal(w.news)
	}
	next.reply(result)
}

// call answers a broker's request. One that is lost waits for the end of the term.
func (q *quorum) call(req controller.Request) (controller.Result, error) {
	var term context.Context
	answer := make(chan controller.Result, 1)
	q.cluster.locked(func() {
		term = q.term
		switch q.pace {
		case paused:
		case overloaded:
			q.keepSession(req.Heartbeat)
		default:
			q.serve(req, func(result controller.Result) { answer <- result })
		}
	})
	select {
	case result := <-answer:
		return result, result.Err
	case <-term.Done():
		return controller.Result{}, errFailover
	}
}

// keepSession does what Kafka's controller does with a heartbeat that it has no time for.
func (q *quorum) keepSession(req *heartbeat.Request) {
	if req == nil {
		return
	}
	if b, ok := q.state.Broker(req.BrokerID); ok {
		bare := *req
		bare.OfflineDirs, bare.CordonedDirs, bare.WantFence, bare.WantShutDown = nil, b.CordonedDirs, b.Fenced, false
		q.serve(controller.Request{Heartbeat: &bare}, func(controller.Result) {})
	}
}

func (q *quorum) Register(_ context.Context, req heartbeat.Registration) (int64, error) {
	result, err := q.call(controller.Request{Register: &req})
	return result.Epoch, err
}

func (q *quorum) Heartbeat(_ context.Context, req heartbeat.Request) (heartbeat.Response, error) {
	result, err := q.call(controller.Request{Heartbeat: &req})
	return result.Heartbeat, err
}

func (q *quorum) AssignReplicasToDirs(_ context.Context, req assignment.Request) (assignment.Response, error) {
	result, err := q.call(controller.Request{Assign: &req})
	return assignment.Response{Codes: result.Codes}, err
}

func (q *quorum) AlterPartition(_ context.Context, req assignment.ISRRequest) (assignment.ISRResponse, error) {
	result, err := q.call(controller.Request{AlterPartition: &req})
	return assignment.ISRResponse{Codes: result.Codes}, err
}

func (q *quorum) Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error {
	c, w := q.cluster, &watcher{scope: scope, news: make(chan struct{}, 1)}
	var term context.Context
	c.locked(func() { term, w.queue, q.watchers[w] = q.term, []assignment.Update{q.state.Full(scope)}, true })
	defer c.locked(func() { delete(q.watchers, w) })
	for {
		var updates []assignment.Update
		c.locked(func() { updates, w.queue = w.queue, nil })
		for _, u := range updates {
			apply(u)
		}
		select {
		case <-w.news:
		case <-term.Done():
			return errFailover
		case <-ctx.Done():
			return errors.WithStack(ctx.Err())
		}
	}
}
