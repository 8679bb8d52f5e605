package controller

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// model is the documented behaviour with plain lists and no index: every change
// to a broker looks at every partition.
type model struct {
	offset     int64
	brokers    map[int32]*modelBroker
	partitions map[assignment.Key]*assignment.Partition
	minimums   map[dirid.ID]int
	reports    map[Replica]modelReport
}

type modelBroker struct {
	assignment.Broker
	registeredAt, drainingAt, sequence int64
}

// answer is a Result without its changes, and with a code for its error.
type answer struct {
	Code      errcode.Code
	Epoch     int64
	Heartbeat heartbeat.Response
	Codes     []errcode.Code
}

// filter returns a new list, which is nil if it is empty.
func filter[T any](list []T, keep func(T) bool) (kept []T) {
	for _, item := range list {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func without[T comparable](list, drop []T) []T {
	return filter(list, func(item T) bool { return !slices.Contains(drop, item) })
}

func sorted[T cmp.Ordered](list []T) []T { return slices.Sorted(slices.Values(list)) }

func samePartition(a, b assignment.Partition) bool {
	return a.Key == b.Key && a.Topic == b.Topic && a.Leader == b.Leader && a.LeaderEpoch == b.LeaderEpoch && a.PartitionEpoch == b.PartitionEpoch &&
		slices.Equal(a.Replicas, b.Replicas) && slices.Equal(a.Dirs, b.Dirs) && slices.Equal(a.ISR, b.ISR) &&
		a.MinISR == b.MinISR && slices.Equal(a.Eligible, b.Eligible) && slices.Equal(a.LastKnown, b.LastKnown) &&
		slices.Equal(a.Adding, b.Adding) && slices.Equal(a.Removing, b.Removing)
}

func (m *model) reviewAll() {
	for _, p := range m.partitions {
		m.change(p, func() {})
	}
}

func (m *model) setReplicas(p *assignment.Partition, replicas []int32) {
	var dirs []dirid.ID
	for _, id := range replicas {
		dir, had := p.Dir(id)
		if !had {
			dir = dirid.Unknown
		}
		dirs = append(dirs, dir)
	}
	p.Replicas, p.Dirs = replicas, dirs
	p.ISR = filter(p.ISR, func(id int32) bool { return slices.Contains(replicas, id) })
	p.Eligible, p.LastKnown = among(p, p.Eligible), among(p, p.LastKnown)
}

func (m *model) complete(p *assignment.Partition) {
	target := without(p.Replicas, p.Removing)
	if p.Removing != nil && len(without(p.ISR, p.Removing)) < min(m.minimums[p.TopicID], len(target)) {
		return
	}
	if m.usableOf(p, p.ISR) == nil && without(slices.Concat(p.Eligible, p.LastKnown), target) != nil {
		return
	}
	if without(p.Adding, p.ISR) == nil && (len(p.Adding) >= len(p.Removing) || without(target, p.ISR) == nil) {
		m.setReplicas(p, target)
		p.Adding, p.Removing = nil, nil
	}
}

func (m *model) current(id int32, epoch int64) *modelBroker {
	if b := m.brokers[id]; b != nil && b.Epoch == epoch {
		return b
	}
	return nil
}

func (m *model) find(key assignment.Key) (*assignment.Partition, errcode.Code) {
	switch {
	case m.partitions[assignment.Key{TopicID: key.TopicID}] == nil:
		return nil, errcode.UnknownTopicID
	case m.partitions[key] == nil:
		return nil, errcode.UnknownTopicOrPartition
	}
	return m.partitions[key], errcode.None
}

func (m *model) register(req heartbeat.Registration, seenEpoch int64, seenExpired bool) answer {
	b := m.brokers[req.BrokerID]
	if b != nil && b.Incarnation != req.Incarnation {
		if b.Epoch != seenEpoch || !b.Fenced && !seenExpired {
			return answer{Code: errcode.DuplicateBrokerRegistration}
		}
		b = nil
	}
	invalid := len(req.Dirs) == 0
	for i, dir := range req.Dirs {
		invalid = invalid || dir.Reserved() || slices.Contains(req.Dirs[:i], dir)
		for id, other := range m.brokers {
			invalid = invalid || id != req.BrokerID && slices.Contains(other.Dirs, dir)
		}
	}
	if invalid {
		return answer{Code: errcode.InvalidRegistration}
	}
	unclean := b == nil && req.Unclean
	if b == nil {
		b = &modelBroker{Broker: assignment.Broker{ID: req.BrokerID, Epoch: m.offset, Incarnation: req.Incarnation, Fenced: true}}
	}
	b.Dirs, b.registeredAt = slices.SortedFunc(slices.Values(req.Dirs), dirid.ID.Compare), m.offset
	m.brokers[req.BrokerID] = b
	if unclean {
		m.distrust(b.ID)
	}
	m.reviewAll()
	return answer{Epoch: b.Epoch}
}

func (m *model) heartbeat(req heartbeat.Request, drained bool) answer {
	b := m.current(req.BrokerID, req.BrokerEpoch)
	if b == nil {
		return answer{Code: errcode.StaleBrokerEpoch}
	}
	b.Dirs = without(b.Dirs, req.OfflineDirs)
	b.CordonedDirs = slices.Compact(slices.SortedFunc(slices.Values(req.CordonedDirs), dirid.ID.Compare))
	reply := heartbeat.Response{CaughtUp: req.MetadataOffset >= b.registeredAt}
	leads := false
	for _, p := range m.partitions {
		leads = leads || p.Leader == b.ID && m.online(p, b.ID)
	}
	switch {
	case b.Dirs == nil:
		b.Fenced, reply.ShouldShutDown = true, req.WantShutDown || b.drainingAt != 0
	case b.Fenced:
		b.Fenced, reply.ShouldShutDown = req.WantShutDown || req.WantFence || !reply.CaughtUp, req.WantShutDown
	case b.drainingAt != 0:
		b.Fenced, reply.ShouldShutDown = drained, drained
	case req.WantShutDown && leads && !req.WantFence:
		b.ShuttingDown, b.drainingAt = true, m.offset
	default:
		b.Fenced, reply.ShouldShutDown = req.WantFence || req.WantShutDown, req.WantShutDown
	}
	reply.Fenced = b.Fenced
	if b.Fenced {
		b.drainingAt = 0
	}
	m.reviewAll()
	return answer{Heartbeat: reply}
}

func (m *model) fence(epochs map[int32]int64) answer {
	for id, epoch := range epochs {
		if b := m.current(id, epoch); b != nil {
			b.Fenced, b.drainingAt = true, 0
		}
	}
	m.reviewAll()
	return answer{}
}

func (m *model) unregister(id int32, seenEpoch int64) answer {
	if m.brokers[id] == nil {
		return answer{Code: errcode.BrokerIDNotRegistered}
	} else if m.brokers[id].Epoch != seenEpoch {
		return answer{Code: errcode.StaleBrokerEpoch}
	}
	delete(m.brokers, id)
	m.reviewAll()
	return answer{}
}

func (m *model) assign(req assignment.Request) (a answer) {
	b := m.current(req.BrokerID, req.BrokerEpoch)
	switch {
	case b == nil:
		return answer{Code: errcode.StaleBrokerEpoch}
	case req.Sequence != 0 && req.Sequence <= b.sequence:
		return answer{Code: errcode.InvalidUpdateVersion}
	}
	b.sequence = max(b.sequence, req.Sequence)
	for _, entry := range req.Assignments {
		p, code := m.find(entry.Key)
		if p != nil && !slices.Contains(p.Replicas, b.ID) {
			code = errcode.NotLeaderOrFollower
		} else if p != nil {
			m.setDir(p, b.ID, entry)
		}
		a.Codes = append(a.Codes, code)
	}
	return a
}

func (m *model) setDir(p *assignment.Partition, id int32, a assignment.Assignment) {
	old, _ := p.Dir(id)
	if old != a.Dir {
		delete(m.reports, Replica{p.Key, id})
	}
	if a.Log.State != assignment.LogUnreported && p.Leader == assignment.NoLeader && a.Log.LeaderEpoch == p.LeaderEpoch {
		m.reports[Replica{p.Key, id}] = modelReport{a.Log, m.brokers[id].Epoch}
	}
	edit := func() {
		p.Dirs = slices.Clone(p.Dirs)
		p.Dirs[slices.Index(p.Replicas, id)] = a.Dir
	}
	if old != a.Dir && m.usable(p, id) && p.InSync(id) { // An eviction is a change of its own.
		edit()
		p.PartitionEpoch++
	}
	m.change(p, edit)
}

func (m *model) alter(req assignment.ISRRequest) (a answer) {
	if m.current(req.BrokerID, req.BrokerEpoch) == nil {
		return answer{Code: errcode.StaleBrokerEpoch}
	}
	for _, change := range req.Changes {
		a.Codes = append(a.Codes, m.alterOne(req.BrokerID, change))
	}
	return a
}

func (m *model) alterOne(from int32, change assignment.ISRChange) errcode.Code {
	p, code := m.find(change.Key)
	switch {
	case p == nil:
		return code
	case change.LeaderEpoch > p.LeaderEpoch, change.PartitionEpoch > p.PartitionEpoch:
		return errcode.NotController
	case change.LeaderEpoch < p.LeaderEpoch:
		return errcode.FencedLeaderEpoch
	case p.Leader != from:
		return errcode.InvalidRequest
	case change.PartitionEpoch < p.PartitionEpoch:
		return errcode.InvalidUpdateVersion
	case without(change.ISR, p.Replicas) != nil, hasRepeat(change.ISR), !slices.Contains(change.ISR, from):
		return errcode.InvalidRequest
	}
	if change.Supersedes {
		defer func() { p.PartitionEpoch = change.PartitionEpoch + 1 }()
	}
	for i, id := range change.ISR {
		if !m.usable(p, id) || change.BrokerEpochs != nil && !slices.Contains([]int64{-1, m.brokers[id].Epoch}, change.BrokerEpochs[i]) {
			return errcode.IneligibleReplica
		}
	}
	m.change(p, func() {
		setISR(p, change.ISR)
		m.complete(p)
	})
	if p.Leader != from {
		return errcode.NewLeaderElected
	}
	return errcode.None
}

func hasRepeat(ids []int32) bool { return len(slices.Compact(sorted(ids))) != len(ids) }

func (m *model) placeable(replicas, have []int32) bool {
	return len(replicas) > 0 && !hasRepeat(replicas) && !slices.ContainsFunc(replicas, func(id int32) bool {
		b := m.brokers[id]
		return b == nil || b.Dirs != nil && without(b.Dirs, b.CordonedDirs) == nil && !slices.Contains(have, id)
	})
}

func (m *model) create(t Topic) answer {
	for _, p := range m.partitions {
		if p.Topic == t.Name {
			return answer{Code: errcode.TopicAlreadyExists}
		}
	}
	minimum := 1
	if len(t.Replicas[0]) > 2 {
		minimum = 2
	}
	if given, err := strconv.Atoi(t.Settings[MinInSyncReplicas]); err == nil {
		minimum = given
	}
	return m.addPartitions(t, 0, len(t.Replicas[0]), minimum)
}

func (m *model) addPartitions(t Topic, first, factor, minimum int) answer {
	created := map[assignment.Key]*assignment.Partition{}
	for n, replicas := range t.Replicas {
		p := &assignment.Partition{Key: assignment.Key{TopicID: t.ID, Index: int32(first + n)}, Topic: t.Name, MinISR: int32(min(minimum, factor))}
		m.setReplicas(p, replicas)
		p.ISR = m.usableOf(p, replicas)
		if !m.placeable(replicas, nil) || p.ISR == nil || len(replicas) != factor {
			return answer{Code: errcode.InvalidReplicaAssignment}
		}
		p.Leader, created[p.Key] = p.ISR[0], p
	}
	maps.Copy(m.partitions, created)
	m.minimums[t.ID] = minimum
	return answer{}
}

func (m *model) partitionsOf(topic dirid.ID) (partitions []*assignment.Partition) {
	for key := (assignment.Key{TopicID: topic}); m.partitions[key] != nil; key.Index++ {
		partitions = append(partitions, m.partitions[key])
	}
	return partitions
}

func (m *model) grow(topic dirid.ID, g Growth) answer {
	have := m.partitionsOf(topic)
	switch {
	case have == nil:
		return answer{Code: errcode.UnknownTopicID}
	case g.Total <= len(have):
		return answer{Code: errcode.InvalidPartitions}
	case g.Total != len(have)+len(g.Replicas):
		return answer{Code: errcode.InvalidReplicaAssignment}
	}
	factor := len(have[0].Replicas) - len(have[0].Removing)
	return m.addPartitions(Topic{ID: topic, Name: g.Topic, Replicas: g.Replicas}, len(have), factor, m.minimums[topic])
}

func (m *model) setMinimum(topic dirid.ID, minimum int) answer {
	partitions := m.partitionsOf(topic)
	if partitions == nil {
		return answer{Code: errcode.UnknownTopicID}
	}
	if m.minimums[topic] != minimum {
		m.minimums[topic] = minimum
		for _, p := range partitions {
			m.change(p, func() { m.complete(p) })
		}
	}
	return answer{}
}

func (m *model) deleteTopic(id dirid.ID) answer {
	_, code := m.find(assignment.Key{TopicID: id})
	maps.DeleteFunc(m.partitions, func(key assignment.Key, _ *assignment.Partition) bool { return key.TopicID == id })
	delete(m.minimums, id)
	return answer{Code: code}
}

func (m *model) reassign(key assignment.Key, target []int32) answer {
	p := m.partitions[key]
	if p == nil {
		return answer{Code: errcode.UnknownTopicOrPartition}
	} else if !m.placeable(target, p.Replicas) {
		return answer{Code: errcode.InvalidReplicaAssignment}
	}
	m.change(p, func() {
		p.Adding, p.Removing = sorted(without(target, without(p.Replicas, p.Adding))), sorted(without(p.Replicas, target))
		m.setReplicas(p, slices.Concat(target, p.Removing))
		m.complete(p)
	})
	return answer{}
}

func (m *model) cancel(key assignment.Key) answer {
	p := m.partitions[key]
	switch {
	case p == nil:
		return answer{Code: errcode.UnknownTopicOrPartition}
	case p.Adding == nil && p.Removing == nil:
		return answer{Code: errcode.NoReassignmentInProgress}
	case len(without(p.ISR, p.Adding)) < int(p.MinISR) && without(among(p, p.ISR, p.Eligible, p.LastKnown), without(p.Replicas, p.Adding)) != nil:
		return answer{Code: errcode.InvalidReplicaAssignment}
	}
	m.change(p, func() {
		m.setReplicas(p, without(p.Replicas, p.Adding))
		p.Adding, p.Removing = nil, nil
	})
	return answer{}
}
