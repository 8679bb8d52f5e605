package controller

import (
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// Heartbeat renews a broker's session and decides on what it reports. The
// answer is Result.Heartbeat. A heartbeat with nothing new has no record.
//
// Offline directories count before the broker's wishes do. A broker that is
// left with no directory is fenced until it registers one.
func (c *Controller) Heartbeat(now time.Time, req heartbeat.Request) Decision {
	if refused, ok := c.checkSince(req.BrokerID, req.Since, nil); !ok {
		return refused
	}
	b, err := c.current(req.BrokerID, req.BrokerEpoch)
	if err != nil {
		return refuse(err)
	}
	if n := max(len(req.OfflineDirs), len(req.CordonedDirs)); n > MaxDirs {
		return refuse(errors.WithMessagef(errcode.InvalidRequest, "broker %d lists %d directories, and the limit is %d", b.ID, n, MaxDirs))
	}
	c.contacts[b.ID] = contact{epoch: b.Epoch, heard: now, offset: req.MetadataOffset}
	op := heartbeatOp{Request: req, drained: b.drainingAt != 0 && c.allActiveReached(b.drainingAt)}
	if _, reply, changed := op.outcome(c, b); !changed {
		return Decision{Result: Result{Heartbeat: reply}}
	}
	return c.propose(new(op))
}

type heartbeatOp struct {
	heartbeat.Request
	// drained says that every active broker has seen this one's shutdown begin.
	drained bool
}

// outcome returns the registration as the heartbeat leaves it.
func (op *heartbeatOp) outcome(c *Controller, b *broker) (next broker, reply heartbeat.Response, changed bool) {
	next = *b
	if slices.ContainsFunc(op.OfflineDirs, func(dir dirid.ID) bool { return hasDir(b.Dirs, dir) }) {
		offline := dirSet(op.OfflineDirs)
		next.Dirs = nil
		for _, dir := range b.Dirs {
			if !hasDir(offline, dir) {
				next.Dirs = append(next.Dirs, dir)
			}
		}
	}
	if !slices.Equal(op.CordonedDirs, b.CordonedDirs) {
		next.CordonedDirs = dirSet(op.CordonedDirs)
	}
	reply.CaughtUp = op.MetadataOffset >= b.registeredAt
	wantFence := op.WantFence || len(next.Dirs) == 0
	switch {
	case b.drainingAt != 0:
		reply.ShouldShutDown = op.drained || len(next.Dirs) == 0
	case !op.WantShutDown:
		next.Fenced = wantFence || b.Fenced && !reply.CaughtUp
	case wantFence || !c.leadsAny(b.ID, func(pl place) bool { return next.online(pl.dir) }):
		reply.ShouldShutDown = true
	default:
		next.ShuttingDown, next.drainingAt = true, c.offset
	}
	if reply.ShouldShutDown {
		next.fence()
	}
	reply.Fenced = next.Fenced
	return next, reply, next.Fenced != b.Fenced || next.drainingAt != b.drainingAt ||
		len(next.Dirs) != len(b.Dirs) || !slices.Equal(next.CordonedDirs, b.CordonedDirs)
}

func (op *heartbeatOp) apply(c *Controller) Result {
	b, err := c.current(op.BrokerID, op.BrokerEpoch)
	if err != nil {
		return Result{Err: err}
	}
	next, reply, changed := op.outcome(c, b)
	if changed {
		c.putBroker(b.ID, &next)
		c.review(b.ID)
	}
	return Result{Heartbeat: reply}
}

func (b *broker) fence() { b.Fenced, b.drainingAt = true, 0 }
