package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"

	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

type side int

const (
	ours side = iota
	kafka
	sides
)

func (s side) String() string { return [sides]string{"logdirs", "Kafka"}[s] }

// metric describes a row.
type metric struct {
	name, variant, unit string
	moreIsBetter        bool
}

var (
	failover      = metric{name: "failover", unit: "ms"}
	memory        = metric{name: "memory", unit: "B/partition"}
	assign        = metric{name: "assign", unit: "/s", moreIsBetter: true}
	fence         = metric{name: "fence", unit: "ms"}
	errorToLeader = metric{name: "error-to-leader", unit: "ms"}
	idleToLeader  = metric{name: "idle-to-leader", unit: "ms"}
	format        = metric{name: "format", unit: "ms"}

	pauseDead         = metric{name: "pause-dead", unit: "ms"}
	pauseHung         = metric{name: "pause-hung", unit: "ms"}
	pauseHungFollower = metric{name: "pause-hung-follower", unit: "ms"}
	pauseFull         = metric{name: "pause-full", unit: "ms"}
	pauseSlow         = metric{name: "pause-slow", unit: "ms"}
	produce           = metric{name: "produce", unit: "/s", moreIsBetter: true}
	create            = metric{name: "create", unit: "ms"}
)

func (m metric) label() string { return m.name + m.variant }

// row holds each side's samples, sorted.
type row struct {
	metric
	samples [sides][]float64
	// gaveUp says that a side's longest sample is only how long it was waited for.
	gaveUp [sides]bool
}

func (r row) median(s side) float64 {
	v := r.samples[s]
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2
}

// ratio is above 1 where logdirs leads.
func (r row) ratio() float64 {
	if r.moreIsBetter {
		return r.median(ours) / r.median(kafka)
	}
	return r.median(kafka) / r.median(ours)
}

func (r row) text(s side) string { return figure(r.median(s)) + " " + r.unit }

func (r row) hasBothSides() bool { return len(r.samples[ours]) > 0 && len(r.samples[kafka]) > 0 }

// report is what a run found.
type report struct{ results []row }

// add keeps a sample, and returns its row.
func (r *report) add(m metric, s side, value float64) *row {
	at := slices.IndexFunc(r.results, func(r row) bool { return r.metric == m })
	if at < 0 {
		at, r.results = len(r.results), append(r.results, row{metric: m})
	}
	samples := &r.results[at].samples[s]
	*samples = append(*samples, value)
	slices.Sort(*samples)
	return &r.results[at]
}

// compared returns the rows that have a ratio.
func (r *report) compared() []row {
	return slices.DeleteFunc(slices.Clone(r.results), func(r row) bool { return !r.hasBothSides() })
}

// figure rounds to three significant digits, and groups thousands.
func figure(v float64) string {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64)
	if v == 0 {
		return "0"
	}
	decimals := max(0, 2-int(math.Floor(math.Log10(math.Abs(v))+1e-9)))
	text := strconv.FormatFloat(v, 'f', decimals, 64)
	for at := len(text) - 3; decimals == 0 && at > 0 && text[at-1] != '-'; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}

func setting() string {
	return fmt.Sprintf("Kafka %s, %s/%s, %d cores", kafkatest.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
}

// tableLine has fixed widths, since a row is printed before the next is known.
const tableLine = "%-19s  %-16s  %-22s  %-6s  %-16s  %-22s  %-6s  %s\n"

func writeHeading(w io.Writer) {
	fmt.Fprintf(w, "Medians: %s\n\n", setting())
	fmt.Fprintf(w, tableLine, "Name", ours, "Range", "Rounds", kafka, "Range", "Rounds", "Ratio")
}

func (r row) write(w io.Writer) {
	cells := []any{r.label()}
	for s, v := range r.samples {
		median, span := "-", "-"
		if len(v) > 0 {
			median, span = r.text(side(s)), figure(v[0])+" to "+figure(v[len(v)-1])
		}
		if r.gaveUp[s] {
			span = figure(v[0]) + " to given up"
		}
		cells = append(cells, median, span, strconv.Itoa(len(v)))
	}
	ratio := "-"
	if r.hasBothSides() {
		ratio = figure(r.ratio()) + "x"
	}
	fmt.Fprintf(w, tableLine, append(cells, ratio)...)
}

func (r *report) writeJSON(w io.Writer) error {
	type entry struct {
		Name  string  `json:"name"`
		Ours  float64 `json:"ours"`
		Kafka float64 `json:"kafka"`
		Ratio float64 `json:"ratio"`
	}
	entries := []entry{}
	for _, row := range r.compared() {
		entries = append(entries, entry{row.label(), row.median(ours), row.median(kafka), row.ratio()})
	}
	return json.NewEncoder(w).Encode(entries)
}
