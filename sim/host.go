package sim

import (
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/internal/core"
	"github.com/logdirs/logdirs/replication"
)

// The simulator plays the host around every broker. Like a host of logdirs.Node, it owns
// the bytes and the wire, and leaves every decision about them to a [replication.Log].

// maxWaiting is how many clients may wait for a leader's turn to append.
const maxWaiting = 8

// replica is one open copy of a partition. A copy that is opened again gets another.
type replica struct {
	process *Process
	log     *replication.Log
	// open is the copy as the library's core handed it over. It is nil under any other broker.
	open *core.Copy

	folder string
	// file is the path of the records. It is empty until they are first written.
	file string
	// records is what the file holds, and sums their running checksum. Events and answers
	// share both, so an element is never overwritten.
	records, sums []uint64

	// parked holds the fetches that wait for records, at most one from each follower.
	parked []*fetch
	following

	key assignment.Key
	// busy counts the operations under way, and working those that are in the middle of their
	// I/O. Time passes meanwhile only if they hang.
	busy, working int32
	// waiting counts the clients whose records go into the leader's next append.
	waiting uint8
	// attached says that recovery has begun, and named that the file's name is durable.
	attached, named bool
	stirred         bool
}

// attach gives the host a copy that has been opened.
func (p *Process) attach(key assignment.Key, folder string, log *replication.Log, open *core.Copy) *replica {
	r := &replica{process: p, key: key, log: log, open: open, folder: folder}
	p.replicas[key] = r
	log.Watch(r.stir)
	r.stir()
	return r
}

// replica returns a running broker's latest copy of a partition, or nil.
func (c *Cluster) replica(broker int32, key assignment.Key) *replica {
	if m := c.machine(broker); m != nil && m.running() {
		return m.process.replicas[key]
	}
	return nil
}

// stir has the replica tended before time moves on. It may run under the log's lock.
func (r *replica) stir() {
	if c := r.process.cluster; !r.stirred {
		r.stirred, c.stirred = true, append(c.stirred, r)
	}
}

// tend does whatever the log now allows.
func (r *replica) tend() {
	r.stirred = false
	r.process.cluster.watch.touch(r.key)
	switch {
	case r.process.dead:
	case !r.attached:
		r.attached = true
		r.start(&operation{use: core.Recover})
	default:
		r.serveParked()
		if r.waiting > 0 {
			r.appendWaiting()
		}
		r.follow()
	}
}

// produce takes a client's record, and reports false if it is refused at once.
func (r *replica) produce() bool {
	if r.waiting < maxWaiting {
		r.waiting++
	} else {
		r.process.cluster.watch.answered(r, 1, errQueueFull)
	}
	return r.appendWaiting()
}

func (r *replica) appendWaiting() bool {
	change, err := r.log.BeginAppend()
	if errors.Is(err, replication.ErrBusy) {
		return true
	}
	clients := int(r.waiting)
	r.waiting = 0
	if err != nil {
		r.process.cluster.watch.answered(r, clients, err)
		return false
	}
	op := r.process.cluster.newOperation(core.Append, change, nil)
	op.records = op.room[:0]
	for range clients {
		op.records = append(op.records, r.process.cluster.newRecord(change.At.Epoch))
	}
	return r.start(op)
}

// acknowledgeAt tells the clients of the records that end at a position, once the log
// calls them committed.
func (r *replica) acknowledgeAt(end replication.Position, clients int) {
	p, sums := r.process, r.sums
	r.log.OnCommit(end, func(err error) {
		p.cluster.watch.answered(r, clients, err)
		if err == nil && !p.dead {
			p.cluster.emit(&Event{Kind: Acknowledged, Broker: p.ID, Key: r.key, Log: sums, LeaderEpoch: end.Epoch})
			p.cluster.clients.acknowledged(r.key)
			r.noteWitness()
		}
	})
}

// syncIfDue starts the sync that the log asks for, if any.
func (r *replica) syncIfDue() {
	if r.process.durability() == replication.Synced && r.log.BeginSync() {
		r.start(r.process.cluster.newOperation(core.Sync, replication.Change{}, nil))
	}
}

// durability is the cluster's, except that a broker which is not this library's cannot
// tell the controller of an unclean stop, and so always syncs.
func (p *Process) durability() replication.Durability {
	if p.core == nil {
		return replication.Synced
	}
	return p.cluster.shape.Durability
}
