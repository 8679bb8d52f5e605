package controller

import (
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
)

// LatestFormat is the newest format of records and snapshots that this version
// reads, and the one that it writes unless Config.AwaitUpgrade holds it back.
//
// A format also fixes the rules of election and placement, since a record must have
// the same effect whenever it is replayed. One set of rules serves both formats:
// those of format 2 differ only after a minimum above 1, an unclean registration
// or a log report, and format 1 can express none of these.
const LatestFormat = 2

// Format returns the newest format among the records applied so far, or 1.
// Snapshots are written in it, so whoever could read the records can read them.
func (c *Controller) Format() int { return c.format }

// Upgrade decides to move to [LatestFormat] for good. Every copy of the state
// machine must be able to read that, and every broker must honour a minimum ISR.
func (c *Controller) Upgrade() Decision {
	if c.format == LatestFormat {
		return Decision{}
	}
	op := &upgradeOp{}
	return Decision{Record: seal(LatestFormat, op.kind(), 0, op.code)}
}

// upgradeOp acts only through the format in which it is written.
type upgradeOp struct{}

func (*upgradeOp) apply(*Controller) Result { return Result{} }

// writeFormat returns the format of new records.
func (c *Controller) writeFormat() int {
	if c.cfg.AwaitUpgrade {
		return c.format
	}
	return LatestFormat
}

func (c *Controller) needFormat2(what string) error {
	if c.writeFormat() >= 2 {
		return nil
	}
	return errors.WithMessagef(errcode.UnsupportedVersion, "%s must wait until every controller and broker of the cluster is upgraded", what)
}
