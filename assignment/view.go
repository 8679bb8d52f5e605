package assignment

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// View is a reader's copy of the metadata. The zero value is empty.
//
// It has every topic that an update has described. It also derives a topic from
// any partition that came without one: that topic has no settings, counts its
// partitions up to the highest index seen, and goes with its last partition.
type View struct {
	// Intern, if set, returns a partition equal to the given one that will never change. The view
	// keeps that instead of a copy, so many views in one process can share their memory. Set it
	// before the first update.
	Intern func(*Partition) *Partition

	next       int64 // the offset after the last one applied
	history    History
	brokers    []Broker // ordered by ID
	partitions map[Key]*viewPartition
	topics     map[dirid.ID]*viewTopic
	topicIDs   map[string]dirid.ID
}

type viewTopic struct {
	Topic
	described  bool             // by Update.Topics, and not only derived
	partitions []*viewPartition // in no order
}

type viewPartition struct {
	*Partition
	position int // in its topic's partitions
}

// Apply takes an update and returns the partitions that it removed, followed by
// those that it added or changed. An update older than the view changes
// nothing. The view keeps the update's slices and maps.
func (v *View) Apply(u Update) []Key {
	if u.Offset < v.Offset() {
		return nil
	}
	v.next = u.Offset + 1
	if u.Full || len(u.History.Terms) > 0 {
		v.history = u.History
	}
	if v.partitions == nil {
		v.partitions = make(map[Key]*viewPartition, len(u.Partitions))
		v.topics, v.topicIDs = map[dirid.ID]*viewTopic{}, map[string]dirid.ID{}
	}
	removed, removedTopics := u.RemovedPartitions, u.RemovedTopics
	if u.Full {
		v.brokers = nil
		removed, removedTopics = v.absentFrom(u.Partitions), slices.Collect(maps.Keys(v.topics))
	}
	for _, id := range u.RemovedBrokers {
		v.brokers = slices.DeleteFunc(v.brokers, func(b Broker) bool { return b.ID == id })
	}
	for _, b := range u.Brokers {
		if i, known := v.findBroker(b.ID); known {
			v.brokers[i] = b
		} else {
			v.brokers = slices.Insert(v.brokers, i, b)
		}
	}

	changed := make([]Key, 0, len(removed)+len(u.Partitions))
	for _, key := range removed {
		if p := v.partitions[key]; p != nil {
			v.removePartition(p)
			changed = append(changed, key)
		}
	}
	for _, id := range removedTopics {
		if t := v.topics[id]; t != nil {
			t.described, t.Settings = false, nil
			v.dropIfUnused(t)
		}
	}
	for _, next := range u.Topics {
		t := v.ensureTopic(next.ID, next.Name)
		t.Topic, t.described = next, true
	}
	for i := range u.Partitions {
		v.putPartition(&u.Partitions[i])
		changed = append(changed, u.Partitions[i].Key)
	}
	return changed
}

func (v *View) ensureTopic(id dirid.ID, name string) *viewTopic {
	t := v.topics[id]
	if t == nil {
		t = &viewTopic{Topic: Topic{ID: id, Name: name}}
		v.topics[id], v.topicIDs[name] = t, id
	}
	return t
}

func (v *View) dropIfUnused(t *viewTopic) {
	if t.described || len(t.partitions) > 0 {
		return
	}
	delete(v.topics, t.ID)
	if v.topicIDs[t.Name] == t.ID { // A newer topic may have taken the name.
		delete(v.topicIDs, t.Name)
	}
}

func (v *View) putPartition(next *Partition) {
	p := v.partitions[next.Key]
	if p == nil {
		t := v.ensureTopic(next.TopicID, next.Topic)
		p = &viewPartition{position: len(t.partitions)}
		v.partitions[next.Key], t.partitions = p, append(t.partitions, p)
		t.Partitions = max(t.Partitions, next.Index+1)
	}
	switch {
	case v.Intern != nil:
		p.Partition = v.Intern(next)
	case p.Partition == nil:
		p.Partition = new(*next)
	default:
		*p.Partition = *next
	}
}

func (v *View) removePartition(p *viewPartition) {
	delete(v.partitions, p.Key)
	t := v.topics[p.TopicID]
	last := len(t.partitions) - 1
	t.partitions[p.position], t.partitions[last].position = t.partitions[last], p.position
	t.partitions = slices.Delete(t.partitions, last, last+1)
	v.dropIfUnused(t)
}

func (v *View) absentFrom(partitions []Partition) []Key {
	absent := maps.Clone(v.partitions)
	for i := range partitions {
		delete(absent, partitions[i].Key)
	}
	return slices.SortedFunc(maps.Keys(absent), Key.Compare)
}

// Offset returns the offset of the last update, or -1.
func (v *View) Offset() int64 { return v.next - 1 }

// History returns the controller's history, as far as the view has come.
func (v *View) History() History { return v.history }

// Mark returns the point in that history which the view shows. Before applying a full update,
// a broker checks that the update's history contains it.
func (v *View) Mark() heartbeat.Mark { return v.history.Mark(v.Offset()) }

// Broker returns a broker's registration.
func (v *View) Broker(id int32) (Broker, bool) {
	if i, known := v.findBroker(id); known {
		return v.brokers[i], true
	}
	return Broker{}, false
}

// findBroker returns where a broker is in the list, or would be.
func (v *View) findBroker(id int32) (int, bool) {
	return sort.Find(len(v.brokers), func(i int) int { return cmp.Compare(id, v.brokers[i].ID) })
}

// Brokers returns every registration, ordered by ID.
func (v *View) Brokers() []Broker { return append([]Broker(nil), v.brokers...) }

// Topic returns a topic by name.
func (v *View) Topic(name string) (Topic, bool) {
	id, ok := v.topicIDs[name]
	if !ok {
		return Topic{}, false
	}
	return v.TopicByID(id)
}

// TopicByID returns a topic by ID.
func (v *View) TopicByID(id dirid.ID) (Topic, bool) {
	if t := v.topics[id]; t != nil {
		return t.Topic, true
	}
	return Topic{}, false
}

// Topics returns every topic, ordered by name.
func (v *View) Topics() []Topic {
	topics := make([]Topic, 0, len(v.topics))
	for _, t := range v.topics {
		topics = append(topics, t.Topic)
	}
	slices.SortFunc(topics, func(a, b Topic) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.ID.Compare(b.ID)) })
	return topics
}

// TopicPartitions returns those of a topic's partitions that the view has, ordered
// by index. Its cost does not depend on the other topics.
func (v *View) TopicPartitions(id dirid.ID) []Partition {
	t := v.topics[id]
	if t == nil {
		return nil
	}
	return t.appendPartitions(make([]Partition, 0, len(t.partitions)))
}

func (t *viewTopic) appendPartitions(to []Partition) []Partition {
	sorted := slices.Clone(t.partitions)
	slices.SortFunc(sorted, func(a, b *viewPartition) int { return cmp.Compare(a.Index, b.Index) })
	for _, p := range sorted {
		to = append(to, *p.Partition)
	}
	return to
}

// Partition returns a partition by key.
func (v *View) Partition(key Key) (Partition, bool) {
	if p := v.Shared(key); p != nil {
		return *p, true
	}
	return Partition{Leader: NoLeader}, false
}

// Lookup returns a partition by name.
func (v *View) Lookup(topic string, index int32) (Partition, bool) {
	id, ok := v.topicIDs[topic]
	if !ok {
		return Partition{Leader: NoLeader}, false
	}
	return v.Partition(Key{id, index})
}

// Shared returns the view's own copy of a partition, or nil, for a reader that
// would otherwise keep a second. Apply changes it in place, and leaves it as it
// was once the partition is removed. With Intern it never changes: ask again for
// each partition that Apply returns.
func (v *View) Shared(key Key) *Partition {
	if p := v.partitions[key]; p != nil {
		return p.Partition
	}
	return nil
}

// Partitions returns every partition, ordered by topic name and index.
func (v *View) Partitions() []Partition {
	partitions := make([]Partition, 0, len(v.partitions))
	for _, t := range v.Topics() {
		partitions = v.topics[t.ID].appendPartitions(partitions)
	}
	return partitions
}
