package controller

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
)

const modelBrokers = 4

// world sends the same requests to a controller and to the model. Records wait
// in a log, so that deciding runs ahead of applying.
type world struct {
	*rapid.T
	c       *Controller
	replica *Controller // restored from a snapshot now and then
	m       *model
	now     time.Time
	log     []entry
	readers map[assignment.Scope]*reader
	topics  byte

	activeSince, nextPreferred time.Time
	contacts                   map[brokerEpoch]contact
}

type entry struct {
	record Record
	want   func() answer
}

func TestAgainstTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{
			T: t, c: New(testConfig, epoch0), replica: New(testConfig, epoch0), now: epoch0,
			m: &model{
				brokers: map[int32]*modelBroker{}, partitions: map[assignment.Key]*assignment.Partition{},
				minimums: map[dirid.ID]int{}, reports: map[Replica]modelReport{},
			},
			readers: map[assignment.Scope]*reader{{All: true}: {}, {Broker: 0}: {}, {Broker: 1}: {}},
		}
		w.activate()
		for _, r := range w.readers {
			r.apply(assignment.Update{Full: true})
		}
		actions := []func(){
			w.register, w.heartbeat, w.heartbeat, w.revive, w.revive, w.revive, w.assign, w.assign, w.assign, w.alter, w.alter, w.alter,
			w.create, w.reassign, w.elect, w.elect, w.tick, w.rare, w.report, w.report, w.changeTopic,
		}
		for range modelBrokers {
			w.revive()
		}
		for range 160 {
			actions[w.pick(len(actions))]()
			if w.pick(4) > 0 {
				w.applyLog()
			}
		}
		w.applyLog()
		require.Equal(t, w.c.Snapshot().Encode(), w.replica.Snapshot().Encode(), "a snapshot and the records after it give the same state")
	})
}

// pick is uniform, where rapid's integers favour small values.
func (w *world) pick(n int) int {
	return int(rapid.Uint32().Draw(w.T, "pick") * 2654435761 >> 8 % uint32(n))
}

func (w *world) sometimes() bool { return w.pick(8) == 7 }

func (w *world) broker() (id int32, epoch int64) {
	id = int32(w.pick(modelBrokers))
	if b := w.m.brokers[id]; b != nil {
		epoch = b.Epoch
	}
	return id, epoch
}

func (w *world) brokerList(n int) (ids []int32) {
	for start, step := w.pick(modelBrokers), 1+2*w.pick(2); len(ids) < n; start += step {
		ids = append(ids, int32(start%modelBrokers))
	}
	if n > 0 && w.pick(20) == 19 {
		ids[0] = int32(w.pick(modelBrokers + 1))
	}
	return ids
}

func (w *world) dirs(id int32, most int) (dirs []dirid.ID) {
	for range w.pick(most + 1) {
		dirs = append(dirs, w.dir(id))
	}
	return dirs
}

func (w *world) dir(id int32) dirid.ID {
	if w.sometimes() {
		return []dirid.ID{dirid.Unknown, dirid.Lost, dirid.Migrating, dirOf(0, 0)}[w.pick(4)]
	}
	return dirOf(id, w.pick(3))
}

func (w *world) partition() assignment.Partition {
	keys := slices.SortedFunc(maps.Keys(w.m.partitions), assignment.Key.Compare)
	if len(keys) == 0 || w.pick(20) == 19 {
		return assignment.Partition{Key: assignment.Key{TopicID: dirid.ID{'t', w.topics}, Index: int32(w.pick(6) - 1)}}
	}
	return *w.m.partitions[keys[w.pick(len(keys))]]
}

func (w *world) submit(d Decision, want func() answer) {
	if d.Record != nil {
		w.log = append(w.log, entry{d.Record, want})
		return
	}
	w.check(d.Result, want())
}

func (w *world) applyLog() {
	for _, e := range w.log {
		result, err := w.c.Apply(e.record)
		require.NoError(w, err)
		w.m.offset++
		w.check(result, e.want())
		_, err = w.replica.Apply(e.record)
		require.NoError(w, err)
	}
	w.log = nil
}

func (w *world) check(got Result, want answer) {
	require.Equal(w, want, answer{errcode.Of(got.Err), got.Epoch, got.Heartbeat, got.Codes})
	require.Equal(w, w.m.offset, w.c.Offset())
	all := w.readers[assignment.Scope{All: true}]
	for _, key := range got.Changes.Partitions {
		if p := w.m.partitions[key]; p != nil && samePartition(*p, all.partitions[key]) {
			w.Fatalf("%s is listed and did not change", p.Name())
		}
	}
	if len(slices.Compact(slices.SortedFunc(slices.Values(got.Changes.Partitions), assignment.Key.Compare))) != len(got.Changes.Partitions) {
		w.Fatalf("a partition is listed twice")
	}
	for scope, r := range w.readers {
		r.apply(w.c.Update(scope, got.Changes))
		w.compare(scope, r)
	}
	w.checkNoLeaderOnADeadDirectory(all)

	places := map[place]bool{}
	for _, p := range all.partitions {
		for i, id := range p.Replicas {
			places[place{p.Dirs[i], id}] = true
		}
	}
	require.Len(w, w.c.siteByPlace, len(places), "only directories in use are interned")
	for slot := range w.c.reports {
		p := w.c.partitions[slot]
		require.True(w, p.count > 0 && p.leader == noLeader, "only partitions without a leader keep reports")
	}
}

func (w *world) compare(scope assignment.Scope, r *reader) {
	n := 0
	for key, p := range w.m.partitions {
		if scope.Includes(p.Replicas) {
			n++
			if !samePartition(*p, r.partitions[key]) {
				require.Equal(w, *p, r.partitions[key])
			}
		}
	}
	if n != len(r.partitions) || n != w.c.Count(scope) || len(r.brokers) != len(w.m.brokers) {
		w.Fatalf("scope %+v has %d partitions, and the reader has %+v", scope, n, r)
	}
	require.Len(w, r.topics, len(w.m.minimums))
	for id, minimum := range w.m.minimums {
		if t := r.topics[id]; t.Settings[MinInSyncReplicas] != strconv.Itoa(minimum) || int(t.Partitions) != len(w.m.partitionsOf(id)) {
			w.Fatalf("scope %+v has topic %+v", scope, t)
		}
	}
	if scope.All {
		for id, b := range w.m.brokers {
			require.Equal(w, b.Broker, r.brokers[id])
		}
	}
}

// checkNoLeaderOnADeadDirectory checks G1 on what a reader sees, without the model.
func (w *world) checkNoLeaderOnADeadDirectory(r *reader) {
	for _, p := range r.partitions {
		for _, id := range p.ISR {
			dir, _ := p.Dir(id)
			b, registered := r.brokers[id]
			fit := registered && !b.Fenced && !b.ShuttingDown && len(b.Dirs) > 0 && dir.Online(b.Dirs)
			if fit != p.InSync(p.Leader) || !fit && (len(p.ISR) > 1 || p.Leader != assignment.NoLeader) {
				w.Fatalf("%+v with broker %+v", p, b)
			}
		}
		require.NotEmpty(w, slices.Concat(p.ISR, p.Eligible, p.LastKnown))
	}
}

func (w *world) activate() {
	w.c.Activate(w.now)
	w.activeSince, w.nextPreferred, w.contacts = w.now, w.now.Add(testConfig.PreferredElectionInterval), map[brokerEpoch]contact{}
}

func (w *world) contact(b *modelBroker) contact {
	if last, ok := w.contacts[brokerEpoch{b.ID, b.Epoch}]; ok {
		return last
	}
	return contact{heard: w.activeSince, offset: -1}
}

func (w *world) expired(b *modelBroker) bool {
	return b != nil && !b.Fenced && w.now.Sub(w.contact(b).heard) >= heartbeat.DefaultSessionTimeout
}

func (w *world) register() {
	id, _ := w.broker()
	w.sendRegistration(id, dirid.ID{byte(1 + w.pick(3))}, w.dirs(id, 3))
}

func (w *world) sendRegistration(id int32, incarnation dirid.ID, dirs []dirid.ID) {
	req := heartbeat.Registration{BrokerID: id, ClusterID: testConfig.ClusterID, Incarnation: incarnation, Dirs: dirs, Unclean: w.pick(2) == 0}
	seen, expired := int64(0), w.expired(w.m.brokers[id])
	if b := w.m.brokers[id]; b != nil {
		seen = b.Epoch
	}
	w.submit(w.c.Register(w.now, req), func() answer { return w.m.register(req, seen, expired) })
}

// revive brings a broker back, so that the cluster does not only decay.
func (w *world) revive() {
	w.applyLog()
	for id := range int32(modelBrokers) {
		if b := w.m.brokers[id]; b == nil || b.Fenced {
			w.sendRegistration(id, dirid.ID{9, byte(w.m.offset)}, []dirid.ID{dirOf(id, 0), dirOf(id, 1+w.pick(2))})
			w.applyLog()
			b = w.m.brokers[id]
			if b != nil {
				w.sendHeartbeat(heartbeat.Request{BrokerID: id, BrokerEpoch: b.Epoch, MetadataOffset: w.m.offset})
				w.applyLog()
				return
			}
		}
	}
}

func (w *world) heartbeat() {
	req := heartbeat.Request{MetadataOffset: w.m.offset, WantFence: w.sometimes(), WantShutDown: w.sometimes()}
	req.BrokerID, req.BrokerEpoch = w.broker()
	req.OfflineDirs = w.dirs(req.BrokerID, w.pick(3))
	if w.sometimes() {
		req.MetadataOffset, req.CordonedDirs = int64(w.pick(int(w.m.offset)+1)), w.dirs(req.BrokerID, 5)
	}
	w.sendHeartbeat(req)
}

func (w *world) sendHeartbeat(req heartbeat.Request) {
	drained := false
	if b := w.m.current(req.BrokerID, req.BrokerEpoch); b != nil {
		w.contacts[brokerEpoch{b.ID, b.Epoch}] = contact{heard: w.now, offset: req.MetadataOffset}
		drained = b.drainingAt != 0
		for _, other := range w.m.brokers {
			drained = drained && (other.Fenced || other.drainingAt != 0 || w.contact(other).offset >= b.drainingAt)
		}
	}
	w.submit(w.c.Heartbeat(w.now, req), func() answer { return w.m.heartbeat(req, drained) })
}

func (w *world) tick() {
	w.applyLog()
	w.now = w.now.Add(time.Duration(w.pick(4)) * time.Second)
	due, wake := map[int32]int64{}, w.nextPreferred
	for id, b := range w.m.brokers {
		if w.expired(b) {
			due[id] = b.Epoch
		}
		if at := w.contact(b).heard.Add(heartbeat.DefaultSessionTimeout); !b.Fenced && at.Before(wake) {
			wake = at
		}
	}
	require.Equal(w, wake, w.c.Wake())
	rebalance := len(due) == 0 && !w.now.Before(w.nextPreferred)
	if rebalance {
		w.nextPreferred = w.now.Add(testConfig.PreferredElectionInterval)
	}
	w.submit(w.c.Tick(w.now), func() answer {
		for key := range w.m.partitions {
			if rebalance {
				_ = w.m.elect(Election{Key: key}) // Most need none.
			}
		}
		return w.m.fence(due)
	})
}

func (w *world) assign() {
	req := assignment.Request{Sequence: max(0, w.m.offset-int64(w.pick(20))) * int64(w.pick(2))}
	req.BrokerID, req.BrokerEpoch = w.broker()
	for range 1 + w.pick(5) {
		req.Assignments = append(req.Assignments, assignment.Assignment{Key: w.partition().Key, Dir: w.dir(req.BrokerID)})
	}
	w.submit(w.c.AssignReplicasToDirs(req), func() answer { return w.m.assign(req) })
}

// report has some replicas of a leaderless partition say how far their logs reach.
func (w *world) report() {
	p := w.partition()
	for tries := 0; p.Leader != assignment.NoLeader && tries < 5; tries++ {
		p = w.partition()
	}
	for i, id := range p.Replicas {
		b := w.m.brokers[id]
		if b == nil || w.pick(4) == 0 {
			continue
		}
		log := assignment.LogReport{State: assignment.LogAvailable, LeaderEpoch: p.LeaderEpoch, End: assignment.Position{Epoch: int32(w.pick(2)), Offset: int64(w.pick(3))}}
		if w.sometimes() {
			log.State, log.LeaderEpoch = assignment.LogState(1+w.pick(2)), p.LeaderEpoch-int32(w.pick(2))
		}
		req := assignment.Request{BrokerID: id, BrokerEpoch: b.Epoch, Assignments: []assignment.Assignment{{Key: p.Key, Dir: p.Dirs[i], Log: log}}}
		w.submit(w.c.AssignReplicasToDirs(req), func() answer { return w.m.assign(req) })
	}
}

func (w *world) changeTopic() {
	p := w.partition()
	switch {
	case p.Topic == "":
	case w.pick(3) == 0:
		g := Growth{Topic: p.Topic, Total: len(w.m.partitionsOf(p.TopicID)) + min(w.pick(8), 1), Replicas: [][]int32{w.brokerList(len(p.Replicas))}}
		w.submit(w.c.CreatePartitions(g), func() answer { return w.m.grow(p.TopicID, g) })
	default:
		minimum := 1 + w.pick(4)
		change := SettingsChange{Topic: p.Topic, Set: map[string]string{MinInSyncReplicas: strconv.Itoa(minimum)}}
		w.submit(w.c.AlterTopicSettings(change), func() answer { return w.m.setMinimum(p.TopicID, minimum) })
	}
}

func (w *world) alter() {
	p := w.partition()
	change := assignment.ISRChange{Key: p.Key, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, Supersedes: w.pick(3) == 0}
	req := assignment.ISRRequest{}
	req.BrokerID, req.BrokerEpoch = w.broker()
	if b := w.m.brokers[p.Leader]; b != nil && !w.sometimes() {
		req.BrokerID, req.BrokerEpoch = b.ID, b.Epoch
	}
	change.ISR = filter(w.brokerList(modelBrokers), func(id int32) bool { return w.m.usable(&p, id) && slices.Contains(p.Replicas, id) != w.sometimes() })
	switch w.pick(10) {
	case 0:
		change.LeaderEpoch += int32(w.pick(3) - 1)
		change.PartitionEpoch += int32(w.pick(3) - 1)
	case 1:
		change.ISR = p.Replicas
	case 2:
		for _, id := range change.ISR {
			change.BrokerEpochs = append(change.BrokerEpochs, []int64{-1, 0, w.m.brokers[id].Epoch}[w.pick(3)])
		}
	}
	req.Changes = slices.Repeat([]assignment.ISRChange{change}, 1+w.pick(2))
	w.submit(w.c.AlterPartition(req), func() answer { return w.m.alter(req) })
}

func (w *world) create() {
	w.topics++
	t := Topic{ID: dirid.ID{'t', w.topics}, Name: string(rune('a' + w.pick(3)))}
	for factor, n := 1+w.pick(3), 1+w.pick(3); len(t.Replicas) < n; {
		t.Replicas = append(t.Replicas, w.brokerList(factor))
	}
	if w.pick(2) == 0 {
		t.Settings = map[string]string{MinInSyncReplicas: strconv.Itoa(1 + w.pick(3))}
	}
	w.submit(w.c.CreateTopic(t), func() answer { return w.m.create(t) })
}

func (w *world) reassign() {
	if key := w.partition().Key; w.pick(3) == 0 {
		w.submit(w.c.CancelReassignment(key), func() answer { return w.m.cancel(key) })
	} else {
		target := w.brokerList(w.pick(4))
		w.submit(w.c.Reassign(key, target), func() answer { return w.m.reassign(key, target) })
	}
}

func (w *world) elect() {
	e := Election{Key: w.partition().Key, Kind: ElectionKind(w.pick(3))}
	w.submit(w.c.Elect(e), func() answer { return answer{Codes: []errcode.Code{w.m.elect(e)}} })
}

func (w *world) rare() {
	switch id, epoch := w.broker(); w.pick(5) {
	case 0:
		w.submit(w.c.Unregister(id), func() answer { return w.m.unregister(id, epoch) })
	case 1:
		topic := w.partition().TopicID
		w.submit(w.c.DeleteTopic(topic), func() answer { return w.m.deleteTopic(topic) })
	case 2:
		w.activate()
	default:
		var err error
		w.replica, err = Restore(testConfig, w.c.Snapshot().Encode(), w.now)
		require.NoError(w, err)
		for scope, r := range w.readers {
			r.apply(w.c.Full(scope))
			w.compare(scope, r)
		}
	}
}
