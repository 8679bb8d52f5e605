package engine

import (
	"context"
	"crypto/rand"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// Reply answers a [controller.Request].
type Reply struct {
	Epoch     int64               `json:",omitzero"`
	Heartbeat heartbeat.Response  `json:",omitzero"`
	Codes     []errcode.Code      `json:",omitzero"`
	Election  controller.Election `json:",omitzero"`
	// Halted answers an empty request with why the controller has halted, if it has.
	Halted string `json:",omitzero"`
}

// Backend reaches the active controller. An empty request only asks whether it is
// active.
type Backend interface {
	Call(ctx context.Context, req controller.Request) (Reply, error)
	Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error
}

// API returns the service that b answers.
func API(b Backend) controller.Service { return api{b} }

type api struct{ Backend }

func (a api) Register(ctx context.Context, req heartbeat.Registration) (int64, error) {
	reply, err := a.Call(ctx, controller.Request{Register: &req})
	return reply.Epoch, err
}

func (a api) Heartbeat(ctx context.Context, req heartbeat.Request) (heartbeat.Response, error) {
	reply, err := a.Call(ctx, controller.Request{Heartbeat: &req})
	return reply.Heartbeat, err
}

func (a api) AssignReplicasToDirs(ctx context.Context, req assignment.Request) (assignment.Response, error) {
	reply, err := a.Call(ctx, controller.Request{Assign: &req})
	return assignment.Response{Codes: reply.Codes}, err
}

func (a api) AlterPartition(ctx context.Context, req assignment.ISRRequest) (assignment.ISRResponse, error) {
	reply, err := a.Call(ctx, controller.Request{AlterPartition: &req})
	return assignment.ISRResponse{Codes: reply.Codes}, err
}

func (a api) Metadata(ctx context.Context) (assignment.Update, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var first assignment.Update
	err := a.Watch(ctx, assignment.Scope{All: true}, func(update assignment.Update) {
		if !first.Full {
			first = update
			cancel()
		}
	})
	if first.Full {
		return first, nil
	}
	return first, err
}

func (a api) CreateTopic(ctx context.Context, name string, partitions, replicationFactor int, options ...controller.TopicOption) (dirid.ID, error) {
	return a.create(ctx, controller.Topic{Name: name, Partitions: partitions, ReplicationFactor: replicationFactor}, options)
}

func (a api) CreateTopicOn(ctx context.Context, name string, replicas [][]int32, options ...controller.TopicOption) (dirid.ID, error) {
	return a.create(ctx, controller.Topic{Name: name, Replicas: replicas}, options)
}

func (a api) create(ctx context.Context, topic controller.Topic, options []controller.TopicOption) (id dirid.ID, err error) {
	for _, option := range options {
		option(&topic)
	}
	topic.ID, err = dirid.NewV4(rand.Reader)
	if err != nil {
		return id, err
	}
	if err := a.do(ctx, controller.Request{CreateTopic: &topic}); err != nil {
		return id, err
	}
	return topic.ID, nil
}

func (a api) CreatePartitions(ctx context.Context, name string, total int, replicas ...[]int32) error {
	return a.do(ctx, controller.Request{CreatePartitions: &controller.Growth{Topic: name, Total: total, Replicas: replicas}})
}

func (a api) AlterTopicSettings(ctx context.Context, name string, set map[string]string, remove ...string) error {
	return a.do(ctx, controller.Request{AlterTopicSettings: &controller.SettingsChange{Topic: name, Set: set, Remove: remove}})
}

func (a api) DeleteTopic(ctx context.Context, name string) error {
	return a.do(ctx, controller.Request{DeleteTopicNamed: &name})
}

func (a api) Reassign(ctx context.Context, key assignment.Key, replicas []int32) error {
	return a.do(ctx, controller.Request{Reassign: &controller.Reassignment{Key: key, Replicas: replicas}})
}

func (a api) CancelReassignment(ctx context.Context, key assignment.Key) error {
	return a.do(ctx, controller.Request{CancelReassignment: &key})
}

func (a api) Preview(ctx context.Context, e controller.Election) (controller.Election, error) {
	e.Comparison = nil // It is only ever an answer.
	reply, err := a.Call(ctx, controller.Request{Preview: &e})
	return reply.Election, err
}

func (a api) Elect(ctx context.Context, e controller.Election) error {
	e.Comparison = nil
	return a.do(ctx, controller.Request{Elect: &e})
}

func (a api) Unregister(ctx context.Context, broker int32) error {
	return a.do(ctx, controller.Request{Unregister: &broker})
}

func (a api) do(ctx context.Context, req controller.Request) error {
	_, err := a.Call(ctx, req)
	return err
}
