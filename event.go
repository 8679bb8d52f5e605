package logdirs

import (
	"github.com/logdirs/logdirs/assignment"
)

// EventKind says what an [Event] is about.
type EventKind uint8

// A [Replica] begins with Created or Opened, gets Leader or Follower at once and
// again whenever its partition changes, and ends with Offline or Removed.
const (
	// Created hands over a replica that has just been made, and is empty.
	Created EventKind = iota
	// Opened hands over a replica that was on disk already: at start-up, when its
	// directory has returned, or after a move. Unless Event.Clean is set, recover
	// its log as after a crash.
	Opened
	// Leader means that this node leads the partition.
	Leader
	// Follower means that another broker leads the partition, or none does.
	Follower
	// Offline ends a replica, for the reason in Err: close its files. It also
	// comes, with no Replica, for one that cannot be opened in the first place.
	Offline
	// Removed means that the partition was deleted or given to other brokers: close
	// its files. The node deletes the folder. Replica is nil if it was offline.
	Removed
	// DirChanged means that a directory has changed state, which Dir describes.
	DirChanged
	// Stopped is the last event. Err is what [Node.Err] returns.
	Stopped
	// TopicChanged means that a topic has other settings or more partitions, which Topic
	// describes. A new topic has no event.
	TopicChanged
)

// String returns the kind's name in lower case.
func (k EventKind) String() string {
	return [...]string{
		Created: "created", Opened: "opened", Leader: "leader", Follower: "follower",
		Offline: "offline", Removed: "removed", DirChanged: "directory changed", Stopped: "stopped",
		TopicChanged: "topic changed",
	}[min(k, TopicChanged)]
}

// MarshalText returns the kind's name.
func (k EventKind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// Event is news for the host.
type Event struct {
	Kind EventKind
	// Node is the one that Open returns, perhaps only after this event.
	Node *Node
	// Partition is the metadata as of the event, with the leader, epochs and ISR.
	Partition assignment.Partition
	Replica   *Replica
	// Clean is set for Created, and for Opened if the node's last stop was clean: the copy
	// had been recovered, no write to it had failed, and all its files were synced.
	Clean bool
	// Dir is set for DirChanged only, and so is LogDir if the directory is in service. Topic is
	// set for TopicChanged.
	LogDir *LogDir
	Dir    *DirStatus
	Topic  *assignment.Topic
	Err    error
}
