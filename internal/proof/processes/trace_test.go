//go:build faults && linux

package processes

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/sim"
)

// trace is one file to which every process appends what it observes. An event is
// written before anything that it causes, so the file's order is a true one.
type trace struct {
	file  *os.File
	start time.Duration
}

func tracePath(dir string) string { return filepath.Join(dir, "trace.jsonl") }

func openTrace(dir string, start time.Duration) *trace {
	return &trace{must(os.OpenFile(tracePath(dir), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)), start}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// uptime is a clock that all processes share.
func uptime() time.Duration {
	var now unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return must(time.Duration(now.Nano()), err)
}

func (t *trace) now() time.Duration { return uptime() - t.start }

func (t *trace) record(e sim.Event) {
	e.At = t.now()
	// The first newline ends a line that a kill has cut short.
	must(t.file.Write(slices.Concat([]byte("\n"), must(json.Marshal(e)), []byte("\n"))))
}

// judge feeds a growing trace to the checker.
type judge struct {
	sim.Checker
	lines   *bufio.Reader
	partial []byte
	counts  map[sim.EventKind]int
	torn    int

	// history and offset are the right controller's, as far as anyone has heard.
	history assignment.History
	offset  int64
	// astray has the watchers whose present stream is a wrong controller's. The test itself is 0.
	astray map[int32]bool
	// misled has those that were given such a stream, and refusedToStart the brokers that exited over one.
	misled, refusedToStart map[int32]bool
}

func newJudge(dir string) *judge {
	return &judge{
		// "At once" has to allow for a busy machine, yet be shorter than a session.
		Checker: sim.Checker{LogDirFailureTimeout: failureTimeout, BrokerSessionTimeout: sessionTimeout, Prompt: sessionTimeout / 2},
		lines:   bufio.NewReader(must(os.Open(tracePath(dir)))), counts: map[sim.EventKind]int{},
		astray: map[int32]bool{}, misled: map[int32]bool{}, refusedToStart: map[int32]bool{},
	}
}

// fromWrongController reports whether an update's history has parted from the right one. The
// checker does not get those, so it holds the brokers to the right controller's state throughout.
func (j *judge) fromWrongController(watcher int32, u *assignment.Update) bool {
	if u.Full {
		// A rebuilt history starts far ahead, and may leave out what no broker had stored.
		rebuilt := u.History.Origin == j.history.Origin && u.Offset-j.offset > 1<<31
		ahead := rebuilt || u.History.Contains(j.history.Mark(j.offset), u.Offset)
		j.astray[watcher] = !ahead && !j.history.Contains(u.History.Mark(u.Offset), j.offset)
		j.misled[watcher] = j.misled[watcher] || j.astray[watcher]
		if ahead {
			j.history = u.History
		}
	}
	return j.astray[watcher]
}

// catchUp returns the first violation so far.
func (j *judge) catchUp() error {
	for {
		line, err := j.lines.ReadBytes('\n')
		j.partial = append(j.partial, line...)
		if err == io.EOF {
			return j.Err()
		} else if err != nil {
			return err
		}
		var e sim.Event
		line, j.partial = j.partial, nil
		if len(line) == 1 {
			continue
		} else if json.Unmarshal(line, &e) != nil {
			j.torn++
			continue
		}
		if e.Kind == sim.Exited && strings.Contains(e.Text, errcode.HistoryMismatch.Error()) {
			j.refusedToStart[e.Broker] = true
		}
		if e.Update != nil && j.fromWrongController(e.Broker, e.Update) {
			continue
		}
		// Every watcher covers all partitions. So whoever first hears of an offset
		// shows the controller's state at it, and before anyone has acted on that.
		if e.Update != nil && e.Update.Offset > j.offset {
			j.offset = e.Update.Offset
			j.observe(sim.Event{At: e.At, Kind: sim.Committed, Update: e.Update})
		}
		if e.Kind != sim.Committed {
			j.observe(e)
		}
	}
}

func (j *judge) observe(e sim.Event) {
	j.counts[e.Kind]++
	_ = j.Observe(e) // Err keeps it.
}
