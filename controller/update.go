package controller

import (
	"iter"
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// Broker returns a broker's registration, if it has one.
func (c *Controller) Broker(id int32) (assignment.Broker, bool) {
	if b := c.brokers[id]; b != nil {
		return b.Broker, true
	}
	return assignment.Broker{}, false
}

// BrokerIDs returns the registered brokers, in rising order.
func (c *Controller) BrokerIDs() []int32 { return slices.Clone(c.brokerIDs) }

// Partition returns a partition's state, if it exists.
func (c *Controller) Partition(key assignment.Key) (assignment.Partition, bool) {
	slot, code := c.find(key)
	if code != errcode.None {
		return assignment.Partition{}, false
	}
	return c.describe([]int32{slot})[0], true
}

// Full returns all the metadata in a scope. Its partitions are in an order that
// only depends on the controller's history.
func (c *Controller) Full(scope assignment.Scope) assignment.Update {
	update, slots := c.full(scope)
	update.Partitions = c.describe(slots)
	return update
}

// full returns a full update without its partitions, and their slots.
func (c *Controller) full(scope assignment.Scope) (assignment.Update, []int32) {
	update := assignment.Update{Offset: c.offset, Full: true, ClusterID: c.cfg.ClusterID, History: c.history, Topics: c.describeTopics()}
	for _, id := range c.brokerIDs {
		update.Brokers = append(update.Brokers, c.brokers[id].Broker)
	}
	if scope.All {
		return update, c.allSlots()
	}
	var slots []int32
	for _, at := range c.brokerSites[scope.Broker] {
		slots = append(slots, c.sites[at].members...)
	}
	slices.Sort(slots)
	return update, slices.DeleteFunc(slices.Compact(slots), func(slot int32) bool { return !c.inScope(scope, slot) })
}

// Count returns the number of partitions in a scope.
func (c *Controller) Count(scope assignment.Scope) int {
	if scope.All {
		return c.partitionCount()
	}
	n := 0
	for _, at := range c.brokerSites[scope.Broker] {
		n += int(c.sites[at].live)
	}
	return n
}

// Update returns the present state of what changed within a scope. It brings a
// reader up to date if changes covers every record since that reader's last update.
func (c *Controller) Update(scope assignment.Scope, changes Changes) assignment.Update {
	update, slots := c.update(scope, changes)
	update.Partitions = c.describe(slots)
	return update
}

// update returns an update without its partitions, and their slots.
func (c *Controller) update(scope assignment.Scope, changes Changes) (assignment.Update, []int32) {
	update := assignment.Update{Offset: c.offset}
	if changes.History {
		update.History = c.history
	}
	for _, id := range changes.Brokers {
		if b := c.brokers[id]; b != nil {
			update.Brokers = append(update.Brokers, b.Broker)
		} else {
			update.RemovedBrokers = append(update.RemovedBrokers, id)
		}
	}
	for _, id := range changes.Topics {
		if at := c.topicAt(id); at >= 0 {
			update.Topics = append(update.Topics, c.topics[at].describe())
		} else {
			update.RemovedTopics = append(update.RemovedTopics, id)
		}
	}
	var slots []int32
	for _, key := range changes.Partitions {
		if slot, code := c.find(key); code == errcode.None && c.inScope(scope, slot) {
			slots = append(slots, slot)
		} else if scope.All {
			update.RemovedPartitions = append(update.RemovedPartitions, key)
		}
	}
	for _, rep := range changes.Dropped {
		if !scope.All && rep.Broker == scope.Broker {
			if slot, code := c.find(rep.Key); code != errcode.None || !c.inScope(scope, slot) {
				update.RemovedPartitions = append(update.RemovedPartitions, rep.Key)
			}
		}
	}
	return update, slots
}

// Replicas yields the present replicas of the partitions that exist. With
// Changes.Dropped, it tells which brokers a change concerns.
func (c *Controller) Replicas(keys []assignment.Key) iter.Seq[Replica] {
	return func(yield func(Replica) bool) {
		for _, key := range keys {
			slot, code := c.find(key)
			if code != errcode.None {
				continue
			}
			for _, rep := range c.replicasOf(&c.partitions[slot]) {
				if !yield(Replica{key, c.brokerOf(rep)}) {
					return
				}
			}
		}
	}
}

func (c *Controller) inScope(scope assignment.Scope, slot int32) bool {
	return scope.All || c.position(c.replicasOf(&c.partitions[slot]), scope.Broker) >= 0
}

func (t *topic) describe() assignment.Topic {
	return assignment.Topic{ID: t.id, Name: t.name, Partitions: int32(len(t.slots)), Settings: t.settings}
}

func (r *rows) describeTopics() (topics []assignment.Topic) {
	for i := range r.topics {
		if t := &r.topics[i]; t.slots != nil {
			if topics == nil {
				topics = make([]assignment.Topic, 0, len(r.topics)-i)
			}
			topics = append(topics, t.describe())
		}
	}
	return topics
}

func (r *rows) allSlots() []int32 {
	slots := make([]int32, 0, len(r.partitions))
	for _, t := range r.topics {
		slots = append(slots, t.slots...)
	}
	return slots
}

// describeBatch is how many partitions share the memory of their lists. It is
// small because a reader that keeps one partition keeps that memory.
const describeBatch = 16

func (r *rows) describe(slots []int32) []assignment.Partition {
	if len(slots) == 0 {
		return nil
	}
	out := make([]assignment.Partition, len(slots))
	var (
		ids    []int32
		dirs   []dirid.ID
		buffer [MaxReplicas]replica
	)
	for i, slot := range slots {
		p, d := &r.partitions[slot], &out[i]
		n := int(p.count)
		if len(dirs) < n {
			room := n * min(describeBatch, len(slots)-i)
			ids, dirs = make([]int32, 2*room), make([]dirid.ID, room)
		}
		replicas := append(buffer[:0], r.replicasOf(p)...)
		inSync := closeSeats(replicas)
		d.Key, d.Topic = r.keyOf(p), r.topics[p.topic].name
		d.Leader, d.LeaderEpoch, d.PartitionEpoch, d.MinISR = r.leaderOf(p), p.leaderEpoch, p.epoch, int32(p.minISR)
		d.Replicas, d.Dirs = ids[:n:n], dirs[:n:n]
		// No replica is in two of these lists, so together they fit in n places.
		rest := ids[n : 2*n]
		d.ISR = take(&rest, inSync)
		if inSync < int(p.minISR) {
			d.Eligible = take(&rest, countFunc(replicas, isEligible))[:0]
			d.LastKnown = take(&rest, countFunc(replicas, isLastKnown))[:0]
		}
		ids, dirs = ids[2*n:], dirs[n:]
		for j, rep := range replicas {
			s := &r.sites[rep.site]
			d.Replicas[j], d.Dirs[j] = s.broker, s.dir
			switch {
			case seated(rep):
				d.ISR[rep.seat-1] = s.broker
			case isEligible(rep):
				d.Eligible = append(d.Eligible, s.broker)
			case isLastKnown(rep):
				d.LastKnown = append(d.LastKnown, s.broker)
			}
			if rep.adding {
				d.Adding = append(d.Adding, s.broker)
			}
			if rep.removing {
				d.Removing = append(d.Removing, s.broker)
			}
		}
		slices.Sort(d.Adding)
	}
	return out
}

// take cuts n items off a list. It returns nil for none.
func take(list *[]int32, n int) []int32 {
	if n == 0 {
		return nil
	}
	head := (*list)[:n:n]
	*list = (*list)[n:]
	return head
}
