package sim

import (
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
)

// System is what a run tests. The zero value is this library.
type System struct {
	// Broker starts a broker's process. Nil means [NewBroker].
	Broker func(*Process) Broker
	// Controller starts an active controller. Nil means [NewController].
	Controller func(*MetadataLog) Controller
	// NoProbes is for a broker that, like Kafka's, learns of a bad disk only from
	// an error. Otherwise it must notice one within 2 s, and a stuck operation
	// within 11 s.
	NoProbes bool
	// EventualG1 is the [Checker]'s field of that name. It also keeps a leader's
	// repeated proposal from overtaking the original, which a controller like Kafka's
	// cannot defend itself against.
	EventualG1 bool
	// LastLeaderWins is the [Checker]'s field of that name.
	LastLeaderWins bool
	// WatchClients has the run gather a [ClientReport]. That takes time, and changes no trace.
	WatchClients bool
	// Trace, if set, gets every event. It must not change what the event points to.
	Trace func(Event)
	// Status, if set, gets a disk's status whenever it changes. Each starts as the zero value.
	Status func(at time.Duration, disk string, status DiskStatus)
}

// Broker is the directory logic of one process. The simulator adds the rest of a
// broker: it writes and fetches records, as package replication decides.
//
// It keeps replicas in Kafka's layout, and meets the world only through its
// [Process]. For runs to repeat, it starts no goroutine and lets no map's order
// show.
type Broker interface {
	// Metadata takes an update about the broker's replicas. The first is full.
	Metadata(u assignment.Update)
	// Step is called first, after every other call or callback but Begin and its
	// end, and at the time that it returned last, unless that was zero.
	Step() (wake time.Time)
	// Begin admits a write to a replica, as leader or follower, and returns its
	// folder. The simulator does the I/O and passes the result to end. If that
	// returns nil, the write counts as done.
	Begin(key assignment.Key) (folder string, end func(error) error, err error)
}

// Operator is what a [Broker] may also offer. For one that does not, stopping is
// killing, restoring or replacing a disk is a restart, and the other calls do
// nothing. The methods are named for logdirs.Node's, and an error says why the call
// changed nothing. To wrap [NewBroker] and keep them, embed both interfaces.
type Operator interface {
	// ShutDown ends with [Process.Exit].
	ShutDown()
	// RestoreDir and ReplaceDir call done with the result, now or later.
	RestoreDir(path string, done func(error))
	ReplaceDir(path string, done func(error))
	RetireDir(path string) error
	CordonDir(path string) error
	UncordonDir(path string) error
	AcceptLoss(key assignment.Key) error
	// Discard is logdirs.Replica's, for the copy that is open.
	Discard(key assignment.Key) error
	// Move starts a move, which copies with [Process.ReadRecords] and
	// [Process.WriteRecords].
	Move(key assignment.Key, dir string) error
	CancelMove(key assignment.Key) error
}

// DirAdder is what an [Operator] may also offer. For one that does not, the add step
// does nothing.
type DirAdder interface {
	// AddDir puts a directory that is not among [Process.LogDirs] into service,
	// formatting it if it is blank. It calls done with the result, now or later.
	AddDir(path string, done func(error))
}

// Controller is one active controller, which meets the world only through its
// [MetadataLog].
type Controller interface {
	// Serve takes a request, and calls reply once, now or later.
	Serve(req Request, reply func(Response))
	// Step is called first, after every other call or callback, and at the time
	// that it returned last, unless that was zero.
	Step() (wake time.Time)
}

// Request is a broker's or an operator's request. One field is set.
type Request = controller.Request

// Reassignment asks for a partition to have other replicas.
type Reassignment = controller.Reassignment

// Response answers a [Request]. Its Changes are ignored.
type Response = controller.Result
