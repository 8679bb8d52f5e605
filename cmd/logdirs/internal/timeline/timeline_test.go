package timeline

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/sim"
)

// draw returns a run's page, and the chart in it.
func draw(t *testing.T, r *Recorder, title string, report sim.Report) (string, chart) {
	t.Helper()
	var page strings.Builder
	require.NoError(t, r.Write(&page, title, report))
	_, data, _ := strings.Cut(page.String(), "const run = ")
	var c chart
	require.NoError(t, json.NewDecoder(strings.NewReader(data)).Decode(&c))
	return page.String(), c
}

func play(t *testing.T, text string) (*Recorder, sim.Report) {
	t.Helper()
	s, err := sim.Parse(text)
	require.NoError(t, err)
	r := new(Recorder)
	report := s.Run(sim.System{Trace: r.Observe})
	require.NoError(t, report.Err)
	return r, report
}

func (c chart) lane(name string) *lane {
	return c.Lanes[slices.IndexFunc(c.Lanes, func(l *lane) bool { return l.Name == name })]
}

func (l *lane) times(class string) (at []time.Duration) {
	for _, m := range l.Marks {
		if m.Class == class {
			at = append(at, m.At)
		}
	}
	return at
}

func (l *lane) span(class string) *span {
	return l.Spans[slices.IndexFunc(l.Spans, func(s *span) bool { return s.Class == class })]
}

func TestLanesShowFaultsReportsDeadlinesAndMoves(t *testing.T) {
	text, err := os.ReadFile("testdata/two-disks-die.txt")
	require.NoError(t, err)
	r, report := play(t, string(text))
	page, c := draw(t, r, "run", report)
	assert.NotRegexp(t, `https?:|src=|href=|url\(`, page, "the page is not self-contained")

	var names []string
	for _, l := range c.Lanes {
		names = append(names, l.Name)
	}
	assert.Equal(t, strings.Fields("steps writes/s controller b1 b1/d0 b1/d1 b2 b2/d0 b2/d1 b3 b3/d0 b3/d1"), names)

	created := report.Elapsed % time.Second // every later step waited for that
	heard := c.lane("b1/d0")
	assert.Equal(t, []time.Duration{8*time.Second + created}, heard.times("fault"))
	assert.Len(t, heard.times("report"), 1)
	assert.Empty(t, heard.times("fired"))
	assert.Equal(t, heard.ID, c.Moves[0].From)
	assert.InDelta(t, c.Moves[0].At, heard.span("watchdog").To, float64(time.Millisecond))
	assert.Equal(t, c.Moves[0].At, heard.span("offline").From)
	assert.Equal(t, 36*time.Second+created, heard.span("failed").To)

	cutOff := c.lane("b3/d0")
	assert.Greater(t, len(cutOff.times("report")), 10)
	require.Len(t, cutOff.times("fired"), 1)
	assert.InDelta(t, cutOff.span("watchdog").Deadline, cutOff.times("fired")[0], float64(10*time.Millisecond))
	assert.Equal(t, span{Class: "down", From: cutOff.times("fired")[0], To: 59*time.Second + created}, *c.lane("b3").span("down"))
	assert.Empty(t, c.lane("b3/d1").times("fired"))
}

func TestUsersTextStaysText(t *testing.T) {
	const markup = `</script><img alt="x"><!--`
	r, report := play(t, "# "+markup+"\ncluster brokers=1 dirs=1\n")
	r.Observe(sim.Event{At: report.Elapsed, Kind: sim.Exited, Broker: 1, Text: markup})
	report.Err = errors.New(markup)
	page, c := draw(t, r, markup, report)
	assert.NotContains(t, page, "<img")
	assert.NotContains(t, page, "Every guarantee held")
	assert.Equal(t, 2, strings.Count(page, "</script>"))
	assert.Contains(t, c.lane("b1").Marks, mark{"exit", report.Elapsed, "exits: " + markup})
}

func TestSameRunGivesSamePage(t *testing.T) {
	var pages [2]string
	for i := range pages {
		r, report := play(t, sim.Generate(3).String())
		pages[i], _ = draw(t, r, "run", report)
	}
	assert.Equal(t, pages[0], pages[1])
}

func TestPageSaysWhereItStops(t *testing.T) {
	r, report := play(t, "cluster brokers=1 dirs=1")
	r.items, report.Elapsed = maxItems-1, time.Hour
	r.Observe(sim.Event{At: time.Minute, Kind: sim.Scripted, Text: "kill b1"})
	r.Observe(sim.Event{At: time.Hour, Kind: sim.Scripted, Text: "start b1"})
	page, c := draw(t, r, "run", report)
	assert.Contains(t, page, "The timeline stops at 1m0s")
	assert.Equal(t, []time.Duration{time.Minute}, c.lane("steps").times("step"))
}
