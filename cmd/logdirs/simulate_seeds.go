package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/logdirs/logdirs/sim"
)

// maxSeeds is more than a machine gets through in a year.
const maxSeeds = 1_000_000_000_000

func parseSeeds(text string) (first, count uint64, err error) {
	from, to, _ := strings.Cut(text, "-")
	first, errFirst := strconv.ParseUint(from, 10, 64)
	last, errLast := strconv.ParseUint(to, 10, 64)
	switch {
	case errFirst != nil || errLast != nil || last < first:
		return 0, 0, usagef("--seeds %q: want a range from low to high, such as 1-1000", text)
	case last-first >= maxSeeds:
		return 0, 0, usagef("--seeds %q: a range has at most %d seeds", text, uint64(maxSeeds))
	}
	return first, last - first + 1, nil
}

// tally hands out the offsets of a range's seeds in order, and adds up their runs.
type tally struct {
	sync.Mutex
	// end is the first offset that failed, or else the number of seeds. All before
	// it get run, so the failure found does not depend on the number of cores.
	next, end uint64
	hours     float64
	fired     map[string]int
}

func (t *tally) take() (offset uint64, ok bool) {
	t.Lock()
	defer t.Unlock()
	t.next++
	return t.next - 1, t.next <= t.end
}

func (t *tally) add(offset uint64, report sim.Report) {
	t.Lock()
	defer t.Unlock()
	if report.Err != nil {
		t.end = min(t.end, offset)
	}
	t.hours += report.Elapsed.Hours()
	for fault, n := range report.Fired {
		t.fired[fault] += n
	}
}

// search runs a range of seeds on all cores.
func (s *simulation) search() error {
	first, count, err := parseSeeds(s.seeds)
	if err != nil {
		return err
	}
	defer collectRarely()()
	t := tally{end: count, fired: map[string]int{}}
	bar := s.progress(count)
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for offset, ok := t.take(); ok; offset, ok = t.take() {
				t.add(offset, sim.Generate(first+offset).Run(s.sys))
				_ = bar.Add(1) // a broken terminal does not stop the search
			}
		})
	}
	workers.Wait()
	_ = bar.Finish()
	if t.end < count {
		return s.playSeed(first + t.end)
	}
	say(s.cmd, "%12s  %s", "FIRED", "FAULT")
	for _, fault := range sim.Faults() {
		say(s.cmd, "%12d  %s", t.fired[fault], fault)
	}
	s.cmd.PrintErrf("Every guarantee held for the seeds %s: %.1f hours of simulated time.\n", s.seeds, t.hours)
	return nil
}

// collectRarely makes the garbage collector wait for a larger heap, unless GOGC is set. A run
// keeps only a few megabytes, so by default it would collect several times in each.
func collectRarely() (undo func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	before := debug.SetGCPercent(800)
	return func() { debug.SetGCPercent(before) }
}

// progress returns a bar that shows only on a terminal.
func (s *simulation) progress(count uint64) *progressbar.ProgressBar {
	file, ok := s.cmd.ErrOrStderr().(*os.File)
	return progressbar.NewOptions64(int64(count),
		progressbar.OptionSetWriter(s.cmd.ErrOrStderr()),
		progressbar.OptionSetVisibility(ok && term.IsTerminal(int(file.Fd()))),
		progressbar.OptionSetItsString("seeds"),
		progressbar.OptionShowCount(),
		progressbar.OptionShowIts(),
		progressbar.OptionSetWidth(25),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
}
