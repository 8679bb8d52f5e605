package controller

import (
	"slices"

	"github.com/logdirs/logdirs/assignment"
)

// report is how far a broker said that its log reaches. Reports are replicated
// state, kept only while their partition has no leader and the same leader epoch.
type report struct {
	broker      int32
	brokerEpoch int64
	state       assignment.LogState
	end         assignment.Position
}

func validReport(state assignment.LogState, end assignment.Position) bool {
	return state <= assignment.LogUnavailable && end.Epoch >= -1 && end.Offset >= 0
}

// reportOf returns a broker's report, whose state is LogUnreported if there is none.
func (r *rows) reportOf(slot, broker int32) report {
	for _, stored := range r.reports[slot] {
		if stored.broker == broker {
			return stored
		}
	}
	return report{}
}

// putReport replaces a broker's report, and returns whether that changed anything.
func (t *table) putReport(slot int32, next report) bool {
	if t.reportOf(slot, next.broker) == next {
		return false
	}
	if t.reports == nil {
		t.reports = map[int32][]report{}
	}
	others := slices.DeleteFunc(slices.Clone(t.reports[slot]), func(old report) bool { return old.broker == next.broker })
	t.reports[slot] = append(others, next)
	return true
}

// withdrawReport follows a replica's move to another directory. Its report then
// only tells how far the log once reached.
func (t *table) withdrawReport(slot, broker int32) {
	if old := t.reportOf(slot, broker); old.state == assignment.LogAvailable {
		old.state = assignment.LogUnavailable
		t.putReport(slot, old)
	}
}

func (t *table) forgetReports(slot int32) {
	delete(t.reports, slot)
	if len(t.reports) == 0 {
		t.reports = nil // An empty map would keep its memory.
	}
}

// availableLog returns the end of a replica's log, if the broker's present
// incarnation has reported it as available.
func (c *Controller) availableLog(slot int32, rep replica) (assignment.Position, bool) {
	r := c.reportOf(slot, c.brokerOf(rep))
	if r.state != assignment.LogAvailable {
		return assignment.Position{}, false
	}
	b := c.brokers[r.broker]
	return r.end, b != nil && b.Epoch == r.brokerEpoch
}

// longestLog returns the position of the usable replica, among those that match,
// whose log reaches furthest, or noLeader. Unreported logs come last, and the order
// of the replicas breaks a tie.
func (c *Controller) longestLog(slot int32, match func(replica) bool) int8 {
	var (
		best         = int8(noLeader)
		bestEnd      assignment.Position
		bestReported bool
	)
	for i, rep := range c.replicasOf(&c.partitions[slot]) {
		if !match(rep) || !c.isUsable(rep) {
			continue
		}
		end, reported := c.availableLog(slot, rep)
		if best == noLeader || reported && (!bestReported || end.Compare(bestEnd) > 0) {
			best, bestEnd, bestReported = int8(i), end, reported
		}
	}
	return best
}

// Comparison is what the controller knows about the copies of a partition without
// a leader, and what an unclean election would therefore lose.
type Comparison struct {
	// Copies has an entry for each replica, in their order.
	Copies []ComparedCopy
	// Lost counts the offsets by which the winner falls short of the longest log
	// that is known to be complete. The last of them may never have been committed.
	Lost int64
	// Certainty qualifies Lost.
	Certainty Certainty
}

// ComparedCopy is one replica's part in a [Comparison].
type ComparedCopy struct {
	Broker int32
	// Usable says that its broker is active and its directory online.
	Usable bool
	// Complete says that it is in the ISR or eligible.
	Complete bool
	// State and End are its last report. One that a broker made before it restarted
	// or moved the replica counts as LogUnavailable.
	State assignment.LogState
	End   assignment.Position
}

// Certainty says how well a loss is known.
type Certainty uint8

const (
	// LossUnknown means that the winner has not reported, or no complete copy has.
	LossUnknown Certainty = iota
	// LossExact means that the count is right.
	LossExact
	// LossAtLeast means that the winner's log ends in an earlier leader epoch, so
	// its own last records may differ from those of the complete copy too.
	LossAtLeast
)

func (c *Controller) compare(slot int32, winner int) *Comparison {
	var result Comparison
	var longest *assignment.Position // of the complete copies
	for _, rep := range c.replicasOf(&c.partitions[slot]) {
		r := c.reportOf(slot, c.brokerOf(rep))
		if _, available := c.availableLog(slot, rep); r.state == assignment.LogAvailable && !available {
			r.state = assignment.LogUnavailable
		}
		result.Copies = append(result.Copies, ComparedCopy{
			Broker: c.brokerOf(rep), Usable: c.isUsable(rep), Complete: complete(rep), State: r.state, End: r.end,
		})
		if complete(rep) && r.state != assignment.LogUnreported && (longest == nil || r.end.Compare(*longest) > 0) {
			longest = &r.end
		}
	}
	switch won := result.Copies[winner]; {
	case longest == nil || won.State != assignment.LogAvailable:
	case won.End.Compare(*longest) >= 0:
		result.Certainty = LossExact
	case won.End.Epoch == longest.Epoch || won.End.Epoch == -1:
		result.Lost, result.Certainty = max(longest.Offset-won.End.Offset, 0), LossExact
	default:
		result.Lost, result.Certainty = max(longest.Offset-won.End.Offset, 1), LossAtLeast
	}
	return &result
}
