package main

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

const clusterID = "versus"

// ourMachine mirrors Driver.java.
type ourMachine struct {
	c       *controller.Controller
	plan    plan
	topics  []dirid.ID
	brokers [brokers]heartbeat.Registration
	err     error // the first refusal
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func newID() dirid.ID { return dirid.ID(uuid.New()) }

// commit returns the partitions that a decision changed.
func (m *ourMachine) commit(d controller.Decision) []assignment.Key {
	result := m.c.Commit(d)
	if m.err == nil {
		m.err = result.Err
	}
	return result.Changes.Partitions
}

func (m *ourMachine) key(partition int) assignment.Key {
	return assignment.Key{TopicID: m.topics[partition/perTopic], Index: int32(partition % perTopic)}
}

func (m *ourMachine) heartbeat(id int32) heartbeat.Request {
	b, _ := m.c.Broker(id)
	return heartbeat.Request{BrokerID: id, BrokerEpoch: b.Epoch, MetadataOffset: m.c.Offset()}
}

// join makes a broker active with all its directories.
func (m *ourMachine) join(id int32) {
	m.commit(m.c.Register(time.Now(), m.brokers[id]))
	m.commit(m.c.Heartbeat(time.Now(), m.heartbeat(id)))
}

func (m *ourMachine) build(p plan) (o outcome, err error) {
	*m = ourMachine{
		c:    controller.New(controller.Config{ClusterID: clusterID}, time.Now()),
		plan: p, topics: make([]dirid.ID, len(p)/perTopic),
	}
	for id := range int32(brokers) {
		m.brokers[id] = heartbeat.Registration{BrokerID: id, ClusterID: clusterID, Incarnation: newID()}
		for range dirs {
			m.brokers[id].Dirs = append(m.brokers[id].Dirs, newID())
		}
		m.join(id)
	}
	liveHeap() // Pools take two collections to empty.
	empty := liveHeap()
	for t := range m.topics {
		m.topics[t] = newID()
		topic := controller.Topic{ID: m.topics[t], Name: fmt.Sprint("topic-", t), Replicas: make([][]int32, perTopic)}
		for i, replicas := range p[t*perTopic:][:perTopic] {
			for _, at := range replicas {
				topic.Replicas[i] = append(topic.Replicas[i], int32(at.broker))
			}
		}
		m.commit(m.c.CreateTopic(topic))
	}
	runtime.GC()
	for id := range int32(brokers) {
		for next := 0; next < len(p); {
			next = m.assign(id, next, &o)
		}
	}
	o.state = m.digest()
	o.heap = liveHeap() - empty
	return o, m.err
}

// assign times one request for a broker's replicas from partition p on, and
// returns where it ended.
func (m *ourMachine) assign(id int32, p int, o *outcome) int {
	req := assignment.Request{BrokerID: id, BrokerEpoch: m.heartbeat(id).BrokerEpoch}
	for ; p < len(m.plan) && len(req.Assignments) < assignment.MaxBatch; p++ {
		for _, at := range m.plan[p] {
			if int32(at.broker) == id {
				req.Assignments = append(req.Assignments, assignment.Assignment{Key: m.key(p), Dir: m.brokers[id].Dirs[at.dir]})
			}
		}
	}
	start := time.Now()
	o.changed += len(m.commit(m.c.AssignReplicasToDirs(req)))
	o.took += time.Since(start)
	return p
}

func (m *ourMachine) fail(lost place, collect bool) (outcome, error) {
	id := int32(lost.broker)
	req := m.heartbeat(id)
	req.WantFence = lost.dir == wholeBroker
	if !req.WantFence {
		req.OfflineDirs = []dirid.ID{m.brokers[id].Dirs[lost.dir]}
	}
	if collect {
		runtime.GC()
		defer runtime.GC() // or it would run during Kafka's turn
	}
	start := time.Now()
	changed := m.commit(m.c.Heartbeat(start, req))
	o := outcome{took: time.Since(start), changed: len(changed)}
	o.state = m.digest()

	changed = slices.Clone(changed)
	m.join(id)
	m.rejoin(changed)
	return o, m.err
}

// rejoin brings partitions back to a full ISR under their first leader. If that
// fails, the next digest shows it.
func (m *ourMachine) rejoin(keys []assignment.Key) {
	for _, key := range keys {
		p, _ := m.c.Partition(key)
		m.commit(m.c.AlterPartition(assignment.ISRRequest{
			BrokerID: p.Leader, BrokerEpoch: m.heartbeat(p.Leader).BrokerEpoch,
			Changes: []assignment.ISRChange{{Key: key, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ISR: p.Replicas}},
		}))
		if p.Leader != p.Replicas[0] {
			m.commit(m.c.Elect(controller.Election{Key: key, Kind: controller.Preferred}))
		}
	}
}

func (m *ourMachine) digest() (d digest) {
	for i := range m.plan {
		p, _ := m.c.Partition(m.key(i))
		for r, id := range p.Replicas {
			d.add(place{int8(id), int8(slices.Index(m.brokers[id].Dirs, p.Dirs[r]))}, p.InSync(id), p.Leader == id)
		}
	}
	return d
}
