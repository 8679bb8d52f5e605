package assignment

import (
	"slices"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// History identifies the records behind a controller's state. A controller begins a new
// term, under a random ID, each time that it becomes active. So two that share a past, such
// as a backup and the original, have different terms from where they part.
//
// The zero value is that of a controller which keeps no history.
type History struct {
	// Origin is the ID of the first term ever.
	Origin dirid.ID
	// Terms are in order. The first may have a zero ID, which stands for any terms that are
	// too old to list, or that were lost before the state was rebuilt.
	Terms []Term
}

// Term is a stretch of a [History], which lasts until the next one starts.
type Term struct {
	ID    dirid.ID
	Start int64
}

// Mark returns the point at an offset in the last term, or zero if there is no term.
func (h History) Mark(offset int64) heartbeat.Mark {
	if len(h.Terms) == 0 {
		return heartbeat.Mark{}
	}
	return heartbeat.Mark{Origin: h.Origin, Term: h.Terms[len(h.Terms)-1].ID, Offset: offset}
}

// Contains reports whether the history, which has reached an offset, passes through a mark.
func (h History) Contains(m heartbeat.Mark, reached int64) bool {
	if m == (heartbeat.Mark{}) {
		return true
	}
	after := slices.IndexFunc(h.Terms, func(t Term) bool { return t.Start > m.Offset })
	if after < 0 {
		after = len(h.Terms)
	}
	if m.Origin != h.Origin || m.Offset > reached || after == 0 {
		return false
	}
	id := h.Terms[after-1].ID
	return id == m.Term || id == dirid.ID{}
}
