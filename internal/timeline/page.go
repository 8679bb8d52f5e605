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
const maxItems = 500_000

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed model.js
	modelJS string
	//go:embed paint.js
	paintJS string
	//go:embed page.js
	pageJS string
)

// chart is what the page's script draws. Times are in nanoseconds.
type chart struct {
	// Began is when the cluster was up and the first step ran.
	Began, End time.Duration
	Lanes      []*lane
	Partitions []*partition `json:",omitempty"`
	Broken     bool
}

type lane struct {
	ID    int
	Name  string
	Kind  string  // steps, writes, controller, broker or disk
	Spans []*span `json:",omitempty"`
	Marks []mark  `json:",omitempty"`

	broker int32
	dir    dirid.ID
	open   map[string]*span // by class
}

// span is a state that lasts. Its class is a style in paint.js.
type span struct {
	Class    string
	From, To time.Duration
	Deadline time.Duration `json:",omitzero"`
	Text     string        `json:",omitzero"`
}

type mark struct {
	Class string
	At    time.Duration
	Text  string

	step int // the number of the step on whose effect it depends, if any
}

// Write writes the page of the run that r has observed.
func (r *Recorder) Write(w io.Writer, title string, report sim.Report) error {
	c := r.finish(report)
	data := struct {
		Title, Problem, Scenario string
		Shape                    sim.Shape
		Elapsed, CutAt           time.Duration
		Chart                    chart
		CSS                      template.CSS
		JS                       template.JS
	}{
		Title: title, Scenario: report.Played.String(), Shape: report.Played.Shape(),
		Elapsed: report.Elapsed.Round(time.Millisecond), Chart: c, CSS: template.CSS(pageCSS), JS: template.JS(modelJS + paintJS + pageJS),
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

func (r *Recorder) finish(report sim.Report) chart {
	r.init()
	r.dropIdleSteps(report.Played)
	c := r.chart
	c.End = report.Elapsed
	if r.full() {
		c.End = r.now
	}
	for _, l := range c.Lanes {
		for _, s := range l.open {
			s.To = c.End
		}
		for _, s := range l.Spans {
			// A broker keeps a deadline that has passed, but there is nothing left to count down.
			if s.Deadline != 0 {
				s.To = min(s.To, s.Deadline)
			}
		}
	}
	c.Lanes = slices.SortedStableFunc(slices.Values(c.Lanes), func(a, b *lane) int { return cmp.Compare(a.broker, b.broker) })
	return c
}
