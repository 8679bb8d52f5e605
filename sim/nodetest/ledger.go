package nodetest

import (
	"fmt"
	"slices"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/replication"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// ledger is what clients know of a partition. The cluster's mu guards it.
//
// The kit cannot read a host's files. So the checker gets the acknowledgements, in their order, as
// the partition's log, and decides how many are owed. [ledger.compare] checks the records themselves.
type ledger struct {
	history *stage.Partition
	// owed has the acknowledged records, and waiting counts the writes that may yet join them.
	owed    []string
	waiting int
	// read is the most that a reader got. It was committed, so every later read begins with it.
	read []string
	// epochEnds has where each leader epoch from 0 on ends, for those that a committed record follows.
	epochEnds []replication.Position
	// losses counts how often records were written off.
	losses uint32
}

// sum stands for the first n records that are owed, or will be, as a value of [sim.Event.Log] does.
func (l *ledger) sum(n int) uint64 { return uint64(l.losses)<<32 | uint64(n) }

// lost returns an event about a copy that a fault has hit. It may have held all that is
// acknowledged or waits to be, and none of that may be left.
func (l *ledger) lost(e sim.Event) sim.Event {
	for n := range len(l.owed) + l.waiting {
		e.Log = append(e.Log, l.sum(n+1))
	}
	return e
}

// reconcile forgets the records that the checker has written off. afresh says to forget them
// in any case, and the writes that wait too, as when an operator has accepted a loss.
func (l *ledger) reconcile(owed int64, afresh bool) {
	if afresh || owed < int64(len(l.owed)) {
		l.owed, l.read, l.epochEnds = nil, nil, nil
		l.losses++
	}
}

// compare says what is wrong with the records of a read, if anything. owed had been acknowledged
// when it began, and written says whether a client has sent a record. A read is whole if its leader
// has just acknowledged a write: until then, a new leader's high watermark may be behind.
func (l *ledger) compare(records, owed []string, whole bool, written func(string) bool) string {
	found := make(map[string]bool, len(records))
	for i, record := range records {
		if !written(record) {
			return fmt.Sprintf("its record %d is %.60q, which no client wrote", i, record)
		}
		found[record] = true
	}
	for _, record := range owed {
		if whole && !found[record] {
			return fmt.Sprintf("lacks the acknowledged record %q", record)
		}
	}
	for i, record := range l.read {
		if i >= len(records) && whole || i < len(records) && records[i] != record {
			return fmt.Sprintf("its record %d is not %q, which a client has read there", i, record)
		}
	}
	if len(records) > len(l.read) {
		l.read = slices.Clone(records)
	}
	return ""
}

// compareEpochs says what is wrong with the leader epochs of a leader that has just acknowledged
// a write, if anything. No read shows them, but followers truncate by them.
func (l *ledger) compareEpochs(r *logdirs.Replica) string {
	offsets := r.Offsets()
	for epoch, was := range l.epochEnds {
		if now := r.EndOfEpoch(int32(epoch)); now != was && was.Offset > offsets.Start {
			return fmt.Sprintf("its records up to leader epoch %d end at offset %d in epoch %d, but once ended at %d in epoch %d: "+
				"does Recover give the end of every epoch?", epoch, now.Offset, now.Epoch, was.Offset, was.Epoch)
		}
	}
	for {
		end := r.EndOfEpoch(int32(len(l.epochEnds)))
		if end.Offset >= offsets.Committed {
			return ""
		}
		if end.Offset <= offsets.Start { // The epoch has no records here, or they were trimmed.
			end = replication.Position{}
		}
		l.epochEnds = append(l.epochEnds, end)
	}
}
