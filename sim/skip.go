package sim

import (
	"fmt"
	"slices"

	"github.com/logdirs/logdirs/sim/internal/stage"
)

// A step that does not apply, such as moving a folder that is not there, does
// nothing and says why. So any part of a scenario is a scenario too, which Shrink
// relies on.

// Skip is a step that had no effect.
type Skip struct {
	// Line is where [Parse] found the step, or else zero.
	Line      int
	Step, Why string
}

// Skipped returns the steps so far that had no effect. It includes those that were
// refused after [Cluster.Do] had returned, as the controller's refusals are.
func (c *Cluster) Skipped() []Skip { return skipped(c.played) }

func skipped(all []*played) []Skip {
	var skips []Skip
	for _, p := range all {
		if p.why != applied {
			skips = append(skips, Skip{p.line, p.text, tidy(string(p.why))})
		}
	}
	return skips
}

// reason is why a step had no effect.
type reason = stage.Reason

const (
	applied     = stage.Applied
	alreadySo   = stage.AlreadySo
	notRunning  = stage.NotRunning
	noPartition = stage.NoPartition
	notListed   = stage.NotListed
)

func because(format string, args ...any) reason { return reason(fmt.Sprintf(format, args...)) }

func unless(changed bool, why reason) reason { return stage.Unless(changed, why) }

func refusal(by string, err error) reason { return stage.Refusal(by, err) }

// played is a step that has run, and what has come of it so far.
type played struct {
	step
	printed []string
	why     reason
	waiting bool // for the controller's answer
}

// current returns the step in progress.
func (c *Cluster) current() *played { return c.played[len(c.played)-1] }

func (c *Cluster) print(format string, args ...any) {
	p := c.current()
	p.printed = append(p.printed, tidy(fmt.Sprintf(format, args...)))
}

// brokerAnswered takes the result of an operator's call, which may come steps later.
func (p *played) brokerAnswered(err error) { p.why = refusal("broker", err) }

func (p *played) output() []string {
	if p.why == applied {
		return slices.Clone(p.printed)
	}
	return append(slices.Clone(p.printed), tidy("no effect: "+string(p.why)))
}
