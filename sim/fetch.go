package sim

import (
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/core"
	"github.com/logdirs/logdirs/replication"
)

const (
	// fetchTimeout is how long a follower waits for an answer that is lost or late. It is
	// also its longest rest after a refusal.
	fetchTimeout = time.Second
	firstRest    = 4 * time.Millisecond
	// fetchWait is replica.fetch.wait.max.ms.
	fetchWait = 500 * time.Millisecond
	// maxFetched is the most records in an answer. It is low, so that catching up takes steps.
	maxFetched = 64
)

// following is a replica's state as a follower.
type following struct {
	// asking is the fetch that it waits for, or rests after.
	asking *fetch
	rest   time.Duration
	// levelIn is one more than the leader epoch of its last answer, if the next fetch may
	// wait at the leader, and otherwise zero.
	levelIn int32
}

// fetch is a follower's request for one partition.
//
// A real follower asks again every [fetchWait]. Here a fetch that has nothing more to learn
// waits at the leader until there are records, so that idle time costs nothing.
type fetch struct {
	replication.Fetch
	from   *replica
	leader *machine
	waits  bool
	// partitionEpoch is set only by a broker with [ownLogs].
	partitionEpoch int32
}

// fetched is the answer to a fetch, on its way back.
type fetched struct {
	*fetch
	answer  replication.Answer
	records []uint64
	ends    [1]replication.Position
}

func (f *fetched) run() { f.from.take(f) }

// follow sends the fetch that the log asks for, unless that is out already.
func (r *replica) follow() {
	next, leader, err := r.log.NextFetch()
	if err != nil {
		return
	}
	partitionEpoch := r.process.logs.partitionEpoch(r.key)
	if f := r.asking; f != nil && f.Fetch == next && f.partitionEpoch == partitionEpoch {
		return
	}
	r.asking = &fetch{
		Fetch: next, from: r, leader: r.process.cluster.machine(leader),
		waits: r.levelIn == next.LeaderEpoch+1, partitionEpoch: partitionEpoch,
	}
	r.asking.send()
}

// lost reports whether a message between the two brokers is.
func (f *fetch) lost() bool {
	m := f.from.process.machine
	return f.leader == nil || (m.link.dropped|f.leader.link.dropped)&fetches != 0 || m.cluster.chance(max(m.link.loss, f.leader.link.loss))
}

func (f *fetch) send() {
	m, c := f.from.process.machine, f.from.process.cluster
	switch {
	case f.lost():
		c.fired[faultLostFetch]++
		f.abandon(fetchTimeout)
	case m.link.held&fetches != 0:
		m.link.fetches = append(m.link.fetches, f)
		f.abandon(fetchTimeout)
	default:
		f.travel(f)
		if c.chance(m.link.repeat) {
			c.fired[faultRepeatedFetch]++
			c.schedule(m.latency(), new(*f))
		}
	}
}

// travel has the fetch, or its answer, arrive after the link's latency.
func (f *fetch) travel(message runner) {
	latency := f.from.process.machine.latency()
	if latency > fetchTimeout {
		f.abandon(fetchTimeout)
	}
	f.from.process.cluster.schedule(latency, message)
}

// abandon has the follower ask again after a while, unless it has moved on by then.
func (f *fetch) abandon(after time.Duration) {
	r := f.from
	r.process.cluster.after(after, func() {
		if r.asking == f {
			r.asking = nil
			r.stir()
		}
	})
}

// refuse has the follower rest, for longer each time.
func (f *fetch) refuse() {
	if r := f.from; r.asking == f {
		r.rest = min(max(2*r.rest, firstRest), fetchTimeout)
		f.abandon(r.rest)
	}
}

// run is the arrival of the fetch.
func (f *fetch) run() {
	c := f.leader.cluster
	r := c.replica(f.leader.id, f.from.key)
	if r == nil {
		f.refuse()
		return
	}
	latest := c.replica(f.Follower, r.key)
	current := latest == f.from && latest.asking == f
	if latest != nil && latest != f.from && len(latest.records) < len(f.from.records) {
		c.fired[faultRebuiltFetch]++
	} else if !current {
		c.fired[faultLateFetch]++
	}
	if !current {
		r.serve(f)
		// The leader now has an old offset, until the follower's next fetch corrects that.
		c.after(fetchWait, r.stir)
		return
	}
	r.parked = slices.DeleteFunc(r.parked, func(old *fetch) bool { return old.Follower == f.Follower })
	if !r.serve(f) {
		r.parked = append(r.parked, f)
	}
}

func (r *replica) serveParked() {
	r.parked = slices.DeleteFunc(r.parked, r.serve)
}

// serve answers a fetch as the leader, or reports false if it is to wait for records.
func (r *replica) serve(f *fetch) bool {
	answer, err := r.answer(f)
	switch {
	case err != nil:
		f.refuse()
	case f.waits && answer.Outcome == replication.Matched && answer.Until == f.From.Offset:
		return false
	case f.lost() || f.from.process.machine.link.muted&fetches != 0:
		r.process.cluster.fired[faultLostFetch]++
		f.abandon(fetchTimeout)
	default:
		reply := &fetched{fetch: f, answer: answer}
		if answer.Until > f.From.Offset {
			reply.records = r.records[f.From.Offset:min(answer.Until, f.From.Offset+maxFetched)]
		}
		f.travel(reply)
	}
	return true
}

var errOldFetch = errors.Wrap(errcode.InvalidUpdateVersion, "the partition has changed since the fetch")

func (r *replica) answer(f *fetch) (replication.Answer, error) {
	if f.from.open == nil && f.partitionEpoch < r.process.logs.partitionEpoch(r.key) {
		return replication.Answer{}, errOldFetch
	}
	answer, err := r.log.ServeFetch(f.Fetch)
	if err != nil || answer.Until == f.From.Offset || r.open == nil {
		return answer, err
	}
	// The records are in the page cache, so reading them takes no time.
	return answer, through(r.open, core.Read, func() error { return nil })
}

// take passes an answer to the log, however late it is.
func (r *replica) take(f *fetched) {
	if r.process.dead {
		return
	}
	change, err := r.log.BeginFollow(f.Fetch, f.answer, appendEnds(f.ends[:0], f.From.Offset, f.records))
	ok := err == nil
	switch change.Kind {
	case replication.Replicate:
		ok = r.start(r.process.cluster.newOperation(core.Append, change, f.records))
	case replication.Truncate:
		ok = r.start(&operation{use: core.Truncate, change: change})
	default:
	}
	if !ok {
		f.refuse()
		return
	}
	r.following = following{}
	// A copy that is behind may need an answer without records, to know that it has them all.
	if f.answer.Outcome == replication.Matched && (f.records == nil || !r.log.Behind(f.LeaderEpoch)) {
		r.levelIn = f.LeaderEpoch + 1
	}
	r.stir()
}
