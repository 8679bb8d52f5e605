package kraft

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// CreateTopic has Kafka spread a new topic over the brokers, and returns its ID. It has
// the signature of [controller.Service], but the defaults are the cluster's: for each
// setting that is left out, and for a count of -1.
//
// With an authorizer, the client's principal needs CREATE on the topic or the cluster.
func (c *Client) CreateTopic(ctx context.Context, name string, partitions, replicationFactor int, options ...controller.TopicOption) (dirid.ID, error) {
	switch {
	case partitions < -1 || partitions > math.MaxInt32:
		return dirid.ID{}, errors.Wrapf(errcode.InvalidPartitions, "create topic %.300q with %d partitions", name, partitions)
	case replicationFactor < -1 || replicationFactor > math.MaxInt16:
		return dirid.ID{}, errors.Wrapf(errcode.InvalidReplicationFactor, "create topic %.300q with %d replicas", name, replicationFactor)
	}
	var described controller.Topic
	for _, option := range options {
		option(&described)
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	topic := push(&req.Topics)
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = name, int32(partitions), int16(replicationFactor)
	for _, setting := range slices.Sorted(maps.Keys(described.Settings)) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: setting, Value: new(described.Settings[setting])})
	}

	var id dirid.ID
	// The request is sent once. A second try would be refused if the first took effect.
	err := c.atLeader(ctx, func(ctx context.Context, l *leader) error {
		resp, err := send[*kmsg.CreateTopicsResponse](ctx, c.admin, l.addr, req)
		if err != nil {
			return err
		}
		if len(resp.Topics) != 1 {
			return errOtherTopics
		}
		id = resp.Topics[0].TopicID
		return c.topicOutcome(kmsg.CreateTopics, resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage, "CREATE")
	})
	return id, errors.WithMessagef(err, "create topic %.300q", name)
}

// CreatePartitions adds partitions to a topic until it has total. They go on the given
// lists of brokers, one for each new partition, or else Kafka spreads them. It has the
// signature of [controller.Service].
//
// With an authorizer, the client's principal needs ALTER on the topic.
func (c *Client) CreatePartitions(ctx context.Context, name string, total int, replicas ...[]int32) error {
	if total < 0 || total > math.MaxInt32 {
		return errors.Wrapf(errcode.InvalidPartitions, "give topic %.300q a total of %d partitions", name, total)
	}
	req := kmsg.NewPtrCreatePartitionsRequest()
	topic := push(&req.Topics)
	topic.Topic, topic.Count = name, int32(total)
	for _, brokers := range replicas {
		push(&topic.Assignment).Replicas = brokers
	}
	err := c.atLeader(ctx, func(ctx context.Context, l *leader) error {
		resp, err := send[*kmsg.CreatePartitionsResponse](ctx, c.admin, l.addr, req)
		if err != nil {
			return err
		}
		if len(resp.Topics) != 1 {
			return errOtherTopics
		}
		return c.topicOutcome(kmsg.CreatePartitions, resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage, "ALTER")
	})
	return errors.WithMessagef(err, "add partitions to topic %.300q", name)
}

var errOtherTopics = errors.New("the reply is not about the one topic in the request")

// topicOutcome is like outcome for one topic's part of a reply, which has Kafka's own
// explanation. right is what the request needs from an authorizer.
func (c *Client) topicOutcome(key kmsg.Key, code int16, message *string, right string) error {
	err := c.outcome(key, code)
	switch {
	case code == kerr.TopicAuthorizationFailed.Code:
		return errors.WithMessagef(err, "the node's principal needs %s on the topic", right)
	case message != nil && *message != "":
		return errors.WithMessage(err, *message)
	}
	return err
}
