package nodetest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/internal/timeline"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// Outcome is how a run went. Its Err may also wrap a *[sim.PanicError], [ErrFrozen] or
// [ErrRealDisk], or name a step that the kit does not play. Fired is nil.
type Outcome struct {
	sim.Report

	scenario *sim.Scenario
	played   int
	page     *timeline.Recorder // nil if the run did not begin, or never ended
}

// Play plays a scenario on a new cluster. Records are read back by the step heal. Play makes
// its own synctest bubble, so do not call it inside one.
func Play(t *testing.T, host Host, s *sim.Scenario) *Outcome {
	o, checker := &Outcome{scenario: s}, new(sim.Checker)
	o.Report = s.RunBy(checker, func(steps []*stage.Step, judge stage.Judge) stage.Result {
		if err := cmp.Or(host.validate(), admit(steps)); err != nil {
			return stage.Result{Err: err}
		}
		forget, err := host.leaveNote(s)
		if err != nil {
			return stage.Result{Err: err}
		}
		defer forget()
		var result stage.Result
		page := new(timeline.Recorder)
		if err := inBubble(t, func() { result = newCluster(host, s.Shape(), checker, judge, page).play(steps) }); err != nil {
			return stage.Result{Err: err}
		}
		o.played, o.page = result.Played, page
		return result
	})
	return o
}

// leaveNote keeps a scenario in a file for as long as it plays, since a panic on a goroutine of
// the host's own ends the test binary before anything can be printed.
func (h Host) leaveNote(s *sim.Scenario) (forget func(), err error) {
	path, err := h.save("nodetest-playing-*.txt", []byte(s.String()))
	return func() { os.Remove(path) }, err
}

func (h Host) save(pattern string, data []byte) (path string, err error) {
	f, err := os.CreateTemp(h.OutputDir, pattern)
	if err != nil {
		return "", errors.Wrap(err, "Host.OutputDir")
	}
	_, err = f.Write(data)
	return f.Name(), errors.WithStack(cmp.Or(err, f.Close()))
}

// WriteTimeline writes the run's timeline, as a web page that needs no other file.
func (o *Outcome) WriteTimeline(w io.Writer, title string) error {
	if o.page == nil {
		return errors.New("a run that did not begin, or never ended, has no timeline")
	}
	return o.page.Write(w, title, o.Report)
}

// Run is [Play] for a caller that only wants a verdict. It returns a *[Failure], or nil.
func Run(t *testing.T, host Host, s *sim.Scenario) error {
	if outcome := Play(t, host, s); outcome.Err != nil {
		return host.failure(outcome)
	}
	return nil
}

// Failure is a run that went wrong. A search has cut it down to the steps that matter.
type Failure struct {
	Scenario *sim.Scenario
	// Err is the [Outcome]'s.
	Err error
	// Timeline is the path of the run's page. It is empty if the run did not begin, or never ended.
	Timeline string
	// Replayed of Replays more runs failed too. Only a search tries any.
	Replayed, Replays int
}

func (h Host) failure(o *Outcome) *Failure {
	f := &Failure{Scenario: o.scenario, Err: o.Err}
	if o.page == nil {
		return f
	}
	var page bytes.Buffer
	err := o.WriteTimeline(&page, "A failed run of your broker")
	if err == nil {
		f.Timeline, err = h.save("nodetest-*.html", page.Bytes())
	}
	if err != nil {
		f.Err, f.Timeline = fmt.Errorf("%w\nits timeline could not be saved: %w", f.Err, err), ""
	}
	return f
}

// Error returns the cause and the timeline's path, followed by the scenario's text.
func (f *Failure) Error() string {
	var text strings.Builder
	fmt.Fprintln(&text, f.Err)
	if f.Timeline != "" {
		fmt.Fprintln(&text, "The run's timeline is in", f.Timeline)
	}
	text.WriteString("\n")
	if f.Replays > 0 {
		fmt.Fprintf(&text, "# This failed in %d of %d replays.\n", f.Replayed, f.Replays)
	}
	return text.String() + f.Scenario.String()
}

// Unwrap returns f.Err.
func (f *Failure) Unwrap() error { return f.Err }
