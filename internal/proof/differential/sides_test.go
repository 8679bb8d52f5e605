//go:build kafka

package differential

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/kraft"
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
		BrokerID: st.broker, ClusterID: s.clusterID, Incarnation: st.incarnation, Dirs: st.dirs, Rack: "rack",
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
		req.Assignments = append(req.Assignments, assignment.Assignment{Key: s.key(r), Dir: st.dirs[i]})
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
	st := state{map[int32]assignment.Broker{}, map[ref]assignment.Partition{}}
	for _, b := range u.Brokers {
		s.epochs[b.ID] = b.Epoch
		b.Epoch, b.Dirs, b.CordonedDirs = int64(slices.Index(s.given, b.Epoch)), orNil(b.Dirs), orNil(b.CordonedDirs)
		st.Brokers[b.ID] = b
	}
	for _, p := range u.Partitions {
		s.topics[p.Topic] = p.TopicID
		p.TopicID = dirid.ID{}
		copy(p.TopicID[:], p.Topic)
		p.Adding, p.Removing = slices.Sorted(slices.Values(p.Adding)), slices.Sorted(slices.Values(p.Removing))
		p.Eligible = orNil(p.Eligible)
		st.Partitions[ref{p.Topic, p.Index}] = p
	}
	return st
}

func orNil[T any](list []T) []T { return append([]T(nil), list...) }

// ours is this project's controller, at a time that stands still.
type ours struct {
	side
	*controller.Controller
	created uint16
}

func newOurs() *ours {
	return &ours{side: side{clusterID: "ours"}, Controller: controller.New(controller.Config{ClusterID: "ours"}, time.Time{})}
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
		d = o.CreateTopic(controller.Topic{ID: dirid.ID{0x40, byte(o.created), byte(o.created >> 8)}, Name: st.topic, Replicas: st.replicas})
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

// theirs is Kafka's controller, read through the kraft package.
type theirs struct {
	side
	t       *testing.T
	cluster *kafkatest.Cluster
	client  logdirs.Controller

	updates    chan assignment.Update
	read       int64
	brokers    map[int32]assignment.Broker
	partitions map[assignment.Key]assignment.Partition
}

func newTheirs(t *testing.T) *theirs {
	c := kafkatest.New(t, kafkatest.Options{
		FormatArgs: []string{"--feature", "eligible.leader.replicas.version=0"},
		LogLevel:   "off",
		// Time plays no part, as on our side.
		Settings: map[string]string{
			"broker.session.timeout.ms": "36000000", "broker.heartbeat.interval.ms": "600000", "auto.leader.rebalance.enable": "false",
			"controller.quorum.append.linger.ms": "0",
		},
	})
	client, err := kraft.New(kraft.Config{ClusterID: c.ID, Controllers: c.Addrs(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	k := &theirs{
		side: side{clusterID: c.ID}, t: t, cluster: c, client: client, updates: make(chan assignment.Update),
		brokers: map[int32]assignment.Broker{}, partitions: map[assignment.Key]assignment.Partition{},
	}
	ctx := t.Context()
	var watching sync.WaitGroup
	watching.Go(func() {
		defer close(k.updates)
		err := client.Watch(ctx, assignment.Scope{All: true}, func(u assignment.Update) {
			select {
			case k.updates <- u:
			case <-ctx.Done():
			}
		})
		if ctx.Err() == nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		watching.Wait()
		require.NoError(t, client.Close())
	})
	return k
}

func (k *theirs) do(st step) (reply, state) {
	ctx := k.t.Context()
	var r reply
	var err error
	switch st := st.(type) {
	case register:
		r = k.registered(k.client.Register(ctx, k.registration(st)))
		err = r.Code.Err()
	case unregister:
		err = k.cluster.Unregister(ctx, st.broker)
	case beat:
		r.Heartbeat, err = k.client.Heartbeat(ctx, k.heartbeat(st))
	case assign:
		var resp assignment.Response
		resp, err = k.client.AssignReplicasToDirs(ctx, k.assignments(st))
		r.Codes = resp.Codes
	case alter:
		var resp assignment.ISRResponse
		resp, err = k.client.AlterPartition(ctx, k.changes(st))
		r.Codes = resp.Codes
	case create:
		_, err = k.cluster.CreateTopic(ctx, st.topic, st.replicas, nil)
	case remove:
		err = k.deleteTopic(ctx, k.key(ref{topic: st.topic}).TopicID)
	case reassign:
		err = k.cluster.Reassign(ctx, st.topic, st.index, st.replicas)
	case elect:
		err = k.cluster.Elect(ctx, st.topic, st.index, st.unclean)
	}
	r.Code = errcode.Of(err)
	require.NotEqual(k.t, errcode.UnknownServerError, r.Code, "%#v: %v", st, err)
	return r, k.observe(k.catchUp(ctx))
}

func (k *theirs) deleteTopic(ctx context.Context, id dirid.ID) error {
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Topics = []kmsg.DeleteTopicsRequestTopic{{TopicID: id}}
	resp, err := req.RequestWith(ctx, k.cluster)
	require.NoError(k.t, err)
	return kafkatest.Refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
}

// catchUp returns the metadata as of the quorum's high watermark.
func (k *theirs) catchUp(ctx context.Context) assignment.Update {
	req := kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)},
	}}
	resp, err := req.RequestWith(ctx, k.cluster)
	require.NoError(k.t, err)
	for k.read+1 < resp.Topics[0].Partitions[0].HighWatermark {
		u, ok := <-k.updates
		require.True(k.t, ok, "the watch has ended")
		k.read = u.Offset
		if u.Full {
			clear(k.brokers)
			clear(k.partitions)
		}
		for _, b := range u.Brokers {
			k.brokers[b.ID] = b
		}
		for _, p := range u.Partitions {
			k.partitions[p.Key] = p
		}
		for _, id := range u.RemovedBrokers {
			delete(k.brokers, id)
		}
		for _, key := range u.RemovedPartitions {
			delete(k.partitions, key)
		}
	}
	return assignment.Update{
		Offset: k.read, Brokers: slices.Collect(maps.Values(k.brokers)), Partitions: slices.Collect(maps.Values(k.partitions)),
	}
}

// reset empties the cluster for the next sequence.
func (k *theirs) reset() {
	for topic := range k.topics {
		k.do(remove{topic})
	}
	for id := range k.epochs {
		k.do(unregister{id})
	}
	require.Empty(k.t, k.epochs)
	require.Empty(k.t, k.topics)
	k.given = nil
}
