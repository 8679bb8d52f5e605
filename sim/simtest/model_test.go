package simtest_test

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/sim"
)

// flaw is a set of ways in which the model goes wrong.
type flaw uint

const (
	// What Kafka's controller does.
	unfencesBeforeFailing flaw = 1 << iota
	keepsLastDirectory
	registersWithoutEvicting
	admitsOfflineToISR
	electsOnOldDirectory
	assumesOnlyDirectory
	keepsLostEligible
	ignoresIfSpare
	ignoresSequence

	// What no controller should.
	repliesBeforeCommit
	electsOutsideISR
	fencesOnFailure
	ignoresOfflineDirs
	leavesLeaderless
	acceptsForeignDirs
	trustsUncleanBrokers
	forgetsEligible

	// kafka leaves out the one flaw that no broker can make up for.
	kafka = ignoresSequence - 1
)

const sessionTimeout = 9 * time.Second

// model is a naive controller, built as Kafka's is with eligible leader
// replicas: it changes its maps at once, and replies when the log has caught up.
// It shares no code with package controller.
type model struct {
	q          *sim.MetadataLog
	flaws      flaw
	offset     int64
	brokers    map[int32]member
	partitions map[assignment.Key]assignment.Partition
	minimums   map[dirid.ID]int // each topic's min.insync.replicas
	heard      map[int32]time.Time

	change  record     // of the request in hand
	waiting [][]func() // replies, by uncommitted record
}

type member struct {
	assignment.Broker
	RegisteredAt, Sequence int64
}

type record struct {
	Brokers    []member
	Partitions []assignment.Partition
	Removed    []assignment.Key
	Minimums   map[dirid.ID]int
}

func modelWith(flaws flaw) func(*sim.MetadataLog) sim.Controller {
	return func(q *sim.MetadataLog) sim.Controller {
		m := &model{
			q: q, flaws: flaws, offset: int64(len(q.Records)), brokers: map[int32]member{},
			partitions: map[assignment.Key]assignment.Partition{}, heard: map[int32]time.Time{}, minimums: map[dirid.ID]int{},
		}
		for _, data := range q.Records {
			var r record
			must(json.Unmarshal(data, &r))
			for _, b := range r.Brokers {
				m.brokers[b.ID], m.heard[b.ID] = b, q.Now()
			}
			for _, p := range r.Partitions {
				m.partitions[p.Key] = p
			}
			maps.Copy(m.minimums, r.Minimums)
			for _, key := range r.Removed {
				delete(m.partitions, key)
			}
		}
		return m
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func (m *model) has(f flaw) bool { return m.flaws&f != 0 }

func (m *model) Serve(req sim.Request, reply func(sim.Response)) {
	var resp sim.Response
	switch {
	case req.Register != nil:
		resp.Epoch, resp.Err = m.register(req.Register)
	case req.Heartbeat != nil:
		resp.Heartbeat, resp.Err = m.heartbeat(req.Heartbeat)
		resp.Heartbeat.Offset = m.offset
	case req.Assign != nil:
		resp.Codes, resp.Err = m.assign(req.Assign)
	case req.AlterPartition != nil:
		resp.Codes, resp.Err = m.alterISR(req.AlterPartition)
	case req.CreateTopic != nil:
		resp.Err = m.create(*req.CreateTopic)
	case req.DeleteTopic != nil:
		m.delete(*req.DeleteTopic)
	case req.Reassign != nil:
		resp.Err = m.reassign(req.Reassign.Key, req.Reassign.Replicas)
	case req.CancelReassignment != nil, req.Unregister != nil:
		resp.Err = errcode.InvalidRequest // The model does without these.
	case req.Elect != nil:
		resp.Codes = []errcode.Code{m.electByHand(*req.Elect)}
	}
	m.commit()
	if n := len(m.waiting); n == 0 || m.has(repliesBeforeCommit) && req.Elect == nil {
		reply(resp)
	} else {
		m.waiting[n-1] = append(m.waiting[n-1], func() { reply(resp) })
	}
}

func (m *model) Step() (wake time.Time) {
	for _, id := range slices.Sorted(maps.Keys(m.brokers)) {
		switch expiry := m.heard[id].Add(sessionTimeout); {
		case m.brokers[id].Fenced:
		case !m.q.Now().Before(expiry):
			m.fence(id)
		case wake.IsZero() || expiry.Before(wake):
			wake = expiry
		}
	}
	m.commit()
	return wake
}

func (m *model) commit() {
	r := m.change
	m.change = (record{})
	if r.Brokers == nil && r.Partitions == nil && r.Removed == nil {
		return
	}
	m.offset++
	u := assignment.Update{Offset: m.offset, Partitions: r.Partitions, RemovedPartitions: r.Removed}
	for _, b := range r.Brokers {
		u.Brokers = append(u.Brokers, b.Broker)
	}
	data, err := json.Marshal(r)
	must(err)
	m.waiting = append(m.waiting, nil)
	m.q.Append(data, func() {
		m.q.Publish(u)
		replies := m.waiting[0]
		m.waiting = m.waiting[1:]
		for _, reply := range replies {
			reply()
		}
	})
}

func (m *model) putBroker(b member) {
	m.brokers[b.ID] = b
	m.change.Brokers = append(slices.DeleteFunc(m.change.Brokers, func(old member) bool { return old.ID == b.ID }), b)
}

func (m *model) active(id int32) bool {
	b, ok := m.brokers[id]
	return ok && !b.Fenced && !b.ShuttingDown
}

func (m *model) stale(id int32, epoch int64) bool {
	b, ok := m.brokers[id]
	return !ok || b.Epoch != epoch
}

func (m *model) register(req *heartbeat.Registration) (int64, error) {
	for _, other := range m.brokers {
		if other.ID != req.BrokerID && len(without(req.Dirs, other.Dirs...)) < len(req.Dirs) && !m.has(acceptsForeignDirs) {
			return 0, errcode.InvalidRegistration
		}
	}
	b, known := m.brokers[req.BrokerID]
	if !known || b.Incarnation != req.Incarnation {
		if known && !b.Fenced {
			return 0, errcode.DuplicateBrokerRegistration
		}
		m.evict(req.BrokerID, func(assignment.Partition) bool { return true })
		if req.Unclean && !m.has(trustsUncleanBrokers) {
			m.distrust(req.BrokerID)
		}
		b = member{Broker: assignment.Broker{ID: req.BrokerID, Epoch: m.offset + 1, Incarnation: req.Incarnation, Fenced: true}}
	}
	b.Dirs, b.RegisteredAt = slices.SortedFunc(slices.Values(req.Dirs), dirid.ID.Compare), m.offset+1
	m.putBroker(b)
	if !m.has(registersWithoutEvicting) {
		m.evict(b.ID, func(p assignment.Partition) bool { return !m.online(p, b.ID) })
		m.electLeaderless()
	}
	return b.Epoch, nil
}

func (m *model) heartbeat(req *heartbeat.Request) (resp heartbeat.Response, err error) {
	id := req.BrokerID
	if m.stale(id, req.BrokerEpoch) {
		return resp, errcode.StaleBrokerEpoch
	}
	m.heard[id] = m.q.Now()
	if m.has(ignoresOfflineDirs) {
		deaf := *req
		deaf.OfflineDirs, req = nil, &deaf
	}
	b := m.brokers[id]
	resp.CaughtUp = req.MetadataOffset >= b.RegisteredAt
	unfence := b.Fenced && !req.WantFence && !req.WantShutDown && resp.CaughtUp
	if unfence && m.has(unfencesBeforeFailing) {
		// The failure is judged on the state before the election, so it evicts nothing.
		m.unfence(id)
		m.dropDirs(id, req.OfflineDirs)
		return resp, nil
	}
	m.evict(id, func(p assignment.Partition) bool {
		dir, _ := p.Dir(id)
		return slices.Contains(req.OfflineDirs, dir) && slices.Contains(b.Dirs, dir)
	})
	dropped := m.dropDirs(id, req.OfflineDirs)
	b = m.brokers[id]
	switch {
	case unfence:
		m.unfence(id)
	case b.Fenced:
		resp.ShouldShutDown = req.WantShutDown
	case b.ShuttingDown || req.WantFence || dropped && m.has(fencesOnFailure):
		resp.ShouldShutDown = b.ShuttingDown || req.WantShutDown
		m.fence(id)
	case req.WantShutDown:
		b.ShuttingDown = true
		m.putBroker(b)
		m.evict(id, func(assignment.Partition) bool { return true })
	}
	resp.Fenced = m.brokers[id].Fenced
	return resp, nil
}

func (m *model) dropDirs(id int32, offline []dirid.ID) bool {
	b := m.brokers[id]
	left := without(b.Dirs, offline...)
	if len(left) == len(b.Dirs) || len(left) == 0 && m.has(keepsLastDirectory) {
		return false
	}
	b.Dirs = left
	m.putBroker(b)
	return true
}

func (m *model) fence(id int32) {
	b := m.brokers[id]
	b.Fenced, b.ShuttingDown = true, false
	m.putBroker(b)
	m.evict(id, func(assignment.Partition) bool { return true })
}

func (m *model) unfence(id int32) {
	b := m.brokers[id]
	b.Fenced = false
	m.putBroker(b)
	m.electLeaderless()
}

func without[T comparable](list []T, unwanted ...T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(each T) bool { return slices.Contains(unwanted, each) })
}
