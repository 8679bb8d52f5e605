package failure_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/failure"
)

var start = time.Unix(1_000_000, 0)

func TestWatchdogFiresExactlyForAnOverdueDirectoryThatLeads(t *testing.T) {
	dirs := []dirid.ID{{1}, {2}, {3}}
	rapid.Check(t, func(t *rapid.T) {
		var w failure.Watchdog
		now, deadlines, leading := start, map[dirid.ID]time.Time{}, map[dirid.ID]bool{}
		dir := rapid.SampledFrom(dirs)
		t.Repeat(map[string]func(*rapid.T){
			"arm": func(t *rapid.T) {
				id := dir.Draw(t, "dir")
				w.Arm(id, now)
				if deadlines[id].IsZero() {
					deadlines[id] = now.Add(30 * time.Second)
				}
			},
			"cancel": func(t *rapid.T) {
				id := dir.Draw(t, "dir")
				w.Cancel(id)
				delete(deadlines, id)
			},
			"lead": func(t *rapid.T) { leading[dir.Draw(t, "dir")] = rapid.Bool().Draw(t, "leads") },
			"wait": func(t *rapid.T) {
				now = now.Add(rapid.SampledFrom([]time.Duration{1, 15, 29}).Draw(t, "s") * time.Second)
			},
			"": func(t *rapid.T) {
				var next time.Time
				var overdue []dirid.ID
				for _, id := range dirs {
					at, armed := deadlines[id]
					require.Equal(t, at, w.Deadline(id))
					if at.After(now) && (next.IsZero() || at.Before(next)) {
						next = at
					}
					if armed && !at.After(now) && leading[id] {
						overdue = append(overdue, id)
					}
				}
				require.Equal(t, next, w.Wake(now))
				err := w.Check(now, func(id dirid.ID) bool { return leading[id] })
				if overdue == nil {
					require.NoError(t, err)
					return
				}
				var timeout *failure.TimeoutError
				require.ErrorAs(t, err, &timeout)
				require.Contains(t, overdue, timeout.Dir)
			},
		})
	})
}

func TestProbationDoublesToACapAndForgivesInTime(t *testing.T) {
	var p failure.Probation
	now := start
	assert.True(t, p.Passed(now), "it never stalled")
	serve := func() (seconds int) {
		p.Stalled(now)
		for now = now.Add(time.Hour); !p.Passed(now); now = now.Add(time.Second) {
			seconds++
		}
		return seconds
	}
	for _, want := range []int{5, 10, 20, 40, 80, 160, 320, 320} {
		assert.Equal(t, want, serve())
	}
	now = now.Add(11 * time.Minute)
	assert.Equal(t, 5, serve())
}
