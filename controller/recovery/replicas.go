package recovery

import (
	"cmp"
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// finding is what the surveys show of one replica.
type finding uint8

const (
	// original is the copy that the last known state means.
	original finding = iota
	// other is a copy that the state does not vouch for. It may be partial, or the best of all.
	other
	// absent has no copy, as the state says: it was never made, or was given up.
	absent
	// vanished has no copy in the recorded directory, so the state is not the last that there was.
	vanished
	// ambiguous has several copies, and nothing says which is the replica.
	ambiguous
	// unseen is on a broker or disk that was not read.
	unseen
	// gone is the same, but the operator says that it will not return.
	gone
)

// replica is one broker's part in a partition.
type replica struct {
	broker  int32
	finding finding
	// recorded is its directory in the last known state, and dir that for the new one.
	recorded, dir dirid.ID
	// copy is the directory that has its folder. It is set for original and other, and for gone
	// if the broker has another copy.
	copy *source
}

// findings is what the surveys show of one partition.
type findings struct {
	// state is the newest that is known. It is empty, and from is nil, if there is none.
	state *assignment.Partition
	from  *source

	replicas []replica
	// removed and forked list the brokers whose copies are to be set aside: those that the state
	// has dropped, and those that hold records of another history.
	removed, forked []int32
}

// survey matches a partition's copies with its newest state.
func (pl *planner) survey(e *evidence) findings {
	f := findings{state: &assignment.Partition{}}
	_, states, forked := oneHistory(e.states)
	for _, s := range states {
		if f.from == nil || s.what.PartitionEpoch > f.state.PartitionEpoch {
			f.state, f.from = s.what, s.by
		}
	}
	brokers := slices.Clone(f.state.Replicas)
	for _, c := range e.copies {
		if !slices.Contains(brokers, c.by.broker.id) {
			brokers = append(brokers, c.by.broker.id)
		}
	}
	slices.Sort(brokers[len(f.state.Replicas):])
	for _, id := range brokers {
		b := pl.broker(id)
		its := func(s told[assignment.Partition]) bool { return s.by.broker == b }
		recorded, member := f.state.Dir(id)
		switch {
		case slices.ContainsFunc(forked, its):
			// Both histories may have given one leader epoch to different records, and a
			// follower would never find out.
			f.forked = append(f.forked, id)
		case !member && slices.ContainsFunc(states, its):
			f.removed = append(f.removed, id)
		default:
			copies := slices.DeleteFunc(slices.Clone(e.copies), func(c told[folder]) bool { return c.by.broker != b })
			copies = slices.DeleteFunc(copies, func(c told[folder]) bool { return f.leftBehind(c, recorded, states) })
			f.replicas = append(f.replicas, pl.find(b, recorded, copies))
		}
	}
	return f
}

// at reports whether a replica that is recorded under one ID lies in a directory, given up or not.
func at(recorded, dir dirid.ID) bool {
	return !recorded.Reserved() && (recorded == dir || recorded == assignment.Shadow(dir))
}

// leftBehind reports whether a copy was the replica once, and the state has put it elsewhere since.
func (f *findings) leftBehind(c told[folder], recorded dirid.ID, states []told[assignment.Partition]) bool {
	if recorded.Reserved() || means(recorded, c) {
		return false
	}
	return slices.ContainsFunc(states, func(s told[assignment.Partition]) bool {
		was, _ := s.what.Dir(c.by.broker.id)
		return s.by == c.by && at(was, c.by.ID)
	})
}

// means reports whether a copy lies in the recorded directory, or was moved from there by hand.
func means(recorded dirid.ID, c told[folder]) bool {
	return at(recorded, c.by.ID) || slices.ContainsFunc(c.what.Homes, func(home dirid.ID) bool { return at(recorded, home) })
}

// find decides which of a broker's copies, if any, is its replica.
func (pl *planner) find(b *broker, recorded dirid.ID, copies []told[folder]) replica {
	r := replica{broker: b.id, recorded: recorded, dir: recorded}
	with := func(finding finding, c told[folder]) replica {
		r.finding, r.copy, r.dir = finding, c.by, c.by.ID
		return r
	}
	slices.SortStableFunc(copies, func(x, y told[folder]) int { return byLikelihood(recorded, x, y) })
	tie := len(copies) > 1 && byLikelihood(recorded, copies[0], copies[1]) == 0
	read := !recorded.Reserved() && (b.read[recorded] != nil || b.read[assignment.Shadow(recorded)] != nil)
	givenUp := recorded == dirid.Lost || read && b.read[recorded] == nil
	switch {
	case tie:
		r.finding, r.dir = ambiguous, dirid.Lost
	case len(copies) > 0 && means(recorded, copies[0]):
		return with(original, copies[0])
	case b.gone || slices.ContainsFunc(pl.opts.GoneDirs, func(dir dirid.ID) bool { return at(recorded, dir) }):
		if len(copies) > 0 {
			return with(gone, copies[0])
		}
		r.finding = gone
	case b.read == nil || !recorded.Reserved() && !read || b.partial && len(copies) == 0 && (givenUp || !read):
		r.finding = unseen
		if recorded == dirid.Unknown {
			r.dir = b.unseenDir()
		}
	case len(copies) > 0 && givenUp:
		return with(other, copies[0])
	case len(copies) > 0:
		// It was made or moved just after the state was written, or by Kafka.
		return with(original, copies[0])
	case read && !givenUp:
		r.finding = vanished
	default:
		r.finding = absent
	}
	return r
}

// byLikelihood puts first the copy that is most likely to be its broker's replica.
func byLikelihood(recorded dirid.ID, x, y told[folder]) int {
	return cmp.Or(
		compareBool(at(recorded, y.by.ID), at(recorded, x.by.ID)),
		compareBool(means(recorded, y), means(recorded, x)),
		compareBool(len(y.what.Homes) > 0, len(x.what.Homes) > 0),
		cmp.Compare(y.what.LastEpoch, x.what.LastEpoch),
	)
}
