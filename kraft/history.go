package kraft

import (
	"context"
	"slices"
	"sync"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/metalog"
)

// standing is how a log relates to what its reader knew before the Watch.
type standing uint8

const (
	// continues means that the log has all that the reader has seen.
	continues standing = iota
	// lacksSeen means that it has what the reader has acted on, but not all that it has seen.
	lacksSeen
	// lacksActed means that the reader must ignore it.
	lacksActed
)

// chronicle writes the history of one Watch. Kafka cannot list its terms, so the history begins
// with a term without an ID, which matches any mark, as far as lookups have vouched for the log.
type chronicle struct {
	client *Client
	// scope has no Since, so that it is the same in each of a reader's watches.
	scope assignment.Scope
	// acted is the scope's Since, and seen the last mark that an earlier Watch gave the reader.
	acted, seen heartbeat.Mark
	standing    standing

	// terms is nil until the first update. Updates share it, so it is only appended to.
	terms []assignment.Term
	// last is the mark of the last update.
	last heartbeat.Mark
}

func (c *Client) newChronicle(scope assignment.Scope) *chronicle {
	h := &chronicle{client: c, scope: scope, acted: scope.Since}
	h.scope.Since = heartbeat.Mark{}
	h.seen = c.delivered.get(h.scope)
	return h
}

// judge finds the log's standing. It reports whether that has changed since the first update,
// so that the history given so far is wrong.
func (h *chronicle) judge(ctx context.Context, l *leader) (changed bool, err error) {
	begun := h.terms != nil
	if begun && h.standing == continues {
		return false, nil // The Watch checks its own position, which is further on.
	}
	now := lacksActed
	lacks, err := h.client.lacks(ctx, l, h.acted)
	if err == nil && !lacks {
		now = lacksSeen
		lacks, err = h.client.lacks(ctx, l, h.seen)
	}
	if err != nil {
		return false, err
	}
	if !lacks {
		now = continues
	}
	changed, h.standing = begun && now != h.standing, now
	return changed, nil
}

// annotate gives an update its history, if one is due. term is that of its last record.
func (h *chronicle) annotate(u *assignment.Update, term metalog.Term) {
	before := len(h.terms)
	if before == 0 {
		h.begin(u.Offset, term)
	} else if id := metalog.TermOf(h.last.Term).Then(term).ID(); id != h.last.Term {
		h.terms = append(h.terms, assignment.Term{ID: id, Start: max(h.last.Offset+1, h.terms[before-1].Start)})
	}
	history := assignment.History{Origin: h.client.origin, Terms: slices.Clip(h.terms)}
	if u.Full || len(h.terms) > before {
		u.History = history
	}
	h.last = history.Mark(u.Offset)
	if h.standing != lacksActed {
		h.client.delivered.set(h.scope, h.last)
	}
}

func (h *chronicle) begin(reached int64, term metalog.Term) {
	if h.standing == lacksActed {
		// A node names the first of its directories' marks that a history lacks. An earlier one
		// may well be in the log, so only the mark that was looked up is left out.
		h.terms = []assignment.Term{{}, {ID: term.ID(), Start: h.acted.Offset}}
		return
	}
	vouched := reached
	if h.standing == lacksSeen {
		vouched = h.acted.Offset
	}
	// Another Watch may have anchored this epoch elsewhere. The reader stays in the term that it has.
	term = metalog.TermOf(h.acted.Term).Then(term)
	h.terms = []assignment.Term{{}, {ID: term.ID(), Start: vouched + 1}}
}

// lastMarks has the mark of the last update for each scope. A node names only what it has acted
// on, but must also hear if a controller lacks what it has merely seen, or has acted on since
// it called Watch.
type lastMarks struct {
	mu    sync.Mutex
	marks map[assignment.Scope]heartbeat.Mark
}

func (m *lastMarks) get(scope assignment.Scope) heartbeat.Mark {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.marks[scope]
}

func (m *lastMarks) set(scope assignment.Scope, mark heartbeat.Mark) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.marks[scope] = mark
}
