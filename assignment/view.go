package assignment

import (
	"cmp"
	"maps"
	"slices"

	"github.com/logdirs/logdirs/dirid"
)

// View is a reader's copy of the metadata. The zero value is empty.
type View struct {
	next       int64 // the offset after the last one applied
	brokers    map[int32]Broker
	partitions map[Key]*Partition
	topics     map[string]topic
}

type topic struct {
	id         dirid.ID
	partitions int
}

// Apply takes an update and returns the partitions that it removed, followed by
// those that it added or changed. An update older than the view changes
// nothing. The view keeps the update's partitions' slices.
func (v *View) Apply(u Update) []Key {
	if u.Offset < v.Offset() {
		return nil
	}
	v.next = u.Offset + 1
	if v.partitions == nil {
		v.brokers = map[int32]Broker{}
		v.partitions = make(map[Key]*Partition, len(u.Partitions))
		v.topics = map[string]topic{}
	}
	removed := u.RemovedPartitions
	if u.Full {
		clear(v.brokers)
		removed = v.absentFrom(u.Partitions)
	}
	for _, id := range u.RemovedBrokers {
		delete(v.brokers, id)
	}
	for _, b := range u.Brokers {
		v.brokers[b.ID] = b
	}

	changed := make([]Key, 0, len(removed)+len(u.Partitions))
	for _, key := range removed {
		if p := v.partitions[key]; p != nil {
			delete(v.partitions, key)
			v.count(p, -1)
			changed = append(changed, key)
		}
	}
	for i := range u.Partitions {
		next := &u.Partitions[i]
		p := v.partitions[next.Key]
		if p == nil {
			p = new(Partition)
			v.partitions[next.Key] = p
			v.count(next, +1)
		}
		*p = *next
		changed = append(changed, next.Key)
	}
	return changed
}

// count keeps a topic's name for as long as the view has a partition of it.
func (v *View) count(p *Partition, delta int) {
	if n := v.topics[p.Topic].partitions + delta; n > 0 {
		v.topics[p.Topic] = topic{p.TopicID, n}
	} else {
		delete(v.topics, p.Topic)
	}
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

// Broker returns a broker's registration.
func (v *View) Broker(id int32) (Broker, bool) {
	b, ok := v.brokers[id]
	return b, ok
}

// Brokers returns every registration, ordered by ID.
func (v *View) Brokers() []Broker {
	return slices.SortedFunc(maps.Values(v.brokers), func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
}

// Partition returns a partition by key.
func (v *View) Partition(key Key) (Partition, bool) { return found(v.partitions[key]) }

// Lookup returns a partition by name.
func (v *View) Lookup(topic string, index int32) (Partition, bool) {
	return v.Partition(Key{v.topics[topic].id, index})
}

// Shared returns the view's own copy of a partition, or nil, for a reader that
// would otherwise keep a second. Apply changes it in place, and leaves it as it
// was once the partition is removed.
func (v *View) Shared(key Key) *Partition { return v.partitions[key] }

func found(p *Partition) (Partition, bool) {
	if p == nil {
		return Partition{Leader: NoLeader}, false
	}
	return *p, true
}

// Partitions returns every partition, ordered by topic name and index.
func (v *View) Partitions() []Partition {
	sorted := slices.SortedFunc(maps.Values(v.partitions), func(a, b *Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), a.Compare(b.Key))
	})
	partitions := make([]Partition, len(sorted))
	for i, p := range sorted {
		partitions[i] = *p
	}
	return partitions
}
