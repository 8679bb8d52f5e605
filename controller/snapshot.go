package controller

import (
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/internal/wire"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// Snapshot is the replicated state at one offset. It does not change when the
// controller does, so it can be encoded while records are being applied.
type Snapshot struct {
	clusterID string
	offset    int64
	format    int
	brokers   []broker
	past
	rows
}

// Snapshot captures the state, at the cost of copying a few arrays.
func (c *Controller) Snapshot() *Snapshot {
	s := &Snapshot{clusterID: c.cfg.ClusterID, offset: c.offset, format: c.format, past: c.past, rows: rows{
		slices.Clone(c.topics), slices.Clone(c.partitions), slices.Clone(c.replicas), slices.Clone(c.sites), maps.Clone(c.reports),
	}}
	for _, id := range c.brokerIDs {
		s.brokers = append(s.brokers, *c.brokers[id])
	}
	return s
}

// Offset returns the offset of the last record that the snapshot reflects.
func (s *Snapshot) Offset() int64 { return s.offset }

// Full returns all the snapshot's metadata, as [Controller.Full] would have.
func (s *Snapshot) Full() assignment.Update {
	update := assignment.Update{Offset: s.offset, Full: true, ClusterID: s.clusterID, History: s.history, Topics: s.describeTopics(), Partitions: s.describe(s.allSlots())}
	for _, b := range s.brokers {
		update.Brokers = append(update.Brokers, b.Broker)
	}
	return update
}

// Encode returns the snapshot for [Restore]. Equal states give equal bytes.
func (s *Snapshot) Encode() []byte {
	topics := slices.DeleteFunc(slices.Clone(s.topics), func(t topic) bool { return t.slots == nil })
	slices.SortFunc(topics, func(a, b topic) int { return a.id.Compare(b.id) })
	return seal(s.format, kindSnapshot, 6*len(s.partitions)+3*len(s.replicas)+64*len(topics), func(w *wire.Codec) {
		s.codeHead(w)
		// Sites are numbered from 1 as they are met, and 0 introduces a new one.
		numbers, met := make([]int32, len(s.sites)), int32(0)
		replicas := make([]replica, 0, MaxReplicas)
		w.Len(len(topics), 1)
		for i := range topics {
			t := &topics[i]
			t.code(w)
			w.Len(len(t.slots), 1)
			for _, slot := range t.slots {
				p := &s.partitions[slot]
				leader := int(p.leader)
				p.code(w, &leader)
				replicas = append(replicas[:0], s.replicasOf(p)...)
				closeSeats(replicas)
				w.Len(len(replicas), 1)
				for i := range replicas {
					at := replicas[i].site
					wire.Int(w, &numbers[at])
					if numbers[at] == 0 {
						s.sites[at].code(w)
						met++
						numbers[at] = met
					}
					replicas[i].code(w)
					if hasReports(w, leader) {
						new(s.reportOf(slot, s.sites[at].broker)).code(w)
					}
				}
			}
		}
	})
}

func (s *Snapshot) codeHead(c *wire.Codec) {
	c.String(&s.clusterID)
	wire.Int(c, &s.offset)
	for i := range wire.List(c, &s.brokers, wire.BrokerSize) {
		b := &s.brokers[i]
		c.Broker(&b.Broker)
		wire.Int(c, &b.registeredAt)
		wire.Int(c, &b.drainingAt)
		wire.Int(c, &b.sequence)
	}
	if c.Format >= 2 {
		s.codeHistory(c)
	}
}

func (t *topic) code(c *wire.Codec) {
	c.ID(&t.id)
	c.String(&t.name)
	if c.Format >= 2 {
		c.Settings(&t.settings)
	}
}

func (p *partition) code(c *wire.Codec, leader *int) {
	wire.Int(c, &p.leaderEpoch)
	wire.Int(c, &p.epoch)
	wire.Int(c, leader)
}

func (pl *place) code(c *wire.Codec) {
	wire.Int(c, &pl.broker)
	c.ID(&pl.dir)
}

func (rep *replica) code(c *wire.Codec) {
	wire.Int(c, &rep.seat)
	c.Flags(&rep.adding, &rep.removing)
	if c.Format >= 2 && !seated(*rep) {
		wire.Int(c, &rep.standing)
	}
}

// hasReports says whether each of a partition's replicas is followed by its report.
func hasReports(c *wire.Codec, leader int) bool { return c.Format >= 2 && leader == noLeader }

func (r *report) code(c *wire.Codec) {
	wire.Int(c, &r.state)
	if r.state != assignment.LogUnreported {
		wire.Int(c, &r.brokerEpoch)
		c.Position(&r.end)
	}
}

// Restore returns a controller with the state of an encoded snapshot, active
// since now. The error wraps [ErrDamaged], [ErrNewer] or, for another cluster's
// snapshot, [errcode.InconsistentClusterID].
func Restore(cfg Config, snapshot []byte, now time.Time) (*Controller, error) {
	k, r, err := unseal(snapshot)
	if err != nil {
		return nil, errors.WithMessage(err, "read a snapshot")
	}
	if k != kindSnapshot {
		r.Fail("it is a record")
	}
	var head Snapshot
	head.codeHead(r)
	c := New(cfg, now)
	c.offset, c.format, c.past = head.offset, r.Format, head.past
	for _, b := range head.brokers {
		if c.brokers[b.ID] != nil || b.ID < 0 || !slices.Equal(b.Dirs, dirSet(b.Dirs)) || !slices.Equal(b.CordonedDirs, dirSet(b.CordonedDirs)) {
			r.Fail("a registration is invalid")
		}
		c.putBroker(b.ID, &b)
	}
	c.readTopics(r)
	if err := r.End(); err != nil {
		return nil, errors.WithMessagef(ErrDamaged, "read a snapshot: %v", err)
	}
	if head.clusterID != cfg.ClusterID {
		return nil, errors.WithMessagef(errcode.InconsistentClusterID, "the stored state is that of cluster %q, not %q", head.clusterID, cfg.ClusterID)
	}
	return c, nil
}

func (c *Controller) readTopics(r *wire.Codec) {
	const minPartition = 7 // bytes
	reader := partitionReader{Controller: c, r: r}
	topics := r.Len(0, wire.KeySize+minPartition)
	c.topics, c.topicByID, c.topicByName = make([]topic, 0, topics), make(map[dirid.ID]int32, topics), make(map[string]int32, topics)
	for range topics {
		var t topic
		t.code(r)
		size := r.Len(0, minPartition)
		if size == 0 || c.checkNewTopic(t.id, t.name, t.settings) != nil {
			r.Fail("a topic is invalid")
			return
		}
		for _, slot := range c.addPartitions(c.addTopic(t.id, t.name, t.settings), size) {
			if problem := reader.read(slot); problem != "" {
				r.Fail(problem)
				return
			}
		}
	}
}

// partitionReader reads the partitions of one snapshot.
type partitionReader struct {
	*Controller
	r      *wire.Codec
	met    []int32 // the sites, in the order in which the snapshot numbers them
	buffer [MaxReplicas]replica
}

// read fills in a partition, or says what is wrong with it.
func (pr *partitionReader) read(slot int32) (problem string) {
	p := &pr.partitions[slot]
	var leader int
	p.code(pr.r, &leader)
	count := pr.r.Len(0, 3)
	if count > MaxReplicas || leader < noLeader || leader >= count {
		return "a partition has too many replicas or an unknown leader"
	}
	replicas := pr.buffer[:count]
	for i := range replicas {
		var number int
		wire.Int(pr.r, &number)
		if number == 0 {
			var pl place
			pl.code(pr.r)
			pr.met = append(pr.met, pr.intern(pl))
			number = len(pr.met)
		}
		if number < 0 || number > len(pr.met) {
			return "a replica is on an unknown directory"
		}
		replicas[i] = replica{site: pr.met[number-1]}
		replicas[i].code(pr.r)
		if !hasReports(pr.r, leader) {
			continue
		}
		stored := report{broker: pr.brokerOf(replicas[i])}
		stored.code(pr.r)
		if !validReport(stored.state, stored.end) {
			return "a log report is invalid"
		}
		if stored.state != assignment.LogUnreported {
			pr.putReport(slot, stored)
		}
	}
	if !pr.sound(replicas, leader) {
		return "a partition's replicas, ISR and leader disagree"
	}
	pr.setReplicas(slot, replicas)
	p.leader = int8(leader)
	if changed, _ := pr.settle(slot); changed {
		return "a partition's ISR, leader and eligible replicas disagree with its brokers"
	}
	return ""
}

// sound reports whether a partition has the shape that settling relies on.
func (c *Controller) sound(replicas []replica, leader int) bool {
	var seats uint64
	inSync := 0
	for i, rep := range replicas {
		if id := c.brokerOf(rep); id < 0 || c.position(replicas[:i], id) >= 0 || rep.adding && rep.removing || rep.standing > lastKnown {
			return false
		}
		if seated(rep) {
			seats |= 1 << (rep.seat - 1)
			inSync++
		}
	}
	switch {
	case bits.OnesCount64(seats) != inSync || seats != 1<<inSync-1:
		return false
	case leader == noLeader:
		return inSync <= 1 && slices.ContainsFunc(replicas, candidate)
	}
	return seated(replicas[leader])
}
