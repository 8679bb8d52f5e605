package core

import "slices"

// largeTopic is how many changes must wait for a topic to count as large.
const largeTopic = 64

// backlog holds the changes that wait to run in a directory. Those of one topic run in
// order, and topics take turns. Small topics and large ones stand in different lines, so
// that a small one need not wait for a large one.
type backlog struct {
	// topics has an entry exactly for those with a change that waits or runs.
	topics map[string]*topicChanges
	// A topic is in one of these lines unless a task has some of its changes. It joins
	// the first, and moves to the second if it is large when its turn comes.
	small, large []*topicChanges
	// waiting counts the changes.
	waiting int
}

type topicChanges struct {
	name   string
	queued []change
}

// turn is the changes of one task, and the topics that are out of line meanwhile.
type turn struct {
	changes []change
	topics  []*topicChanges
}

func (b *backlog) add(changes ...change) {
	for _, ch := range changes {
		t := b.topics[ch.folder.Topic]
		if t == nil {
			if b.topics == nil {
				b.topics = map[string]*topicChanges{}
			}
			t = &topicChanges{name: ch.folder.Topic}
			b.topics[t.name], b.small = t, append(b.small, t)
		}
		t.queued = append(t.queued, ch)
		b.waiting++
	}
}

// takeSmall returns up to limit changes of small topics, or nil if none wait.
func (b *backlog) takeSmall(limit int) *turn {
	var taken *turn
	for len(b.small) > 0 && limit > 0 {
		t := shift(&b.small)
		if len(t.queued) > largeTopic {
			b.large = append(b.large, t)
			continue
		}
		if taken == nil {
			taken = &turn{}
		}
		limit -= b.take(taken, t, limit)
	}
	return taken
}

// takeLarge returns up to limit changes of the next large topic, or nil if none waits.
func (b *backlog) takeLarge(limit int) *turn {
	if len(b.large) == 0 {
		return nil
	}
	taken := &turn{}
	b.take(taken, shift(&b.large), limit)
	return taken
}

// take adds a topic's first changes to a turn, and returns how many. It stops before a
// second change to one partition, which may depend on the first being durable.
func (b *backlog) take(into *turn, t *topicChanges, limit int) (n int) {
	seen := make(map[int32]bool, min(limit, len(t.queued)))
	for ; n < min(limit, len(t.queued)) && !seen[t.queued[n].folder.Index]; n++ {
		seen[t.queued[n].folder.Index] = true
	}
	into.changes, into.topics = append(into.changes, t.queued[:n]...), append(into.topics, t)
	clear(t.queued[:n])
	t.queued, b.waiting = t.queued[n:], b.waiting-n
	return n
}

// end puts the topics of a turn back in line.
func (b *backlog) end(over *turn) {
	for _, t := range over.topics {
		if len(t.queued) == 0 {
			delete(b.topics, t.name)
		} else {
			b.small = append(b.small, t)
		}
	}
}

// drain empties the backlog, and returns what waited in it or ran in some turns.
func (b *backlog) drain(running ...*turn) (all []change) {
	topics := slices.Concat(b.small, b.large)
	for _, each := range running {
		if each != nil {
			all, topics = append(all, each.changes...), append(topics, each.topics...)
		}
	}
	for _, t := range topics {
		all = append(all, t.queued...)
	}
	*b = backlog{}
	return all
}

func shift(line *[]*topicChanges) *topicChanges {
	first := (*line)[0]
	(*line)[0], *line = nil, (*line)[1:]
	return first
}
