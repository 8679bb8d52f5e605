package core

import (
	"io/fs"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/backoff"
)

const (
	// stallTicks is how many ticks of a gate make the stall timeout.
	stallTicks = 10
	// maxResumeWait bounds the wait between tries to end a directory's fullness.
	maxResumeWait = 30 * time.Second
)

type health struct {
	probation failure.Probation
	stalled   bool // it has stalled since it last served
	lagging   bool // an operation has been running for a whole tick
	looking   bool
	nextLook  time.Time
	probing   bool
	prober    *prober
	metaFile  []byte // meta.properties as the last probe read it
	usage     disk.Usage

	reserving  bool // a task on the reserve file is running
	reserved   bool // the reserve was made, or tried for
	releaseDue bool
	// A quota shows in no figure, so only trying tells whether it is still hit.
	resume backoff.Timer
}

// checkHealth probes the directories and looks for stuck operations.
func (c *Core) checkHealth() {
	probeDue, tickDue := c.due(&c.nextProbe, c.cfg.ProbeInterval), c.due(&c.nextTick, c.cfg.StallTimeout/stallTicks)
	if probeDue {
		c.retryReplicas()
	}
	for _, d := range c.dirs {
		if d.phase == down {
			if tickDue && d.state == failure.Stalled && d.request == nil && d.drained() {
				c.recover(d)
			}
			continue
		}
		d.lockedOut = d.lockedOut && !probeDue
		if (d.phase == serving || d.phase == probation) && !d.probing && probeDue {
			c.probe(d)
		}
		if d.phase == serving && !d.looking && !c.now.Before(d.nextLook) && d.gate.Suspected() {
			c.look(d)
		}
		if d.phase == serving && !d.reserving {
			c.tendReserve(d, probeDue)
		}
		if tickDue {
			age := d.gate.Tick()
			if d.lagging = age > 0; age >= stallTicks {
				d.gate.Degrade(failure.Stalled, errors.Errorf("an operation has been stuck for %s", c.cfg.StallTimeout))
			}
		}
	}
	c.noteHealth()
}

// due reports whether a recurring time has come, and if so moves it on by whole
// periods, so that it keeps its phase.
func (c *Core) due(next *time.Time, period time.Duration) bool {
	if c.now.Before(*next) {
		return false
	}
	*next = next.Add((c.now.Sub(*next)/period + 1) * period)
	return true
}

// recover starts a stalled directory's return, unless the stuck operation came
// back with news of worse.
func (c *Core) recover(d *dir) {
	if state, _ := d.gate.State(); state == failure.Stalled {
		d.stalled = true
		c.reopen(d)
	}
}

// look follows up on a suspect error, without writing: is this still the directory,
// and are the folders in which such errors happened still there? One that is gone
// makes its replica missing.
func (c *Core) look(d *dir) {
	var suspects []*replica
	var copies []*Copy
	for _, r := range c.all {
		if r.open != nil && r.open.DirID == d.id && r.open.Handle.Suspected() {
			suspects, copies = append(suspects, r), append(copies, r.open)
		}
	}
	gone := make([]bool, len(copies))
	known := d.metaFile
	d.looking, d.nextLook = true, c.now.Add(c.cfg.ProbeInterval/10)
	c.run(d, func(gated layout.Dir) {
		for i, open := range copies {
			_, err := gated.FS.Stat(open.Path)
			gone[i] = errors.Is(err, fs.ErrNotExist)
		}
		if checkID(gated, known) != nil {
			clear(gone)
		}
	}, func() {
		d.looking = false
		for i, r := range suspects {
			if gone[i] && r.index >= 0 && r.open == copies[i] {
				c.copyGone(r)
			}
		}
	})
}

// prober is a directory's probe task, which is reused as it runs every second.
type prober struct {
	probe
	fs   *gatedFS
	task Task
}

func (c *Core) newProber(d *dir) *prober {
	p := &prober{probe: probe{classify: c.cfg.Classify, known: d.metaFile}, fs: &gatedFS{c.cfg.FS, d.gate.Open(), d.gate}}
	gated := layout.Dir{FS: p.fs, Path: d.path, ID: d.id}
	p.task = Task{Dir: d.path, dir: d, gate: d.gate, Run: func() { p.run(gated) }, done: func() {
		d.probing = false
		c.probed(d, &p.probe, d.state == failure.Full)
	}}
	return p
}

func (c *Core) probe(d *dir) {
	if d.prober == nil || d.prober.fs.gate != d.gate {
		d.prober = c.newProber(d)
	}
	p := d.prober
	p.write, p.measured, d.probing = !d.gate.Wrote(), false, true
	c.startTask(&p.task)
}

// probed acts on a probe's findings.
func (c *Core) probed(d *dir, p *probe, wasFull bool) {
	if p.measured {
		d.metaFile, d.usage = p.known, p.usage
		if c.cfg.Watermarks.Full(d.usage, false) && !wasFull {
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

func (c *Core) wentFull(d *dir) {
	d.releaseDue, d.reserved = true, false
	if c.now.Sub(d.resume.At) > 2*maxResumeWait {
		d.resume = backoff.Timer{}
	}
	d.resume.Failed(c.now, c.cfg.ProbeInterval, maxResumeWait)
}

// tendReserve holds space back while there is plenty, lets go of it when there
// is none, and ends a directory's fullness once it can hold it back again.
func (c *Core) tendReserve(d *dir, probeDue bool) {
	var io func(layout.Dir) error
	size, full := c.cfg.Watermarks.ReserveSize(d.usage), d.state == failure.Full
	resume := false
	switch {
	case d.releaseDue:
		d.releaseDue = false
		io = func(gated layout.Dir) error { return space.Unreserve(gated.FS, gated.Path) }
	case !probeDue:
		return
	case !full && !d.reserved && size > 0:
		d.reserved = true
		io = func(gated layout.Dir) error { return space.Reserve(gated.FS, gated.Path, size) }
	case full && d.resume.Due(c.now) && !c.cfg.Watermarks.Full(d.usage, true):
		resume = true
		io = func(gated layout.Dir) error {
			if err := space.Reserve(gated.FS, gated.Path, size); err != nil {
				return err
			}
			return proveRoom(gated)
		}
	default:
		return
	}
	var err error
	known := d.metaFile
	d.reserving = true
	c.run(d, func(gated layout.Dir) {
		if err = checkID(gated, known); err == nil {
			err = io(gated)
		}
	}, func() {
		d.reserving = false
		switch {
		case resume && err == nil:
			d.reserved = size > 0
			d.gate.Resume()
		case resume:
			c.wentFull(d)
		}
	})
}
