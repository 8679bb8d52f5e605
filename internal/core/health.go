package core

import (
	"cmp"
	"fmt"
	"io/fs"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/backoff"
)

// stallTicks is how many ticks of a gate make the stall timeout.
const stallTicks = 10

// chore is a set of the kinds of task that look after a directory's health. At most one
// of each kind runs at a time, so that a hung disk does not collect them.
type chore uint8

const (
	probing chore = 1 << iota
	investigating
	reserving
)

// health is what the core keeps to judge a directory.
type health struct {
	// running holds the chores that are under way on the present gate.
	running chore
	// oldest is the age in ticks of the core's own oldest unfinished operation, as of the last tick.
	oldest    int
	probation failure.Probation
	prober    *prober
	// nextInvestigation spaces out the follow-ups on suspect errors.
	nextInvestigation time.Time
	// errors counts for as long as the process runs. logged is its total when it was last logged.
	errors  errorCount
	logged  int64
	nextLog time.Time
	// metaFile and usage are what the last probe read.
	metaFile []byte
	usage    disk.Usage

	reserve reserveState
	// resume spaces out a full directory's tries to write again.
	resume backoff.Timer
}

func (h *health) doing(c chore) bool { return h.running&c != 0 }

// checkHealth probes the directories and looks for stuck operations.
func (c *Core) checkHealth() {
	probeDue, tickDue := c.checksDue()
	if probeDue {
		c.retryReplicas()
		c.spreadMarks()
	}
	if tickDue {
		c.findStuck()
	}
	for _, d := range c.dirs {
		if d.phase >= down {
			if tickDue {
				c.retryStalled(d)
			}
			continue
		}
		if d.phase == awaitingLock && probeDue {
			d.phase = mounting
		}
		if (d.phase == serving || d.phase == probation) && !d.doing(probing) && probeDue {
			c.probe(d)
		}
		if d.phase == serving && !d.doing(investigating) && !c.now.Before(d.nextInvestigation) && d.gate.Suspected() {
			c.investigate(d)
		}
		if d.phase == serving {
			c.watchHost(d)
			c.checkOverdue(d)
			c.logErrors(d)
		}
		if d.phase == serving && !d.doing(reserving) {
			c.tendReserve(d, probeDue)
		}
		if tickDue {
			c.tick(d)
		}
	}
	c.noteHealth()
}

func (c *Core) checksDue() (probe, tick bool) {
	return c.due(&c.nextProbe, c.cfg.ProbeInterval), c.due(&c.nextTick, c.cfg.StallTimeout/stallTicks)
}

// due reports whether a recurring time has come. If so it moves that time on by whole
// periods, so that probes and ticks keep their distance.
func (c *Core) due(next *time.Time, period time.Duration) bool {
	if c.now.Before(*next) {
		return false
	}
	*next = next.Add((c.now.Sub(*next)/period + 1) * period)
	return true
}

// errorLogInterval is the least time between two lines about a directory's failed operations.
const errorLogInterval = 10 * time.Second

func (c *Core) logErrors(d *Dir) {
	if total := d.errors.total.Load(); total > d.logged && !c.now.Before(d.nextLog) {
		c.cfg.Host.Warn(fmt.Sprintf("%d more of the host's operations have failed in log directory %s", total-d.logged, d.path), *d.errors.last.Load())
		d.logged, d.nextLog = total, c.now.Add(errorLogInterval)
	}
}

// tick stalls a directory on evidence about the disk alone: one call of the core's own is stuck.
// The host's may be long for reasons of its own.
func (c *Core) tick(d *Dir) {
	if d.nextWatch.IsZero() {
		d.gate.Tick() // It forgets the handles that have ended.
	}
	d.oldest = d.own.Tick()
	if d.oldest >= stallTicks {
		d.gate.Degrade(failure.Stalled, errors.Errorf("an operation of the node's own has been stuck for %s", c.cfg.StallTimeout))
	}
}

// retryStalled starts a stalled directory's return once all its I/O has come back.
func (c *Core) retryStalled(d *Dir) {
	if d.state != failure.Stalled || d.request != nil || !d.drained() || c.wholeHeld(d) {
		return
	}
	// The stuck operation may have come back with an error that has failed the gate.
	if state, _ := d.gate.State(); state == failure.Stalled {
		c.reopen(d, probation)
	}
}

// investigate follows up on a suspect error. Besides a probe, it checks that the path
// still leads to the disk, and that each folder with such an error is still there. One
// that is gone makes its replica missing.
func (c *Core) investigate(d *Dir) {
	var suspects []*Replica
	var copies []*Copy
	for _, r := range c.all {
		if last := cmp.Or(r.open, r.doubtful); last != nil && last.DirID == d.id && last.takeDoubt() {
			suspects, copies = append(suspects, r), append(copies, last)
		}
	}
	gone := make([]bool, len(copies))
	known := d.metaFile
	if !d.doing(probing) && c.now.Sub(d.probeBegan) >= c.cfg.ProbeInterval/2 {
		c.probe(d)
	}
	d.running |= investigating
	d.nextInvestigation = c.now.Add(c.cfg.ProbeInterval / 10)
	c.run(d, func(gated layout.Dir) {
		for i, open := range copies {
			_, err := gated.FS.Stat(open.Path)
			gone[i] = errors.Is(err, fs.ErrNotExist)
		}
		if checkID(gated, known) != nil {
			clear(gone) // On a bare mount point every folder looks gone.
		}
	}, func() {
		d.running &^= investigating
		for i, r := range suspects {
			switch {
			case !gone[i]:
			case r.open == copies[i]:
				c.copyGone(r)
			case r.open == nil && r.log == copies[i].Log && r.copies.Dir() == d.id && r.work != changing && r.empty != d:
				d.replicas -= len(c.takeCopies(r, only(d)))
				c.touch(r)
			}
		}
	})
}

// prober is a directory's probe task. It is reused, because it runs every second.
type prober struct {
	probe
	task Task
}

func (c *Core) newProber(d *Dir) *prober {
	p := &prober{probe: probe{classify: c.cfg.Classify, known: d.metaFile}}
	gated := layout.Dir{FS: c.gatedFS(d), Path: d.path, ID: d.id}
	p.task = Task{Dir: d.path, dir: d, gate: d.gate, Run: func() { p.run(gated) }, done: func() {
		d.running &^= probing
		if p.err == nil && d.phase == serving && d.is(holdsReplicas) {
			c.timeProbe(d)
		}
		c.probed(d, &p.probe)
	}}
	return p
}

func (c *Core) probe(d *Dir) {
	if d.prober == nil || d.prober.task.gate != d.gate {
		d.prober = c.newProber(d)
	}
	d.prober.measured, d.probeBegan = false, c.now
	d.running |= probing
	c.startTask(&d.prober.task)
}

// probed acts on a probe's findings.
func (c *Core) probed(d *Dir, p *probe) {
	if p.measured {
		d.metaFile, d.usage = p.known, p.usage
		if d.state != failure.Full && c.cfg.Watermarks.Full(d.usage, false) {
			d.gate.Degrade(failure.Full, errors.Errorf("below the watermark, with %d bytes and %d inodes free",
				d.usage.FreeBytes, d.usage.FreeInodes))
		}
	}
	if p.err != nil {
		switch verdict := c.cfg.Classify(p.err); {
		case verdict == failure.Harmless:
			return
		case !outOfSpace(verdict):
			d.gate.Degrade(failure.Failed, p.err)
			return
		}
	}
	if d.phase == probation && d.probation.Passed(c.now) {
		d.phase = mounting
	}
}
