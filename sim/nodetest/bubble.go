package nodetest

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pkg/errors"
)

var (
	// ErrFrozen means that a goroutine of the host's keeps fake time from passing.
	ErrFrozen = errors.New("the host has frozen the fake clock")
	// ErrRealDisk means that the host has used the operating system's files for a log directory.
	ErrRealDisk = errors.New("the host goes around the fake disk")
)

// The fake clock is frozen if it has stood still for so many looks in real time: few if
// every goroutine is blocked, and many if one is busy, since the machine may only be slow.
const (
	lookInterval = 250 * time.Millisecond
	blockedLooks = 4
	busyLooks    = 120
)

var bubbleName = regexp.MustCompile(`synctest bubble \d+`)

// inBubble calls run on fake time, and watches from outside that this time passes.
func inBubble(t *testing.T, run func()) error {
	var ticks atomic.Int64
	named, done := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(done)
		// synctest panics if goroutines are left behind, as those of a killed process may be.
		defer func() { _ = recover() }()
		defer close(named)
		synctest.Test(t, func(t *testing.T) {
			named <- bubbleName.FindString(string(debug.Stack()))
			go func() {
				for ; t.Context().Err() == nil; time.Sleep(time.Second) {
					ticks.Add(1)
				}
			}()
			run()
		})
	}()
	bubble, began := <-named
	if !began {
		return errors.New("a run cannot begin inside a synctest bubble")
	}
	for seen, still, blocked := int64(-1), 0, 0; ; {
		select {
		case <-done:
			return nil
		case <-time.After(lookInterval):
		}
		if now := ticks.Load(); now != seen {
			seen, still, blocked = now, 0, 0
			continue
		}
		stacks, busy := awake(bubble)
		still, blocked = still+1, blocked+1
		if busy || stacks == nil {
			blocked = 0
		}
		if blocked >= blockedLooks || still >= busyLooks {
			return fmt.Errorf("%w. Time passes only while every goroutine waits for a channel, a timer, a sync.Cond or a sync.WaitGroup. "+
				"These wait for something else, such as a mutex that is held across I/O or a real socket, or they spin:\n\n%s",
				ErrFrozen, strings.Join(stacks[:min(len(stacks), 3)], "\n\n"))
		}
	}
}

// awake returns the stacks of a bubble's goroutines that hold up its clock, and whether any can run.
func awake(bubble string) (stacks []string, busy bool) {
	dump := make([]byte, 16<<20)
	for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		header, _, _ := strings.Cut(stack, "\n")
		if bubbleName.FindString(header) == bubble && !strings.Contains(header, "(durable)") {
			stacks = append(stacks, stack)
			busy = busy || !strings.Contains(header, "Mutex") && !strings.Contains(header, "IO wait")
		}
	}
	return stacks, busy
}

// suspect ends the run if an error's text shows that the operating system was given a fake path.
func (c *cluster) suspect(text string) {
	if strings.Contains(text, mountRoot) && strings.Contains(text, syscall.ENOTDIR.Error()) {
		c.fail(fmt.Errorf("%w: use Replica.FS or Process.Config.FS in place of package os (%s)", ErrRealDisk, text))
	}
}

// keptWarnings is how many of a broker's warnings a failure shows.
const keptWarnings = 3

// warnings is a process's log handler. It keeps the last few, and looks for [ErrRealDisk].
type warnings struct {
	process *process
	attrs   []slog.Attr
}

// Enabled is false for a dead process, whose goroutines only complain that their disks are gone.
func (w warnings) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && !w.process.dead()
}

func (w warnings) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warnings{w.process, slices.Concat(w.attrs, attrs)}
}

func (w warnings) WithGroup(string) slog.Handler { return w }

func (w warnings) Handle(_ context.Context, r slog.Record) error {
	m, c := w.process.machine, w.process.cluster
	line := fmt.Sprintf("%s: %s", c.now(), r.Message)
	for _, attr := range slices.AppendSeq(slices.Clone(w.attrs), r.Attrs) {
		if attr.Key != "node" { // The line is shown under its broker's name.
			line += " " + attr.String()
		}
	}
	c.suspect(line)
	c.locked(func() { m.warnings = append(m.warnings[max(len(m.warnings)+1-keptWarnings, 0):], line) })
	return nil
}
