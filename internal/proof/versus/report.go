package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"text/tabwriter"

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
)

func (m metric) label() string { return m.name + m.variant }

// row holds each side's samples, sorted.
type row struct {
	metric
	samples [sides][]float64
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

// report is what a run found.
type report struct {
	results []row
	faults  []faultRecord
	notes   []string
}

func (r *report) add(m metric, s side, value float64) {
	at := slices.IndexFunc(r.results, func(r row) bool { return r.metric == m })
	if at < 0 {
		at, r.results = len(r.results), append(r.results, row{metric: m})
	}
	samples := &r.results[at].samples[s]
	*samples = append(*samples, value)
	slices.Sort(*samples)
	names := rowNames()
	slices.SortStableFunc(r.results, func(a, b row) int { return slices.Index(names, a.name) - slices.Index(names, b.name) })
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

func (r *report) writeTable(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer w.Flush()
	if len(r.results) > 0 {
		fmt.Fprintf(w, "Medians of %d rounds: %s\n\n", len(r.results[0].samples[ours]), setting())
		fmt.Fprintf(w, "Name\t%v\tRange\t%v\tRange\tRatio\n", ours, kafka)
	}
	for _, row := range r.results {
		fmt.Fprint(w, row.label())
		for s, v := range row.samples {
			fmt.Fprintf(w, "\t%s\t%s to %s", row.text(side(s)), figure(v[0]), figure(v[len(v)-1]))
		}
		fmt.Fprintf(w, "\t%sx\n", figure(row.ratio()))
	}
	if len(r.faults) > 0 {
		fmt.Fprintf(w, "\nDisk\t%v\t%v\n", ours, kafka)
	}
	for _, f := range r.faults {
		fmt.Fprintf(w, "%s\t%v\t%v\n", f.name, f.handOvers[ours], f.handOvers[kafka])
	}
	for _, note := range r.notes {
		fmt.Fprintf(w, "\n%s\n", note)
	}
}

func (r *report) writeJSON(w io.Writer) error {
	type entry struct {
		Name  string  `json:"name"`
		Ours  float64 `json:"ours"`
		Kafka float64 `json:"kafka"`
		Ratio float64 `json:"ratio"`
	}
	entries := []entry{}
	for _, row := range r.results {
		entries = append(entries, entry{row.label(), row.median(ours), row.median(kafka), row.ratio()})
	}
	return json.NewEncoder(w).Encode(entries)
}
