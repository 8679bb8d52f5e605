package replication

import (
	"math"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
)

// leader is a log's state during one leader epoch in which its broker leads.
type leader struct {
	// inherited is where the log ended when it began to lead. It is -1 until the log has
	// been recovered, and any change that began in an earlier epoch has ended.
	inherited int64
	writable  bool
	followers []follower
	// commits is ordered by offset.
	commits []*commitWaiter
}

// follower is what a leader knows of another replica.
type follower struct {
	id       int32
	standing standing
	// eligible says that it is an eligible leader replica.
	eligible bool
	// contested says that a fetch has been ignored for a lower broker epoch than brokerEpoch,
	// which has yet to be compared with the registration.
	contested bool
	// offset and brokerEpoch are those of its last fetch. offset is -1 before the first.
	offset, brokerEpoch int64
	// offered is how far it was allowed to read when it first fetched from that offset.
	offered int64
	// target is where the leader's log ended at a tick, and late counts the ticks since then
	// at which the follower had not reached it.
	target int64
	late   uint8
}

func newFollower(id int32, brokerEpoch int64) follower {
	return follower{id: id, offset: -1, brokerEpoch: brokerEpoch, offered: math.MaxInt64, target: -1}
}

// standing is where a follower stands with the ISR:
//
//	from        to          when
//	outside     joining     a fetch shows that it has caught up
//	outside     catchingUp  a fetch shows that it got all that the last one offered
//	catchingUp  joining     the next fetch shows that it has caught up
//	catchingUp  outside     it does not, or a tick passes first
//	joining     proposed    the metadata allows it in the ISR
//	joining     barred      the metadata does not, or another proposal is out; so too for catchingUp
//	proposed    barred      the controller refuses it
//	barred      joining     the metadata changes or a tick passes, and it is still caught up
//	barred      outside     the same, but it has fallen behind; or its broker has restarted
//	proposed    joining     the partition changes without it
//	any         member      the metadata has it in the ISR
//	member      outside     the metadata no longer does
//
// One that is neither proposed nor a member also goes outside when its last fetch is forgotten.
//
// Commits wait for a follower from catchingUp on. Under steady writes it would otherwise stay a
// round trip behind, or fall behind before the controller has decided.
type standing uint8

const (
	outside standing = iota
	barred
	catchingUp
	joining
	proposed
	member
)

// Writable reports whether a partition's leader may append and commit: the ISR has its
// minimum, and no replica outside it counts as holding every committed record.
func Writable(p *assignment.Partition) bool {
	// Kafka can go on listing a broker that is no longer a replica. It never elects one.
	eligible := slices.ContainsFunc(p.Eligible, func(id int32) bool { return slices.Contains(p.Replicas, id) })
	return len(p.ISR) >= int(p.MinISR) && !eligible
}

// lead brings the leader's state in line with the metadata.
func (l *Log) lead(p *assignment.Partition) {
	if l.leader == nil {
		l.leader = &leader{inherited: -1}
	}
	ld := l.leader
	ld.writable = Writable(p)
	ld.followers = slices.DeleteFunc(ld.followers, func(f follower) bool { return !slices.Contains(p.Replicas, f.id) })
	for _, id := range p.Replicas {
		if id != p.Leader && ld.follower(id) == nil {
			ld.followers = append(ld.followers, newFollower(id, -1))
		}
	}
	for i := range ld.followers {
		f := &ld.followers[i]
		switch {
		case p.InSync(f.id):
			f.standing = member
		case f.standing == member:
			// Whatever made it leave may have cost it records, so only a new fetch counts.
			*f = newFollower(f.id, f.brokerEpoch)
		case l.proposal != nil && slices.Contains(l.proposal.to, f.id):
			f.standing = proposed
		case f.standing != outside:
			l.reconsider(f)
		}
		f.eligible = slices.Contains(p.Eligible, f.id)
	}
	if len(ld.followers) > 0 {
		l.set.track(l)
	}
	if l.proposal != nil && l.proposal.stage == unsent || ld.wantsChange() {
		l.set.review(l)
	}
	l.advance()
}

func (ld *leader) follower(id int32) *follower {
	for i := range ld.followers {
		if ld.followers[i].id == id {
			return &ld.followers[i]
		}
	}
	return nil
}

// caughtUp reports whether a follower holds all that any leader may have committed.
func (l *Log) caughtUp(f *follower) bool {
	return l.leader.inherited >= 0 && f.offset >= max(l.committed, l.leader.inherited)
}

// reconsider gives a follower that is not in the ISR, nor proposed, a fresh start.
func (l *Log) reconsider(f *follower) {
	f.standing = outside
	if l.caughtUp(f) {
		f.standing = joining
	}
}

// advance commits what every replica that counts now holds.
func (l *Log) advance() {
	ld := l.leader
	if l.state != Ready {
		return
	}
	if ld.inherited < 0 && l.change.Kind == Nothing {
		ld.inherited = l.end().Offset
		l.serving.Store(int64(l.leaderEpoch) + 1)
	}
	if ld.inherited < 0 || !ld.writable {
		return
	}
	everywhere := l.held
	if l.pauseErr != nil {
		everywhere = min(everywhere, ld.inherited)
	}
	for i := range ld.followers {
		if f := &ld.followers[i]; f.standing >= catchingUp {
			everywhere = min(everywhere, f.offset)
		}
	}
	if everywhere > l.committed {
		l.committed = everywhere
		l.releaseCommits()
		l.notifyWatchers()
	}
}

// leading returns nil if the log may act as the leader.
func (l *Log) leading() error {
	switch {
	case l.err != nil:
		return l.err
	case l.leader == nil:
		return errNotLeader
	}
	return nil
}

// Leads returns nil if the log is its partition's leader in the given epoch, or in any for
// [NoEpoch]. Ask after reading the records for a fetch: a deposed leader may have truncated
// and replaced them.
func (l *Log) Leads(leaderEpoch int32) error {
	if leaderEpoch >= 0 && l.serving.Load() == int64(leaderEpoch)+1 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if leaderEpoch == NoEpoch {
		return l.leading()
	}
	return l.leadingIn(leaderEpoch)
}

func (l *Log) leadingIn(leaderEpoch int32) error {
	switch {
	case l.state == Closed:
		return l.err
	case leaderEpoch < l.leaderEpoch:
		return errcode.FencedLeaderEpoch
	case leaderEpoch > l.leaderEpoch:
		return errcode.UnknownLeaderEpoch
	}
	return l.leading()
}

// BeginAppend allows the leader to append a client's records. After [ErrBusy], wait for
// [Log.Turn] and ask again.
func (l *Log) BeginAppend() (Change, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch err := l.leading(); {
	case err != nil:
		return Change{}, err
	case !l.leader.writable:
		return Change{}, ErrNotEnoughReplicas
	case l.pauseErr != nil:
		if !l.heldUp {
			l.heldUp = true
			l.set.report(l)
		}
		return Change{}, l.pauseErr
	case l.change.Kind != Nothing:
		return Change{}, ErrBusy
	case l.end().Epoch > l.leaderEpoch:
		return Change{}, errors.Wrapf(errcode.KafkaStorageError,
			"the log has records of leader epoch %d, and the controller has only reached %d", l.end().Epoch, l.leaderEpoch)
	}
	l.change = Change{Kind: Append, At: Position{Epoch: l.leaderEpoch, Offset: l.end().Offset}}
	return l.change, nil
}

// ServeFetch takes a follower's fetch on the leader, and says what to answer. Call it
// again with the same fetch after waiting for records.
func (l *Log) ServeFetch(fetch Fetch) (Answer, error) {
	if fetch.Partition != l.key {
		return Answer{}, errOtherPartition
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.leadingIn(fetch.LeaderEpoch); err != nil {
		return Answer{}, err
	}
	// Until all that it inherited is synced, an answer without records would wrongly say that
	// the log has no more.
	if l.leader.inherited < 0 || l.held < l.leader.inherited {
		return Answer{}, ErrBusy
	}
	f := l.leader.follower(fetch.Follower)
	if f == nil {
		// The follower may know of a reassignment that this broker has yet to see.
		return Answer{}, errcode.UnknownLeaderEpoch
	}
	// A follower gets only the records that are held. If it got one that the leader then
	// lost in a failed sync, the same epoch could give that offset to another.
	answer := Answer{Start: l.start, Until: fetch.From.Offset}
	answer.Outcome, answer.Diverging = l.compare(fetch.From)
	if l.predates(fetch.From) && f.standing < joining && !f.eligible {
		// Its records before the start cannot be checked, and are not known to be the committed
		// ones. It drops them all, and its next fetch has it start again where this log does.
		answer.Outcome, answer.Diverging = Diverged, Position{Epoch: fetch.From.Epoch}
	}
	if answer.Outcome == Matched {
		answer.Until = max(answer.Until, l.held)
		l.count(f, fetch)
	}
	answer.Committed = l.committed
	return answer, nil
}

// count takes a fetch as the follower's word that it holds the records before its offset.
func (l *Log) count(f *follower, fetch Fetch) {
	if fetch.BrokerEpoch < f.brokerEpoch {
		// It is from an earlier process, unless the metadata says otherwise.
		f.contested = true
		l.set.review(l)
		return
	}
	if f.standing == barred && fetch.BrokerEpoch > f.brokerEpoch {
		f.standing = outside // It was another process that was barred.
	}
	moved, keptUp := fetch.From.Offset != f.offset, fetch.From.Offset >= f.offered
	f.offset, f.brokerEpoch = fetch.From.Offset, fetch.BrokerEpoch
	if moved {
		f.offered = l.held
	}
	switch {
	case f.standing != outside && f.standing != catchingUp:
	case l.caughtUp(f):
		f.standing = joining
		l.set.review(l)
	case moved && keptUp:
		f.standing = catchingUp
		l.set.review(l)
	case moved:
		f.standing = outside
	}
	l.advance()
}
