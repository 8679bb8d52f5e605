package core

import (
	stderrors "errors"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/metaprops"
)

// start takes the broker from reading its directories to its first
// registration. It does not wait for a directory whose I/O is stuck, nor long for
// one that is slow to load: those start offline and join when they can.
func (c *Core) start() {
	if c.joined {
		return
	}
	if !c.verified && c.allPast(inspecting) {
		c.verifyAll()
	}
	if c.verified && c.life == nil && (c.allPast(mounting) || c.now.Sub(c.began) >= c.cfg.StallTimeout) {
		c.openSession()
	}
	switch {
	case c.stopped:
	case !slices.ContainsFunc(c.dirs, func(d *dir) bool { return d.data && d.state != failure.Failed && !d.locked() }):
		c.Stop(c.noDirectory())
	case c.now.Before(c.startBy), c.life == nil && !c.allPast(mounting): // loading may take as long as it makes progress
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
			c.setback(d, advise(d, problems[i]))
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
	c.startBy = c.now.Add(c.cfg.RegistrationTimeout)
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
			err := c.dirStatus(d).Err
			if !strings.Contains(err.Error(), d.path) {
				err = errors.WithMessage(err, d.path)
			}
			causes = append(causes, err)
		}
	}
	return errors.WithMessage(stderrors.Join(causes...), "no usable log directory")
}
