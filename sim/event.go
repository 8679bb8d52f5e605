package sim

import (
	"fmt"
	"strings"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// EventKind says what an [Event] is about, and which of its fields are set.
type EventKind string

// Events state what happened on disks and links, never what a broker believes.
const (
	// Scripted is a step of the scenario, in Text. The checker ignores it.
	Scripted EventKind = "step"

	// Started: a process of Broker began.
	Started EventKind = "started"
	// Stopping: Broker was asked to shut down.
	Stopping EventKind = "stopping"
	// Killed: Broker's process was ended from outside.
	Killed EventKind = "killed"
	// Exited: Broker's process ended by itself, for the reason in Text.
	Exited EventKind = "exited"

	// Formatted: an operator prepared Disk for Broker, so it may get an ID.
	Formatted EventKind = "formatted"
	// Identified: Disk, made for Broker, was seen to have ID.
	Identified EventKind = "identified"
	// Attached: Disk was put into Broker's machine.
	Attached EventKind = "attached"
	// Removed: Disk is gone for good.
	Removed EventKind = "removed"
	// Retired: an operator took Disk out of log.dirs. It may come back.
	Retired EventKind = "retired"
	// Troubled: Disk has a fault that Broker's process may notice, or is out of
	// place.
	Troubled EventKind = "troubled"
	// Slowed: Disk has no fault, but it or an operation of the host's on it takes long.
	Slowed EventKind = "slowed"
	// Suspected: Broker's process has had the time to notice that Disk is very slow or hangs.
	Suspected EventKind = "suspected"
	// Failed: Broker's process knows that Disk has failed or stalled. It was given
	// a fatal error, or has had the time to notice.
	Failed EventKind = "failed"
	// Returned: Broker may use Disk again.
	Returned EventKind = "returned"

	// Impaired: messages between Broker and the controller may be lost or late.
	Impaired EventKind = "impaired"
	// Connected: they arrive promptly again.
	Connected EventKind = "connected"
	// Interrupted: the active controller changed, or was paused until now.
	Interrupted EventKind = "interrupted"

	// Displaced: the controller now runs on a store that is blank, outdated or another's.
	// Leave out what it commits and delivers.
	Displaced EventKind = "displaced"
	// Contradicted: that controller has the state Update, after it has heard from a broker
	// that acknowledged records under metadata which it lacks.
	Contradicted EventKind = "contradicted"
	// Reinstated: the controller has the right store again.
	Reinstated EventKind = "reinstated"
	// Rebuilt: the controller has the state Update, which was made from the brokers' disks.
	Rebuilt EventKind = "rebuilt"
	// Answered: a heartbeat of Broker's has failed with Text, or else found the controller at Offset.
	Answered EventKind = "answered"
	// Sent: Broker sent Registration, Heartbeat, Assign or Alter.
	Sent EventKind = "sent"
	// Committed: the controller applied a record. Update covers all partitions.
	Committed EventKind = "committed"
	// Delivered: Broker's process was given Update.
	Delivered EventKind = "delivered"

	// Locked: Broker's process took the lock of Disk.
	Locked EventKind = "locked"
	// Unlocked: the process let go of that lock, and runs on.
	Unlocked EventKind = "unlocked"
	// Opened: Broker opened its copy of Key on Disk, so its host recovers the log.
	Opened EventKind = "opened"

	// Admitted: Broker let the write numbered Op begin, on its copy of Key on Disk. A
	// recovery, a truncation and a sync are writes too.
	Admitted EventKind = "admitted"
	// Unsynced: the sync of the write Op failed, so the kernel may have dropped pages
	// that still read back well.
	Unsynced EventKind = "unsynced"
	// Counted: Broker let the write Op count as done. Text is set if its I/O had
	// failed. Log is what its copy of Key held before, less what the write has cut off.
	Counted EventKind = "counted"
	// Refused: Broker did not let the write Op count as done.
	Refused EventKind = "refused"
	// Acknowledged: a client was told that Key holds Log, by the leader of
	// LeaderEpoch.
	Acknowledged EventKind = "acknowledged"
	// LossAccepted: an operator accepted the loss of what Key held, at Broker or, if that
	// is zero, by an election.
	LossAccepted EventKind = "loss accepted"
	// MovedByHand: an operator moved Broker's copy of Key to Disk by hand.
	MovedByHand EventKind = "moved by hand"

	// Destroyed: a fault or an operator took away Broker's copy of Key on Disk, which
	// held Log. A power cut is not one of these: it must spare what was synced.
	Destroyed EventKind = "destroyed"
	// Shortened: Broker's copy of Key on Disk, which held Log, lost all but its first Kept
	// records for want of a sync. It is only for records that are committed without one.
	Shortened EventKind = "shortened"
	// Searched: of the current copies of Key on all of Broker's disks, the best holds
	// Log. Text is the occasion, such as "after a power cut".
	Searched EventKind = "searched"
	// Inspected: Broker's copy of Key on Disk, which it has just reported or which
	// has just been recorded or become in sync, holds Log.
	Inspected EventKind = "inspected"
	// Healed: every fault has ended, and the cluster has converged. Broker, if set, is
	// gone for good.
	Healed EventKind = "healed"
)

// Event is something that happened. A trace is a run's events in order.
type Event struct {
	// At is the time since the run began.
	At     time.Duration
	Kind   EventKind
	Broker int32 `json:",omitzero"`
	// Disk names a physical disk, whatever its path or ID.
	Disk string         `json:",omitzero"`
	ID   dirid.ID       `json:",omitzero"`
	Key  assignment.Key `json:",omitzero"`
	Op   uint64         `json:",omitzero"`
	// Log is the end of a partition's log, from Offset on. Each value stands for a
	// record and all before it, as a running checksum does.
	Log         []uint64 `json:",omitzero"`
	Offset      int64    `json:",omitzero"`
	Kept        int64    `json:",omitzero"`
	LeaderEpoch int32    `json:",omitzero"`
	Text        string   `json:",omitzero"`

	Update       *assignment.Update      `json:",omitzero"`
	Registration *heartbeat.Registration `json:",omitzero"`
	Heartbeat    *heartbeat.Request      `json:",omitzero"`
	Assign       *assignment.Request     `json:",omitzero"`
	Alter        *assignment.ISRRequest  `json:",omitzero"`
}

// String returns the event as a line of a trace.
func (e Event) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s %s", e.At, e.Kind)
	add := func(set bool, format string, args ...any) {
		if set {
			fmt.Fprintf(&b, " "+format, args...)
		}
	}
	add(e.Broker != 0, "b%d", e.Broker)
	add(e.Disk != "", "disk=%s", e.Disk)
	add(e.ID != dirid.ID{}, "id=%s", e.ID)
	add(e.Key != assignment.Key{}, "partition=%s-%d", e.Key.TopicID, e.Key.Index)
	add(e.Op != 0, "op=%d", e.Op)
	add(e.Kind == Answered, "offset=%d", e.Offset)
	add(e.Kind != Answered && (len(e.Log) > 0 || e.Offset > 0), "records=%d", e.Offset+int64(len(e.Log)))
	add(e.Kind == Shortened, "kept=%d", e.Kept)
	add(e.Text != "", "%q", e.Text)
	if r := e.Registration; r != nil {
		add(true, "register dirs=%v", r.Dirs)
	}
	if h := e.Heartbeat; h != nil {
		add(true, "heartbeat offset=%d fence=%t shutdown=%t offline=%v", h.MetadataOffset, h.WantFence, h.WantShutDown, h.OfflineDirs)
	}
	if a := e.Assign; a != nil {
		add(true, "assign")
		for _, each := range a.Assignments {
			add(true, "%s-%d:%s", each.TopicID, each.Index, each.Dir)
		}
	}
	if a := e.Alter; a != nil {
		add(true, "alter")
		for _, each := range a.Changes {
			add(true, "%s-%d:%v", each.TopicID, each.Index, each.ISR)
		}
	}
	if u := e.Update; u != nil {
		add(true, "offset=%d", u.Offset)
		if e.Kind != Delivered {
			for _, broker := range u.Brokers {
				add(true, "[b%d fenced=%t dirs=%v]", broker.ID, broker.Fenced, broker.Dirs)
			}
			for _, p := range u.Partitions {
				add(true, "[%s leader=%d isr=%v replicas=%v dirs=%v]", p.Name(), p.Leader, p.ISR, p.Replicas, p.Dirs)
				add(len(p.Eligible)+len(p.LastKnown) > 0, "[eligible=%v last-known=%v]", p.Eligible, p.LastKnown)
			}
			add(len(u.RemovedPartitions) > 0, "removed=%d", len(u.RemovedPartitions))
		}
	}
	return b.String()
}
