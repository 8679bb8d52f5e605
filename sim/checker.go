package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
)

// Guarantee is one of the promises of docs/guarantees.md.
type Guarantee string

// The guarantees.
const (
	G1  Guarantee = "G1 (no leader on a dead directory)"
	G2  Guarantee = "G2 (a failed directory takes nothing)"
	G3  Guarantee = "G3 (leadership leaves in bounded time)"
	G4  Guarantee = "G4 (healthy directories keep serving)"
	G5  Guarantee = "G5 (no silent loss)"
	G6  Guarantee = "G6 (convergence)"
	G7  Guarantee = "G7 (identity is durable)"
	G8  Guarantee = "G8 (committed means kept)"
	G9  Guarantee = "G9 (any one disk or machine may go)"
	G10 Guarantee = "G10 (suspicion is cheap)"
)

// Violation is a broken guarantee.
type Violation struct {
	Guarantee Guarantee
	At        time.Duration
	Detail    string
}

func (v *Violation) Error() string {
	return fmt.Sprintf("%s is broken at %s: %s", v.Guarantee, v.At, v.Detail)
}

// Checker judges a run by its events. Give it those that you can observe: a
// guarantee whose events are missing goes unchecked. The zero value is ready to
// use. It is not safe for concurrent use.
type Checker struct {
	// LogDirFailureTimeout and BrokerSessionTimeout are the cluster's settings, by
	// default 30 s and 9 s.
	LogDirFailureTimeout, BrokerSessionTimeout time.Duration
	// Prompt is how long "at once" may take in G3, by default half a second.
	Prompt time.Duration
	// EventualG1 is for a controller that, like Kafka's, may elect a replica on an
	// offline directory. G3 still bounds how long that lasts.
	EventualG1 bool
	// LastLeaderWins is for a controller that, like Kafka's, cannot compare copies. When none
	// is known to be complete it elects the last leader, and what that one lost is not owed.
	LastLeaderWins bool

	now    time.Duration
	broken *Violation

	offset     int64
	partitions map[assignment.Key]*partitionTruth
	ordered    []*partitionTruth // in order of creation, and deleted ones are dropped lazily
	brokers    map[int32]*brokerTruth
	disks      map[string]*diskTruth
	byID       map[dirid.ID]*diskTruth
	ops        map[uint64]*diskTruth // where each write is under way

	formatting  bool          // Formatted events are being observed
	interrupted time.Duration // when the controller last changed or stood still, or -1
	// Each handover is judged twice: after Prompt, and after the timeouts. Both lists
	// are in the order of their deadlines.
	prompt, bounded []handover
	reliefs         []relief
	displaced       bool // the controller has a wrong store
}

// partitionTruth is what the events have shown of a partition, whatever any broker
// believes. The same goes for brokerTruth, diskTruth and opTruth.
type partitionTruth struct {
	*assignment.Partition
	deleted bool
	seats   []seat // parallel to Replicas

	// acked counts the acknowledged records. The last of them is sum, which stands for
	// them all, and was acknowledged in the leader epoch ackEpoch.
	acked    int64
	sum      uint64
	ackEpoch int32
	// lossEpoch is the leader epoch in which a loss was last accepted. What earlier
	// leaders still acknowledge is part of that loss.
	lossEpoch int32
	// shortened says that some copy has lost unsynced records. writtenOff is the first leader
	// epoch after too many had: what a leader deposed before it acknowledges is not owed.
	shortened  bool
	writtenOff int32
	// redundant says that the ISR has reached a minimum of two or more, with no loss accepted since.
	redundant bool
	// rebuilt lasts from a recovery of the metadata until every replica is in sync.
	rebuilt bool
}

// seat is what is known of one broker's replica.
type seat struct {
	// home is the last disk recorded, and movedTo where an operator has moved the copy
	// since. using is the disk that the process last wrote to or reported.
	home, movedTo, using *diskTruth
	losses               []loss
	destroyedAt          time.Duration // when the last of them was
	// opens counts how often the copy was opened, if such events are observed, and
	// unsyncedIn is that count when a sync last failed.
	opens, unsyncedIn int32
	// knows means that the process's metadata shows it as the leader, in leadEpoch.
	leadEpoch int32
	knows     bool
	// reported means that the broker has reported a disk since the last move by hand.
	reported bool
	// taken lasts from a step's destroying the copy until a complete one is written.
	taken bool
	// doubted means that, since the ISR last had its minimum, the copy was lost or the
	// controller had reason to think so.
	doubted bool
	// irreplaceable means that the recorded copy had records at its last write, and that
	// the broker has not since seen itself outside the ISR under another leader, which
	// is when it may make an empty one.
	irreplaceable bool
	// seesNoLeader means that the process's metadata shows no leader, and seesOtherInSync
	// that it shows another broker in the ISR.
	seesNoLeader, seesOtherInSync bool
}

type brokerTruth struct {
	id           int32
	registration *assignment.Broker
	partitions   []*partitionTruth // those that it has left are dropped lazily
	disks        []*diskTruth

	running, stopping bool
	joined            bool // this process's registration was committed
	incarnation       dirid.ID
	unclean           bool // its registration says so
	started           time.Duration
	unfencedAt        time.Duration // when this process was first unfenced, or zero
	seen              int64         // the offset of its metadata
	lostAt            int64         // the offset at which it last lost a partition that it knew it led
	starvedAt         time.Duration // since when it has known of later metadata and got none, or zero
	impaired          bool
	impairedUntil     time.Duration // when its link last changed, or -1 if it was never impaired
}

type diskTruth struct {
	name    string
	owner   int32        // the broker for which it was made
	holder  *brokerTruth // the broker in whose machine it is
	id      dirid.ID
	mayMint bool // an operator has formatted it, so it may get an ID
	named   bool // a request to the controller has named its ID
	removed bool
	retired bool // it has been out of log.dirs
	// The rest describes the running process of the broker that has the disk.
	locked     bool
	troubled   bool // it has been slow, or faulty
	faulty     bool
	troubledAt time.Duration
	failed     bool
	failures   int
	ops        []opTruth
}

// opTruth is a write that has been admitted and has not ended.
type opTruth struct {
	number uint64
	broker int32
	key    assignment.Key
	// The rest is how things stood when it was admitted.
	failures int   // of the disk
	locked   bool  // the process held the disk's lock
	opens    int32 // of the copy
}

// Observe takes the next event, and returns the first *[Violation] so far.
func (c *Checker) Observe(e Event) error {
	return cmp.Or(c.observe(&e), c.Err())
}

// Err returns the first *[Violation], or nil.
func (c *Checker) Err() error {
	if c.broken == nil {
		return nil
	}
	return c.broken
}

func (c *Checker) observe(e *Event) error {
	if c.partitions == nil {
		c.init()
	}
	c.advance(e.At)
	switch e.Kind {
	case Admitted:
		c.admitted(e)
	case Unsynced:
		c.unsynced(e)
	case Opened:
		c.opened(e)
	case Locked, Unlocked:
		c.locking(e)
	case Counted:
		c.counted(e)
	case Refused:
		c.endOp(e.Op)
	case Acknowledged:
		c.acknowledged(e)
	case Destroyed, Shortened:
		c.destroyed(e)
	case Searched:
		c.searched(e)
	case Inspected:
		c.inspected(e)
	case Healed:
		c.broken = cmp.Or(c.broken, c.leaderless(e.Broker))
	case LossAccepted:
		c.lossAccepted(e)
	case MovedByHand:
		if s := c.seat(e.Broker, e.Key); s != nil {
			s.movedTo, s.reported = c.disk(e.Disk), false
		}
	case Committed:
		if e.Update != nil {
			c.committed(e.Update)
		}
	case Delivered:
		if e.Update != nil {
			c.delivered(c.broker(e.Broker), e.Update)
		}
	case Sent:
		c.sent(e)
	case Formatted, Identified, Attached, Removed:
		c.identity(e)
	case Slowed, Troubled, Failed, Returned:
		c.health(e)
	case Retired:
		c.disk(e.Disk).retired = true
	case Suspected:
		c.expectRelief(e)
	case Displaced, Reinstated:
		c.displaced = e.Kind == Displaced
	case Contradicted:
		if e.Update != nil {
			c.contradicted(e.Update)
		}
	case Rebuilt:
		if e.Update != nil {
			c.rebuilt(e.Update)
		}
	case Answered:
		c.answered(e)
	case Started, Stopping, Killed, Exited:
		c.lifecycle(e)
	case Impaired, Connected:
		if b := c.broker(e.Broker); b.impaired || e.Kind == Impaired {
			b.impaired, b.impairedUntil = e.Kind == Impaired, e.At
		}
	case Interrupted:
		c.interrupted = e.At
	case Scripted:
	default:
		return errors.Errorf("an event of the unknown kind %q", e.Kind)
	}
	return nil
}

func (c *Checker) init() {
	c.LogDirFailureTimeout = cmp.Or(c.LogDirFailureTimeout, failure.DefaultTimeout)
	c.BrokerSessionTimeout = cmp.Or(c.BrokerSessionTimeout, heartbeat.DefaultSessionTimeout)
	c.Prompt = cmp.Or(c.Prompt, 500*time.Millisecond)
	c.partitions, c.brokers = map[assignment.Key]*partitionTruth{}, map[int32]*brokerTruth{}
	c.disks, c.byID, c.ops = map[string]*diskTruth{}, map[dirid.ID]*diskTruth{}, map[uint64]*diskTruth{}
	c.interrupted = -1
}

func (c *Checker) violate(g Guarantee, format string, args ...any) {
	if c.broken == nil {
		c.broken = c.violation(g, format, args...)
	}
}

func (c *Checker) broker(id int32) *brokerTruth {
	if c.brokers[id] == nil {
		c.brokers[id] = &brokerTruth{id: id, impairedUntil: -1}
	}
	return c.brokers[id]
}

func (c *Checker) disk(name string) *diskTruth {
	d := c.disks[name]
	if d == nil {
		d = &diskTruth{name: name}
		c.disks[name] = d
	}
	return d
}

func (c *Checker) seat(broker int32, key assignment.Key) *seat {
	if p := c.partitions[key]; p != nil {
		return p.seat(broker)
	}
	return nil
}

func (p *partitionTruth) seat(broker int32) *seat {
	if i := slices.Index(p.Replicas, broker); i >= 0 && !p.deleted {
		return &p.seats[i]
	}
	return nil
}

// live returns the partitions that exist, in the order of their creation.
func (c *Checker) live() []*partitionTruth {
	if len(c.ordered) != len(c.partitions) {
		c.ordered = slices.DeleteFunc(c.ordered, func(p *partitionTruth) bool { return p.deleted })
	}
	return c.ordered
}

// held returns the partitions of which the broker is a replica.
func (b *brokerTruth) held() []*partitionTruth {
	b.partitions = slices.DeleteFunc(b.partitions, func(p *partitionTruth) bool { return p.seat(b.id) == nil })
	return b.partitions
}
