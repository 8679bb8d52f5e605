package sim

import (
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
)

// This file is the host that the simulator puts around every broker. It does
// what the guarantees ask of a host and no more: a leader acknowledges a record
// once every member of the ISR, and every one proposed, has made it durable.
// Brokers reach each other at once whenever both run.

const (
	// retryInterval is how often a leader tries again to level its followers.
	retryInterval = time.Second
	// maxLag is replica.lag.time.max.ms, shortened to fit more into a run.
	maxLag = 3 * time.Second
)

// replica is a process's view of one of its partitions.
type replica struct {
	*assignment.Partition
	process *Process
	busy    bool // with I/O
	nudged  bool
	leader  *leader // nil until it has led in this leader epoch
}

type leader struct {
	log    []uint64 // as on disk, or nil if that must be read
	round  *round
	tended bool
	// lagging is since when each follower in the ISR has failed to keep up.
	lagging map[int32]time.Duration

	// proposal is the ISR asked for in this partition epoch, if any.
	proposal []int32
	proposed *assignment.Partition
	accepted bool
}

// round takes the leader's log to every follower.
type round struct {
	leader  *leader
	replica *replica
	of      *assignment.Partition
	began   time.Duration
	log     []uint64
	write   bool // a client waits for the last record
	level   []int32
	pending int
	buf     [4]int32
}

// follow applies metadata to the host.
func (p *Process) follow(s share) {
	for _, b := range s.brokers {
		if b.ID == p.ID && b.Incarnation == p.Incarnation {
			p.epoch = b.Epoch
		}
	}
	known := p.replicas
	if s.full {
		p.replicas = make(map[assignment.Key]*replica, len(s.partitions))
	}
	for _, key := range s.removed {
		delete(p.replicas, key)
	}
	for _, next := range s.partitions {
		r := known[next.Key]
		if r == nil {
			r = &replica{process: p}
		} else if r.LeaderEpoch != next.LeaderEpoch {
			r.leader = nil
		}
		if r.Partition, p.replicas[next.Key] = next, r; !r.nudged && len(next.ISR) < len(next.Replicas) {
			r.nudged, p.nudged = true, append(p.nudged, r)
		}
	}
}

// replicate has the leaders of changed partitions look after their followers.
func (p *Process) replicate() {
	for _, r := range p.nudged {
		r.nudged = false
		if lead := p.cluster.replica(r.Leader, r.Key); lead != nil && !p.dead {
			lead.lead(false)
		}
	}
	p.nudged = nil
}

// replica returns a running broker's view of a partition, or nil.
func (c *Cluster) replica(broker int32, key assignment.Key) *replica {
	if m := c.machine(broker); m != nil && m.running() {
		return m.process.replicas[key]
	}
	return nil
}

func (r *replica) leads(l *leader) bool {
	return r.leader == l && r.Leader == r.process.ID && !r.process.dead && r.process.replicas[r.Key] == r
}

// lead starts a round, with a client's record or without. It does nothing if the
// broker does not lead or the last round is still going.
func (r *replica) lead(write bool) {
	p, c := r.process, r.process.cluster
	if r.Leader != p.ID {
		return
	}
	if r.leader == nil {
		r.leader = &leader{}
	}
	l := r.leader
	if c.tend(r); l.round != nil {
		return
	}
	rd := &round{leader: l, replica: r, of: r.Partition, began: c.now, write: write, log: l.log}
	if !write && l.log != nil {
		l.round = rd
		rd.spread()
	} else if r.write(rd) {
		l.round, l.log = rd, nil
	}
}

// current reports whether the round is still the one of a broker that leads.
func (rd *round) current() bool { return rd.leader.round == rd && rd.replica.leads(rd.leader) }

// appended takes the outcome of the leader's own write.
func (rd *round) appended(ok bool) {
	if l := rd.leader; ok && rd.current() {
		l.log = rd.log
		rd.spread()
	} else if l.round == rd {
		l.round = nil
	}
}

func (rd *round) spread() {
	rd.level, rd.pending = append(rd.buf[:0], rd.of.Leader), 1
	for _, id := range rd.of.Replicas {
		if f := rd.replica.process.cluster.replica(id, rd.of.Key); f != nil && f != rd.replica && f.follows(rd) && f.write(rd) {
			rd.pending++
		}
	}
	rd.progress()
}

func (r *replica) follows(rd *round) bool {
	return r.Leader == rd.of.Leader && r.LeaderEpoch == rd.of.LeaderEpoch
}

// progress takes one replica's answer to a round.
func (rd *round) progress() {
	if !rd.current() {
		return
	}
	r, l := rd.replica, rd.leader
	if rd.write && !slices.ContainsFunc(r.Replicas, func(id int32) bool { return r.awaits(l, id) && !slices.Contains(rd.level, id) }) {
		rd.write = false
		r.process.cluster.emit(&Event{Kind: Acknowledged, Broker: r.Leader, Key: r.Key, Log: rd.log, LeaderEpoch: r.LeaderEpoch})
		r.process.cluster.clients.acknowledged(r.Key)
	}
	if rd.pending--; rd.pending == 0 {
		r.finish(l)
	}
}

// awaits reports whether a record needs a broker before it is acknowledged.
func (r *replica) awaits(l *leader, id int32) bool {
	if l.proposed == nil || l.proposed.PartitionEpoch != r.PartitionEpoch {
		return r.InSync(id)
	}
	return slices.Contains(l.proposal, id) || !l.accepted && r.InSync(id)
}

// finish ends a round, and proposes the ISR that it calls for.
func (r *replica) finish(l *leader) {
	rd, now := l.round, r.process.cluster.now
	l.round = nil
	if len(rd.level) == len(r.Replicas) && len(r.ISR) == len(r.Replicas) {
		l.lagging = nil
		return
	}
	if l.lagging == nil {
		l.lagging = map[int32]time.Duration{}
	}
	var isr []int32
	for _, id := range r.ISR {
		since, lagged := l.lagging[id]
		switch {
		case slices.Contains(rd.level, id):
			delete(l.lagging, id)
		case !lagged:
			l.lagging[id] = now
		case now-since >= maxLag:
			continue
		}
		isr = append(isr, id)
	}
	for _, id := range rd.level {
		if !r.InSync(id) {
			delete(l.lagging, id)
			isr = append(isr, id)
		}
	}
	// A round speaks only for the directories that it began with.
	undecided := l.proposed != nil && l.proposed.PartitionEpoch == r.PartitionEpoch
	if !undecided && rd.of.PartitionEpoch == r.PartitionEpoch && !slices.Equal(isr, r.ISR) {
		change := assignment.ISRChange{Key: r.Key, LeaderEpoch: r.LeaderEpoch, PartitionEpoch: r.PartitionEpoch, ISR: isr}
		for _, id := range isr {
			epoch := int64(-1)
			if f := r.process.cluster.replica(id, r.Key); f != nil {
				epoch = f.process.epoch
			}
			change.BrokerEpochs = append(change.BrokerEpochs, epoch)
		}
		l.proposal, l.proposed, l.accepted = isr, r.Partition, false
		r.propose(l, r.Partition, change)
	}
}

func (r *replica) propose(l *leader, of *assignment.Partition, change assignment.ISRChange) {
	p := r.process
	req := assignment.ISRRequest{BrokerID: p.ID, BrokerEpoch: p.epoch, Changes: []assignment.ISRChange{change}}
	p.send(Request{AlterPartition: &req}, func(resp Response) {
		code := errcode.Of(resp.Err)
		if resp.Err == nil && len(resp.Codes) == 1 {
			code = resp.Codes[0]
		}
		switch {
		case l.proposed != of || r.PartitionEpoch != of.PartitionEpoch || !r.leads(l):
		case code == errcode.None:
			l.accepted = true
		case code == errcode.RequestTimedOut:
			change.Supersedes = true
			r.propose(l, of, change)
		case code == errcode.IneligibleReplica:
			l.proposed = nil
		default: // the partition has changed, perhaps by an earlier try: metadata will tell
		}
	})
}

// tend has a leader looked at every so often, until all is well with it.
func (c *Cluster) tend(r *replica) {
	if r.leader.tended {
		return
	}
	r.leader.tended = true
	if c.clients.tended = append(c.clients.tended, tended{r, r.leader}); len(c.clients.tended) == 1 {
		c.after(retryInterval, c.tendLeaders)
	}
}

type tended struct {
	*replica
	l *leader
}

func (c *Cluster) tendLeaders() {
	due := c.clients.tended
	c.clients.tended = nil
	for _, t := range due {
		r, l := t.replica, t.l
		if l.tended = false; !r.leads(l) {
			continue
		}
		if rd := l.round; rd != nil && rd.level != nil && c.now-rd.began >= retryInterval {
			r.finish(l)
		}
		if l.round != nil || len(l.lagging) > 0 || len(r.ISR) < len(r.Replicas) {
			r.lead(false)
		}
	}
}
