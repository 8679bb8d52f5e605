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

// image is the cluster's state, and what has changed since the last update.
type image struct {
	scope   assignment.Scope
	brokers map[int32]assignment.Broker
	isNode  map[int32]bool // whether the last registration had NodeFeature
	topics  map[dirid.ID]*topic
	byName  map[string]dirid.ID
	// gaps counts the partitions that a higher index implies but no record has given,
	// and inScope those that the reader gets.
	gaps, inScope int
	// settings is keyed by the topic's name, as Kafka's records are.
	settings map[string]map[string]string
	defaults minISRDefaults
	// cordons is the cordoned.log.dirs of the scope's broker, if the log sets it.
	cordons *string
	// recovering has the partitions that the scope's broker leads while Kafka marks it
	// as recovering, each with the proposal that clears the mark.
	recovering map[assignment.Key]assignment.ISRChange

	packer
	work partition

	// full means that the next update is a full one, so changes are not tracked.
	full bool
	// These have what has changed since the last update. The value says whether the
	// reader had it then, and so must hear of its removal.
	changedBrokers map[int32]bool
	changedTopics  map[dirid.ID]bool
	changed        map[assignment.Key]bool
	// deliveredDefault is the value of defaults in the last update.
	deliveredDefault int32
}

func newImage(scope assignment.Scope, staticMinISR int32) *image {
	return &image{
		scope:      scope,
		brokers:    map[int32]assignment.Broker{},
		isNode:     map[int32]bool{},
		topics:     map[dirid.ID]*topic{},
		byName:     map[string]dirid.ID{},
		settings:   map[string]map[string]string{},
		defaults:   minISRDefaults{static: staticMinISR},
		recovering: map[assignment.Key]assignment.ISRChange{},
		packer:     packer{numbers: map[dirid.ID]int32{}},
		full:       true,
	}
}

// apply changes the image by one record. After an error the image is unusable.
func (m *image) apply(rec record) error {
	r := &reader{kbin.Reader{Src: rec.body}}
	var err error
	switch rec.kind {
	case registerBroker:
		b, isNode := r.registration(rec.version)
		m.touchBroker(b.ID)
		m.brokers[b.ID], m.isNode[b.ID] = b, isNode
	case unregisterBroker, fenceBroker, unfenceBroker, changeBroker:
		err = m.changeBroker(rec.kind, r)
	case addTopic:
		err = m.addTopic(r.CompactString(), r.id())
	case changeSetting:
		m.changeSetting(r)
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
	p := &m.work
	t.partitions[key.Index] = m.pack(p)
	switch visible := m.scope.Includes(p.Replicas); {
	case !visible && !wasVisible:
		return
	case !visible:
		m.inScope--
	case !wasVisible:
		m.inScope++
	}
	m.touch(key, wasVisible)
	if p.recoveryState == leaderRecovering && p.Leader == m.scope.Broker && p.Leader != assignment.NoLeader {
		m.recovering[key] = assignment.ISRChange{
			Key: key, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ISR: slices.Clone(p.ISR),
		}
	} else if len(m.recovering) > 0 {
		delete(m.recovering, key)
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
		m.touchTopic(key.TopicID)
	}
	m.store(t, key, wasVisible)
	return nil
}

// clearEligible empties Eligible and LastKnown in one topic, or in all for "".
func (m *image) clearEligible(name string) {
	ids := maps.Keys(m.topics)
	if name != "" {
		ids = slices.Values([]dirid.ID{m.byName[name]})
	}
	for id := range ids {
		t, p := m.topics[id], &m.work
		for i := int32(0); t != nil && int(i) < len(t.partitions); i++ {
			if m.load(t, i) && len(p.Eligible)+len(p.LastKnown) > 0 {
				p.Eligible, p.LastKnown = p.Eligible[:0], p.LastKnown[:0]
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
	} else {
		m.refreshMinISR()
	}
	for _, id := range slices.Sorted(maps.Keys(m.changedBrokers)) {
		if b, ok := m.brokers[id]; ok {
			u.Brokers = append(u.Brokers, b)
		} else if m.changedBrokers[id] {
			u.RemovedBrokers = append(u.RemovedBrokers, id)
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(m.changedTopics), dirid.ID.Compare) {
		if t := m.topics[id]; t != nil {
			u.Topics = append(u.Topics, m.exportTopic(id, t))
		} else if m.changedTopics[id] {
			u.RemovedTopics = append(u.RemovedTopics, id)
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(m.changed), assignment.Key.Compare) {
		if t := m.topics[key.TopicID]; m.visible(t, key.Index) {
			u.Partitions = append(u.Partitions, m.work.export(key, t))
		} else if m.changed[key] {
			u.RemovedPartitions = append(u.RemovedPartitions, key)
		}
	}
	// The maps are replaced, since a cleared one would keep its largest size.
	m.changedBrokers, m.changedTopics, m.changed = map[int32]bool{}, map[dirid.ID]bool{}, map[assignment.Key]bool{}
	m.full, m.deliveredDefault = false, m.defaults.value()
	return u
}

func (m *image) addEverything(u *assignment.Update) {
	for _, id := range slices.Sorted(maps.Keys(m.brokers)) {
		u.Brokers = append(u.Brokers, m.brokers[id])
	}
	type entry struct {
		id dirid.ID
		*topic
	}
	topics := make([]entry, 0, len(m.topics))
	for id, t := range m.topics {
		topics = append(topics, entry{id, t})
	}
	slices.SortFunc(topics, func(a, b entry) int { return a.id.Compare(b.id) })
	u.Topics, u.Partitions = slices.Grow(u.Topics, len(topics)), slices.Grow(u.Partitions, m.inScope)
	for _, e := range topics {
		id, t := e.id, e.topic
		t.minISR = m.minISROf(t)
		u.Topics = append(u.Topics, m.exportTopic(id, t))
		for i := range int32(len(t.partitions)) {
			if m.visible(t, i) {
				u.Partitions = append(u.Partitions, m.work.export(assignment.Key{TopicID: id, Index: i}, t))
			}
		}
	}
}
