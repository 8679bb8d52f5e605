//go:build kafka

package differential

import (
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// reply is the answer to any step.
type reply struct {
	Code      errcode.Code
	Codes     []errcode.Code
	Heartbeat heartbeat.Response
	// Epoch places a registration's epoch among those given before: it is the
	// number of lower ones.
	Epoch int
}

// side is what the test knows about one controller. It turns steps into
// requests.
type side struct {
	clusterID string
	offset    int64
	// given holds every broker epoch so far, sorted.
	given  []int64
	epochs map[int32]int64
	topics map[string]dirid.ID
}

func (s *side) epoch(of sender) int64 {
	if of.stale {
		return s.epochs[of.broker] + 1<<40
	}
	return s.epochs[of.broker]
}

func (s *side) key(r ref) assignment.Key {
	id, ok := s.topics[r.topic]
	if !ok {
		id = dirid.ID{0: 0x30}
	}
	return assignment.Key{TopicID: id, Index: r.index}
}

func (s *side) registration(st register) heartbeat.Registration {
	req := heartbeat.Registration{
		BrokerID: st.broker, ClusterID: s.clusterID, Incarnation: st.incarnation, Dirs: st.dirs, Rack: "rack", Unclean: st.unclean,
		Listeners: []heartbeat.Listener{{Name: "PLAINTEXT", Host: "127.0.0.1", Port: 9092}},
	}
	if st.wrongCluster {
		req.ClusterID = "other"
	}
	return req
}

func (s *side) registered(epoch int64, err error) reply {
	if err != nil {
		return reply{Code: errcode.Of(err)}
	}
	rank, known := slices.BinarySearch(s.given, epoch)
	if !known {
		s.given = slices.Insert(s.given, rank, epoch)
	}
	return reply{Epoch: rank}
}

func (s *side) heartbeat(st beat) heartbeat.Request {
	req := heartbeat.Request{
		BrokerID: st.broker, BrokerEpoch: s.epoch(st.sender), MetadataOffset: s.offset,
		WantFence: st.fence, WantShutDown: st.shutDown, OfflineDirs: st.offline, CordonedDirs: st.cordoned,
	}
	if st.behind {
		req.MetadataOffset = -1
	}
	return req
}

func (s *side) assignments(st assign) assignment.Request {
	req := assignment.Request{BrokerID: st.broker, BrokerEpoch: s.epoch(st.sender)}
	for i, r := range st.refs {
		req.Assignments = append(req.Assignments, assignment.Assignment{Key: s.key(r), Dir: st.dirs[i], Log: st.log})
	}
	return req
}

func (s *side) changes(st alter) assignment.ISRRequest {
	req := assignment.ISRRequest{BrokerID: st.broker, BrokerEpoch: s.epoch(st.sender)}
	for _, p := range st.proposals {
		change := assignment.ISRChange{Key: s.key(p.ref), LeaderEpoch: p.leaderEpoch, PartitionEpoch: p.partitionEpoch}
		for _, member := range p.isr {
			change.ISR = append(change.ISR, member.broker)
			if p.withEpochs {
				change.BrokerEpochs = append(change.BrokerEpochs, s.epoch(member))
			}
		}
		req.Changes = append(req.Changes, change)
	}
	return req
}

// observe notes the whole metadata, and returns it in comparable form.
func (s *side) observe(u assignment.Update) state {
	s.offset, s.epochs, s.topics = u.Offset, map[int32]int64{}, map[string]dirid.ID{}
	st := state{map[int32]assignment.Broker{}, map[string]assignment.Topic{}, map[ref]assignment.Partition{}}
	for _, b := range u.Brokers {
		s.epochs[b.ID] = b.Epoch
		b.Epoch, b.Dirs, b.CordonedDirs = int64(slices.Index(s.given, b.Epoch)), orNil(b.Dirs), orNil(b.CordonedDirs)
		st.Brokers[b.ID] = b
	}
	for _, topic := range u.Topics {
		s.topics[topic.Name] = topic.ID
		topic.ID = dirid.ID{}
		st.Topics[topic.Name] = topic
	}
	for _, p := range u.Partitions {
		p.TopicID = dirid.ID{}
		copy(p.TopicID[:], p.Topic)
		p.Adding, p.Removing = sorted(p.Adding), sorted(p.Removing)
		p.Eligible, p.LastKnown = sorted(p.Eligible), sorted(p.LastKnown)
		st.Partitions[refOf(p)] = p
	}
	return st
}

// settings returns the topic settings that give a minimum, or none for 0.
func settings(minimum int) map[string]string {
	if minimum == 0 {
		return nil
	}
	return map[string]string{controller.MinInSyncReplicas: strconv.Itoa(minimum)}
}

// ours is this project's controller, at a time that stands still.
type ours struct {
	side
	*controller.Controller
	created uint16
}

var ourConfig = controller.Config{ClusterID: "ours"}

func newOurs() *ours {
	return &ours{side: side{clusterID: ourConfig.ClusterID}, Controller: controller.New(ourConfig, time.Time{})}
}

// predictor returns a function that gives the state after a step, without taking it.
func (o *ours) predictor(t *testing.T) func(step) state {
	snapshot := sync.OnceValue(func() []byte { return o.Snapshot().Encode() })
	return func(st step) state {
		restored, err := controller.Restore(ourConfig, snapshot(), time.Time{})
		require.NoError(t, err)
		twin := *o
		twin.Controller, twin.given = restored, slices.Clone(o.given)
		_, next := twin.do(st)
		return next
	}
}

func (o *ours) do(st step) (reply, state) {
	var d controller.Decision
	switch st := st.(type) {
	case register:
		d = o.Register(time.Time{}, o.registration(st))
	case unregister:
		d = o.Unregister(st.broker)
	case beat:
		d = o.Heartbeat(time.Time{}, o.heartbeat(st))
	case assign:
		d = o.AssignReplicasToDirs(o.assignments(st))
	case alter:
		d = o.AlterPartition(o.changes(st))
	case create:
		o.created++
		d = o.CreateTopic(controller.Topic{
			ID: dirid.ID{0x40, byte(o.created), byte(o.created >> 8)}, Name: st.topic, Replicas: st.replicas, Settings: settings(st.minimum),
		})
	case setMinimum:
		change := controller.SettingsChange{Topic: st.topic, Set: settings(st.minimum)}
		if st.minimum == 0 {
			change.Remove = []string{controller.MinInSyncReplicas}
		}
		d = o.AlterTopicSettings(change)
	case grow:
		d = o.CreatePartitions(controller.Growth{Topic: st.topic, Total: st.total, Replicas: st.replicas})
	case remove:
		d = o.DeleteTopic(o.key(ref{topic: st.topic}).TopicID)
	case reassign:
		d = o.CancelReassignment(o.key(st.ref))
		if st.replicas != nil {
			d = o.Reassign(o.key(st.ref), st.replicas)
		}
	case elect:
		e := controller.Election{Key: o.key(st.ref)}
		if st.unclean {
			e.Kind = controller.Unclean
		}
		d = o.Elect(e)
	}
	result := o.Commit(d)
	r := reply{Code: errcode.Of(result.Err), Codes: result.Codes, Heartbeat: result.Heartbeat}
	switch st.(type) {
	case register:
		r = o.registered(result.Epoch, result.Err)
	case elect:
		r = reply{Code: result.Codes[0]}
	}
	return r, o.observe(o.Full(assignment.Scope{All: true}))
}
