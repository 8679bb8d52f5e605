package kraft

import (
	"context"
	"sync"
	"time"

	"github.com/logdirs/logdirs/heartbeat"
)

// leader is the active controller of one epoch, and what the client has learnt of it.
type leader struct {
	addr  string
	epoch int32
	found time.Time
	// term is cancelled when the leader of another epoch is adopted, so that the calls which
	// still wait for this one are abandoned.
	term context.Context
	end  context.CancelFunc

	mu sync.Mutex
	// verdicts has the results of the lookups since the client had made this many connections.
	verdicts    map[heartbeat.Mark]error
	connections int64
	// These are when it first and last accepted a heartbeat.
	firstBeat, lastBeat time.Time
}

func newLeader(a answer) *leader {
	l := &leader{addr: a.addr, epoch: a.epoch, found: time.Now(), verdicts: map[heartbeat.Mark]error{}}
	l.term, l.end = context.WithCancel(context.Background())
	return l
}

// gave reports whether an answer comes from l, which may be nil.
func (l *leader) gave(a answer) bool { return l != nil && l.addr == a.addr && l.epoch == a.epoch }

func (l *leader) verdict(mark heartbeat.Mark, connections int64) (known bool, verdict error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	verdict, known = l.verdicts[mark]
	return known && l.connections == connections, verdict
}

func (l *leader) noteVerdict(mark heartbeat.Mark, connections int64, verdict error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if connections > l.connections {
		clear(l.verdicts)
		l.connections = connections
	}
	if connections == l.connections {
		l.verdicts[mark] = verdict
	}
}

func (l *leader) noteHeartbeat(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.firstBeat.IsZero() {
		l.firstBeat = now
	}
	l.lastBeat = now
}

// beatingFor returns for how long after a time it is known to have accepted heartbeats.
func (l *leader) beatingFor(after time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return min(l.lastBeat.Sub(after), l.lastBeat.Sub(l.firstBeat))
}
