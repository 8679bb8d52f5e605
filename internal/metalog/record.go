package metalog

import (
	"slices"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// kind is the API key of a metadata record.
type kind uint32

const (
	registerBroker   kind = 0
	unregisterBroker kind = 1
	addTopic         kind = 2
	addPartition     kind = 3
	changeSetting    kind = 4
	changePartition  kind = 5
	fenceBroker      kind = 7
	unfenceBroker    kind = 8
	removeTopic      kind = 9
	changeBroker     kind = 17
	beginTransaction kind = 23
	endTransaction   kind = 24
	abortTransaction kind = 25
	clearEligible    kind = 28
)

// newestVersion returns the last version that can be read, for the kinds that
// change an image.
func (k kind) newestVersion() (version uint32, needed bool) {
	switch k {
	case registerBroker:
		return 4, true
	case changeBroker:
		return 3, true
	case addPartition, changePartition:
		return 2, true
	case unregisterBroker, addTopic, changeSetting, fenceBroker, unfenceBroker, removeTopic, clearEligible:
		return 0, true
	default:
		return 0, false
	}
}

type record struct {
	kind    kind
	version uint32
	body    []byte
}

func unframe(value []byte) (record, error) {
	r := kbin.Reader{Src: value}
	frame := r.Uvarint()
	rec := record{kind: kind(r.Uvarint()), version: r.Uvarint()}
	rec.body = r.Src
	if !r.Ok() || frame != 1 {
		return rec, errors.Wrap(ErrCorrupt, "malformed frame")
	}
	// A new version may add a field anywhere, so reading on would be a guess.
	if newest, needed := rec.kind.newestVersion(); needed && rec.version > newest {
		return rec, errors.Wrapf(errcode.UnsupportedVersion,
			"record type %d has version %d, and this release of logdirs reads up to %d", rec.kind, rec.version, newest)
	}
	return rec, nil
}

// reader reads Kafka's flexible encoding. After a fault it yields zeros, so
// check Ok once at the end.
type reader struct{ kbin.Reader }

func (r *reader) id() dirid.ID { return r.Uuid() }

func (r *reader) key() assignment.Key {
	index := r.Int32()
	return assignment.Key{TopicID: r.id(), Index: index}
}

// brokers reads a list into the storage of old. Null leaves old as it is.
func (r *reader) brokers(old []int32) []int32 {
	n := r.CompactArrayLen()
	if n >= 0 {
		old = old[:0]
	}
	for ; n > 0 && r.Ok(); n-- {
		old = append(old, r.Int32())
	}
	return old
}

// dirs is like brokers.
func (r *reader) dirs(old []dirid.ID) []dirid.ID {
	n := r.CompactArrayLen()
	if n >= 0 {
		old = old[:0]
	}
	for ; n > 0 && r.Ok(); n-- {
		old = append(old, r.id())
	}
	return old
}

// sortedDirs is like dirs but leaves the storage of old alone, since earlier
// updates share it.
func (r *reader) sortedDirs(old []dirid.ID) []dirid.ID {
	dirs := r.dirs(slices.Clone(old))
	if len(dirs) == 0 {
		return nil
	}
	slices.SortFunc(dirs, dirid.ID.Compare)
	return dirs
}

// tags visits a struct's tagged fields. During a visit r holds that field
// alone, and what the visit leaves unread is skipped.
func (r *reader) tags(visit func(tag uint32)) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		tag := r.Uvarint()
		field := r.Span(int(r.Uvarint()))
		rest := r.Src
		r.Src = field
		visit(tag)
		r.Src = rest
	}
}

func (r *reader) skipTags() { r.tags(func(uint32) {}) }

// NodeFeature is in the registration of a logdirs node, and not in a Kafka broker's.
// Its text must not change, since clusters have it in their logs.
const NodeFeature = "logdirs.synced.writes"

// registration also reports whether the broker offers [NodeFeature].
func (r *reader) registration(version uint32) (b assignment.Broker, isNode bool) {
	b = assignment.Broker{ID: r.Int32()}
	if version >= 2 {
		r.Bool() // migrating from ZooKeeper
	}
	b.Incarnation, b.Epoch = r.id(), r.Int64()
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		b.Listeners = append(b.Listeners, heartbeat.Listener{
			Name: r.CompactString(), Host: r.CompactString(), Port: r.Uint16(), Protocol: heartbeat.Protocol(r.Int16()),
		})
		r.skipTags()
	}
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		isNode = string(r.CompactBytes()) == NodeFeature || isNode
		r.Span(4) // the feature's range
		r.skipTags()
	}
	b.Rack, b.Fenced = string(r.CompactNullableBytes()), r.Bool()
	if version >= 1 {
		b.ShuttingDown = r.Bool()
	}
	r.tags(func(tag uint32) {
		switch tag {
		case 0:
			b.Dirs = r.sortedDirs(nil)
		case 1:
			b.CordonedDirs = r.sortedDirs(nil)
		}
	})
	return b, isNode
}

func (r *reader) brokerChange(b *assignment.Broker) {
	r.tags(func(tag uint32) {
		switch tag {
		case 0:
			if change := r.Int8(); change != 0 {
				b.Fenced = change > 0
			}
		case 1:
			b.ShuttingDown = r.Int8() > 0 || b.ShuttingDown
		case 2:
			// Kafka cannot record the loss of a broker's last directory.
			if dirs := r.sortedDirs(nil); dirs != nil {
				b.Dirs = dirs
			}
		case 3:
			b.CordonedDirs = r.sortedDirs(b.CordonedDirs)
		}
	})
}

// partition reads what follows the key into p, which must be blank.
func (r *reader) partition(version uint32, p *partition) {
	p.Replicas, p.ISR = r.brokers(p.Replicas), r.brokers(p.ISR)
	p.Removing, p.Adding = r.brokers(p.Removing), r.brokers(p.Adding)
	p.Leader, p.LeaderEpoch, p.PartitionEpoch = r.Int32(), r.Int32(), r.Int32()
	if version >= 1 {
		p.Dirs = r.dirs(p.Dirs)
	}
	r.tags(func(tag uint32) {
		switch tag {
		case 0:
			p.recoveryState = r.Int8()
		case 1:
			p.Eligible = r.brokers(p.Eligible)
		case 2:
			p.LastKnown = r.brokers(p.LastKnown)
		}
	})
}

// partitionChange applies what follows the key to p. The record carries no
// epochs: every reader derives them.
func (r *reader) partitionChange(p *partition) {
	const sameLeader, sameRecoveryState = -2, -1
	p.PartitionEpoch++
	r.tags(func(tag uint32) {
		switch tag {
		case 0:
			p.ISR = r.brokers(p.ISR)
		case 1:
			if leader := r.Int32(); leader != sameLeader {
				p.Leader = leader
				p.LeaderEpoch++
			}
		case 2:
			p.Replicas = r.brokers(p.Replicas)
		case 3:
			p.Removing = r.brokers(p.Removing)
		case 4:
			p.Adding = r.brokers(p.Adding)
		case 5:
			if state := r.Int8(); state != sameRecoveryState {
				p.recoveryState = state
			}
		case 6:
			p.Eligible = r.brokers(p.Eligible)
		case 7:
			p.LastKnown = r.brokers(p.LastKnown)
		case 8:
			p.Dirs = r.dirs(p.Dirs)
		}
	})
}
