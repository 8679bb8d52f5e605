package assignment

import (
	"cmp"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// MaxBatch is the most assignments that one [Request] carries, as in Kafka.
const MaxBatch = 2250

// Assignment says which directory holds a broker's replica of a partition.
// Naming a directory that is not online gives the replica up: it loses its
// leadership and its place in the ISR.
type Assignment struct {
	Key
	Dir dirid.ID
	// IfSpare asks that the assignment be ignored unless the ISR keeps its minimum, and a leader,
	// without the replica. Several that give themselves up at once then cannot stop the partition.
	// Kafka's wire has no such field.
	IfSpare bool `json:",omitzero"`
	// Log lets a controller compare the copies of a partition that has no leader.
	// Kafka's wire has no such field.
	Log LogReport `json:",omitzero"`
}

// LogReport says how far a replica's log reaches while its partition has no leader.
// The zero value says nothing.
type LogReport struct {
	State LogState
	// LeaderEpoch is the partition's. The report is void once that has changed.
	LeaderEpoch int32
	End         Position
}

// LogState says whether a reported log can be used.
type LogState uint8

const (
	// LogUnreported means that there is no report.
	LogUnreported LogState = iota
	// LogAvailable means that the log is open, and could lead.
	LogAvailable
	// LogUnavailable means that the log reached so far when it went offline. That
	// tells an operator what electing another replica would lose.
	LogUnavailable
)

// Position is the end of a log, or of a part of one.
type Position struct {
	// Epoch is the leader epoch of the last record, or -1 if there is none.
	Epoch int32
	// Offset is the offset after that record.
	Offset int64
}

// Compare orders logs by the epoch of their last record, then by their length. Of
// the logs that were in sync, the greatest holds every record that any of them does.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Epoch, other.Epoch), cmp.Compare(p.Offset, other.Offset))
}

// Request is Kafka's AssignReplicasToDirs request, without the wire's nesting
// by directory and topic.
type Request struct {
	BrokerID    int32
	BrokerEpoch int64
	// Sequence rises with each request under one epoch. A controller that has
	// applied a higher one refuses the request, so that a late one cannot undo
	// its successor. Zero turns the check off. Kafka's wire has no such field.
	Sequence    int64
	Assignments []Assignment
}

// Response is Kafka's AssignReplicasToDirs response.
type Response struct {
	// Codes has one result for each assignment, in the request's order.
	Codes []errcode.Code
}

// ISRRequest is Kafka's AlterPartition request: a leader's proposals for the
// in-sync sets of its partitions.
type ISRRequest struct {
	BrokerID    int32
	BrokerEpoch int64
	Changes     []ISRChange
}

// ISRChange proposes a partition's next in-sync set. The epochs are those of
// the metadata on which the leader decided.
type ISRChange struct {
	Key
	LeaderEpoch    int32
	PartitionEpoch int32
	ISR            []int32
	// BrokerEpochs holds the epoch of each member of ISR. An empty list, or -1
	// for one member, skips that check.
	BrokerEpochs []int64
	// Supersedes says that an earlier proposal from this partition epoch was never
	// answered. The controller then raises the epoch even if it refuses this one as
	// ineligible or finds nothing to change, so that the earlier one cannot land
	// afterwards. Kafka's wire has no such field.
	Supersedes bool
}

// ISRResponse is Kafka's AlterPartition response. The new state arrives as an
// [Update].
type ISRResponse struct {
	// Codes has one result for each change, in the request's order.
	Codes []errcode.Code
}
