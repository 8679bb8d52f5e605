package metalog

import (
	"maps"
	"slices"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// maxGaps bounds the room kept for partitions that a higher index implies but
// no record has given yet. Kafka writes them nearly in order.
const maxGaps = 1 << 20

type topic struct {
	name       string
	partitions []packed
}

// image is the cluster's state, and what has changed since the last update.
type image struct {
	scope   assignment.Scope
	brokers map[int32]assignment.Broker
	synced  map[int32]bool // whether the last registration had SyncedFeature
	topics  map[dirid.ID]*topic
	byName  map[string]dirid.ID
	gaps    int

	packer
	work partition

	// full means that the next update is a full one, so changes are not tracked.
	full           bool
	changedBrokers map[int32]bool
	// changed has the partitions that have changed since the last update. The value
	// says whether the reader had the partition then, and so must hear of its removal.
	changed map[assignment.Key]bool
}

func newImage(scope assignment.Scope) *image {
	return &image{
		scope:   scope,
		brokers: map[int32]assignment.Broker{},
		synced:  map[int32]bool{},
		topics:  map[dirid.ID]*topic{},
		byName:  map[string]dirid.ID{},
		packer:  packer{numbers: map[dirid.ID]int32{}},
		full:    true,
	}
}

// apply changes the image by one record. After an error the image is unusable.
func (m *image) apply(rec record) error {
	r := &reader{kbin.Reader{Src: rec.body}}
	var err error
	switch rec.kind {
	case registerBroker:
		b, synced := r.registration(rec.version)
		m.touchBroker(b.ID)
		m.brokers[b.ID], m.synced[b.ID] = b, synced
	case unregisterBroker, fenceBroker, unfenceBroker, changeBroker:
		err = m.changeBroker(rec.kind, r)
	case addTopic:
		name, id := r.CompactString(), r.id()
		if m.topics[id] != nil {
			return errors.Wrapf(ErrCorrupt, "topic %s is created twice", id)
		}
		m.topics[id], m.byName[name] = &topic{name: name}, id
	case removeTopic:
		m.removeTopic(r.id())
	case addPartition, changePartition:
		err = m.changePartition(rec, r)
	case clearEligible:
		m.clearEligible(r.CompactString())
	default:
	}
	if !r.Ok() {
		return errors.Wrapf(ErrCorrupt, "record type %d is cut short", rec.kind)
	}
	return err
}

func (m *image) changeBroker(k kind, r *reader) error {
	id, epoch := r.Int32(), r.Int64()
	b, ok := m.brokers[id]
	if !ok || b.Epoch != epoch {
		return errors.Wrapf(ErrCorrupt, "broker %d is not registered with epoch %d", id, epoch)
	}
	m.touchBroker(id)
	switch k {
	case unregisterBroker:
		delete(m.brokers, id)
		return nil
	case changeBroker:
		r.brokerChange(&b)
	default:
		b.Fenced = k == fenceBroker
	}
	m.brokers[id] = b
	return nil
}

func (m *image) touchBroker(id int32) {
	if _, seen := m.changedBrokers[id]; !seen && !m.full {
		_, m.changedBrokers[id] = m.brokers[id]
	}
}

// load unpacks a partition into m.work, and reports whether there is one.
func (m *image) load(t *topic, index int32) bool {
	if t == nil || int(index) >= len(t.partitions) || t.partitions[index] == "" {
		return false
	}
	m.unpack(t.partitions[index], &m.work)
	return true
}

// visible is like load, but a partition outside the scope does not count.
func (m *image) visible(t *topic, index int32) bool {
	return m.load(t, index) && m.scope.Includes(m.work.Replicas)
}

func (m *image) touch(key assignment.Key, wasVisible bool) {
	if _, seen := m.changed[key]; !seen && !m.full {
		m.changed[key] = wasVisible
	}
}

// store packs m.work as the partition's new state.
func (m *image) store(t *topic, key assignment.Key, wasVisible bool) {
	t.partitions[key.Index] = m.pack(&m.work)
	if wasVisible || m.scope.Includes(m.work.Replicas) {
		m.touch(key, wasVisible)
	}
}

func (m *image) changePartition(rec record, r *reader) error {
	key, p := r.key(), &m.work
	t := m.topics[key.TopicID]
	if t == nil || key.Index < 0 || int(key.Index)-len(t.partitions) > maxGaps-m.gaps {
		return errors.Wrapf(ErrCorrupt, "topic %s cannot have a partition %d", key.TopicID, key.Index)
	}
	exists := m.load(t, key.Index)
	wasVisible := exists && m.scope.Includes(p.Replicas)
	switch {
	case rec.kind == addPartition:
		p.reset()
		r.partition(rec.version, p)
	case exists:
		r.partitionChange(p)
	default:
		return errors.Wrapf(ErrCorrupt, "%s-%d changes before it exists", t.name, key.Index)
	}
	if len(p.Dirs) > 0 && len(p.Dirs) != len(p.Replicas) {
		return errors.Wrapf(ErrCorrupt, "%s-%d has %d replicas in %d directories", t.name, key.Index, len(p.Replicas), len(p.Dirs))
	}
	if !exists {
		more := max(0, int(key.Index)+1-len(t.partitions))
		t.partitions = append(t.partitions, make([]packed, more)...)
		m.gaps += more - 1
	}
	m.store(t, key, wasVisible)
	return nil
}

func (m *image) removeTopic(id dirid.ID) {
	t := m.topics[id]
	if t == nil {
		return
	}
	for i, p := range t.partitions {
		if p == "" {
			m.gaps--
		} else if m.visible(t, int32(i)) {
			m.touch(assignment.Key{TopicID: id, Index: int32(i)}, true)
		}
	}
	delete(m.topics, id)
	delete(m.byName, t.name)
}

// clearEligible empties the eligible leaders of one topic, or of all for "".
func (m *image) clearEligible(name string) {
	ids := maps.Keys(m.topics)
	if name != "" {
		ids = slices.Values([]dirid.ID{m.byName[name]})
	}
	for id := range ids {
		t, p := m.topics[id], &m.work
		for i := int32(0); t != nil && int(i) < len(t.partitions); i++ {
			if m.load(t, i) && len(p.Eligible)+len(p.lastEligible) > 0 {
				p.Eligible, p.lastEligible = p.Eligible[:0], p.lastEligible[:0]
				p.PartitionEpoch++
				m.store(t, assignment.Key{TopicID: id, Index: i}, m.scope.Includes(p.Replicas))
			}
		}
	}
}

// update returns what has changed since the last call, in key order.
func (m *image) update(offset int64) assignment.Update {
	u := assignment.Update{Offset: offset, Full: m.full}
	if m.full {
		m.addEverything(&u)
	}
	for _, id := range slices.Sorted(maps.Keys(m.changedBrokers)) {
		if b, ok := m.brokers[id]; ok {
			u.Brokers = append(u.Brokers, b)
		} else if m.changedBrokers[id] {
			u.RemovedBrokers = append(u.RemovedBrokers, id)
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(m.changed), assignment.Key.Compare) {
		if t := m.topics[key.TopicID]; m.visible(t, key.Index) {
			u.Partitions = append(u.Partitions, m.work.export(key, t.name))
		} else if m.changed[key] {
			u.RemovedPartitions = append(u.RemovedPartitions, key)
		}
	}
	// The maps are replaced, since a cleared one would keep its largest size.
	m.full, m.changedBrokers, m.changed = false, map[int32]bool{}, map[assignment.Key]bool{}
	return u
}

func (m *image) addEverything(u *assignment.Update) {
	for _, id := range slices.Sorted(maps.Keys(m.brokers)) {
		u.Brokers = append(u.Brokers, m.brokers[id])
	}
	if m.scope.All {
		total := 0
		for _, t := range m.topics {
			total += len(t.partitions)
		}
		u.Partitions = slices.Grow(u.Partitions, total-m.gaps)
	}
	for _, id := range slices.SortedFunc(maps.Keys(m.topics), dirid.ID.Compare) {
		t := m.topics[id]
		for i := range int32(len(t.partitions)) {
			if m.visible(t, i) {
				u.Partitions = append(u.Partitions, m.work.export(assignment.Key{TopicID: id, Index: i}, t.name))
			}
		}
	}
}
