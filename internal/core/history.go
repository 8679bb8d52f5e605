package core

import (
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// trust is what the core makes of the metadata stream.
//
// The broker holds a controller to what it has acted on, and not to all that it has seen. It
// acts by writing records, or by making or deleting a replica. So one that has merely met a
// restored controller can go back to the right one.
type trust struct {
	// acted is the furthest point of the controller's history that the broker is bound to. It
	// follows the view within a term, and enters a new one only by an action.
	acted heartbeat.Mark
	// forgotten is set from a full update whose history lacks what the broker has acted on,
	// until one whose history has it. Meanwhile the view stands still, as if the controller
	// were out of reach.
	forgotten error

	// broken is set while the driver has no stream. awaited is the controller's offset as of a
	// heartbeat, and zero if the view has reached that.
	broken  bool
	awaited int64
	// staleSince is when a heartbeat first got through while one of those two held, with no
	// update and no failed heartbeat since. It is zero if there is no such time.
	staleSince time.Time
}

// latestMark returns the furthest mark that any directory has.
func (c *Core) latestMark() (latest heartbeat.Mark) {
	for _, d := range c.dirs {
		if d.phase != leaving && d.journal.mark.Offset > latest.Offset {
			latest = d.journal.mark
		}
	}
	return latest
}

// lacked returns a mark that the broker has acted on and a history lacks, if there is one.
func (c *Core) lacked(history assignment.History, reached int64) (heartbeat.Mark, bool) {
	for _, d := range c.dirs {
		if d.phase != leaving && !history.Contains(d.journal.mark, reached) {
			return d.journal.mark, true
		}
	}
	return c.acted, !history.Contains(c.acted, reached)
}

// act binds the broker to the history that the view shows.
func (c *Core) act() {
	if c.tracking() {
		c.acted = c.view.Mark()
	}
}

// bound reports whether the broker has acted in the view's term.
func (c *Core) bound() bool { return c.journalling() && c.acted.Term == c.view.Mark().Term }

// noteActions binds the broker if the host has written since the view's term began.
func (c *Core) noteActions() {
	if c.bound() || slices.ContainsFunc(c.dirs, func(d *Dir) bool { return d.signs.acted.Load() }) {
		c.act()
	}
}

// Since returns the point of the controller's history that each request and each new metadata
// stream must name: the furthest that the broker has acted on, in this process or an earlier one.
func (c *Core) Since() heartbeat.Mark {
	if c.session == nil || c.view.Offset() < 0 {
		return c.latestMark()
	}
	// A directory that has joined late may have seen what the view has not.
	mark, _ := c.lacked(c.view.History(), c.view.Offset())
	return mark
}

// Identified reports whether the directories have been read, so that [Core.Since] is known.
func (c *Core) Identified() bool { return c.stage > identifying }

// trusts reports whether an update may be applied.
func (c *Core) trusts(u assignment.Update) bool {
	switch {
	case !u.Full:
	case c.session == nil:
		c.clearView() // Nothing has been done with it, and opening the session checks it.
	default:
		c.checkHistory(u.History, u.Offset)
		if c.forgotten == nil && !u.History.Contains(c.view.Mark(), u.Offset) {
			// Nothing rests on the part that it lacks, so the broker starts afresh, as after a restart.
			c.forgetReplicas(errors.Wrap(errcode.NotLeaderOrFollower, "the controller's state was replaced"))
			c.clearView()
		}
	}
	return c.forgotten == nil
}

func (c *Core) clearView() { c.view = assignment.View{Intern: c.cfg.Intern} }

func (c *Core) checkHistory(history assignment.History, reached int64) {
	var err error
	if mark, found := c.lacked(history, reached); found {
		err = lacking(mark, history, reached)
	}
	if err != nil && c.forgotten == nil {
		c.session.Hurry() // The heartbeat's mark stops the controller from electing.
	}
	c.forgotten = err
}

// checkLateMark keeps a directory out of service that joins a running broker, and has seen a
// history which the view lacks. If that is the same cluster's, the next heartbeat tells of it.
func (c *Core) checkLateMark(d *Dir) error {
	history, mark := c.view.History(), d.journal.mark
	if c.session == nil || c.view.Offset() < 0 || history.Contains(mark, c.view.Offset()) {
		return nil
	}
	if mark.Origin != history.Origin {
		d.journal.mark = heartbeat.Mark{}
	}
	c.session.Hurry()
	return lacking(mark, history, c.view.Offset())
}

func lacking(since heartbeat.Mark, history assignment.History, reached int64) error {
	has := "keeps no history"
	if mark := history.Mark(reached); mark != (heartbeat.Mark{}) {
		has = "is at " + mark.String()
	}
	return errors.Wrapf(errcode.HistoryMismatch, "this node has acted on %s, and the controller, which %s, lacks that. "+
		"It is blank, restored from a backup or another cluster's, so the node ignores it. "+
		"Bring the right controller back or, if that is lost, rebuild it with logdirs recover "+
		"(for Kafka's controller, see \"A quorum that forgot\" in the manual)", since, has)
}

// StreamBroken says that the metadata stream has ended. The next update says that it is back.
func (c *Core) StreamBroken() { c.broken = true }

// updated notes that an update has been applied.
func (t *trust) updated(offset int64) {
	t.broken, t.staleSince = false, time.Time{}
	if offset >= t.awaited {
		t.awaited = 0
	}
}

// heard takes the answer to a heartbeat.
func (c *Core) heard(resp heartbeat.Response, err error) {
	if err == nil && resp.Offset > c.view.Offset() {
		c.awaited = resp.Offset
	}
	switch {
	case err != nil && !c.stale(), !c.broken && c.awaited == 0:
		// A broker that has merely lost the controller keeps serving.
		c.staleSince = time.Time{}
	case c.staleSince.IsZero():
		c.staleSince = c.now
	}
}

// stale reports whether the controller has been in reach, and its metadata out of reach, for a
// session timeout. The broker could be elected and never know, so it asks to be fenced.
func (c *Core) stale() bool {
	return !c.staleSince.IsZero() && c.now.Sub(c.staleSince) >= c.cfg.SessionTimeout
}

var errStale = errors.New("heartbeats get through but no metadata has come for broker.session.timeout.ms, so the node asks to be fenced until some does")

// MetadataErr says why the view is not being kept current, or returns nil.
func (c *Core) MetadataErr() error {
	if c.forgotten == nil && c.stale() {
		return errStale
	}
	return c.forgotten
}
