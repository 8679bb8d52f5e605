// Package timeline draws a simulated run as one self-contained web page, with a
// lane for each broker and each disk.
package timeline

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/sim"
)

// maxItems bounds a page at some tens of megabytes. The page says where it stops.
const maxItems = 300_000

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// chart is what the page's script draws. Times are in nanoseconds.
type chart struct {
	End   time.Duration
	Lanes []*lane
	Moves []move `json:",omitempty"`
	// Writes counts acknowledged writes, as [second, count].
	Writes [][2]int64 `json:",omitempty"`
	Broken bool
}

type lane struct {
	ID     int
	Name   string
	Kind   string  // steps, writes, controller, broker or disk
	Spans  []*span `json:",omitempty"`
	Marks  []mark  `json:",omitempty"`
	Levels []level `json:",omitempty"`

	broker int32
	dir    dirid.ID
	open   map[string]*span // by class
	// leads holds the partitions that are led from here, or on the controller's
	// lane those that have no leader.
	leads   map[string]bool
	changed int64 // the offset at which leads last did
}

// span is a state that lasts. Its class is a style in page.js.
type span struct {
	Class    string
	From, To time.Duration
	Deadline time.Duration `json:",omitzero"`
}

type mark struct {
	Class string
	At    time.Duration
	Text  string
}

// level is how many partitions a lane leads from At on.
type level struct {
	At    time.Duration
	Count int
	Text  string
}

// move is the leadership that one record took from one lane to another.
type move struct {
	At       time.Duration
	From, To int
	Text     string
}

// Write writes the page of the run that r has observed.
func (r *Recorder) Write(w io.Writer, title string, report sim.Report) error {
	c := r.finish(report.Elapsed)
	data := struct {
		Title, Problem, Scenario string
		Shape                    sim.Shape
		Elapsed, CutAt           time.Duration
		Chart                    chart
		CSS                      template.CSS
		JS                       template.JS
	}{
		Title: title, Scenario: report.Played.String(), Shape: report.Played.Shape(),
		Elapsed: report.Elapsed.Round(time.Millisecond), Chart: c, CSS: template.CSS(pageCSS), JS: template.JS(pageJS),
	}
	if r.full() {
		data.CutAt = c.End
	}
	if report.Err != nil {
		data.Problem = report.Err.Error()
		data.Chart.Broken = !r.full() && errors.As(report.Err, new(*sim.Violation))
	}
	page, err := template.New("page").Parse(pageHTML)
	if err != nil {
		return errors.WithStack(err)
	}
	return errors.Wrap(page.Execute(w, data), "write the timeline")
}

func (r *Recorder) finish(end time.Duration) chart {
	r.init()
	c := r.chart
	c.End = end
	if r.full() {
		c.End = r.now
	}
	for _, l := range c.Lanes {
		for _, s := range l.open {
			s.To = c.End
		}
	}
	c.Lanes = slices.SortedStableFunc(slices.Values(c.Lanes), func(a, b *lane) int { return cmp.Compare(a.broker, b.broker) })
	return c
}
