package core

import (
	"time"

	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/backoff"
)

// maxResumeWait bounds the wait between a full directory's tries to write again.
const maxResumeWait = 30 * time.Second

// reserveState is the state of a directory's reserve file, which holds space back so
// that deletes and checkpoints get through once the disk is full.
type reserveState uint8

const (
	// reserveAbsent is left at the next probe, or when a full directory resumes.
	reserveAbsent reserveState = iota
	// reserveHeld means that the file was made, or tried for. It is not tried twice.
	reserveHeld
	// reserveNeeded means that the directory has filled, and the file is to be deleted.
	reserveNeeded
)

func (c *Core) wentFull(d *Dir) {
	d.reserve = reserveNeeded
	if c.now.Sub(d.resume.At) > 2*maxResumeWait {
		d.resume = backoff.Timer{} // It has been well for long enough to start afresh.
	}
	d.resume.Failed(c.now, c.cfg.ProbeInterval, maxResumeWait)
}

// tendReserve holds space back while there is plenty, and lets go of it when there is none.
func (c *Core) tendReserve(d *Dir, probeDue bool) {
	switch full := d.state == failure.Full; {
	case d.reserve == reserveNeeded:
		d.reserve = reserveAbsent
		c.changeReserve(d, func(gated layout.Dir) error { return space.Unreserve(gated.FS, gated.Path) }, func(error) {})
	case !probeDue:
	case !full && d.reserve == reserveAbsent:
		if size := c.cfg.Watermarks.ReserveSize(d.usage); size > 0 {
			d.reserve = reserveHeld
			c.changeReserve(d, func(gated layout.Dir) error { return space.Reserve(gated.FS, gated.Path, size) }, func(error) {})
		}
	case full && d.resume.Due(c.now) && !c.cfg.Watermarks.Full(d.usage, true):
		c.tryResume(d, c.cfg.Watermarks.ReserveSize(d.usage))
	}
}

// tryResume ends a directory's fullness if it has room for the reserve and one more file.
// A quota shows in no figure, so only trying tells whether it is still hit.
func (c *Core) tryResume(d *Dir, size int64) {
	c.changeReserve(d, func(gated layout.Dir) error {
		if err := space.Reserve(gated.FS, gated.Path, size); err != nil {
			return err
		}
		return proveRoom(gated)
	}, func(err error) {
		if err != nil {
			c.wentFull(d)
			return
		}
		if size > 0 {
			d.reserve = reserveHeld
		}
		d.gate.Resume()
	})
}

func (c *Core) changeReserve(d *Dir, io func(layout.Dir) error, done func(error)) {
	var err error
	known := d.metaFile
	d.running |= reserving
	c.run(d, func(gated layout.Dir) {
		err = checkID(gated, known)
		if err == nil {
			err = io(gated)
		}
	}, func() {
		d.running &^= reserving
		done(err)
	})
}
