package main

import (
	"bufio"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
)

// progressLineInterval spaces the lines that stand for the bar where there is no terminal.
const progressLineInterval = 10 * time.Second

// moveReport prints a plan's moves on the standard output, and its progress on the standard error.
type moveReport struct {
	cmd      *cobra.Command
	verb     string
	replicas int
	bytes    int64

	mu sync.Mutex
	// terminal is nil unless someone is watching, and bar until there is something to copy.
	terminal *os.File
	bar      *progressbar.ProgressBar
	lastLine time.Time
}

func newMoveReport(cmd *cobra.Command, dryRun bool) *moveReport {
	r := &moveReport{cmd: cmd, verb: "moved", lastLine: time.Now()}
	if dryRun {
		r.verb = "would move"
	}
	if stderr, ok := cmd.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(stderr.Fd())) {
		r.terminal = stderr
	}
	return r
}

// progress may be called by several goroutines at once.
func (r *moveReport) progress(copied, total int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case total == 0:
	case r.terminal != nil:
		if r.bar == nil || r.bar.GetMax64() != total {
			r.bar = progressbar.NewOptions64(total,
				progressbar.OptionSetWriter(r.terminal),
				progressbar.OptionSetDescription("copying "+plan.Size(total)),
				progressbar.OptionThrottle(100*time.Millisecond),
				progressbar.OptionClearOnFinish(),
			)
		}
		_ = r.bar.Set64(copied) // A bar that cannot be drawn is no reason to stop a move.
	case time.Since(r.lastLine) >= progressLineInterval:
		r.lastLine = time.Now()
		fmt.Fprintf(r.cmd.ErrOrStderr(), "logdirs: copied %s of %s\n", plan.Size(copied), plan.Size(total))
	}
}

func (r *moveReport) clearProgress() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bar != nil {
		_ = r.bar.Clear()
	}
}

func (r *moveReport) moved(name string, bytes int64, from, to string) {
	r.clearProgress()
	if from == to {
		say(r.cmd, "%s stays in %s, and its earlier move is called off", name, from)
		return
	}
	r.replicas++
	r.bytes += bytes
	say(r.cmd, "%s %s (%s) from %s to %s", r.verb, name, plan.Size(bytes), from, to)
}

func (r *moveReport) end(remarks []string) {
	r.clearProgress()
	if r.replicas == 0 {
		say(r.cmd, "nothing to move")
	} else {
		say(r.cmd, "%s %s, %s in all", r.verb, ondisk.Count(r.replicas, "replica"), plan.Size(r.bytes))
	}
	for _, remark := range remarks {
		say(r.cmd, "%s", remark)
	}
}

// bufferOutput holds back what a command prints until flush is called, which saves a system call for each line.
func bufferOutput(cmd *cobra.Command) (flush func()) {
	direct := cmd.OutOrStdout()
	buffered := bufio.NewWriter(direct)
	cmd.SetOut(buffered)
	return func() {
		_ = buffered.Flush() // A closed pipe is no reason to stop a move.
		cmd.SetOut(direct)
	}
}
