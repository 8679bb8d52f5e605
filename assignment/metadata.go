package assignment

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// NoLeader is the leader of a partition that has none.
const NoLeader int32 = -1

// Key identifies a partition. A topic that is deleted and created again has a
// new ID, so its partitions have new keys.
type Key struct {
	TopicID dirid.ID
	Index   int32
}

// Compare orders keys by topic ID, then index.
func (k Key) Compare(other Key) int {
	if k.TopicID == other.TopicID {
		return cmp.Compare(k.Index, other.Index)
	}
	return k.TopicID.Compare(other.TopicID)
}

// Partition is what the controller records about a partition. Its slices are
// shared between readers: do not modify them.
type Partition struct {
	Key
	Topic string
	// Replicas lists broker IDs, the preferred leader first.
	Replicas []int32
	// Dirs holds each replica's directory, in the order of Replicas. An empty
	// list means that all are [dirid.Migrating].
	Dirs []dirid.ID
	// ISR is the in-sync set.
	ISR []int32
	// Eligible lists the eligible leader replicas. They left the ISR while it was
	// below MinISR, so they hold every committed record and may be elected. Kafka's
	// controller can also list a broker that is no longer a replica.
	Eligible []int32 `json:",omitzero"`
	// LastKnown lists the replicas that held every committed record, but may have
	// lost some since: they stopped uncleanly, or their copy was reported lost. It is
	// empty while the ISR has MinISR members.
	LastKnown []int32 `json:",omitzero"`
	// Adding and Removing describe a reassignment under way.
	Adding, Removing []int32
	// Leader is a broker ID or [NoLeader].
	Leader int32
	// LeaderEpoch rises when the leader changes or a replica is removed.
	LeaderEpoch int32
	// PartitionEpoch rises with every change.
	PartitionEpoch int32
	// MinISR is the topic's min.insync.replicas, capped by the number of replicas that
	// are not being added. Zero means 1. It can change within a partition epoch.
	MinISR int32 `json:",omitzero"`
}

// Name returns the topic and index as Kafka writes them, such as "orders-3".
func (p Partition) Name() string { return p.Topic + "-" + strconv.Itoa(int(p.Index)) }

// Dir returns the directory recorded for a broker's replica, and whether the
// broker is a replica at all.
func (p Partition) Dir(broker int32) (dirid.ID, bool) {
	i := slices.Index(p.Replicas, broker)
	if i < 0 || i >= len(p.Dirs) {
		return dirid.Migrating, i >= 0
	}
	return p.Dirs[i], true
}

// InSync reports whether a broker is in the ISR.
func (p Partition) InSync(broker int32) bool { return slices.Contains(p.ISR, broker) }

// Topic is what the controller records about a topic as a whole. Its map is shared
// between readers: do not modify it.
type Topic struct {
	ID   dirid.ID
	Name string
	// Partitions counts all of the topic's partitions, also those outside a reader's
	// scope.
	Partitions int32
	// Settings holds what was set for the topic, under Kafka's names, such as
	// retention.ms.
	Settings map[string]string `json:",omitzero"`
}

// Broker is a broker's registration.
type Broker struct {
	ID          int32
	Epoch       int64
	Incarnation dirid.ID
	Fenced      bool
	// ShuttingDown is set during a controlled shutdown.
	ShuttingDown bool
	// Dirs lists the online directories, sorted by [dirid.ID.Compare].
	Dirs []dirid.ID
	// CordonedDirs lists the directories that take no new replicas.
	CordonedDirs []dirid.ID
	// Listeners are the addresses that the broker advertises.
	Listeners []heartbeat.Listener
	Rack      string
}

// Scope selects the partitions that a reader of the metadata gets. Every
// reader gets every registration and every topic.
type Scope struct {
	// Broker selects the partitions of which this broker is a replica.
	Broker int32
	// All selects every partition instead.
	All bool
	// Since is the furthest point that the reader has acted on, for a controller that can
	// give its [History] only by looking that point up. It does not narrow the scope.
	Since heartbeat.Mark `json:",omitzero"`
}

// Includes reports whether a partition with these replicas is in the scope.
func (s Scope) Includes(replicas []int32) bool {
	return s.All || slices.Contains(replicas, s.Broker)
}

// Update brings a reader's metadata up to an offset. It holds committed state
// only, and names each broker, topic and partition at most once.
type Update struct {
	// Offset is that of the last record which the update reflects.
	Offset int64
	// Full means that the update replaces all earlier ones.
	Full bool
	// ClusterID is set in a full update, by a controller that has one.
	ClusterID string `json:",omitzero"`
	// History is set in a full update, and in any other that has a new term, by a controller
	// that keeps one.
	History History `json:",omitzero"`
	// Brokers, Topics and Partitions are new or changed, each given whole.
	Brokers    []Broker
	Topics     []Topic `json:",omitzero"`
	Partitions []Partition
	// RemovedBrokers were unregistered.
	RemovedBrokers []int32
	// RemovedTopics were deleted.
	RemovedTopics []dirid.ID `json:",omitzero"`
	// RemovedPartitions were deleted or left the scope.
	RemovedPartitions []Key
}
