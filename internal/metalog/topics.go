package metalog

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// MinISRSetting is the name of the setting behind [assignment.Partition.MinISR], for
// topics and brokers alike.
const MinISRSetting = "min.insync.replicas"

// The kinds of resource that a ConfigRecord can name, as far as they matter here.
const (
	topicResource  = 2
	brokerResource = 4
)

type topic struct {
	name       string
	partitions []packed
	// minISR is the min.insync.replicas that applied in the last update, before the
	// cap of each partition.
	minISR int32
}

// minISRDefaults holds the values of min.insync.replicas for topics that have none
// of their own, in their order of precedence. Zero means that one is not set.
type minISRDefaults struct {
	broker, cluster, static int32
}

func (d minISRDefaults) value() int32 { return cmp.Or(d.broker, d.cluster, d.static, 1) }

// ParseMinISR returns a value of min.insync.replicas, or 0 if it is not a positive
// number.
func ParseMinISR(value string) int32 {
	if value == "" {
		return 0
	}
	n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 32)
	if err != nil {
		return 0
	}
	return int32(max(n, 0))
}

func (m *image) addTopic(name string, id dirid.ID) error {
	if m.topics[id] != nil {
		return errors.Wrapf(ErrCorrupt, "topic %s is created twice", id)
	}
	m.touchTopic(id)
	m.topics[id], m.byName[name] = &topic{name: name}, id
	return nil
}

func (m *image) removeTopic(id dirid.ID) {
	t := m.topics[id]
	if t == nil {
		return
	}
	m.touchTopic(id)
	for i, p := range t.partitions {
		key := assignment.Key{TopicID: id, Index: int32(i)}
		if p == "" {
			m.gaps--
		} else if m.visible(t, key.Index) {
			m.inScope--
			m.touch(key, true)
			delete(m.recovering, key)
		}
	}
	delete(m.topics, id)
	delete(m.byName, t.name)
	delete(m.settings, t.name)
}

// touchTopic must come before a topic is added or removed.
func (m *image) touchTopic(id dirid.ID) {
	if _, seen := m.changedTopics[id]; !seen && !m.full {
		m.changedTopics[id] = m.topics[id] != nil
	}
}

// changeSetting applies a ConfigRecord, whose null value deletes the setting. Of the
// brokers' settings, which include passwords, it keeps only min.insync.replicas and
// the scope's cordons.
func (m *image) changeSetting(r *reader) {
	resource, owner, name, value := r.Int8(), r.CompactString(), r.CompactString(), r.CompactNullableString()
	switch {
	case resource == topicResource:
		m.changeTopicSetting(owner, name, value)
	case resource == brokerResource && name == "cordoned.log.dirs" && owner == strconv.Itoa(int(m.scope.Broker)):
		m.cordons = value
	case resource == brokerResource && name == MinISRSetting:
		// A bad value counts as none. The log keeps it, so an error here would stop
		// every node for good.
		var minISR int32
		if value != nil {
			minISR = ParseMinISR(*value)
		}
		switch owner {
		case "":
			m.defaults.cluster = minISR
		case strconv.Itoa(int(m.scope.Broker)):
			m.defaults.broker = minISR
		}
	}
}

func (m *image) changeTopicSetting(topic, name string, value *string) {
	if id, exists := m.byName[topic]; exists {
		m.touchTopic(id)
	}
	settings := m.settings[topic]
	switch {
	case value == nil:
		delete(settings, name)
		if len(settings) == 0 {
			delete(m.settings, topic)
		}
	case settings == nil:
		m.settings[topic] = map[string]string{name: *value}
	default:
		settings[name] = *value
	}
}

// minISROf returns the min.insync.replicas that applies to a topic now.
func (m *image) minISROf(t *topic) int32 {
	return cmp.Or(ParseMinISR(m.settings[t.name][MinISRSetting]), m.defaults.value())
}

// refreshMinISR brings the topics' minISR up to date, and marks the partitions whose
// MinISR changes with it. Kafka writes no record for those.
func (m *image) refreshMinISR() {
	ids := maps.Keys(m.changedTopics)
	if m.defaults.value() != m.deliveredDefault {
		ids = maps.Keys(m.topics)
	}
	for id := range ids {
		t := m.topics[id]
		if t == nil {
			continue
		}
		old := t.minISR
		t.minISR = m.minISROf(t)
		if t.minISR == old {
			continue
		}
		for i := range int32(len(t.partitions)) {
			if m.visible(t, i) && m.work.capped(old) != m.work.capped(t.minISR) {
				m.touch(assignment.Key{TopicID: id, Index: i}, true)
			}
		}
	}
}

// capped limits a topic's min.insync.replicas to what the partition can reach without
// the replicas that are being added.
func (p *partition) capped(minISR int32) int32 {
	var settled int32
	for _, broker := range p.Replicas {
		if !slices.Contains(p.Adding, broker) {
			settled++
		}
	}
	return max(1, min(minISR, settled))
}

// exportTopic returns a copy that shares nothing with the image.
func (m *image) exportTopic(id dirid.ID, t *topic) assignment.Topic {
	return assignment.Topic{ID: id, Name: t.name, Partitions: int32(len(t.partitions)), Settings: maps.Clone(m.settings[t.name])}
}
