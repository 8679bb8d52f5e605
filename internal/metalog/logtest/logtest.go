// Package logtest writes metadata records and batches as Kafka's controller
// does, for tests that run without it.
package logtest

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// Record frames the parts of a record's body.
func Record(key, version byte, body ...[]byte) []byte {
	return append([]byte{1, key, version}, slices.Concat(body...)...)
}

// Int32 encodes a field.
func Int32(v int32) []byte { return kbin.AppendInt32(nil, v) }

// Int64 encodes a field.
func Int64(v int64) []byte { return kbin.AppendInt64(nil, v) }

// String encodes a field.
func String(v string) []byte { return kbin.AppendCompactString(nil, v) }

// Brokers encodes a list of broker IDs.
func Brokers(ids ...int32) []byte {
	out := kbin.AppendCompactArrayLen(nil, len(ids))
	for _, id := range ids {
		out = kbin.AppendInt32(out, id)
	}
	return out
}

// Dirs encodes a list of directory IDs.
func Dirs(ids ...dirid.ID) []byte {
	out := kbin.AppendCompactArrayLen(nil, len(ids))
	for _, id := range ids {
		out = append(out, id[:]...)
	}
	return out
}

// Tags holds encoded fields by tag.
type Tags map[uint32][]byte

// Bytes encodes the section that ends a struct.
func (t Tags) Bytes() []byte {
	var tags kmsg.Tags
	for tag, field := range t {
		tags.Set(tag, field)
	}
	return tags.AppendEach(kbin.AppendUvarint(nil, uint32(len(t))))
}

var noTags = []byte{0}

// Register returns a RegisterBrokerRecord.
func Register(b assignment.Broker) []byte {
	listeners := kbin.AppendCompactArrayLen(nil, len(b.Listeners))
	for _, e := range b.Listeners {
		listeners = slices.Concat(listeners, String(e.Name), String(e.Host), kbin.AppendUint16(nil, e.Port), kbin.AppendInt16(nil, int16(e.Protocol)), noTags)
	}
	features := slices.Concat([]byte{2}, String("metadata.version"), []byte{0, 17, 0, 33}, noTags)
	return Record(0, 4, Int32(b.ID), []byte{0}, b.Incarnation[:], Int64(b.Epoch), listeners, features, String(b.Rack),
		kbin.AppendBool(nil, b.Fenced), kbin.AppendBool(nil, b.ShuttingDown), Tags{0: Dirs(b.Dirs...), 1: Dirs(b.CordonedDirs...)}.Bytes())
}

// Topic returns a TopicRecord.
func Topic(name string, id dirid.ID) []byte { return Record(2, 0, String(name), id[:], noTags) }

// RemoveTopic returns a RemoveTopicRecord.
func RemoveTopic(id dirid.ID) []byte { return Record(9, 0, id[:], noTags) }

// TopicSetting returns a ConfigRecord for a topic. A nil value deletes the setting.
func TopicSetting(topic, name string, value *string) []byte { return setting(2, topic, name, value) }

// BrokerSetting is like [TopicSetting] for a broker's ID, or for "", which stands for all.
func BrokerSetting(broker, name string, value *string) []byte { return setting(4, broker, name, value) }

func setting(resource byte, owner, name string, value *string) []byte {
	return Record(4, 0, []byte{resource}, String(owner), String(name), kbin.AppendCompactNullableString(nil, value), noTags)
}

// Partition returns a PartitionRecord.
func Partition(p assignment.Partition) []byte {
	return Record(3, 2, Int32(p.Index), p.TopicID[:], Brokers(p.Replicas...), Brokers(p.ISR...), Brokers(p.Removing...),
		Brokers(p.Adding...), Int32(p.Leader), Int32(p.LeaderEpoch), Int32(p.PartitionEpoch), Dirs(p.Dirs...),
		Tags{1: Brokers(p.Eligible...), 2: Brokers(p.LastKnown...)}.Bytes())
}

// Change returns a PartitionChangeRecord.
func Change(key assignment.Key, tags Tags) []byte {
	return Record(5, 2, Int32(key.Index), key.TopicID[:], tags.Bytes())
}

// Batch returns a batch of records that starts at offset.
func Batch(offset int64, epoch int32, records ...[]byte) []byte {
	return batch(kmsg.RecordBatch{FirstOffset: offset, PartitionLeaderEpoch: epoch}, records)
}

// ControlBatch returns a batch with one record of the quorum's own.
func ControlBatch(offset int64, epoch int32) []byte {
	return batch(kmsg.RecordBatch{FirstOffset: offset, PartitionLeaderEpoch: epoch, Attributes: 0x20}, [][]byte{{0, 0, 0}})
}

// VotersBatch returns a batch with a VotersRecord that has one voter.
func VotersBatch(offset int64, node int32, dir dirid.ID) []byte {
	endpoints := slices.Concat([]byte{2}, String("CONTROLLER"), String("localhost"), []byte{0x23, 0x85}, noTags)
	voter := slices.Concat(Int32(node), dir[:], endpoints, []byte{0, 0, 0, 1}, noTags, noTags)
	return keyed(kmsg.RecordBatch{FirstOffset: offset, Attributes: 0x20}, Int32(6), [][]byte{slices.Concat([]byte{0, 0, 2}, voter, noTags)})
}

// FooterBatch returns the batch that ends a snapshot.
func FooterBatch(offset int64) []byte {
	return keyed(kmsg.RecordBatch{FirstOffset: offset, Attributes: 0x20}, Int32(4), [][]byte{{0, 0, 0}})
}

func batch(b kmsg.RecordBatch, records [][]byte) []byte { return keyed(b, nil, records) }

func keyed(b kmsg.RecordBatch, key []byte, records [][]byte) []byte {
	b.Magic, b.NumRecords, b.LastOffsetDelta = 2, int32(len(records)), int32(len(records))-1
	for i, value := range records {
		r := kmsg.Record{OffsetDelta: int32(i), Key: key, Value: value}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	return Seal(b.AppendTo(nil))
}

// Seal sets the length and checksum of one batch, in place.
func Seal(batch []byte) []byte {
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}
