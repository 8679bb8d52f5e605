package core

import (
	stderrors "errors"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/metaprops"
)

// start takes the broker from reading its directories to its first
// registration. It does not wait for a directory whose I/O is stuck: that one
// starts offline and joins when it can.
func (c *Core) start() {
	if c.joined {
		return
	}
	if !c.verified && c.allPast(inspecting) {
		c.verifyAll()
	}
	if c.verified && c.life == nil && c.allPast(mounting) {
		c.openSession()
	}
	switch {
	case c.stopped:
	case !slices.ContainsFunc(c.dirs, func(d *dir) bool { return d.data && d.state != failure.Failed && !d.locked() }):
		c.Stop(c.noDirectory())
	case c.now.Before(c.startBy):
	case c.life == nil:
		c.Stop(c.noDirectory())
	default:
		cause := c.lastErr
		if cause == nil {
			cause = errors.New("no answer")
		}
		c.Stop(errors.Wrapf(cause, "not registered within initial.broker.registration.timeout.ms (%s)", c.cfg.RegistrationTimeout))
	}
}

func (c *Core) allPast(p phase) bool {
	return !slices.ContainsFunc(c.dirs, func(d *dir) bool { return d.phase <= p && !d.lagging && !d.locked() })
}

// verifyAll checks the directories against each other. A disagreement stops the
// broker, since nothing says which of them is wrong.
func (c *Core) verifyAll() {
	var read []*dir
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
		if i := slices.IndexFunc(problems, func(p metaprops.Problem) bool { return p.Path == d.path }); i >= 0 {
			c.setback(d, problems[i])
		} else {
			c.identity, c.verified = identity, true
		}
	}
	c.noteHealth()
}

func (c *Core) openSession() {
	if !slices.ContainsFunc(c.dirs, func(d *dir) bool { return d.data && d.phase == serving }) {
		return
	}
	self := c.cfg.Self
	self.ClusterID = *c.identity.ClusterID
	c.life = heartbeat.New(self, c.cfg.HeartbeatInterval)
	for _, d := range c.dirs {
		if d.data && d.phase == serving {
			c.life.Online(d.id, d.cordoned)
		}
	}
}

func (c *Core) noDirectory() error {
	var causes []error
	for _, d := range c.dirs {
		if d.data {
			causes = append(causes, errors.WithMessage(c.dirStatus(d).Err, d.path))
		}
	}
	return errors.WithMessage(stderrors.Join(causes...), "no usable log directory")
}
