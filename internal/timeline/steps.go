package timeline

import (
	"slices"
	"strings"

	"github.com/logdirs/logdirs/sim"
)

// step is the scenario's step in progress.
type step struct {
	number int // from 1
	text   string
	// marked means that the step's fault has its mark. A step has at most one.
	marked bool
}

func (r *Recorder) scripted(text string) {
	if r.step.number == 0 {
		r.chart.Began = r.now
	}
	r.step = step{number: r.step.number + 1, text: text}
	verb, rest, _ := strings.Cut(text, " ")
	switch verb {
	case "run", "show":
		return
	case "heal", "outlive":
		r.describe(r.controller, "faulty", "")
	case "controller":
		r.describe(r.controller, "faulty", map[string]string{"pause": "paused", "overload": "overloaded", "slow": "slow to commit"}[rest])
		if rest != "resume" {
			r.markFault(r.controller)
		}
	}
	r.markStep(r.steps, "step", text)
}

func (r *Recorder) markFault(l *lane) {
	if !r.step.marked {
		r.step.marked = true
		r.markStep(l, "fault", "fault from "+r.step.text)
	}
}

// markStep adds a mark that holds only if the step turns out to have had an effect.
func (r *Recorder) markStep(l *lane, class, text string) {
	l.Marks, r.items = append(l.Marks, mark{Class: class, At: r.now, Text: text, step: r.step.number}), r.items+1
}

// dropIdleSteps takes back the faults of the steps that had no effect, and says why
// in their labels. That is only known at the end, since a refusal may come late.
func (r *Recorder) dropIdleSteps(played *sim.Scenario) {
	reasons := map[int]string{}
	number := -1 // The first line is the cluster's.
	for line := range strings.Lines(played.String()) {
		line = strings.TrimSpace(line)
		if why, idle := strings.CutPrefix(line, "> no effect: "); idle {
			reasons[number] = why
		} else if line != "" && line[0] != '#' && line[0] != '>' {
			number++
		}
	}
	for _, l := range r.chart.Lanes {
		l.Marks = slices.DeleteFunc(l.Marks, func(m mark) bool { return m.Class == "fault" && reasons[m.step] != "" })
	}
	for i, m := range r.steps.Marks {
		if why := reasons[m.step]; why != "" {
			r.steps.Marks[i] = mark{Class: "idle", At: m.At, Text: m.Text + " (no effect: " + why + ")"}
		}
	}
}
