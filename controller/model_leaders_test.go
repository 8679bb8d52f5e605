package controller

import (
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// modelReport is the last report of a replica, which the model never deletes.
type modelReport struct {
	assignment.LogReport
	brokerEpoch int64
}

func (m *model) online(p *assignment.Partition, id int32) bool {
	b := m.brokers[id]
	dir, _ := p.Dir(id)
	return b != nil && (dir == dirid.Unknown || dir == dirid.Migrating || slices.Contains(b.Dirs, dir))
}

func (m *model) usable(p *assignment.Partition, id int32) bool {
	return m.online(p, id) && !m.brokers[id].Fenced && !m.brokers[id].ShuttingDown
}

func (m *model) usableOf(p *assignment.Partition, ids []int32) []int32 {
	return filter(ids, func(id int32) bool { return m.usable(p, id) })
}

// among returns those of ids that are replicas, in the order of the replicas.
func among(p *assignment.Partition, ids ...[]int32) []int32 {
	return filter(p.Replicas, func(id int32) bool { return slices.Contains(slices.Concat(ids...), id) })
}

func (m *model) reported(p *assignment.Partition, id int32) (assignment.Position, bool) {
	r := m.reports[Replica{p.Key, id}]
	return r.End, r.State == assignment.LogAvailable && r.LeaderEpoch == p.LeaderEpoch && m.current(id, r.brokerEpoch) != nil
}

// best returns a list of the one usable replica with the longest log, or nil.
func (m *model) best(p *assignment.Partition, ids []int32) []int32 {
	ids = m.usableOf(p, among(p, ids))
	end := func(id int32) assignment.Position {
		if end, ok := m.reported(p, id); ok {
			return end
		}
		return assignment.Position{Epoch: -2}
	}
	slices.SortStableFunc(ids, func(a, b int32) int { return end(b).Compare(end(a)) })
	return ids[:min(1, len(ids))]
}

// nextISR returns the ISR after evictions and automatic elections.
func (m *model) nextISR(p *assignment.Partition) []int32 {
	if isr := m.usableOf(p, p.ISR); isr != nil {
		return isr
	}
	if isr := m.best(p, p.Eligible); isr != nil {
		return isr
	}
	if p.InSync(p.Leader) {
		return []int32{p.Leader}
	}
	silent := filter(p.LastKnown, func(id int32) bool {
		_, ok := m.reported(p, id)
		return !ok || !m.usable(p, id)
	})
	if p.ISR == nil && p.Eligible == nil && (len(p.LastKnown) == 1 || silent == nil) {
		return m.best(p, p.LastKnown)
	}
	return p.ISR
}

func setISR(p *assignment.Partition, isr []int32) {
	p.Eligible, p.LastKnown = without(among(p, p.Eligible, p.ISR), isr), without(p.LastKnown, isr)
	p.ISR = isr
}

// change applies edit, evicts and elects, and counts the outcome as one change.
func (m *model) change(p *assignment.Partition, edit func()) {
	before := *p
	edit()
	hadUsable := m.usableOf(p, p.ISR) != nil
	setISR(p, m.nextISR(p))
	if !hadUsable && m.usableOf(p, p.ISR) != nil {
		m.complete(p)
	}
	if m.usableOf(p, p.ISR) == nil {
		p.Leader = assignment.NoLeader
	} else if !p.InSync(p.Leader) {
		p.Leader = among(p, p.ISR)[0]
	}
	lost := filter(p.Eligible, func(id int32) bool {
		dir, _ := p.Dir(id)
		return dir == dirid.Lost || m.brokers[id] == nil
	})
	p.Eligible, p.LastKnown = without(p.Eligible, lost), among(p, p.LastKnown, lost)
	p.MinISR = int32(min(m.minimums[p.TopicID], len(p.Replicas)-len(p.Adding)))
	if len(p.ISR) >= int(p.MinISR) {
		p.Eligible, p.LastKnown = nil, nil
	}
	if p.Leader != before.Leader || without(before.Replicas, p.Replicas) != nil {
		p.LeaderEpoch++
	}
	before.MinISR = p.MinISR // It changes within a partition epoch.
	if !samePartition(before, *p) {
		p.PartitionEpoch++
	}
}

// distrust follows an unclean registration.
func (m *model) distrust(id int32) {
	for _, p := range m.partitions {
		m.change(p, func() {
			if p.InSync(id) || slices.Contains(p.Eligible, id) {
				p.ISR, p.Eligible, p.LastKnown = without(p.ISR, []int32{id}), without(p.Eligible, []int32{id}), among(p, p.LastKnown, []int32{id})
			}
		})
	}
}

func (m *model) elect(e Election) errcode.Code {
	p := m.partitions[e.Key]
	switch {
	case p == nil:
		return errcode.UnknownTopicOrPartition
	case p.Leader == p.Replicas[0], e.Kind != Preferred && p.Leader != assignment.NoLeader:
		return errcode.ElectionNotNeeded
	}
	switch first := p.Replicas[0]; e.Kind {
	case Preferred:
		if !p.InSync(first) || !m.usable(p, first) {
			return errcode.PreferredLeaderNotAvailable
		}
		m.change(p, func() { p.Leader = first })
	case Unclean:
		winner := m.best(p, p.Replicas)
		if winner == nil {
			return errcode.EligibleLeadersNotAvailable
		}
		m.change(p, func() {
			p.ISR, p.Eligible, p.LastKnown = winner, nil, nil
			m.complete(p)
		})
	case Empty:
		return m.electEmpty(p)
	}
	return errcode.None
}

func (m *model) electEmpty(p *assignment.Partition) errcode.Code {
	listed := among(p, p.ISR, p.Eligible, p.LastKnown)
	registered := filter(listed, func(id int32) bool { return m.brokers[id] != nil })
	active := filter(registered, func(id int32) bool { return !m.brokers[id].Fenced && !m.brokers[id].ShuttingDown })
	winner := slices.Concat(p.ISR, active, registered, listed)[0]
	for i, id := range p.Replicas {
		if id == winner && m.brokers[id] == nil {
			return errcode.EligibleLeadersNotAvailable
		} else if m.online(p, id) && (slices.Contains(listed, id) || p.Dirs[i] != dirid.Unknown) {
			return errcode.InvalidRequest
		}
	}
	for _, id := range p.Replicas {
		delete(m.reports, Replica{p.Key, id})
	}
	p.ISR, p.Eligible, p.LastKnown = []int32{winner}, nil, nil
	m.setDir(p, winner, assignment.Assignment{Dir: dirid.Unknown})
	return errcode.None
}
