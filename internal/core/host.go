package core

import "github.com/logdirs/logdirs/assignment"

// Host takes the core's news for the broker around it. The methods run inside calls to
// the core, so they only take note: the step's controller calls must go out before the
// broker hears of a failure. They must not keep p.
type Host interface {
	// Opened hands over a copy. It is empty if the core has just made it.
	Opened(p *assignment.Partition, open *Copy, empty bool)
	// Changed follows Opened at once, and then each change to the partition.
	Changed(p *assignment.Partition)
	// Offline says that the open copy has ended, or that none can be opened.
	Offline(p *assignment.Partition, cause error)
	// Removed says that the broker is no longer a replica. Any open copy has ended.
	Removed(p *assignment.Partition)
	// DirChanged says that a directory's health or cordon has changed, or that it was retired.
	DirChanged(d *Dir)
	// TopicChanged says that a known topic has other settings or more partitions.
	TopicChanged(t assignment.Topic)
	// Warn tells of something that an operator should know, and that is no event.
	Warn(what string, cause error)
	// Stopped is the last call.
	Stopped(cause error)
}

// NoHost ignores all news. Embed it to take only some.
type NoHost struct{}

// Opened does nothing.
func (NoHost) Opened(*assignment.Partition, *Copy, bool) {}

// Changed does nothing.
func (NoHost) Changed(*assignment.Partition) {}

// Offline does nothing.
func (NoHost) Offline(*assignment.Partition, error) {}

// Removed does nothing.
func (NoHost) Removed(*assignment.Partition) {}

// DirChanged does nothing.
func (NoHost) DirChanged(*Dir) {}

// TopicChanged does nothing.
func (NoHost) TopicChanged(assignment.Topic) {}

// Warn does nothing.
func (NoHost) Warn(string, error) {}

// Stopped does nothing.
func (NoHost) Stopped(error) {}
