package server

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/errcode"
)

// maxPartitions bounds a topic, since every partition takes folders and memory.
const maxPartitions = 100_000

var (
	errValidateOnly = fmt.Errorf("this broker cannot validate a change without making it: %w", errcode.InvalidRequest)
	errTooMany      = fmt.Errorf("a topic may have up to %d partitions: %w", maxPartitions, errcode.InvalidPartitions)
)

// The two requests here ignore their timeout, which in Kafka may be zero for "do not wait".

func (b *Broker) createTopics(ctx context.Context, req *kmsg.CreateTopicsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.CreateTopicsResponse)
	for _, asked := range req.Topics {
		topic, err := assignment.Topic{}, errValidateOnly
		if !req.ValidateOnly {
			topic, err = b.createTopic(ctx, asked)
		}
		answer := add(&resp.Topics)
		answer.Topic, answer.ErrorCode, answer.ErrorMessage = asked.Topic, wireCode(err), wireMessage(err)
		if first, known := b.node.Partition(asked.Topic, 0); known && err == nil {
			answer.TopicID, answer.NumPartitions, answer.ReplicationFactor = topic.ID, topic.Partitions, int16(len(first.Replicas))
		}
	}
	return resp
}

// createTopic returns once this broker has seen the new topic.
func (b *Broker) createTopic(ctx context.Context, asked kmsg.CreateTopicsRequestTopic) (assignment.Topic, error) {
	partitions, replicas := int(asked.NumPartitions), int(asked.ReplicationFactor)
	switch {
	case partitions > maxPartitions:
		return assignment.Topic{}, errTooMany
	case len(asked.ReplicaAssignment) > 0:
		return assignment.Topic{}, fmt.Errorf("give counts, and the controller places the replicas: %w", errcode.InvalidReplicaAssignment)
	case partitions == -1:
		partitions = b.cfg.DefaultPartitions
	}
	if replicas == -1 {
		replicas = b.cfg.DefaultReplicationFactor
	}
	settings := map[string]string{}
	for _, setting := range asked.Configs {
		if setting.Value == nil {
			return assignment.Topic{}, fmt.Errorf("%.300q has no value: %w", setting.Name, errcode.InvalidConfig)
		}
		settings[setting.Name] = *setting.Value
	}
	if _, err := b.cfg.Controller.CreateTopic(ctx, asked.Topic, partitions, replicas, controller.WithSettings(settings)); err != nil {
		return assignment.Topic{}, err
	}
	return b.node.WaitTopic(ctx, asked.Topic, max(partitions, 1))
}

func (b *Broker) createPartitions(ctx context.Context, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.CreatePartitionsResponse)
	for _, asked := range req.Topics {
		err := errValidateOnly
		if !req.ValidateOnly {
			err = b.extendTopic(ctx, asked)
		}
		answer := add(&resp.Topics)
		answer.Topic, answer.ErrorCode, answer.ErrorMessage = asked.Topic, wireCode(err), wireMessage(err)
	}
	return resp
}

func (b *Broker) extendTopic(ctx context.Context, asked kmsg.CreatePartitionsRequestTopic) error {
	if asked.Count > maxPartitions {
		return errTooMany
	}
	var replicas [][]int32
	for _, each := range asked.Assignment {
		replicas = append(replicas, each.Replicas)
	}
	if err := b.cfg.Controller.CreatePartitions(ctx, asked.Topic, int(asked.Count), replicas...); err != nil {
		return err
	}
	_, err := b.node.WaitTopic(ctx, asked.Topic, int(asked.Count))
	return err
}
