package simtest_test

import (
	"maps"
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

const nobody = assignment.NoLeader

func (m *model) all() []assignment.Partition {
	return slices.SortedFunc(maps.Values(m.partitions), func(a, b assignment.Partition) int { return a.Compare(b.Key) })
}

// put stores a partition, with its epochs raised, if it has changed.
func (m *model) put(p assignment.Partition) {
	if old, ok := m.partitions[p.Key]; ok {
		if p.Leader == old.Leader && slices.Equal(p.ISR, old.ISR) && slices.Equal(p.Dirs, old.Dirs) &&
			slices.Equal(p.Replicas, old.Replicas) && slices.Equal(p.Removing, old.Removing) && slices.Equal(p.Adding, old.Adding) {
			return
		}
		p.PartitionEpoch++
		if p.Leader != old.Leader || len(without(old.Replicas, p.Replicas...)) > 0 {
			p.LeaderEpoch++
		}
	}
	m.partitions[p.Key] = p
	m.change.Partitions = append(slices.DeleteFunc(m.change.Partitions, func(old assignment.Partition) bool { return old.Key == p.Key }), p)
}

func (m *model) online(p assignment.Partition, id int32) bool {
	dir, _ := p.Dir(id)
	return dir == dirid.Unknown || dir == dirid.Migrating || slices.Contains(m.brokers[id].Dirs, dir)
}

func (m *model) acceptable(p assignment.Partition, id int32) bool {
	return m.active(id) && m.online(p, id)
}

// elect takes a broker, or nobody, out of the ISR and holds an election.
func (m *model) elect(p assignment.Partition, evicted int32, unclean bool) assignment.Partition {
	if isr := without(p.ISR, evicted); len(isr) > 0 {
		p.ISR = isr
	}
	candidates := slices.DeleteFunc(append([]int32{p.Leader}, p.Replicas...), func(id int32) bool {
		return id == evicted || !slices.Contains(p.Replicas, id) || !m.acceptable(p, id)
	})
	switch i := slices.IndexFunc(candidates, p.InSync); {
	case p.Leader == nobody && m.has(leavesLeaderless):
	case i >= 0:
		p.Leader = candidates[i]
	case len(candidates) > 0 && (unclean || m.has(electsOutsideISR)):
		p.Leader, p.ISR = candidates[0], candidates[:1]
	default:
		p.Leader = nobody
	}
	return p
}

func (m *model) evict(id int32, from func(assignment.Partition) bool) {
	for _, p := range m.all() {
		if p.InSync(id) && from(p) {
			m.put(m.elect(p, id, false))
		}
	}
}

func (m *model) electLeaderless() {
	for _, p := range m.all() {
		if p.Leader == nobody {
			m.put(m.elect(p, nobody, false))
		}
	}
}

func (m *model) electByHand(e controller.Election) errcode.Code {
	p, ok := m.partitions[e.Key]
	switch {
	case !ok:
		return errcode.UnknownTopicOrPartition
	case e.Kind == controller.Preferred && p.InSync(p.Replicas[0]) && m.acceptable(p, p.Replicas[0]):
		p.Leader = p.Replicas[0]
	case e.Kind == controller.Unclean && p.Leader == nobody:
		p = m.elect(p, nobody, true)
		if p.Leader == nobody {
			return errcode.EligibleLeadersNotAvailable
		}
	default:
		return errcode.ElectionNotNeeded
	}
	m.put(p)
	return errcode.None
}

func (m *model) assign(req *assignment.Request) ([]errcode.Code, error) {
	if m.stale(req.BrokerID, req.BrokerEpoch) {
		return nil, errcode.StaleBrokerEpoch
	}
	if b := m.brokers[req.BrokerID]; req.Sequence != 0 && !m.has(ignoresSequence) {
		if req.Sequence <= b.Sequence {
			return nil, errcode.InvalidUpdateVersion
		}
		b.Sequence = req.Sequence
		m.putBroker(b)
	}
	codes := make([]errcode.Code, len(req.Assignments))
	for i, a := range req.Assignments {
		p := m.partitions[a.Key]
		at := slices.Index(p.Replicas, req.BrokerID)
		if at < 0 {
			codes[i] = errcode.NotLeaderOrFollower
			continue
		}
		p = m.elect(p, nobody, false)
		p.Dirs = slices.Clone(p.Dirs)
		p.Dirs[at] = a.Dir
		switch {
		case !m.online(p, req.BrokerID):
			p = m.elect(p, req.BrokerID, false)
		case !m.has(electsOnOldDirectory):
			p = m.elect(p, nobody, false)
		}
		m.put(p)
	}
	return codes, nil
}

func (m *model) alterISR(req *assignment.ISRRequest) ([]errcode.Code, error) {
	if m.stale(req.BrokerID, req.BrokerEpoch) {
		return nil, errcode.StaleBrokerEpoch
	}
	var codes []errcode.Code
	for _, c := range req.Changes {
		codes = append(codes, m.changeISR(req.BrokerID, c))
	}
	return codes, nil
}

func (m *model) changeISR(leader int32, c assignment.ISRChange) errcode.Code {
	p, ok := m.partitions[c.Key]
	switch {
	case !ok:
		return errcode.UnknownTopicID
	case p.Leader != leader || p.LeaderEpoch != c.LeaderEpoch:
		return errcode.FencedLeaderEpoch
	case p.PartitionEpoch != c.PartitionEpoch:
		return errcode.InvalidUpdateVersion
	}
	if c.Supersedes { // Kafka lacks this, and under EventualG1 nothing depends on it.
		p.PartitionEpoch++
		m.partitions[p.Key] = p
		m.change.Partitions = append(m.change.Partitions, p)
	}
	for i, id := range c.ISR {
		if !m.active(id) || c.BrokerEpochs[i] != -1 && m.stale(id, c.BrokerEpochs[i]) || !m.online(p, id) && !m.has(admitsOfflineToISR) {
			return errcode.IneligibleReplica
		}
	}
	p.ISR = c.ISR
	m.put(m.finishReassignment(p))
	return errcode.None
}

// withReplicas gives p other replicas. Those that stay keep their directories.
func (m *model) withReplicas(p assignment.Partition, replicas []int32) assignment.Partition {
	dirs := make([]dirid.ID, len(replicas))
	for i, id := range replicas {
		switch dir, stays := p.Dir(id); {
		case stays:
			dirs[i] = dir
		case len(m.brokers[id].Dirs) == 1 && m.has(assumesOnlyDirectory):
			dirs[i] = m.brokers[id].Dirs[0]
		default:
			dirs[i] = dirid.Unknown
		}
	}
	p.Replicas, p.Dirs = replicas, dirs
	return p
}

func (m *model) create(t controller.Topic) error {
	if slices.ContainsFunc(m.all(), func(p assignment.Partition) bool { return p.Topic == t.Name }) {
		return errcode.TopicAlreadyExists
	}
	ids := slices.Sorted(maps.Keys(m.brokers))
	if t.ReplicationFactor > len(ids) {
		return errcode.InvalidReplicationFactor
	}
	for i := range t.Partitions {
		first := (i + len(m.partitions)) % len(ids)
		t.Replicas = append(t.Replicas, slices.Concat(ids[first:], ids[:first])[:t.ReplicationFactor])
	}
	var made []assignment.Partition
	for i, replicas := range t.Replicas {
		p := m.withReplicas(assignment.Partition{Key: assignment.Key{TopicID: t.ID, Index: int32(i)}, Topic: t.Name}, replicas)
		p.ISR = slices.DeleteFunc(slices.Clone(replicas), func(id int32) bool { return !m.active(id) })
		if len(p.ISR) == 0 {
			return errcode.InvalidReplicaAssignment
		}
		p.Leader = p.ISR[0]
		made = append(made, p)
	}
	for _, p := range made {
		m.put(p)
	}
	return nil
}

func (m *model) delete(topic dirid.ID) {
	for _, p := range m.all() {
		if p.TopicID == topic {
			delete(m.partitions, p.Key)
			m.change.Removed = append(m.change.Removed, p.Key)
		}
	}
}

func (m *model) reassign(key assignment.Key, target []int32) error {
	p, ok := m.partitions[key]
	if !ok || slices.ContainsFunc(target, func(id int32) bool { return m.brokers[id].ID != id }) {
		return errcode.InvalidReplicaAssignment
	}
	p.Adding, p.Removing = without(target, p.Replicas...), without(p.Replicas, target...)
	m.put(m.finishReassignment(m.withReplicas(p, slices.Concat(target, p.Removing))))
	return nil
}

func (m *model) finishReassignment(p assignment.Partition) assignment.Partition {
	isr := without(p.ISR, p.Removing...)
	if len(p.Adding)+len(p.Removing) == 0 || len(isr) == 0 || len(without(p.Adding, isr...)) > 0 {
		return p
	}
	p = m.withReplicas(p, without(p.Replicas, p.Removing...))
	p.ISR, p.Adding, p.Removing = isr, nil, nil
	return m.elect(p, nobody, false)
}
