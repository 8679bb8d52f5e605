// Package stage has what the two players of scenarios have in common: the simulator, whose
// brokers are state machines, and nodetest, whose brokers are real. Each has its own
// processes and faults, but a step reads, prints and is judged alike in both.
package stage

import (
	"syscall"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
)

// Patience is how long a cluster gets to converge in heal. It outlasts the longest hold
// of a directory that has stalled again and again.
const Patience = 10 * time.Minute

// Step is a line of a scenario, and what has come of it. A field is zero if the line has no such word.
type Step struct {
	Line int
	// Text is the line without its comment, and Verb its first word.
	Text, Verb string

	// Broker is zero for "all". Disk is the index of the first DISK, unless that is named by a replica.
	Broker int32
	Disk   int
	// Topic and Index are those of the PARTITION, or of the replica in the first DISK or REPLICA.
	Topic string
	Index int32
	// Dir is the index of DIR.
	Dir int
	// Name is the TOPIC, NAME or OPERATION, and Choice a word such as the "syncs" of "fail".
	Name, Choice string
	Number       int
	Duration     time.Duration
	Errno        syscall.Errno
	// Traffic has a bit for each kind of message, in the order in which the grammar lists them.
	Traffic uint8
	Options map[string]int
	// Request returns what the step asks of the controller about a partition or, with only
	// the key's TopicID, about a topic.
	Request func(assignment.Key) controller.Request

	// The player sets the rest. Waiting means that the controller has yet to answer.
	Printed []string
	Why     Reason
	Waiting bool
}

// Judge answers from what the checker has observed. It is not safe to use while that observes more.
type Judge interface {
	// Show returns what the step show prints of "partitions" or "brokers".
	Show(what string) []string
	// Owed returns how many of a partition's acknowledged records must still be there.
	Owed(key assignment.Key) int64
	// Holder returns which of a broker's disks has the real folder of a replica.
	Holder(broker int32, key assignment.Key, disks []Disk) (int, Reason)
	// Indispensable returns why an operator could not take one of a broker's disks out of
	// log.dirs, if so. It is one of so many that are listed there.
	Indispensable(broker int32, d Disk, listed int) Reason
	// Recovered checks G6, G8 and G9 once every fault has ended. disks is asked for those of
	// each broker in turn. The broker absent, unless that is zero, is gone for good.
	Recovered(absent int32, disks func(broker int32) []Disk) error
}

// Result is how a player's run went.
type Result struct {
	// Played counts the steps that were begun.
	Played  int
	Elapsed time.Duration
	Err     error
	// Partitions has each that ever existed.
	Partitions []*Partition
}

// Partition is what clients have tried on one. Times are since the run began.
type Partition struct {
	Topic string
	Index int32
	// Deleted is zero while it exists.
	Created, Deleted time.Duration
	Writes           []Write
}

// Write is a client's attempt to write a record.
type Write struct {
	// Answered is zero while the client waits.
	Sent, Answered time.Duration
	// Stale means that the client had old metadata.
	Stale bool
	// Err is nil for an acknowledgement.
	Err error
}

// The errors of a [Write] that no broker has answered.
var (
	ErrNoLeader   = errors.New("the partition has no leader")
	ErrBrokerDown = errors.New("the broker is not running")
)
