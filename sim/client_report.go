package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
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
	report := &ClientReport{Writes: Writes{Refused: map[Cause]int{}}, Partitions: []PartitionReport{}}
	for _, w := range c.watch.all {
		p := PartitionReport{Topic: w.truth.Topic, Index: w.truth.Index, Writes: Writes{Refused: map[Cause]int{}}, Outages: []Outage{}}
		p.Writes.add(w.writes)
		report.Writes.add(w.writes)
		for _, o := range w.outages {
			if o.Ongoing {
				o.Until = c.now
			}
			// A new partition needs a moment to open, which is no outage.
			if o.From == w.created && o.Until-o.From < c.checker.Prompt {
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
