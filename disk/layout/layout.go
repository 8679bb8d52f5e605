package layout

// Layout arranges replicas inside a log directory. [Kafka] is the
// default, and a host may bring its own.
//
// The node checks the directory's identity before it calls a layout. Calls for
// different directories overlap, and Purge overlaps with the others. Do the
// I/O through d.FS, so that the node sees a stuck operation and can stop a long
// one. Leave alone meta.properties, .lock and files named logdirs.*.
//
// Package layouttest checks a layout against these rules. One that is also a
// [Batcher] makes and deletes large topics faster.
type Layout interface {
	// Scan lists every copy in a directory, in all states. Each has the Topic,
	// Index and TopicID that it was created with, and its Name, which is a path
	// that exists. Only a Current copy needs the whole of a long Topic.
	//
	// An error takes the directory offline, unless it wraps [ErrUnreadable] and comes
	// with the copies. The node then does without those that have an Err, and scans
	// again from time to time, beside its other calls.
	//
	// Homes is optional. A layout that keeps it, as Create and Mark describe, lets
	// the node tell a copy that was moved by hand from an outdated one.
	Scan(d Dir) ([]Copy, error)
	// Create makes an empty, durable copy in the state that r has, Current or
	// Future, and returns it with its Name and with d.ID as its only home. It must
	// not create the directory itself, and may be repeated after a failure. If it
	// fails and leaves a new copy behind, it returns that too, and the node deletes it.
	Create(d Dir, r Copy) (Copy, error)
	// Mark durably changes a copy's state and returns it with its new Name. A
	// Deleted or Stray copy must not be in the way of a new one. Marking a copy
	// Current makes d.ID its only home. It may be repeated after a failure. If the
	// copy is gone, the error wraps fs.ErrNotExist.
	Mark(d Dir, r Copy, to State) (Copy, error)
	// Purge removes a Deleted copy. It is repeated until it succeeds.
	Purge(d Dir, r Copy) error
}
