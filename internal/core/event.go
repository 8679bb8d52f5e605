package core

import (
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/failure"
)

// EventKind is documented on its namesake in the root package.
type EventKind uint8

// The kinds of event, in the order of the root package's.
const (
	Created EventKind = iota
	Opened
	Leader
	Follower
	Offline
	Removed
	DirChanged
	Stopped
)

// Event is news for the host.
type Event struct {
	Kind      EventKind
	Partition assignment.Partition
	// Copy is nil where no open copy is concerned.
	Copy *Copy
	// Dir is set for DirChanged.
	Dir *DirStatus
	Err error
}

// Copy is a replica's folder, open for I/O. Its fields never change.
type Copy struct {
	Handle *failure.Handle
	Path   string
	Dir    string
	DirID  dirid.ID
}

func (c *Core) emit(e Event) {
	out := c.effects()
	out.Events = append(out.Events, e)
}
