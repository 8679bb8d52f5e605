package recovery

import (
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// planPartition gives a partition its replicas, and chooses those whose logs are to be compared.
// The controller elects nobody until each of them has reported, so a last known replica that has
// no copy is what makes a partition wait.
func (pl *planner) planPartition(t *topic, key assignment.Key) Partition {
	f := pl.survey(pl.partition(key))
	epoch := pl.highestEpoch + epochGap
	p := Partition{Outlook: Ready, Partition: assignment.Partition{
		Key: key, Topic: t.Name, Leader: assignment.NoLeader, LeaderEpoch: epoch, PartitionEpoch: epoch,
	}}
	pl.addPossibleHolders(&f)
	p.noteChanges(&f)

	// The state's lists can be relied on if a copy that they call complete will be compared.
	anchored := slices.ContainsFunc(f.replicas, func(r replica) bool {
		return (r.finding == original || r.finding == unseen) && (f.from == nil || f.complete(r))
	})
	anyCopy := slices.ContainsFunc(f.replicas, func(r replica) bool { return r.copy != nil || r.finding == unseen })
	proven := f.proven()
	for _, r := range f.replicas {
		var compared bool
		switch {
		case r.finding == unseen:
			compared = true
			p.waitFor(r)
		case r.finding == gone && anyCopy:
			compared = r.copy != nil
			p.passOver(r, &f, anchored)
		case r.finding == original:
			compared = !proven || f.listed(r)
		case r.finding == other && (anchored || !f.listed(r)):
			compared = true
		case r.finding == ambiguous:
			compared = true
			p.worsen(Held, "Broker %d has several copies, and nothing says which is right. Run logdirs repair set-aside on the others, and survey again.", r.broker)
		case r.finding == vanished && (!anchored || !f.reassigning(r)):
			compared = true
			p.worsen(Held, "Broker %d no longer has its copy. The topic may have been deleted, or the partition reassigned, while the others were down.", r.broker)
		case !anyCopy || !anchored && f.listed(r):
			compared, r.dir = true, r.recorded
			p.worsen(Held, "No copy that is known to be complete was found.")
		}
		p.add(r, compared, &f)
	}
	if !anyCopy && p.Outlook == Held {
		p.notef("No disk has a copy that can be used. Delete the topic, or start the partition afresh with an empty election.")
	}
	return p
}

// addPossibleHolders gives a partition with no known state a replica on every broker that may hold
// a copy unseen, which would otherwise be set aside. With no replica at all, it goes to any broker.
func (pl *planner) addPossibleHolders(f *findings) {
	if f.from == nil {
		for _, b := range pl.doubtful {
			if !slices.ContainsFunc(f.replicas, func(r replica) bool { return r.broker == b.id }) {
				f.replicas = append(f.replicas, replica{broker: b.id, finding: unseen, dir: b.unseenDir()})
			}
		}
	}
	if len(f.replicas) == 0 {
		f.replicas = []replica{{broker: pl.Surveyed[0], finding: absent, recorded: dirid.Lost, dir: dirid.Lost}}
	}
}

// complete reports whether the state says that a replica holds every committed record.
func (f *findings) complete(r replica) bool {
	return f.state.InSync(r.broker) || slices.Contains(f.state.Eligible, r.broker)
}

// listed reports whether the state says that a replica may hold every committed record.
func (f *findings) listed(r replica) bool {
	return f.complete(r) || slices.Contains(f.state.LastKnown, r.broker)
}

func (f *findings) reassigning(r replica) bool {
	return slices.Contains(f.state.Adding, r.broker) || slices.Contains(f.state.Removing, r.broker)
}

// proven reports whether nothing can have been committed under a later state. A leader stores each
// state before it commits under it, so that needs the whole journal of every replica, each read
// after its node had stopped.
//
// Only then are the unlisted copies left out of the comparison. That is worth doing, because
// such a copy can end in records of a later epoch that were never committed.
func (f *findings) proven() bool {
	return f.from != nil && !f.from.isStore() && len(f.forked) == 0 && !slices.ContainsFunc(f.replicas, func(r replica) bool {
		d := r.copy
		return r.finding != original || !slices.Contains(f.state.Replicas, r.broker) || !d.hasHistory() || d.JournalFlaw != "" || d.InUse || d.Unsynced
	})
}

func (p *Partition) add(r replica, compared bool, f *findings) {
	// An ID that counts as online would let the node make an empty copy, which could be elected.
	if r.copy == nil && r.finding != unseen && r.dir.Reserved() && (compared || r.finding == gone) {
		r.dir = dirid.Lost
	}
	p.Replicas, p.Dirs = append(p.Replicas, r.broker), append(p.Dirs, r.dir)
	if compared {
		p.LastKnown = append(p.LastKnown, r.broker)
	}
	switch {
	case len(f.forked) > 0: // Finishing a reassignment could leave too few replicas.
	case slices.Contains(f.state.Adding, r.broker):
		p.Adding = append(p.Adding, r.broker)
	case slices.Contains(f.state.Removing, r.broker):
		p.Removing = append(p.Removing, r.broker)
	}
}

var severity = map[Outlook]int{Ready: 0, AtRisk: 1, Waiting: 2, Held: 3}

func (p *Partition) worsen(to Outlook, format string, args ...any) {
	if severity[to] > severity[p.Outlook] {
		p.Outlook = to
	}
	p.notef(format, args...)
}

func (p *Partition) waitFor(r replica) {
	if r.recorded.Reserved() {
		p.worsen(Waiting, "Broker %d may have a copy that was not read, and the only complete one.", r.broker)
	} else {
		p.worsen(Waiting, "Broker %d has a copy in directory %s, which was not read. It may be the only complete one.", r.broker, r.recorded)
	}
}

func (p *Partition) passOver(r replica, f *findings, anchored bool) {
	lacking := 0
	for _, each := range f.replicas {
		if each.finding != original {
			lacking++
		}
	}
	if anchored && lacking < int(f.state.MinISR) {
		p.worsen(AtRisk, "Broker %d's copy is gone. Another has every committed record, unless min.insync.replicas or the replicas changed while the others were down.", r.broker)
	} else {
		p.worsen(AtRisk, "Broker %d's copy is gone. Any records that only it held are lost.", r.broker)
	}
}

func (p *Partition) noteChanges(f *findings) {
	for _, id := range f.forked {
		p.worsen(AtRisk, "Broker %d's copy is from the other history. It stops being a replica, and is set aside with any records that only it holds. Reassign to add it again.", id)
	}
	for _, id := range f.removed {
		p.notef("Broker %d is no longer a replica, and its copy will be set aside.", id)
	}
	switch {
	case f.from == nil:
		p.notef("No journal or store lists its replicas, so they are the brokers that have, or may have, a copy.")
	case len(f.state.Adding)+len(f.state.Removing) > 0 && len(f.forked) == 0:
		p.notef("A reassignment was under way, and carries on.")
	}
}
