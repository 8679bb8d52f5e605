package controller

import (
	"context"
	"maps"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// Service is a running controller, as the packages local and quorum offer it.
// It is a logdirs.Controller with the operator's calls added. It may gain
// methods, so embed it in a wrapper or a fake.
//
// It is safe for concurrent use. A call returns once its effect is durable. A
// refusal wraps an errcode.Code; after any other error the call may or may not
// have taken effect. The methods of [Controller] describe what each call does.
type Service interface {
	Register(ctx context.Context, req heartbeat.Registration) (epoch int64, err error)
	Heartbeat(ctx context.Context, req heartbeat.Request) (heartbeat.Response, error)
	AssignReplicasToDirs(ctx context.Context, req assignment.Request) (assignment.Response, error)
	AlterPartition(ctx context.Context, req assignment.ISRRequest) (assignment.ISRResponse, error)
	// Watch calls apply with a full update and then with the changes, until ctx
	// ends or the controller goes away. A slow apply gets merged changes, or a
	// full update in their place, and holds back nobody else.
	Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error

	// Metadata returns every broker, topic and partition.
	Metadata(ctx context.Context) (assignment.Update, error)
	// CreateTopic spreads a new topic over the brokers, and returns its ID.
	CreateTopic(ctx context.Context, name string, partitions, replicationFactor int, options ...TopicOption) (dirid.ID, error)
	// CreateTopicOn creates a topic with one partition for each list of brokers.
	CreateTopicOn(ctx context.Context, name string, replicas [][]int32, options ...TopicOption) (dirid.ID, error)
	// CreatePartitions adds partitions to a topic until it has total. They go on the
	// given lists of brokers, one for each new partition, or else are spread.
	CreatePartitions(ctx context.Context, name string, total int, replicas ...[]int32) error
	// AlterTopicSettings sets and removes settings of a topic, and keeps the others.
	AlterTopicSettings(ctx context.Context, name string, set map[string]string, remove ...string) error
	DeleteTopic(ctx context.Context, name string) error
	Reassign(ctx context.Context, key assignment.Key, replicas []int32) error
	CancelReassignment(ctx context.Context, key assignment.Key) error
	// Preview returns an election pinned to what it would do. Passing that to
	// Elect does exactly that, or nothing.
	Preview(ctx context.Context, e Election) (Election, error)
	Elect(ctx context.Context, e Election) error
	Unregister(ctx context.Context, broker int32) error
}

// TopicOption adds to the description of a topic that a [Service] is to create.
type TopicOption func(*Topic)

// WithSettings gives a new topic settings, under Kafka's names.
func WithSettings(settings map[string]string) TopicOption {
	return func(t *Topic) {
		if t.Settings == nil && len(settings) > 0 {
			t.Settings = map[string]string{}
		}
		maps.Copy(t.Settings, settings)
	}
}
