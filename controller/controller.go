// Package controller is the cluster's controller as a pure state machine: it
// knows which directory holds each replica, and moves leadership off the ones
// that fail. It has no goroutine, clock, random source or I/O. The packages
// local and quorum run it durably.
//
// A request takes three steps.
//
//  1. Decide. A method such as [Controller.Heartbeat] looks at the time and the
//     sessions and returns a [Decision]: one small [Record], or the answer if
//     there is nothing to write.
//  2. Apply. Once the record is committed, every copy of the state machine
//     passes it to [Controller.Apply], which derives the elections and returns
//     the answer and the [Changes]. Deciding may run ahead of applying.
//  3. Publish. [Controller.Update] turns the changes into a broker's metadata.
//
// Without a log, [Controller.Commit] does the second step at once. Call
// [Controller.Tick] whenever [Controller.Wake] says so.
package controller

import (
	"cmp"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// Config holds a controller's settings.
type Config struct {
	// ClusterID is what brokers must present to register.
	ClusterID string
	// BrokerSessionTimeout is Kafka's broker.session.timeout.ms: a broker that is
	// silent for so long is fenced. The default is 9 seconds.
	BrokerSessionTimeout time.Duration
	// PreferredElectionInterval is Kafka's
	// leader.imbalance.check.interval.seconds: how often leadership returns to
	// preferred replicas. The default is 5 minutes. A negative value turns it off.
	PreferredElectionInterval time.Duration
	// AwaitUpgrade keeps to the format of the applied records, or to format 1, until
	// the record of [Controller.Upgrade] is applied. It is for a replicated log that
	// older versions may still read. Meanwhile new topics get a minimum ISR of 1, log
	// reports are dropped, and calls that need more get [errcode.UnsupportedVersion].
	AwaitUpgrade bool
}

// Controller is one copy of the state machine.
//
// It does no locking. Applying excludes every other call. Calls that take the
// time exclude each other. All others only read, and may overlap with those.
type Controller struct {
	cfg Config
	table
	brokers   map[int32]*broker
	brokerIDs []int32            // sorted
	dirOwners map[dirid.ID]int32 // the broker of each online directory
	offset    int64
	format    int

	past
	sessions
}

// New returns a controller with no brokers or topics, active since now.
func New(cfg Config, now time.Time) *Controller {
	if cfg.BrokerSessionTimeout <= 0 {
		cfg.BrokerSessionTimeout = heartbeat.DefaultSessionTimeout
	}
	cfg.PreferredElectionInterval = cmp.Or(cfg.PreferredElectionInterval, 5*time.Minute)
	c := &Controller{cfg: cfg, format: 1, table: newTable(), brokers: map[int32]*broker{}, dirOwners: map[dirid.ID]int32{}}
	c.Activate(now)
	return c
}

// Decision is what the active controller makes of a request.
type Decision struct {
	// Record must be committed and applied, which gives the answer. It is nil
	// if the request changes nothing.
	Record Record
	// Result is the answer if Record is nil.
	Result Result
}

// Result is the answer to a request, and what the request changed.
type Result struct {
	// Err is the refusal of the whole request. It wraps an [errcode.Code].
	Err error
	// Epoch answers a registration.
	Epoch int64
	// Heartbeat answers a heartbeat.
	Heartbeat heartbeat.Response
	// Codes answers each entry of a request that lists partitions.
	Codes []errcode.Code
	// Election answers a preview.
	Election Election
	Changes  Changes
}

// Changes names what a record changed, each thing once.
type Changes struct {
	// Brokers were registered, changed or unregistered.
	Brokers []int32
	// Topics were created, changed or deleted.
	Topics []dirid.ID
	// Partitions were created, changed or deleted.
	Partitions []assignment.Key
	// Dropped lists the replicas that a reassignment or a deletion ended.
	Dropped []Replica
	// History has a new term.
	History bool
}

// Replica names a broker's replica of a partition.
type Replica struct {
	assignment.Key
	Broker int32
}

// Apply carries out the next committed record, whose offset is one above
// [Controller.Offset]. A record that the state no longer allows is refused in
// Result.Err and only advances the offset.
//
// The error wraps [ErrDamaged] or [ErrNewer]. Nothing has changed then, and no
// later record may be applied.
func (c *Controller) Apply(record Record) (Result, error) {
	op, err := decodeRecord(record)
	if err != nil {
		return Result{}, err
	}
	c.offset++
	c.format = max(c.format, int(record[0]))
	if err := c.halted(); err != nil && op.kind() != kindTerm {
		return Result{Err: err}, nil
	}
	// Deciding runs ahead, so it can let too much through. Format 1 had no such limits,
	// and its records must replay as they did.
	if err := c.checkRoom(op); err != nil && c.format >= 2 {
		return Result{Err: err}, nil
	}
	result := op.apply(c)
	result.Changes = c.takeChanges()
	return result, nil
}

// Commit applies a decision at once, for a controller that has no log.
func (c *Controller) Commit(d Decision) Result {
	if d.Record == nil {
		return d.Result
	}
	result, err := c.Apply(d.Record)
	if err != nil {
		return Result{Err: err}
	}
	return result
}

// Offset returns the offset of the last applied record. The first has offset 1.
func (c *Controller) Offset() int64 { return c.offset }

func refusal(code errcode.Code, format string, args ...any) Result {
	return Result{Err: errors.WithMessagef(code, format, args...)}
}

func refuse(err error) Decision { return Decision{Result: Result{Err: err}} }
