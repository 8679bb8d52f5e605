package controller

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/internal/wire"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// maxTerms bounds the history, which every full update carries. Older terms are merged into one
// that matches any mark, so a broker that was away for that many elections is believed.
const maxTerms = 1024

// past is the controller's history, and what it has learnt to be missing from that.
type past struct {
	// history's terms are replaced, never modified, because updates and snapshots share them.
	history assignment.History
	// missing is a mark that broker witness has acted on and the history lacks. Once it is set
	// the controller has halted for good: it is an outdated copy of the cluster's.
	missing heartbeat.Mark
	witness int32
}

// History returns the terms so far.
func (c *Controller) History() assignment.History { return c.history }

// BeginTerm decides to begin a term under a new random ID. Commit it each time that a copy
// becomes the active controller, before any other record and before serving anyone. Brokers
// can then tell this state from a backup of it. It decides nothing while the format is 1.
func (c *Controller) BeginTerm(id dirid.ID) Decision {
	if c.writeFormat() < 2 {
		return Decision{}
	}
	op := &termOp{id}
	return Decision{Record: seal(c.writeFormat(), op.kind(), 0, op.code)}
}

type termOp struct{ id dirid.ID }

func (op *termOp) code(c *wire.Codec) { c.ID(&op.id) }

func (op *termOp) apply(c *Controller) Result {
	terms := append(slices.Clone(c.history.Terms), assignment.Term{ID: op.id, Start: c.offset})
	if len(terms) == 1 {
		c.history.Origin = op.id
	}
	if len(terms) > maxTerms {
		terms = terms[1:]
		terms[0] = assignment.Term{}
	}
	c.history.Terms, c.changes.History = terms, true
	return Result{}
}

// Halted returns why the controller has halted, or nil. A halted controller has fenced every
// broker and refuses every change, since it might elect a copy that it does not know to be outdated.
func (c *Controller) Halted() error { return c.halted() }

func (p *past) halted() error {
	if p.missing == (heartbeat.Mark{}) {
		return nil
	}
	return errors.WithMessagef(errcode.HistoryMismatch, "the controller has halted, because broker %d has acted on %s, which it lacks. "+
		"It was restored from a backup, or has lost records: bring the right state back, or rebuild it with logdirs recover", p.witness, p.missing)
}

// checkSince decides on a broker's request if the history lacks what that broker has acted on,
// or the controller has halted.
func (c *Controller) checkSince(broker int32, since heartbeat.Mark, dirs []dirid.ID) (refused Decision, ok bool) {
	if err := c.halted(); err != nil {
		return refuse(err), false
	}
	if c.history.Contains(since, c.offset) {
		return Decision{}, true
	}
	// A broker of some other cluster must not halt this one.
	ours := since.Origin == c.history.Origin || slices.ContainsFunc(dirs, func(dir dirid.ID) bool {
		owner, known := c.dirOwners[dir]
		return known && owner == broker
	})
	if ours && c.writeFormat() >= 2 {
		return c.propose(&haltOp{broker, since}), false
	}
	return refuse(errors.WithMessagef(errcode.HistoryMismatch, "broker %d has acted on %s, which this controller lacks. "+
		"It is blank or another cluster's: bring the right one back or, if that is lost, rebuild it with logdirs recover", broker, since)), false
}

type haltOp struct {
	witness int32
	missing heartbeat.Mark
}

func (op *haltOp) code(c *wire.Codec) {
	wire.Int(c, &op.witness)
	codeMark(c, &op.missing)
}

func (op *haltOp) apply(c *Controller) Result {
	if c.history.Contains(op.missing, c.offset-1) {
		// It was decided by a copy that had been deposed, and was behind.
		return refusal(errcode.NotController, "the request reached a controller that was no longer active")
	}
	c.witness, c.missing = op.witness, op.missing
	var fenced []int32
	for _, id := range c.brokerIDs {
		if b := c.brokers[id]; !b.Fenced {
			b.fence()
			fenced = append(fenced, id)
		}
	}
	c.review(fenced...)
	return Result{Err: c.halted()}
}

func codeMark(c *wire.Codec, m *heartbeat.Mark) {
	c.ID(&m.Origin)
	c.ID(&m.Term)
	wire.Int(c, &m.Offset)
}

func (p *past) codeHistory(c *wire.Codec) {
	c.ID(&p.history.Origin)
	for i := range wire.List(c, &p.history.Terms, len(dirid.ID{})+1) {
		c.ID(&p.history.Terms[i].ID)
		wire.Int(c, &p.history.Terms[i].Start)
	}
	codeMark(c, &p.missing)
	wire.Int(c, &p.witness)
}
