// Package contracttest checks that a back end behaves as a logdirs.Controller
// must. It demands only what Kafka's controller also does, with or without
// eligible leader replicas.
package contracttest

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// Backend adapts a running controller to the suite.
type Backend struct {
	Controller logdirs.Controller
	ClusterID  string
	// SessionTimeout is the controller's. One case waits it out.
	SessionTimeout time.Duration
	// CreateTopic creates a topic with one partition for each list of brokers.
	// It returns the ID.
	CreateTopic func(ctx context.Context, name string, replicas [][]int32) (dirid.ID, error)
	DeleteTopic func(ctx context.Context, name string) error
}

// Of returns the back end for one of this project's controllers, which has the
// default session timeout.
func Of(c controller.Service, clusterID string) Backend {
	return Backend{
		Controller: c, ClusterID: clusterID, SessionTimeout: heartbeat.DefaultSessionTimeout, DeleteTopic: c.DeleteTopic,
		CreateTopic: func(ctx context.Context, name string, replicas [][]int32) (dirid.ID, error) {
			return c.CreateTopicOn(ctx, name, replicas)
		},
	}
}

// Run runs each case as a subtest. For each it calls with, which passes a back
// end to check, inside a synctest bubble if it likes.
//
// Cases may share one cluster: each uses its own topics, and its own broker IDs
// from 1000 up. They leave their brokers registered.
func Run(t *testing.T, with func(t *testing.T, check func(*testing.T, Backend))) {
	for i, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			with(t, func(t *testing.T, backend Backend) {
				ctx, cancel := context.WithTimeout(t.Context(), patience+4*backend.SessionTimeout)
				e := &env{T: t, Backend: backend, ctx: ctx, nextBroker: int32(1000 + 10*i)}
				defer e.running.Wait()
				defer cancel()
				e.all = e.watch(assignment.Scope{All: true})
				c.run(e)
			})
		})
	}
}

const patience = 30 * time.Second

type env struct {
	*testing.T
	Backend
	ctx        context.Context
	running    sync.WaitGroup
	all        *view
	nextBroker int32
}

func (e *env) newID() dirid.ID {
	id, err := dirid.NewV4(rand.Reader)
	require.NoError(e, err)
	return id
}

// view is the metadata that one watch has delivered.
type view struct {
	mu         sync.Mutex
	updates    int
	offset     int64
	brokers    map[int32]assignment.Broker
	partitions map[assignment.Key]assignment.Partition
	changed    chan struct{}
}

func (e *env) watch(scope assignment.Scope) *view {
	v := &view{changed: make(chan struct{}, 1)}
	e.running.Go(func() {
		err := e.Controller.Watch(e.ctx, scope, func(u assignment.Update) { v.apply(e, scope, u) })
		assert.Error(e, e.ctx.Err(), "the watch ended early: %v", err)
	})
	e.await(v, "the first update", func() bool { return v.updates > 0 })
	return v
}

func (v *view) apply(t assert.TestingT, scope assignment.Scope, u assignment.Update) {
	v.mu.Lock()
	defer v.mu.Unlock()
	assert.True(t, u.Full || v.updates > 0, "the first update is full")
	assert.Equal(t, u.Full, u.ClusterID != "", "a full update names the cluster")
	if v.updates > 0 {
		assert.GreaterOrEqual(t, u.Offset, v.offset, "offsets do not fall")
	}
	if u.Full || v.updates == 0 {
		v.brokers, v.partitions = map[int32]assignment.Broker{}, map[assignment.Key]assignment.Partition{}
	}
	v.updates++
	v.offset = u.Offset
	for _, b := range u.Brokers {
		v.brokers[b.ID] = b
	}
	for _, id := range u.RemovedBrokers {
		delete(v.brokers, id)
	}
	named := map[assignment.Key]bool{}
	for _, p := range u.Partitions {
		assert.True(t, scope.Includes(p.Replicas), "%s is in the scope", p.Name())
		assert.False(t, named[p.Key], "%s is named once", p.Name())
		v.partitions[p.Key], named[p.Key] = p, true
	}
	for _, key := range u.RemovedPartitions {
		assert.False(t, named[key], "a removed partition is named once")
		named[key] = true
		delete(v.partitions, key)
	}
	select {
	case v.changed <- struct{}{}:
	default:
	}
}

// await waits until ok, which may read the view, returns true.
func (e *env) await(v *view, what string, ok func() bool) {
	e.Helper()
	for {
		v.mu.Lock()
		done := ok()
		v.mu.Unlock()
		if done {
			return
		}
		select {
		case <-v.changed:
		case <-e.ctx.Done():
			v.mu.Lock()
			defer v.mu.Unlock()
			e.Fatalf("metadata never showed %s; it has %+v", what, slices.Collect(maps.Values(v.partitions)))
		}
	}
}

func (e *env) awaitPartition(key assignment.Key, what string, ok func(assignment.Partition) bool) (p assignment.Partition) {
	e.Helper()
	e.await(e.all, what, func() (found bool) {
		p, found = e.all.partitions[key]
		return found && ok(p)
	})
	return p
}

func (e *env) awaitLeader(key assignment.Key, leader int32) assignment.Partition {
	e.Helper()
	return e.awaitPartition(key, fmt.Sprint("leader ", leader), func(p assignment.Partition) bool { return p.Leader == leader })
}

func (e *env) awaitBroker(id int32, what string, ok func(assignment.Broker) bool) (b assignment.Broker) {
	e.Helper()
	e.await(e.all, what, func() (found bool) {
		b, found = e.all.brokers[id]
		return found && ok(b)
	})
	return b
}

// broker plays one broker with two directories.
type broker struct {
	*env
	heartbeat.Registration
	epoch int64

	// turn keeps its heartbeats in order. Waiting for a mutex would stop the
	// clock of a synctest bubble.
	turn    chan struct{}
	wishes  heartbeat.Request
	silence chan struct{} // closed to end the periodic heartbeats
}

func (e *env) newBroker() *broker {
	e.nextBroker++
	b := &broker{env: e, turn: make(chan struct{}, 1), silence: make(chan struct{}), Registration: heartbeat.Registration{
		BrokerID: e.nextBroker, ClusterID: e.ClusterID, Incarnation: e.newID(), Dirs: []dirid.ID{e.newID(), e.newID()},
		Listeners: []heartbeat.Listener{{Name: "SSL", Host: "127.0.0.1", Port: 9, Protocol: heartbeat.SSL}}, Rack: "rack",
	}}
	b.release()
	return b
}

func (b *broker) register() {
	b.Helper()
	var err error
	b.epoch, err = b.Controller.Register(b.ctx, b.Registration)
	require.NoError(b, err)
	b.awaitBroker(b.BrokerID, "the registration", func(r assignment.Broker) bool { return r.Epoch == b.epoch })
}

// send sends the broker's wishes. The caller has the turn.
func (b *broker) send() (heartbeat.Response, error) {
	req := b.wishes
	b.all.mu.Lock()
	req.BrokerID, req.BrokerEpoch, req.MetadataOffset = b.BrokerID, b.epoch, b.all.offset
	b.all.mu.Unlock()
	return b.Controller.Heartbeat(b.ctx, req)
}

// beat changes what the broker's heartbeats say, and sends one.
func (b *broker) beat(wishes heartbeat.Request) heartbeat.Response {
	b.Helper()
	<-b.turn
	defer b.release()
	b.wishes = wishes
	reply, err := b.send()
	require.NoError(b, err)
	if reply.Offset != 0 { // A controller need not say.
		require.GreaterOrEqual(b, reply.Offset, b.epoch)
		reply.Offset = 0
	}
	return reply
}

func (b *broker) release() { b.turn <- struct{}{} }

// start registers and unfences a broker, and keeps its session alive.
func (e *env) start() *broker {
	e.Helper()
	b := e.newBroker()
	b.register()
	require.False(e, b.beat(heartbeat.Request{}).Fenced)
	e.awaitBroker(b.BrokerID, "the broker unfenced", func(r assignment.Broker) bool { return !r.Fenced })
	e.running.Go(func() {
		for {
			select {
			case <-e.ctx.Done():
				return
			case <-b.silence:
				return
			case <-time.After(e.SessionTimeout / 10):
				<-b.turn
				_, _ = b.send() // A lasting failure shows as a fenced broker.
				b.release()
			}
		}
	})
	return b
}

func (b *broker) assign(assignments ...assignment.Assignment) assignment.Response {
	b.Helper()
	reply, err := b.Controller.AssignReplicasToDirs(b.ctx, assignment.Request{BrokerID: b.BrokerID, BrokerEpoch: b.epoch, Assignments: assignments})
	require.NoError(b, err)
	return reply
}

// topic creates partitions that all have the brokers as replicas.
func (e *env) topic(partitions int, brokers ...*broker) (name string, keys []assignment.Key) {
	e.Helper()
	name = "contract-" + rand.Text()
	id, err := e.CreateTopic(e.ctx, name, slices.Repeat([][]int32{ids(brokers...)}, partitions))
	require.NoError(e, err)
	for index := range int32(partitions) {
		keys = append(keys, assignment.Key{TopicID: id, Index: index})
		e.awaitPartition(keys[index], "the new topic", func(p assignment.Partition) bool { return p.Topic == name })
	}
	return name, keys
}

func ids(brokers ...*broker) (list []int32) {
	for _, b := range brokers {
		list = append(list, b.BrokerID)
	}
	return list
}
