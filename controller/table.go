package controller

import (
	"slices"
	"strings"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// noLeader is the leader position of a partition without one.
const noLeader = -1

// partition and replica hold no pointers: the collector skips them, and a
// snapshot is a plain copy.
type partition struct {
	topic, index       int32
	leaderEpoch, epoch int32
	first              int32 // of its replicas, in rows.replicas
	count              uint8 // of its replicas; 0 marks a free slot
	leader             int8  // a position among its replicas
	minISR             uint8 // its topic's minimum, capped by capMinimum
	touched            bool  // listed in table.touched
}

type replica struct {
	site             int32
	seat             uint8    // orders the ISR; 0 is outside it, and gaps are allowed
	standing         standing // unlisted while it has a seat
	adding, removing bool
}

type topic struct {
	id   dirid.ID
	name string
	// Snapshots and updates share these, so what they hold is never modified.
	slots    []int32 // of its partitions, by index
	settings map[string]string
}

// place is a directory ID as one broker uses it.
type place struct {
	dir    dirid.ID
	broker int32
}

// site is an interned place. It exists while a replica refers to it.
type site struct {
	place
	condition condition // caches Controller.conditionOf
	live      int32     // replicas here
	position  int32     // in table.brokerSites
	// members holds the slot of every partition with a replica here. A replica
	// that leaves keeps its entry until the next sweep, so the list may also hold
	// other slots, and some twice.
	members []int32
}

// rows is the part of the table that a snapshot copies.
type rows struct {
	topics     []topic
	partitions []partition
	replicas   []replica
	sites      []site
	// reports is by slot. Its lists are replaced, never modified.
	reports map[int32][]report
}

// table stores the partitions densely, indexed by topic and by directory.
type table struct {
	rows
	topicByID   map[dirid.ID]int32
	topicByName map[string]int32 // by collisionName
	siteByPlace map[place]int32
	brokerSites map[int32][]int32

	settingsSize    int                          // of all topics, in bytes
	defaultSettings map[string]map[string]string // by minimum; see putSettings

	freeTopics, freePartitions, freeSites []int32
	freeReplicas                          [MaxReplicas + 1][]int32 // by length of the run

	// What the record being applied has changed so far.
	touched []int32
	changes Changes
}

func newTable() table {
	return table{
		topicByID:   map[dirid.ID]int32{},
		topicByName: map[string]int32{},
		siteByPlace: map[place]int32{},
		brokerSites: map[int32][]int32{},

		defaultSettings: map[string]map[string]string{},
	}
}

// allocate returns the start of n unused items, reusing a freed run if it can.
func allocate[T any](items *[]T, free *[]int32, n int) int32 {
	if last := len(*free) - 1; last >= 0 {
		at := (*free)[last]
		*free = (*free)[:last]
		return at
	}
	*items = append(*items, make([]T, n)...)
	return int32(len(*items) - n)
}

// collisionName is equal for names that Kafka's metrics cannot tell apart.
func collisionName(name string) string { return strings.ReplaceAll(name, ".", "_") }

func (r *rows) replicasOf(p *partition) []replica {
	return r.replicas[p.first : p.first+int32(p.count)]
}

func (r *rows) brokerOf(rep replica) int32 { return r.sites[rep.site].broker }

func (r *rows) keyOf(p *partition) assignment.Key {
	return assignment.Key{TopicID: r.topics[p.topic].id, Index: p.index}
}

func (r *rows) leaderOf(p *partition) int32 {
	if p.leader == noLeader {
		return assignment.NoLeader
	}
	return r.brokerOf(r.replicas[p.first+int32(p.leader)])
}

// position returns the index of a broker's replica, or -1.
func (r *rows) position(replicas []replica, broker int32) int {
	for i, rep := range replicas {
		if r.brokerOf(rep) == broker {
			return i
		}
	}
	return -1
}

func (t *table) partitionCount() int { return len(t.partitions) - len(t.freePartitions) }

// find returns a partition's slot, or Kafka's code for its absence.
func (t *table) find(key assignment.Key) (int32, errcode.Code) {
	return t.slotOf(t.topicAt(key.TopicID), key.Index)
}

// topicAt returns a topic's position, or -1.
func (t *table) topicAt(id dirid.ID) int32 {
	if at, ok := t.topicByID[id]; ok {
		return at
	}
	return -1
}

func (t *table) slotOf(topicAt, index int32) (int32, errcode.Code) {
	if topicAt < 0 {
		return 0, errcode.UnknownTopicID
	}
	slots := t.topics[topicAt].slots
	if index < 0 || int(index) >= len(slots) {
		return 0, errcode.UnknownTopicOrPartition
	}
	return slots[index], errcode.None
}

// addTopic makes a topic that has no partitions yet, and returns its position.
func (t *table) addTopic(id dirid.ID, name string, settings map[string]string) int32 {
	at := allocate(&t.topics, &t.freeTopics, 1)
	t.topics[at] = topic{id: id, name: name}
	t.putSettings(&t.topics[at], settings)
	t.topicByID[id], t.topicByName[collisionName(name)] = at, at
	return at
}

// addPartitions returns the slots of new partitions, which have no replicas yet.
func (t *table) addPartitions(at int32, count int) []int32 {
	first := len(t.topics[at].slots)
	slots := slices.Grow(t.topics[at].slots, count)
	t.partitions = slices.Grow(t.partitions, max(0, count-len(t.freePartitions)))
	for index := first; index < first+count; index++ {
		slot := allocate(&t.partitions, &t.freePartitions, 1)
		t.partitions[slot] = partition{topic: at, index: int32(index), leader: noLeader}
		slots = append(slots, slot)
	}
	t.topics[at].slots = slots
	return slots[first:]
}

func (t *table) removeTopic(at int32) {
	old := t.topics[at]
	t.changes.Partitions = slices.Grow(t.changes.Partitions, len(old.slots))
	t.changes.Dropped = slices.Grow(t.changes.Dropped, len(old.slots)*t.replicationFactor(&old))
	// Backwards, so that the next topic gets the slots in rising order.
	for _, slot := range slices.Backward(old.slots) {
		t.changes.Partitions = append(t.changes.Partitions, t.keyOf(&t.partitions[slot]))
		t.setReplicas(slot, nil)
		t.freePartitions = append(t.freePartitions, slot)
	}
	delete(t.topicByID, old.id)
	delete(t.topicByName, collisionName(old.name))
	t.changes.Topics = append(t.changes.Topics, old.id)
	t.settingsSize -= sizeOf(old.settings)
	t.topics[at] = topic{}
	t.freeTopics = append(t.freeTopics, at)
	t.packReplicas()
}

// minPacking is the fewest freed replicas whose memory is worth giving back.
const minPacking = 1 << 16

// packReplicas drops the freed runs once they outnumber the rest. A run is reused only
// at its own length, so topics of other replication factors would add up without bound.
func (t *table) packReplicas() {
	live := t.replicaCount()
	if len(t.replicas)-live < max(live, len(t.partitions), minPacking) {
		return
	}
	packed := make([]replica, 0, live)
	for slot := range t.partitions {
		if p := &t.partitions[slot]; p.count > 0 {
			packed = append(packed, t.replicasOf(p)...)
			p.first = int32(len(packed)) - int32(p.count)
		}
	}
	t.replicas, t.freeReplicas = packed, [MaxReplicas + 1][]int32{}
}

// setReplicas replaces a partition's replicas with a copy of next. Those that
// stay must keep their sites. The leader keeps its role if it stays. The result
// says whether a replica was dropped, which must raise the leader epoch.
func (t *table) setReplicas(slot int32, next []replica) (dropped bool) {
	p := &t.partitions[slot]
	leader := t.leaderOf(p)
	old := append(make([]replica, 0, MaxReplicas), t.replicasOf(p)...)
	if len(next) != len(old) {
		if len(old) > 0 {
			t.freeReplicas[len(old)] = append(t.freeReplicas[len(old)], p.first)
		}
		p.first, p.count = 0, uint8(len(next))
		if len(next) > 0 {
			p.first = allocate(&t.replicas, &t.freeReplicas[len(next)], len(next))
		}
	}
	copy(t.replicasOf(p), next)
	p.leader = int8(t.position(next, leader))
	t.capMinimum(p)
	for _, rep := range next {
		if !onSite(old, rep.site) {
			t.join(rep.site, slot)
		}
	}
	for _, rep := range old {
		if !onSite(next, rep.site) {
			t.changes.Dropped = append(t.changes.Dropped, Replica{t.keyOf(p), t.brokerOf(rep)})
			t.leave(rep.site)
			dropped = true
		}
	}
	if dropped {
		t.forgetReports(slot)
	}
	return dropped
}

func onSite(replicas []replica, at int32) bool {
	return slices.ContainsFunc(replicas, func(rep replica) bool { return rep.site == at })
}

// intern returns the site of a place. A replica must join it before the record
// ends, or it is never freed.
func (c *Controller) intern(pl place) int32 {
	at, ok := c.siteByPlace[pl]
	if !ok {
		at = allocate(&c.sites, &c.freeSites, 1)
		c.sites[at] = site{place: pl, condition: c.conditionOf(pl), position: int32(len(c.brokerSites[pl.broker]))}
		c.siteByPlace[pl] = at
		c.brokerSites[pl.broker] = append(c.brokerSites[pl.broker], at)
	}
	return at
}

func (t *table) join(at, slot int32) {
	s := &t.sites[at]
	s.live++
	s.members = append(s.members, slot)
}

// leave follows the removal of a replica from a site.
func (t *table) leave(at int32) {
	s := &t.sites[at]
	s.live--
	if s.live == 0 {
		t.freeSite(at)
	} else if len(s.members) > 3*int(s.live)+16 {
		kept := make([]int32, 0, s.live)
		for slots := range slices.Chunk(s.members, warmBatch) {
			t.warm(slots)
			for _, slot := range slots {
				if onSite(t.replicasOf(&t.partitions[slot]), at) {
					kept = append(kept, slot)
				}
			}
		}
		slices.Sort(kept)
		s.members = slices.Compact(kept)
	}
}

func (t *table) freeSite(at int32) {
	s := &t.sites[at]
	siblings := t.brokerSites[s.broker]
	last := len(siblings) - 1
	siblings[s.position] = siblings[last]
	t.sites[siblings[last]].position = s.position
	if last == 0 {
		delete(t.brokerSites, s.broker)
	} else {
		t.brokerSites[s.broker] = siblings[:last]
	}
	delete(t.siteByPlace, s.place)
	*s = site{}
	t.freeSites = append(t.freeSites, at)
}

// move records another directory for one of a partition's replicas.
func (t *table) move(slot int32, rep *replica, to int32) {
	from := rep.site
	rep.site = to
	t.join(to, slot)
	t.leave(from)
}

// touch lists a partition among the changes.
func (t *table) touch(slot int32) {
	if p := &t.partitions[slot]; !p.touched {
		p.touched = true
		t.touched = append(t.touched, slot)
	}
}

// bump raises the epochs of a partition that has changed, and lists it.
func (t *table) bump(slot int32, newLeaderEpoch bool) {
	t.partitions[slot].raiseEpochs(newLeaderEpoch)
	t.touch(slot)
}

func (p *partition) raiseEpochs(leaderToo bool) {
	p.epoch++
	if leaderToo {
		p.leaderEpoch++
	}
}

// warmBatch is how many partitions are fetched into the cache at a time.
const warmBatch = 128

// warm reads partitions with their replicas and topics in loops without branches,
// so that the processor waits for many cache misses at once instead of one by one.
// The result only keeps the reads from being optimised away.
//
//go:noinline
func (r *rows) warm(slots []int32) (sum int32) { //nolint:unparam // See above.
	for _, slot := range slots {
		sum += r.partitions[slot].first + r.partitions[slot].topic
	}
	for _, slot := range slots {
		p := &r.partitions[slot]
		sum += r.replicas[p.first].site + r.replicas[p.first+max(int32(p.count), 1)-1].site
		sum += int32(r.topics[p.topic].id[0])
	}
	return sum
}

func (t *table) takeChanges() Changes {
	changes := t.changes
	changes.Partitions = slices.Grow(changes.Partitions, len(t.touched))
	for _, slot := range t.touched {
		p := &t.partitions[slot]
		p.touched = false
		changes.Partitions = append(changes.Partitions, t.keyOf(p))
	}
	t.changes, t.touched = Changes{}, t.touched[:0]
	return changes
}
