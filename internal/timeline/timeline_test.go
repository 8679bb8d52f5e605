package timeline

import (
	"encoding/json"
	"flag"
	"fmt"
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

var seeds = flag.Int("seeds", 10, "how many generated runs to draw")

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
	report := s.Run(sim.System{Trace: r.Observe, Status: r.ObserveDisk})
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
	var left time.Duration
	for _, p := range c.Partitions {
		if i := slices.IndexFunc(p.Terms, func(each term) bool { return each.Lane == heard.ID }); i >= 0 {
			left = max(left, p.Terms[i+1].At)
		}
	}
	assert.InDelta(t, left, heard.span("watchdog").To, float64(time.Millisecond))
	assert.Equal(t, left, heard.span("offline").From)
	assert.Equal(t, span{Class: "faulty", From: 8*time.Second + created, To: 36*time.Second + created, Text: "dead"}, *heard.span("faulty"))
	assert.InDelta(t, 36*time.Second+created, heard.span("failed").To, float64(10*time.Millisecond))

	cutOff := c.lane("b3/d0")
	assert.Greater(t, len(cutOff.times("report")), 10)
	require.Len(t, cutOff.times("fired"), 1)
	assert.InDelta(t, cutOff.span("watchdog").Deadline, cutOff.times("fired")[0], float64(10*time.Millisecond))
	assert.Equal(t, span{Class: "down", From: cutOff.times("fired")[0], To: 59*time.Second + created}, *c.lane("b3").span("down"))
	assert.Empty(t, c.lane("b3/d1").times("fired"))
}

func TestOnlyStepsWithAnEffectAreFaults(t *testing.T) {
	r, report := play(t, `# A comment.
cluster brokers=2 dirs=2
kill b1
start b1
hang b1/d0 # at the instant of the start
run 1s
show

hang b1/d0
run 2s
mend b1/d0
slow b1/d0 20ms
controller slow
create orders
run 10s
controller slow
heal`)
	_, c := draw(t, r, "run", report)
	d := c.lane("b1/d0")
	assert.Equal(t, []time.Duration{time.Second, 4 * time.Second}, d.times("fault"))
	assert.Equal(t, span{Class: "faulty", From: time.Second, To: 4 * time.Second, Text: "hung"}, *d.span("faulty"))
	assert.Contains(t, d.Spans, &span{Class: "faulty", From: 4 * time.Second, To: 14010 * time.Millisecond, Text: "slow, up to 20ms"})
	assert.Equal(t, []time.Duration{4 * time.Second}, c.lane("controller").times("fault"))
	assert.Contains(t, c.lane("steps").Marks, mark{Class: "idle", At: 2 * time.Second, Text: "hang b1/d0 (no effect: it is so already)"})
}

func TestAWrongStoreHasALength(t *testing.T) {
	r, report := play(t, "cluster brokers=2 dirs=1\nstore blank\nrun 2s\nstore return\nrun 5s")
	controller := r.finish(report).lane("controller")
	assert.Equal(t, []*span{{Class: "displaced", From: time.Second, To: 3 * time.Second}}, controller.Spans)
	assert.Equal(t, []time.Duration{time.Second}, controller.times("fault"))
}

func TestRunsAreDrawnTruly(t *testing.T) {
	fired := 0
	const start = "cluster brokers=3 dirs=2\ncreate a partitions=6\nwrites 5\nrun 1s\n"
	runs := map[string]string{
		"a hung disk's watchdog": start + "drop b1\nhang b1/d0\nrun 50s",
		"a retired disk":         start + "fail b1/d0\nretire b1/d0\nrun 5s",
		"the only disk":          "cluster brokers=2 dirs=1\ncreate a partitions=2\nrun 1s\nhang b1/d0\nrun 90s",
	}
	for seed := range uint64(*seeds) {
		runs[fmt.Sprint("seed ", seed)] = sim.Generate(seed).String()
	}
	for name, text := range runs {
		r, report := play(t, text)
		c := r.finish(report)
		assert.Len(t, c.lane("steps").times("idle"), len(report.Skipped), name)
		exits, marks := 0, 0
		for _, l := range c.Lanes {
			began := func(class string, at time.Duration) bool {
				return slices.ContainsFunc(l.Spans, func(s *span) bool { return s.Class == class && s.From <= at && s.Deadline <= at })
			}
			for _, s := range l.Spans {
				assert.True(t, s.From <= s.To && (s.Deadline == 0 || s.To <= s.Deadline), "%s: %s has %+v", name, l.Name, s)
			}
			for _, m := range l.Marks {
				switch {
				case m.Class == "exit" && strings.Contains(m.Text, "log.dir.failure.timeout.ms"):
					exits++
				case m.Class == "fired":
					marks++
					assert.True(t, began("watchdog", m.At), "%s: %s has no line before %v", name, l.Name, m)
				case m.Class == "report":
					assert.True(t, began("failed", m.At), "%s: %s is not offline before %v", name, l.Name, m)
				}
			}
		}
		assert.Equal(t, exits, marks, "%s: each exit by a watchdog has its mark", name)
		fired += marks
	}
	assert.Positive(t, fired, "no watchdog fired")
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
	assert.Contains(t, c.lane("b1").Marks, mark{Class: "exit", At: report.Elapsed, Text: "exits: " + markup})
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
