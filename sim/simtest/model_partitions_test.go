package simtest_test

import (
	"maps"
	"slices"
	"strconv"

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
	p.MinISR = int32(min(m.minimums[p.TopicID], len(p.Replicas)-len(p.Adding)))
	if old, ok := m.partitions[p.Key]; ok {
		if p.Leader == old.Leader && slices.Equal(p.ISR, old.ISR) && slices.Equal(p.Dirs, old.Dirs) &&
			slices.Equal(p.Replicas, old.Replicas) && slices.Equal(p.Removing, old.Removing) && slices.Equal(p.Adding, old.Adding) &&
			slices.Equal(p.Eligible, old.Eligible) && slices.Equal(p.LastKnown, old.LastKnown) {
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

// withISR replaces the ISR. Whoever leaves one that is then below the minimum stays eligible.
// The minimum goes by the replicas before the change, so a removed one can stay listed.
func (m *model) withISR(p assignment.Partition, isr []int32) assignment.Partition {
	eligible := without(slices.Concat(p.Eligible, p.ISR), isr...)
	if len(isr) >= min(m.minimums[p.TopicID], len(m.partitions[p.Key].Replicas)) || len(isr) > 0 && m.has(forgetsEligible) {
		eligible = nil
	}
	p.ISR, p.Eligible = isr, slices.DeleteFunc(eligible, func(id int32) bool {
		dir, _ := p.Dir(id)
		return dir == dirid.Lost && !m.has(keepsLostEligible)
	})
	return p
}

// elect takes a broker, or nobody, out of the ISR and holds an election.
func (m *model) elect(p assignment.Partition, evicted int32, unclean bool) assignment.Partition {
	p = m.withISR(p, without(p.ISR, evicted))
	candidates := slices.DeleteFunc(append([]int32{p.Leader}, p.Replicas...), func(id int32) bool {
		return id == evicted || !slices.Contains(p.Replicas, id) || !m.acceptable(p, id)
	})
	among := func(ids []int32) int {
		return slices.IndexFunc(candidates, func(id int32) bool { return slices.Contains(ids, id) })
	}
	outgoing := p.Leader
	switch member, eligible := among(p.ISR), among(p.Eligible); {
	case p.Leader == nobody && m.has(leavesLeaderless):
	case member >= 0:
		p.Leader = candidates[member]
	case len(p.ISR) == 0 && eligible >= 0:
		p.Leader = candidates[eligible]
		p = m.withISR(p, []int32{p.Leader})
	case len(p.ISR)+len(p.Eligible) == 0 && among(p.LastKnown) >= 0:
		p.Leader, p.ISR = p.LastKnown[0], p.LastKnown
	case len(candidates) > 0 && (unclean || m.has(electsOutsideISR)):
		p.Leader, p.ISR, p.Eligible = candidates[0], candidates[:1], nil
	default:
		p.Leader = nobody
	}
	// Kafka remembers one broker: the last leader.
	if p.Leader != nobody {
		p.LastKnown = nil
	} else if outgoing != nobody {
		p.LastKnown = []int32{outgoing}
	}
	return p
}

// distrust ends the eligibility of a broker that has stopped uncleanly.
func (m *model) distrust(id int32) {
	for _, p := range m.all() {
		if slices.Contains(p.Eligible, id) {
			p.Eligible = without(p.Eligible, id)
			m.put(m.elect(p, id, false))
		}
	}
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
		if a.IfSpare && !m.has(ignoresIfSpare) && (p.Leader == nobody || len(without(p.ISR, req.BrokerID)) < int(p.MinISR)) {
			continue
		}
		if m.has(electsOnOldDirectory) {
			p = m.elect(p, nobody, false)
		}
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
	m.put(m.finishReassignment(m.withISR(p, c.ISR)))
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
	minimum, err := strconv.Atoi(t.Settings[controller.MinInSyncReplicas])
	if err != nil {
		minimum = min(2, (len(t.Replicas[0])+1)/2)
	}
	m.minimums[t.ID], m.change.Minimums = minimum, map[dirid.ID]int{t.ID: minimum}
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
	// Kafka leaves a returning broker eligible, and no broker can make up for that in time.
	p.Eligible = without(p.Eligible, p.Adding...)
	m.put(m.finishReassignment(m.withReplicas(p, slices.Concat(target, p.Removing))))
	return nil
}

func (m *model) finishReassignment(p assignment.Partition) assignment.Partition {
	isr := without(p.ISR, p.Removing...)
	if len(p.Adding)+len(p.Removing) == 0 || len(isr) == 0 || len(without(p.Adding, isr...)) > 0 {
		return p
	}
	if len(p.Removing) > len(p.Adding) && len(isr) < len(p.Replicas)-len(p.Removing) {
		return p
	}
	p = m.withReplicas(m.withISR(p, isr), without(p.Replicas, p.Removing...))
	p.Adding, p.Removing = nil, nil
	return m.elect(p, nobody, false)
}
