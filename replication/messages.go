package replication

import "github.com/logdirs/logdirs/assignment"

// Position is the end of a run of records: the leader epoch of the last one, and the
// offset after it.
type Position = assignment.Position

// NoEpoch is the epoch of a [Position] before which there is no record.
const NoEpoch int32 = -1

// Durability says when a replica counts as holding a record.
type Durability uint8

const (
	// Synced counts a record once it is synced to disk. What is committed survives a power
	// cut on every broker at once.
	Synced Durability = iota
	// Unsynced counts a record once it is written, as Kafka does. What is committed survives
	// while fewer than min.insync.replicas replicas lose their unsynced data.
	Unsynced
)

// String returns the name in lower case.
func (d Durability) String() string { return [...]string{"synced", "unsynced"}[min(d, Unsynced)] }

// Contents describes the records that a log holds when it is opened.
type Contents struct {
	// Start is the log start offset. A log without records ends there too. It may be lower
	// than at the last trim, if the records from there on are still in the log.
	Start int64
	// Ends has the end of each leader epoch's records, in order. It may have several for
	// one epoch, such as the end of every batch, and some at or below Start. Keep the last
	// one even if all the records have been trimmed: an election compares copies by it.
	Ends []Position
	// Committed is a high watermark that the broker has saved, or zero. Without one,
	// consumers wait until the ISR has reached its minimum and fetched. A node saves its own
	// at a clean stop.
	Committed int64
}

// Offsets says how far a log reaches. Start <= Committed <= Held <= End.
type Offsets struct {
	Start int64
	// Committed is the high watermark. Consumers may read the records before it.
	Committed int64
	// Held is the end of the records that count for replication. It is behind End while
	// records wait for a sync.
	Held int64
	// End is the offset of the next record.
	End int64
	// Inherited is where the log ended when this broker began to lead, and zero on a
	// follower. Until Committed has reached it, an earlier leader may have reported a higher
	// watermark, and Kafka answers ListOffsets with OFFSET_NOT_AVAILABLE.
	Inherited int64
}

// Fetch is one partition of a follower's Fetch request. Each field is on Kafka's wire.
type Fetch struct {
	// Partition is the topic ID and the partition's index. A name would not do: a late fetch for
	// a deleted topic must not count for the next one of that name.
	Partition assignment.Key
	// Follower and BrokerEpoch are the request's replica ID and replica epoch. A follower
	// joins the ISR only under the epoch of its present registration.
	Follower    int32
	BrokerEpoch int64
	// LeaderEpoch is the current leader epoch.
	LeaderEpoch int32
	// From is the last fetched epoch and the fetch offset.
	From Position
}

// Answer is one partition of the leader's Fetch response, without the records.
type Answer struct {
	// Start is the log start offset, and Committed the high watermark.
	Start, Committed int64
	// Until is the end of the records that the leader may send, from the fetch offset on.
	// It does not go on the wire.
	Until int64
	// Outcome says whether the follower's log continues into the leader's.
	Outcome Outcome
	// Diverging is the diverging epoch and its end offset, if the outcome is [Diverged].
	Diverging Position
}

// Outcome is how a follower's log compares with its leader's. Zero is none, so that a response
// with an error cannot pass for an answer.
type Outcome uint8

const (
	// Matched means that the follower's records are a prefix of the leader's.
	Matched Outcome = iota + 1
	// Diverged means that the follower has records which the leader lacks.
	Diverged
	// OutOfRange means that the follower has to start again at the leader's log start
	// offset. On the wire it is the error OFFSET_OUT_OF_RANGE.
	OutOfRange
)

// String returns the outcome in lower case.
func (o Outcome) String() string {
	return [...]string{"none", "matched", "diverged", "out of range", "unknown"}[min(o, OutOfRange+1)]
}
