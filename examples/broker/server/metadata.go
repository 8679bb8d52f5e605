package server

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// firstUseTimeout bounds the time that one Metadata request spends creating topics.
const firstUseTimeout = 5 * time.Second

func (b *Broker) metadata(ctx context.Context, req *kmsg.MetadataRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.MetadataResponse)
	resp.ClusterID, resp.ControllerID = &b.clusterID, b.id // Any broker passes requests on to the controller.
	live := map[int32]assignment.Broker{}
	for _, peer := range b.node.Brokers() {
		if listener, known := b.listenerOf(peer.ID); known && !peer.Fenced {
			live[peer.ID] = peer
			named := add(&resp.Brokers)
			named.NodeID, named.Host, named.Port = peer.ID, listener.Host, int32(listener.Port)
			if peer.Rack != "" {
				named.Rack = &peer.Rack
			}
		}
	}
	if req.Topics == nil {
		for _, topic := range b.node.Topics() {
			b.describeTopic(add(&resp.Topics), topic, live)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, firstUseTimeout)
	defer cancel()
	described := map[dirid.ID]bool{} // A topic that is named many times is described once.
	for _, asked := range req.Topics {
		topic, err := b.findTopic(ctx, asked, req.Version < 4 || req.AllowAutoTopicCreation)
		if err != nil {
			answer := add(&resp.Topics)
			answer.Topic, answer.TopicID, answer.ErrorCode = asked.Topic, asked.TopicID, wireCode(err)
		} else if !described[topic.ID] {
			described[topic.ID] = true
			b.describeTopic(add(&resp.Topics), topic, live)
		}
	}
	return resp
}

func (b *Broker) findTopic(ctx context.Context, asked kmsg.MetadataRequestTopic, create bool) (assignment.Topic, error) {
	if asked.Topic == nil || asked.TopicID != [16]byte{} {
		if topic, known := b.node.TopicByID(asked.TopicID); known {
			return topic, nil
		}
		return assignment.Topic{}, errcode.UnknownTopicID
	}
	topic, known := b.node.Topic(*asked.Topic)
	switch {
	case known:
		return topic, nil
	case !create:
		return topic, errcode.UnknownTopicOrPartition
	}
	topic, err := b.createTopic(ctx, kmsg.CreateTopicsRequestTopic{Topic: *asked.Topic, NumPartitions: -1, ReplicationFactor: -1})
	if errors.Is(err, errcode.TopicAlreadyExists) {
		topic, err = b.node.WaitTopic(ctx, *asked.Topic, 1)
	}
	if err != nil && !errors.Is(err, errcode.InvalidTopic) {
		b.logger.Warn("a topic could not be created on first use", "cause", err)
		err = errcode.LeaderNotAvailable // The client asks again, and by then more brokers may be up.
	}
	return topic, err
}

func (b *Broker) describeTopic(answer *kmsg.MetadataResponseTopic, topic assignment.Topic, live map[int32]assignment.Broker) {
	answer.Topic, answer.TopicID = &topic.Name, topic.ID
	for _, p := range b.node.TopicPartitions(topic.ID) {
		described := add(&answer.Partitions)
		described.Partition, described.Leader, described.LeaderEpoch = p.Index, p.Leader, p.LeaderEpoch
		described.Replicas, described.ISR = p.Replicas, p.ISR
		if _, reachable := live[p.Leader]; !reachable {
			described.Leader, described.ErrorCode = assignment.NoLeader, int16(errcode.LeaderNotAvailable)
		}
		for _, id := range p.Replicas {
			peer, up := live[id]
			dir, _ := p.Dir(id)
			if !up || dir != dirid.Migrating && dir != dirid.Unknown && !slices.Contains(peer.Dirs, dir) {
				described.OfflineReplicas = append(described.OfflineReplicas, id)
			}
		}
	}
}

func (b *Broker) describeLogDirs(req *kmsg.DescribeLogDirsRequest) kmsg.Response {
	type name struct {
		topic string
		index int32
	}
	asked := map[name]bool{}
	for _, topic := range req.Topics {
		for _, index := range topic.Partitions {
			asked[name{topic.Topic, index}] = true
		}
	}
	b.mu.RLock()
	open := slices.Collect(maps.Values(b.partitions))
	b.mu.RUnlock()
	slices.SortFunc(open, func(a, b *partition) int {
		return cmp.Or(cmp.Compare(a.Partition().Topic, b.Partition().Topic), a.Partition().Compare(b.Partition().Key))
	})

	resp := req.ResponseKind().(*kmsg.DescribeLogDirsResponse)
	for _, dir := range b.node.Status().Dirs {
		answer := add(&resp.Dirs)
		answer.Dir, answer.IsCordoned = dir.Path, dir.Cordoned
		if dir.State.Offline() {
			answer.ErrorCode = int16(errcode.KafkaStorageError)
			continue
		}
		answer.TotalBytes, answer.UsableBytes = dir.Usage.Bytes, dir.Usage.FreeBytes
		for _, p := range open {
			now := p.Partition()
			if p.Dir() != dir.Path || req.Topics != nil && !asked[name{now.Topic, now.Index}] {
				continue
			}
			if len(answer.Topics) == 0 || answer.Topics[len(answer.Topics)-1].Topic != now.Topic {
				add(&answer.Topics).Topic = now.Topic
			}
			described := add(&answer.Topics[len(answer.Topics)-1].Partitions)
			described.Partition, described.Size = now.Index, p.log.Size()
		}
	}
	return resp
}
