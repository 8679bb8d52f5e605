package contracttest

import (
	"context"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

var cases = []struct {
	name string
	run  func(*env)
}{
	{"a broker is unfenced once it has caught up", unfencing},
	{"bad registrations are refused", badRegistrations},
	{"a wrong epoch is refused", wrongEpoch},
	{"registering again replaces the directories", registeringAgain},
	{"each assignment gets its own result", assignmentResults},
	{"leadership leaves a failed directory only", directoryFailure},
	{"a replica can be given up", givingUp},
	{"a leader changes its ISR", isrChanges},
	{"a silent broker is fenced and can restart", silence},
	{"a controlled shutdown hands over first", controlledShutdown},
	{"a watch follows its scope", scopes},
	{"a stuck watcher holds back nobody", stuckWatcher},
	{"calls end with their context", cancellation},
}

func unfencing(e *env) {
	b := e.newBroker()
	b.register()
	got := e.awaitBroker(b.BrokerID, "the broker", func(assignment.Broker) bool { return true })
	assert.True(e, got.Fenced)
	assert.Equal(e, b.Incarnation, got.Incarnation)
	assert.Equal(e, slices.SortedFunc(slices.Values(b.Dirs), dirid.ID.Compare), got.Dirs)
	assert.Equal(e, []heartbeat.Listener{{Name: "SSL", Host: "127.0.0.1", Port: 9, Protocol: heartbeat.SSL}}, got.Listeners)
	assert.Equal(e, "rack", got.Rack)

	reply, err := e.Controller.Heartbeat(e.ctx, heartbeat.Request{BrokerID: b.BrokerID, BrokerEpoch: b.epoch, MetadataOffset: -1})
	require.NoError(e, err)
	assert.Equal(e, heartbeat.Response{Fenced: true, Offset: reply.Offset}, reply)
	assert.Equal(e, heartbeat.Response{CaughtUp: true, Fenced: true}, b.beat(heartbeat.Request{WantFence: true}))
	assert.Equal(e, heartbeat.Response{CaughtUp: true}, b.beat(heartbeat.Request{}))
	assert.Equal(e, heartbeat.Response{CaughtUp: true, Fenced: true}, b.beat(heartbeat.Request{WantFence: true}))
}

func badRegistrations(e *env) {
	live, fresh := e.start(), e.newBroker()
	try := func(want errcode.Code, change func(*heartbeat.Registration)) {
		e.Helper()
		req := fresh.Registration
		change(&req)
		_, err := e.Controller.Register(e.ctx, req)
		assert.ErrorIs(e, err, want)
	}
	try(errcode.InconsistentClusterID, func(r *heartbeat.Registration) { r.ClusterID = e.newID().String() })
	try(errcode.DuplicateBrokerRegistration, func(r *heartbeat.Registration) { r.BrokerID = live.BrokerID })
	for _, dirs := range [][]dirid.ID{nil, {dirid.Lost}, {fresh.Dirs[0], fresh.Dirs[0]}, {live.Dirs[0]}} {
		try(errcode.InvalidRegistration, func(r *heartbeat.Registration) { r.Dirs = dirs })
	}
}

func wrongEpoch(e *env) {
	b := e.start()
	_, keys := e.topic(1, b)
	_, err := e.Controller.Heartbeat(e.ctx, heartbeat.Request{BrokerID: b.BrokerID, BrokerEpoch: b.epoch + 1})
	assert.ErrorIs(e, err, errcode.StaleBrokerEpoch)
	_, err = e.Controller.AssignReplicasToDirs(e.ctx, assignment.Request{
		BrokerID: b.BrokerID, BrokerEpoch: b.epoch + 1, Assignments: []assignment.Assignment{{Key: keys[0], Dir: b.Dirs[0]}},
	})
	assert.ErrorIs(e, err, errcode.StaleBrokerEpoch)
	_, err = e.Controller.AlterPartition(e.ctx, assignment.ISRRequest{
		BrokerID: b.BrokerID, BrokerEpoch: b.epoch + 1, Changes: []assignment.ISRChange{{Key: keys[0], ISR: ids(b)}},
	})
	assert.ErrorIs(e, err, errcode.StaleBrokerEpoch)
}

func registeringAgain(e *env) {
	b := e.start()
	req := b.Registration
	req.Dirs = append(slices.Clone(req.Dirs), e.newID())
	epoch, err := e.Controller.Register(e.ctx, req)
	require.NoError(e, err)
	assert.Equal(e, b.epoch, epoch)
	got := e.awaitBroker(b.BrokerID, "the third directory", func(r assignment.Broker) bool { return len(r.Dirs) == 3 })
	assert.ElementsMatch(e, req.Dirs, got.Dirs)
	assert.False(e, got.Fenced)
}

func assignmentResults(e *env) {
	a, b := e.start(), e.start()
	_, mine := e.topic(2, a)
	_, other := e.topic(1, b)
	assert.Equal(e, []dirid.ID{dirid.Unknown}, e.awaitLeader(mine[0], a.BrokerID).Dirs)
	reply := a.assign(
		assignment.Assignment{Key: mine[1], Dir: a.Dirs[1]},
		assignment.Assignment{Key: assignment.Key{TopicID: e.newID()}, Dir: a.Dirs[0]},
		assignment.Assignment{Key: assignment.Key{TopicID: mine[0].TopicID, Index: 2}, Dir: a.Dirs[1]},
		assignment.Assignment{Key: other[0], Dir: a.Dirs[0]},
		assignment.Assignment{Key: mine[0], Dir: a.Dirs[0]},
	)
	assert.Equal(e, []errcode.Code{
		errcode.None, errcode.UnknownTopicID, errcode.UnknownTopicOrPartition, errcode.NotLeaderOrFollower, errcode.None,
	}, reply.Codes)
	for i, key := range mine {
		p := e.awaitPartition(key, "the directory", func(p assignment.Partition) bool { return p.Dirs[0] == a.Dirs[i] })
		assert.Equal(e, [2]int32{0, 1}, [2]int32{p.LeaderEpoch, p.PartitionEpoch})
	}
}

func directoryFailure(e *env) {
	a, b := e.start(), e.start()
	_, shared := e.topic(2, a, b)
	_, alone := e.topic(1, a)
	a.assign(
		assignment.Assignment{Key: shared[0], Dir: a.Dirs[0]},
		assignment.Assignment{Key: shared[1], Dir: a.Dirs[1]},
		assignment.Assignment{Key: alone[0], Dir: a.Dirs[0]},
	)
	assert.False(e, a.beat(heartbeat.Request{OfflineDirs: []dirid.ID{a.Dirs[0], e.newID()}}).Fenced)

	got := e.awaitBroker(a.BrokerID, "one directory left", func(r assignment.Broker) bool { return len(r.Dirs) == 1 })
	assert.Equal(e, a.Dirs[1:], got.Dirs)
	moved := e.awaitLeader(shared[0], b.BrokerID)
	assert.Equal(e, ids(b), moved.ISR)
	assert.Equal(e, a.Dirs[0], moved.Dirs[0])
	assert.EqualValues(e, 1, moved.LeaderEpoch)
	e.awaitLeader(alone[0], assignment.NoLeader)
	kept := e.awaitLeader(shared[1], a.BrokerID)
	assert.Equal(e, ids(a, b), kept.ISR)
	assert.Zero(e, kept.LeaderEpoch)
}

func givingUp(e *env) {
	a, b := e.start(), e.start()
	_, keys := e.topic(2, a, b)
	for i, dir := range []dirid.ID{dirid.Lost, e.newID()} {
		assert.Equal(e, []errcode.Code{errcode.None}, a.assign(assignment.Assignment{Key: keys[i], Dir: dir}).Codes)
		p := e.awaitLeader(keys[i], b.BrokerID)
		assert.Equal(e, ids(b), p.ISR)
		assert.Equal(e, dir, p.Dirs[0])
	}
}

func isrChanges(e *env) {
	a, b := e.start(), e.start()
	_, keys := e.topic(1, a, b)
	propose := func(from *broker, seen assignment.Partition, isr ...*broker) errcode.Code {
		e.Helper()
		change := assignment.ISRChange{Key: seen.Key, LeaderEpoch: seen.LeaderEpoch, PartitionEpoch: seen.PartitionEpoch, ISR: ids(isr...)}
		for _, member := range isr {
			change.BrokerEpochs = append(change.BrokerEpochs, member.epoch)
		}
		reply, err := e.Controller.AlterPartition(e.ctx, assignment.ISRRequest{
			BrokerID: from.BrokerID, BrokerEpoch: from.epoch, Changes: []assignment.ISRChange{change},
		})
		require.NoError(e, err)
		require.Len(e, reply.Codes, 1)
		return reply.Codes[0]
	}
	withISR := func(size int) assignment.Partition {
		e.Helper()
		return e.awaitPartition(keys[0], "the new ISR", func(p assignment.Partition) bool { return len(p.ISR) == size })
	}
	first := withISR(2)
	assert.Equal(e, errcode.InvalidRequest, propose(b, first, a), "a follower proposes")
	assert.Equal(e, errcode.InvalidRequest, propose(a, first, b), "the leader is left out")
	require.Equal(e, errcode.None, propose(a, first, a))
	shrunk := withISR(1)
	assert.Equal(e, first.LeaderEpoch, shrunk.LeaderEpoch)
	assert.Equal(e, errcode.InvalidUpdateVersion, propose(a, first, a, b))

	b.beat(heartbeat.Request{WantFence: true})
	assert.Equal(e, errcode.IneligibleReplica, propose(a, shrunk, a, b))
	b.beat(heartbeat.Request{})
	require.Equal(e, errcode.None, propose(a, shrunk, a, b))
	grown := withISR(2)

	a.beat(heartbeat.Request{WantFence: true})
	e.awaitLeader(keys[0], b.BrokerID)
	assert.Equal(e, errcode.FencedLeaderEpoch, propose(a, grown, a))
}

func silence(e *env) {
	a, b := e.start(), e.start()
	_, keys := e.topic(1, a, b)
	close(a.silence)
	since := time.Now()
	a.beat(heartbeat.Request{})
	assert.Equal(e, ids(b), e.awaitLeader(keys[0], b.BrokerID).ISR)
	assert.GreaterOrEqual(e, time.Since(since), e.SessionTimeout-10*time.Millisecond)
	e.awaitBroker(a.BrokerID, "the broker fenced", func(r assignment.Broker) bool { return r.Fenced })

	again := a.Registration
	again.Incarnation = e.newID()
	epoch, err := e.Controller.Register(e.ctx, again)
	require.NoError(e, err)
	assert.Greater(e, epoch, a.epoch)
}

func controlledShutdown(e *env) {
	a, b := e.start(), e.start()
	_, keys := e.topic(1, a, b)
	leave := heartbeat.Request{WantShutDown: true}
	assert.Equal(e, heartbeat.Response{CaughtUp: true}, a.beat(leave))
	assert.Equal(e, ids(b), e.awaitLeader(keys[0], b.BrokerID).ISR)
	e.awaitBroker(a.BrokerID, "the shutdown", func(r assignment.Broker) bool { return r.ShuttingDown })
	// In a shared cluster, this waits for the sessions of earlier cases to end.
	for !a.beat(leave).ShouldShutDown {
		time.Sleep(e.SessionTimeout / 20)
	}
	e.awaitBroker(a.BrokerID, "the broker fenced", func(r assignment.Broker) bool { return r.Fenced })
}

func scopes(e *env) {
	a, b := e.start(), e.start()
	_, before := e.topic(1, a)
	e.topic(1, b)
	v := e.watch(assignment.Scope{Broker: a.BrokerID})
	has := func(what string, keys ...assignment.Key) {
		e.Helper()
		e.all.mu.Lock()
		offset := e.all.offset
		e.all.mu.Unlock()
		e.await(v, what, func() bool {
			return v.offset >= offset && len(v.partitions) == len(keys) && v.brokers[b.BrokerID].Epoch == b.epoch &&
				!slices.ContainsFunc(keys, func(key assignment.Key) bool { return v.partitions[key].Key != key })
		})
	}
	has("the first topic", before[0])
	name, after := e.topic(1, b, a)
	has("the new topic", before[0], after[0])
	e.topic(1, b)
	has("the offset of a topic outside the scope", before[0], after[0])
	require.NoError(e, e.DeleteTopic(e.ctx, name))
	has("the deletion", before[0])
	e.await(e.all, "the deletion", func() bool { return e.all.partitions[after[0]].Topic == "" })
}

func stuckWatcher(e *env) {
	a := e.start()
	scope := assignment.Scope{Broker: a.BrokerID}
	v, resume := &view{changed: make(chan struct{}, 1)}, make(chan struct{})
	e.running.Go(func() {
		_ = e.Controller.Watch(e.ctx, scope, func(u assignment.Update) {
			v.apply(e, scope, u)
			if v.updates == 1 {
				select {
				case <-resume:
				case <-e.ctx.Done():
				}
			}
		})
	})
	e.await(v, "the first update", func() bool { return v.updates > 0 })

	gone, _ := e.topic(3, a)
	_, keys := e.topic(1, a)
	require.NoError(e, e.DeleteTopic(e.ctx, gone))
	const moves = 10
	for i := range moves {
		a.assign(assignment.Assignment{Key: keys[0], Dir: a.Dirs[i%2]})
	}
	last := e.awaitPartition(keys[0], "every move", func(p assignment.Partition) bool { return p.PartitionEpoch == moves })
	close(resume)
	e.await(v, "the latest state", func() bool { return len(v.partitions) == 1 && assert.ObjectsAreEqual(last, v.partitions[keys[0]]) })
}

func cancellation(e *env) {
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	assert.ErrorIs(e, e.Controller.Watch(ctx, assignment.Scope{}, func(assignment.Update) { cancel() }), context.Canceled)
	_, err := e.Controller.Register(ctx, e.newBroker().Registration)
	assert.ErrorIs(e, err, context.Canceled)
}
