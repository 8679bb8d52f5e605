//go:build kafka

package kraft_test

import (
	"context"
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/kraft"
)

const patience = 30 * time.Second

// startKafka starts a cluster whose sessions outlast the test, so that its
// brokers need no heartbeat loop.
func startKafka(t testing.TB, opts kafkatest.Options) *kafkatest.Cluster {
	t.Helper()
	if opts.Settings == nil {
		opts.Settings = map[string]string{}
	}
	opts.Settings["broker.session.timeout.ms"] = "3600000"
	// Kafka drops a heartbeat that has queued for half of this.
	opts.Settings["broker.heartbeat.interval.ms"] = "60000"
	return kafkatest.New(t, opts)
}

func newID(t testing.TB) dirid.ID {
	id, err := dirid.New(rand.Reader)
	require.NoError(t, err)
	return id
}

// view is the metadata that a Watch has delivered.
type view struct {
	mu         sync.Mutex
	news       chan struct{}
	err        error
	offset     int64
	fulls      int
	brokers    map[int32]assignment.Broker
	topics     map[dirid.ID]assignment.Topic
	partitions map[assignment.Key]assignment.Partition
}

func watch(t testing.TB, client *kraft.Client, scope assignment.Scope) *view {
	v := &view{news: make(chan struct{}, 1), offset: -1}
	var running sync.WaitGroup
	running.Go(func() {
		err := client.Watch(t.Context(), scope, func(u assignment.Update) { v.change(func() { v.apply(u) }) })
		v.change(func() { v.err = err })
	})
	t.Cleanup(running.Wait)
	v.await(t, "the first update", func() bool { return v.fulls > 0 })
	return v
}

func (v *view) change(f func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	f()
	select {
	case v.news <- struct{}{}:
	default:
	}
}

func (v *view) apply(u assignment.Update) {
	if u.Full {
		v.fulls++
		v.topics = map[dirid.ID]assignment.Topic{}
		v.brokers, v.partitions = map[int32]assignment.Broker{}, map[assignment.Key]assignment.Partition{}
	}
	v.offset = u.Offset
	for _, b := range u.Brokers {
		v.brokers[b.ID] = b
	}
	for _, topic := range u.Topics {
		v.topics[topic.ID] = topic
	}
	for _, id := range u.RemovedTopics {
		delete(v.topics, id)
	}
	for _, p := range u.Partitions {
		v.partitions[p.Key] = p
	}
	for _, id := range u.RemovedBrokers {
		delete(v.brokers, id)
	}
	for _, key := range u.RemovedPartitions {
		delete(v.partitions, key)
	}
}

// await waits until done, which runs under the view's lock, returns true.
func (v *view) await(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.After(patience)
	for {
		v.mu.Lock()
		ok, err := done(), v.err
		v.mu.Unlock()
		if ok {
			return
		}
		require.NoError(t, err, "waiting for %s", what)
		select {
		case <-v.news:
		case <-deadline:
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func (v *view) broker(t testing.TB, id int32, done func(assignment.Broker) bool) (b assignment.Broker) {
	t.Helper()
	v.await(t, "a registration", func() (ok bool) { b, ok = v.brokers[id]; return ok && done(b) })
	return b
}

// partition waits for a partition to reach a partition epoch.
func (v *view) partition(t testing.TB, key assignment.Key, epoch int32) assignment.Partition {
	t.Helper()
	return v.partitionWhere(t, key, func(p assignment.Partition) bool { return p.PartitionEpoch >= epoch })
}

func (v *view) partitionWhere(t testing.TB, key assignment.Key, done func(assignment.Partition) bool) (p assignment.Partition) {
	t.Helper()
	v.await(t, "a partition", func() (ok bool) { p, ok = v.partitions[key]; return ok && done(p) })
	return p
}

// broker plays a broker with two directories.
type broker struct {
	heartbeat.Registration
	client *kraft.Client
	epoch  int64
}

func newBroker(t testing.TB, client *kraft.Client, cluster string, id int32) *broker {
	return &broker{client: client, Registration: heartbeat.Registration{
		BrokerID: id, ClusterID: cluster, Incarnation: newID(t), Dirs: []dirid.ID{newID(t), newID(t)}, Rack: "east",
		Listeners: []heartbeat.Listener{{Name: "PLAINTEXT", Host: "127.0.0.1", Port: 9092}},
	}}
}

func (b *broker) register(ctx context.Context) (err error) {
	b.epoch, err = b.client.Register(ctx, b.Registration)
	return err
}

// join registers and unfences the broker.
func (b *broker) join(t testing.TB) *broker {
	t.Helper()
	require.NoError(t, b.register(t.Context()))
	require.Equal(t, heartbeat.Response{CaughtUp: true}, b.beat(t, heartbeat.Request{}))
	return b
}

// request fills in who sends req, and claims to have read the whole log.
func (b *broker) request(req heartbeat.Request) heartbeat.Request {
	req.BrokerID, req.BrokerEpoch, req.MetadataOffset = b.BrokerID, b.epoch, 1<<60
	return req
}

func (b *broker) beat(t testing.TB, req heartbeat.Request) heartbeat.Response {
	t.Helper()
	resp, err := b.client.Heartbeat(t.Context(), b.request(req))
	require.NoError(t, err)
	return resp
}

func (b *broker) assign(t testing.TB, assignments ...assignment.Assignment) assignment.Response {
	t.Helper()
	resp, err := b.client.AssignReplicasToDirs(t.Context(), assignment.Request{BrokerID: b.BrokerID, BrokerEpoch: b.epoch, Assignments: assignments})
	require.NoError(t, err)
	return resp
}

func createTopic(t testing.TB, c *kafkatest.Cluster, name string, configs map[string]string, replicas ...[]int32) []assignment.Key {
	t.Helper()
	id, err := c.CreateTopic(t.Context(), name, replicas, configs)
	require.NoError(t, err)
	keys := make([]assignment.Key, len(replicas))
	for i := range keys {
		keys[i] = assignment.Key{TopicID: id, Index: int32(i)}
	}
	return keys
}
