package recovery

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
)

// topic is all that is known of one topic ID.
type topic struct {
	assignment.Topic
	// accounts are in order of precedence, and newest is the source of the one that counts.
	accounts []told[assignment.Topic]
	newest   *source
	// holder is the first directory, by precedence, that has a copy. It is nil if none has.
	holder *source
	// parts lists the partitions of which anything is known, in no order.
	parts []*evidence
}

func (pl *planner) topic(id dirid.ID) *topic {
	if pl.topics[id] == nil {
		pl.topics[id] = &topic{Topic: assignment.Topic{ID: id}}
	}
	return pl.topics[id]
}

// chooseTopics returns the topics of the new state, in order of name.
func (pl *planner) chooseTopics() ([]*topic, error) {
	for key, e := range pl.partitions {
		t := pl.topic(key.TopicID)
		t.parts, t.Partitions = append(t.parts, e), max(t.Partitions, min(key.Index, controller.MaxPartitions)+1)
	}
	byName := map[string]*topic{}
	for _, id := range slices.SortedFunc(maps.Keys(pl.topics), dirid.ID.Compare) {
		t := pl.topics[id]
		t.describe()
		if err := controller.CheckTopicName(t.Name); err != nil {
			pl.notef("Topic %.300q (%s) is left out, and its copies will be set aside: %v.", t.Name, t.ID, err)
			continue
		}
		if pl.deleted(t) {
			continue
		}
		// A controller takes names that differ only in '.' and '_' for the same.
		name := strings.ReplaceAll(t.Name, ".", "_")
		winner, err := pl.later(t, byName[name])
		if err != nil {
			return nil, err
		}
		byName[name] = winner
	}
	chosen := slices.SortedFunc(maps.Values(byName), func(a, b *topic) int { return cmp.Compare(a.Name, b.Name) })
	total := 0
	for _, t := range chosen {
		total += int(t.Partitions)
		if total > controller.MaxPartitions {
			return nil, errors.Errorf("with the %d of topic %.300q, the cluster would exceed %d partitions", t.Partitions, t.Name, controller.MaxPartitions)
		}
		if t.newest == nil {
			pl.notef("Topic %s is known only from its folders. Its settings are lost, so min.insync.replicas is 1, and any partitions after %d are unknown.", t.Name, t.Partitions-1)
		}
	}
	return chosen, nil
}

// describe takes the topic's name and settings from the newest account.
func (t *topic) describe() {
	last, kept, _ := oneHistory(t.accounts)
	if last.by != nil {
		t.newest, t.Name, t.Settings = last.by, last.what.Name, last.what.Settings
	}
	for _, a := range kept {
		t.Partitions = max(t.Partitions, a.what.Partitions)
	}
}

// deleted reports whether a topic is left out as deleted. A node sets aside any copy of it.
func (pl *planner) deleted(t *topic) bool {
	for _, store := range pl.stores {
		if t.newest != nil && store.contains(t.newest) && store.mark.Offset > t.newest.mark.Offset && t.newest.hasHistory() &&
			!slices.ContainsFunc(t.accounts, func(a told[assignment.Topic]) bool { return a.by == store }) {
			pl.notef("Topic %s (%s) is left out: a newer store shows that it was deleted. Any copy will be set aside.", t.Name, t.ID)
			return true
		}
	}
	if t.holder != nil || pl.nameless[t.Name] {
		return false
	}
	// A journal goes on listing a deleted topic until it is rewritten.
	removed := len(t.parts) == 0 && len(pl.doubtful) == 0
	for _, e := range t.parts {
		for _, r := range pl.survey(e).replicas {
			if r.finding == unseen {
				return false
			}
			removed = removed || r.finding == vanished
		}
	}
	if removed {
		pl.notef("Topic %s (%s) is left out: no disk has a copy any more, so it was deleted.", t.Name, t.ID)
	}
	return removed
}

// later returns which of two topics with one name was made after the other was deleted. A node
// clears the old one's folders away as soon as it hears of that, so those are found beside
// an earlier mark or, if its host still holds them, beside a journal that no longer lists them.
func (pl *planner) later(t, rival *topic) (*topic, error) {
	if rival == nil {
		return t, nil
	}
	ours, theirs := t.keeper(), rival.keeper()
	order := cmp.Or(compareBool(t.holder == nil, rival.holder == nil), compareBool(ours == nil, theirs == nil))
	switch {
	case order != 0:
	case ours != nil:
		order = byPrecedence(ours, theirs)
	case t.holder != nil:
		order = byPrecedence(t.holder, rival.holder)
	case t.newest != nil && rival.newest != nil:
		order = cmp.Or(byPrecedence(t.newest, rival.newest), -1) // No survey shows a copy of either.
	}
	if order == 0 {
		return nil, errors.Errorf("topic %.300q has the IDs %s and %s, and nothing says which is the later: "+
			"run logdirs repair set-aside on the folders of the other, and survey again", t.Name, t.ID, rival.ID)
	}
	if order > 0 {
		t, rival = rival, t
	}
	pl.notef("Topic %s has two IDs. %s is the later, and the copies of %s will be set aside.", t.Name, t.ID, rival.ID)
	return t, nil
}

// keeper returns the first directory, by precedence, that has a copy and no whole journal which
// lacks the topic. One that has taken a record has such a directory.
func (t *topic) keeper() (first *source) {
	listed := map[*source]bool{}
	for _, a := range t.accounts {
		listed[a.by] = true
	}
	for _, e := range t.parts {
		for _, c := range e.copies {
			if d := c.by; (listed[d] || !d.hasHistory() || d.JournalFlaw != "") && (first == nil || byPrecedence(d, first) < 0) {
				first = d
			}
		}
	}
	return first
}
