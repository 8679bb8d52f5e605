package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// Cause is why a write was refused, or why a partition could take none.
type Cause string

// The causes.
const (
	// NoLeader: the controller has elected nobody.
	NoLeader Cause = "no leader"
	// BrokerDown: the leader's process has ended.
	BrokerDown Cause = "broker down"
	// NotLeader: the broker has not taken up the lead yet, or has lost it.
	NotLeader Cause = "not the leader"
	// NotEnoughReplicas: the ISR is below its minimum.
	NotEnoughReplicas Cause = "not enough replicas"
	// StorageError: the leader's disk or copy fails, or is offline.
	StorageError Cause = "storage error"
	// DiskFull: the leader's disk is short of space.
	DiskFull Cause = "disk full"
	// DiskHung: the leader's write would not return. Only an [Outage] has this cause.
	DiskHung Cause = "disk hung"
	// FollowerStuck: a member of the ISR cannot take the record, so it would not commit.
	// Only an [Outage] has this cause.
	FollowerStuck Cause = "follower stuck"
	// QueueFull: eight writes wait for the leader already. Only a refusal has this cause.
	QueueFull Cause = "queue full"
	// NoAnswer: a write has waited for long, or timed out. Only package nodetest, which cannot
	// see into a host, gives this cause.
	NoAnswer Cause = "no answer"
)

// ClientReport is what clients saw of a run. In JSON its times are in nanoseconds.
type ClientReport struct {
	Writes Writes `json:"writes"`
	// Partitions has each partition that ever existed, by topic and index.
	Partitions []PartitionReport `json:"partitions"`
}

// Writes counts writes by how they ended. A client tries each once, and waits for as long as it takes.
type Writes struct {
	Tried        int `json:"tried"`
	Acknowledged int `json:"acknowledged"`
	// Refused counts those that got an error or lost their connection. Their records may still be kept.
	Refused map[Cause]int `json:"refused"`
	// Unanswered counts those that still wait.
	Unanswered int `json:"unanswered"`
}

// PartitionReport is what clients saw of one partition.
type PartitionReport struct {
	Topic  string `json:"topic"`
	Index  int32  `json:"index"`
	Writes Writes `json:"writes"`
	// Unavailable is the length of all the Outages together.
	Unavailable time.Duration `json:"unavailableNs"`
	Outages     []Outage      `json:"outages"`
}

// Outage is a time in which a partition could take no write from a client with current metadata,
// whether or not one tried. It starts at the fault, before any broker or controller has noticed.
type Outage struct {
	// From and Until are times since the run began, like [Event.At].
	From  time.Duration `json:"fromNs"`
	Until time.Duration `json:"untilNs"`
	// Causes has each of them once, in the order in which they arose.
	Causes []Cause `json:"causes"`
	// Ongoing means that it had not ended by Until, the time of the report.
	Ongoing bool `json:"ongoing"`
}

// Clients returns what clients have seen so far, or nil unless [System.WatchClients] is set.
func (c *Cluster) Clients() *ClientReport {
	if c.watch == nil {
		return nil
	}
	return newClientReport(c.watch.all, c.now, c.checker.Prompt)
}

// longWait is how long a real host may take over a write before that counts as an outage.
const longWait = time.Second

// observedClients makes the report of a player that cannot follow a write's path. There an outage
// lasts from a refusal, or the sending of a write that waits long, until the next acknowledgement.
func observedClients(run stage.Result, opening time.Duration) *ClientReport {
	type news struct {
		at    time.Duration
		cause Cause
	}
	var all []*watchedPartition
	for _, p := range run.Partitions {
		w := &watchedPartition{
			truth: &partitionTruth{Partition: &assignment.Partition{Topic: p.Topic, Key: assignment.Key{Index: p.Index}}}, created: p.Created,
			writes: Writes{Tried: len(p.Writes), Refused: map[Cause]int{}},
		}
		var seen []news
		for _, write := range p.Writes {
			cause := causeOf(write.Err)
			switch {
			case write.Answered == 0:
				w.writes.Unanswered++
			case cause != "":
				w.writes.Refused[cause]++
			default:
				w.writes.Acknowledged++
				seen = append(seen, news{at: write.Answered})
			}
			waited := cmp.Or(write.Answered, run.Elapsed)-write.Sent > longWait
			switch {
			case write.Stale:
			case waited:
				seen = append(seen, news{write.Sent, NoAnswer})
			case cause != "" && write.Sent-p.Created >= opening:
				seen = append(seen, news{write.Answered, cause})
			}
		}
		if p.Deleted > 0 {
			seen = append(seen, news{at: p.Deleted})
		}
		slices.SortStableFunc(seen, func(a, b news) int { return cmp.Compare(a.at, b.at) })
		for _, each := range seen {
			w.note(each.at, each.cause)
		}
		all = append(all, w)
	}
	return newClientReport(all, run.Elapsed, opening)
}

// newClientReport sums up a run at the time now. A new partition needs a moment for its
// opening, which is no outage.
func newClientReport(all []*watchedPartition, now, opening time.Duration) *ClientReport {
	report := &ClientReport{Writes: Writes{Refused: map[Cause]int{}}, Partitions: []PartitionReport{}}
	for _, w := range all {
		p := PartitionReport{Topic: w.truth.Topic, Index: w.truth.Index, Writes: Writes{Refused: map[Cause]int{}}, Outages: []Outage{}}
		p.Writes.add(w.writes)
		report.Writes.add(w.writes)
		for _, o := range w.outages {
			if o.Ongoing {
				o.Until = now
			}
			if o.From == w.created && o.Until-o.From < opening {
				continue
			}
			o.Causes = slices.Clone(o.Causes)
			p.Outages = append(p.Outages, o)
			p.Unavailable += o.Until - o.From
		}
		report.Partitions = append(report.Partitions, p)
	}
	slices.SortStableFunc(report.Partitions, func(a, b PartitionReport) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	return report
}

func (w *Writes) add(other Writes) {
	w.Tried += other.Tried
	w.Acknowledged += other.Acknowledged
	w.Unanswered += other.Unanswered
	for cause, n := range other.Refused {
		w.Refused[cause] += n
	}
}

// String returns the counts as one line.
func (w Writes) String() string {
	var refused int
	var causes []string
	for _, cause := range slices.Sorted(maps.Keys(w.Refused)) {
		refused += w.Refused[cause]
		causes = append(causes, fmt.Sprintf("%s: %d", cause, w.Refused[cause]))
	}
	text := fmt.Sprintf("%d tried, %d acknowledged, %d unanswered, %d refused", w.Tried, w.Acknowledged, w.Unanswered, refused)
	if refused > 0 {
		text += " (" + strings.Join(causes, ", ") + ")"
	}
	return text
}

// String returns the outage as one line.
func (o Outage) String() string {
	until := o.Until.Round(time.Millisecond).String()
	if o.Ongoing {
		until = "the end"
	}
	causes := make([]string, len(o.Causes))
	for i, cause := range o.Causes {
		causes[i] = string(cause)
	}
	return fmt.Sprintf("from %s to %s: %s", o.From.Round(time.Millisecond), until, strings.Join(causes, ", then "))
}

// String returns the totals, and then each partition that had an outage or refused a write,
// with the longest unavailable first.
func (r *ClientReport) String() string {
	var details strings.Builder
	var unavailable int
	for _, p := range slices.SortedStableFunc(slices.Values(r.Partitions), func(a, b PartitionReport) int {
		return cmp.Compare(b.Unavailable, a.Unavailable)
	}) {
		switch {
		case len(p.Outages) > 0:
			unavailable++
			fmt.Fprintf(&details, "\n%s-%d took no write for %s\n", p.Topic, p.Index, p.Unavailable.Round(time.Millisecond))
		case len(p.Writes.Refused) > 0:
			fmt.Fprintf(&details, "\n%s-%d had no outage\n", p.Topic, p.Index)
		default:
			continue
		}
		for _, o := range p.Outages {
			fmt.Fprintf(&details, "  %s\n", o)
		}
		if p.Writes.Tried > 0 {
			fmt.Fprintf(&details, "  writes: %s\n", p.Writes)
		}
	}
	return fmt.Sprintf("Writes: %s\nPartitions with an outage: %d of %d\n%s", r.Writes, unavailable, len(r.Partitions), &details)
}
