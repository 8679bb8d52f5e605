package layout

import (
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
)

// Dir is a log directory whose identity the caller has checked.
type Dir struct {
	FS   disk.FS
	Path string
	ID   dirid.ID
}

// State is what a replica's folder is for.
type State uint8

const (
	// Current is a copy that may serve.
	Current State = iota
	// Future is the unfinished target of a move.
	Future
	// Deleted is a copy that waits to be purged.
	Deleted
	// Stray is a copy that was set aside. Only an operator removes it.
	Stray
)

// Copy is a partition's folder in a log directory. A replica may have several, of
// which one serves.
type Copy struct {
	Topic string
	Index int32
	// TopicID is zero if the copy does not say, or says it illegibly.
	TopicID dirid.ID
	// Name is where the copy lies, relative to the log directory.
	Name  string
	State State
	// Homes lists the directories under which the controller may know this
	// copy. It travels with the copy, and so tells one that was moved from one
	// that was left behind. It is empty for a copy that Kafka made.
	Homes []dirid.ID
	// Err is set by a scan that could not read the copy: see [ErrUnreadable]. Its
	// TopicID and Homes are then unknown.
	Err error
}
