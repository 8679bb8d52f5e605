package sim_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/sim"
)

// record returns the events of a sound run.
func record(t *testing.T, steps string) (events []sim.Event) {
	t.Helper()
	report := parse(t, steps).Run(sim.System{Trace: func(e sim.Event) { events = append(events, e) }})
	require.NoError(t, report.Err)
	require.Empty(t, report.Skipped)
	return events
}

func judge(events []sim.Event) error {
	var c sim.Checker
	for _, e := range events {
		if err := c.Observe(e); err != nil {
			return err
		}
	}
	return nil
}

// dropLast leaves out the last event of a kind.
func dropLast(kind sim.EventKind) func([]sim.Event) []sim.Event {
	return func(events []sim.Event) []sim.Event {
		for i, e := range slices.Backward(events) {
			if e.Kind == kind {
				return slices.Delete(events, i, i+1)
			}
		}
		return events
	}
}

// emptyCopies makes the last event of a kind show an empty copy.
func emptyCopies(kind sim.EventKind) func([]sim.Event) []sim.Event {
	return func(events []sim.Event) []sim.Event {
		for i, e := range slices.Backward(events) {
			if e.Kind == kind {
				events[i].Offset, events[i].Log = 0, nil
				break
			}
		}
		return events
	}
}

// goneAtStart has a step destroy the copy that is searched for last, before its
// broker starts.
func goneAtStart(events []sim.Event) []sim.Event {
	var destroyed sim.Event
	var start int
	for i, e := range events {
		switch e.Kind {
		case sim.Searched:
			destroyed = e
		case sim.Started:
			start = i
		default:
		}
	}
	destroyed.Kind, destroyed.At = sim.Destroyed, events[start].At
	return slices.Insert(emptyCopies(sim.Searched)(events), start, destroyed)
}

// Each case edits the recording of a sound run into that of a flawed broker.
func TestTheCheckerSeesEachFlawInARecording(t *testing.T) {
	t.Parallel()
	const sole = "cluster brokers=1 dirs=2; create a; run 1s; write a-0; write a-0; "
	for _, test := range []struct {
		steps string
		edit  func([]sim.Event) []sim.Event
		want  string
	}{
		{"hang b1/d0 one; write a-0; fail b1/d0; run 3s; retire b1/d0; mend b1/d0; run 2s", dropLast(sim.Refused), "b1 unlocked b1/d0 while a write"},
		{"hang b1/d0 one; write a-0; unregister b1; run 5s; mend b1/d0; run 1s", dropLast(sim.Refused), "while an earlier write to it"},
		{"error b1/d0 ENOSPC sync; run 50ms; write a-0; run 5s; write a-0", dropLast(sim.Opened), "after a sync had failed"},
		{"move b1/a-0 d1; run 1s", emptyCopies(sim.Inspected), "its recorded disk b1/d1 lacks"},
		{"stop b1; mv b1/a-0 d1; drop b1 assign; start b1; run 1s", emptyCopies(sim.Inspected), "no leader can fill it"},
		{"stop b1; start b1; run 1s", goneAtStart, "let itself be elected"},
	} {
		events := record(t, sole+test.steps)
		require.NoError(t, judge(events), test.steps)
		assert.ErrorContains(t, judge(test.edit(events)), test.want, test.steps)
	}
}
