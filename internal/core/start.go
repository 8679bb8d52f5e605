package core

import (
	stderrors "errors"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/roster"
	"github.com/logdirs/logdirs/metaprops"
)

// start takes the broker from reading its directories to its first
// registration. It does not wait for a directory whose I/O is stuck, nor long for
// one that is slow to load: those start offline and join when they can.
func (c *Core) start() {
	if c.stage == identifying && !c.awaitsDir(inspected) {
		c.verifyAll()
	}
	if c.stage == loading && (!c.awaitsDir(serving) || c.now.Sub(c.began) >= c.cfg.StallTimeout) {
		c.openSession()
	}
	mayServe := func(d *Dir) bool { return d.is(holdsReplicas) && d.state != failure.Failed && !d.lockedOut() }
	switch {
	case c.stage >= joined:
	case !slices.ContainsFunc(c.dirs, mayServe):
		c.Stop(c.noDirectory())
	case c.now.Before(c.startBy):
	case c.stage < registering && c.awaitsDir(serving): // Loading may take as long as it makes progress.
	case c.stage < registering && len(c.disks.Usable) == 0:
		c.Stop(c.noDirectory())
	default:
		cause := c.lastErr
		if cause == nil {
			cause = errors.New("no answer")
		}
		c.Stop(errors.Wrapf(cause, "not registered within initial.broker.registration.timeout.ms (%s)", c.cfg.RegistrationTimeout))
	}
}

// awaitsDir reports whether some directory has yet to reach a phase, and is making
// progress towards it.
func (c *Core) awaitsDir(p phase) bool {
	return slices.ContainsFunc(c.dirs, func(d *Dir) bool { return d.phase < p && d.oldest == 0 && !d.lockedOut() })
}

// verifyAll checks the directories against each other. A disagreement stops the
// broker, since nothing says which of them is wrong.
func (c *Core) verifyAll() {
	var read []*Dir
	var metas []metaprops.Dir
	for _, d := range c.dirs {
		if d.phase == inspected {
			read, metas = append(read, d), append(metas, d.meta)
		}
	}
	identity, problems := metaprops.Verify(metas, c.identity)
	var fatal []error
	for _, p := range problems {
		if p.Fatal {
			fatal = append(fatal, p)
		}
	}
	if fatal != nil {
		c.Stop(stderrors.Join(fatal...))
		return
	}
	for _, d := range read {
		if err := problemOf(d, problems); err != nil {
			c.turnAway(d, err)
		} else {
			c.identity, c.stage = identity, loading
			c.learn(d.roster.found)
		}
	}
	c.applyRoster()
	c.noteHealth()
}

func (c *Core) openSession() {
	if len(c.disks.Usable) == 0 || c.awaitsPredecessor() {
		return
	}
	last, _ := c.view.Broker(c.cfg.Self.BrokerID)
	c.predecessor = last.Incarnation
	self := c.cfg.Self
	self.Unclean = c.stoppedUncleanly()
	self.ClusterID = *c.identity.ClusterID
	c.session = heartbeat.New(self, c.cfg.HeartbeatInterval)
	c.stage, c.startBy = registering, c.now.Add(c.cfg.RegistrationTimeout)
	c.monitor.Join(c.session)
	c.acted = c.latestMark()
	if c.view.Offset() >= 0 {
		c.checkHistory(c.view.History(), c.view.Offset())
	}
}

func (c *Core) noDirectory() error {
	var causes []error
	for _, d := range c.dirs {
		if _, err := d.State(); err != nil && d.is(holdsReplicas) {
			if !strings.Contains(err.Error(), d.path) {
				err = errors.WithMessage(err, d.path)
			}
			causes = append(causes, err)
		}
	}
	for _, path := range c.leftOut {
		causes = append(causes, errors.WithMessagef(errRetired, "%s (to use it again, remove %s from every directory)", path, roster.FileName))
	}
	return errors.WithMessage(stderrors.Join(causes...), "no usable log directory")
}
