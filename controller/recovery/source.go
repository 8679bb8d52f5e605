package recovery

import (
	"cmp"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/heartbeat"
)

// source is a witness of the old metadata: a log directory, or an old store.
type source struct {
	// directory and broker are nil for a store.
	*directory
	broker *broker

	history assignment.History
	mark    heartbeat.Mark
	// branch numbers the histories that have parted from each other. A source is on the first
	// that passes through its mark, and 0 is the one that wins.
	branch int
	// passes caches contains, which searches the terms.
	passes map[*source]bool
}

func (s *source) isStore() bool { return s.directory == nil }

func (s *source) hasHistory() bool { return s.mark != heartbeat.Mark{} }

// contains reports whether s knows of all that had happened when other was written.
func (s *source) contains(other *source) bool {
	passes, known := s.passes[other]
	if !known {
		passes = s.mark == other.mark || s.history.Contains(other.mark, s.mark.Offset)
		s.passes[other] = passes
	}
	return passes
}

// byPrecedence puts directories before stores, the winning branch first, and then the newest.
func byPrecedence(a, b *source) int {
	return cmp.Or(compareBool(a.isStore(), b.isStore()), cmp.Compare(a.branch, b.branch), cmp.Compare(b.mark.Offset, a.mark.Offset))
}

// compareBool puts false before true.
func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// told is what one source says of a topic or a partition.
type told[T any] struct {
	by   *source
	what *T
}

// oneHistory splits accounts, which are in order of precedence, into those that share a history
// with the first and the others. It also returns the one of the former that was written last.
func oneHistory[T any](accounts []told[T]) (last told[T], kept, forked []told[T]) {
	for _, a := range accounts {
		switch {
		case last.by == nil || !last.by.contains(a.by) && a.by.contains(last.by):
			last, kept = a, append(kept, a)
		case last.by.contains(a.by):
			kept = append(kept, a)
		default:
			forked = append(forked, a)
		}
	}
	return last, kept, forked
}

// ErrForked means that the brokers have acted under controllers whose histories have parted.
// Options.Prefer chooses between them.
var ErrForked = errors.New("the brokers have acted on different histories")

// findBranches numbers the directories' branches, and returns the newest directory of each.
func findBranches(dirs []*source, prefer *int32) ([]*source, error) {
	journals := slices.DeleteFunc(slices.Clone(dirs), func(s *source) bool { return !s.hasHistory() })
	slices.SortStableFunc(journals, func(a, b *source) int { return cmp.Compare(b.mark.Offset, a.mark.Offset) })
	var tips []*source
	branchOf := func(s *source) int {
		return slices.IndexFunc(tips, func(tip *source) bool { return tip.contains(s) })
	}
	for _, s := range journals {
		if branchOf(s) < 0 {
			tips = append(tips, s)
		}
	}
	if len(tips) < 2 {
		return tips, nil
	}
	preferred := slices.IndexFunc(journals, func(s *source) bool { return prefer != nil && s.broker.id == *prefer })
	if preferred < 0 {
		err := ErrForked
		for _, tip := range tips {
			err = errors.WithMessagef(err, "broker %d is at %s", tip.broker.id, tip.mark)
		}
		return nil, err
	}
	winner := branchOf(journals[preferred])
	tips[0], tips[winner] = tips[winner], tips[0]
	for _, s := range journals {
		s.branch = branchOf(s)
	}
	return tips, nil
}
