package kafkatest

import (
	"context"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// Request sends one request to the server's first listener, so a Server is a
// [kmsg.Requestor]. It may be called concurrently.
func (s *Server) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	resp, err := client.SeedBrokers()[0].Request(ctx, req)
	return resp, errors.Wrapf(err, "%s to node %d", kmsg.NameForKey(req.Key()), s.ID)
}

func (s *Server) client() (*kgo.Client, error) {
	c := s.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clients[s] == nil {
		versions := kversion.Stable()
		if s.Settings["process.roles"] == "controller" {
			versions.SetMaxKeyVersion(kmsg.Metadata.Int16(), -1)
		}
		client, err := kgo.NewClient(kgo.SeedBrokers(s.Addr), kgo.MaxVersions(versions), kgo.DisableClientMetrics())
		if err != nil {
			return nil, errors.WithStack(err)
		}
		c.clients[s] = client
	}
	return c.clients[s], nil
}

// Active waits for a controller to be the active one, and returns it.
func (c *Cluster) Active(ctx context.Context) (*Server, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		for _, s := range c.Controllers {
			if s.active(ctx) {
				return s, nil
			}
		}
		select {
		case <-ctx.Done():
			return nil, errors.Wrap(ctx.Err(), "wait for an active controller")
		case <-time.After(pollInterval):
		}
	}
}

// active tries a write that changes nothing: a standby says NOT_CONTROLLER. A new
// quorum has a leader a moment before it has a metadata version.
func (s *Server) active(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	req := kmsg.AlterPartitionRequest{BrokerID: -1, BrokerEpoch: -1, Topics: make([]kmsg.AlterPartitionRequestTopic, 1)}
	resp, err := req.RequestWith(ctx, s)
	if err != nil || resp.ErrorCode != kerr.StaleBrokerEpoch.Code {
		return false
	}
	ask := kmsg.NewPtrApiVersionsRequest()
	ask.ClientSoftwareName, ask.ClientSoftwareVersion = "kafkatest", "1"
	versions, err := ask.RequestWith(ctx, s)
	return err == nil && versions.FinalizedFeaturesEpoch >= 0 && len(versions.FinalizedFeatures) > 0
}

// Request sends one request to the active controller, so a Cluster is a
// [kmsg.Requestor]. Controllers serve most administrative requests themselves.
func (c *Cluster) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if len(c.Controllers) == 1 {
		return c.Controllers[0].Request(ctx, req)
	}
	s, err := c.Active(ctx)
	if err != nil {
		return nil, err
	}
	return s.Request(ctx, req)
}

// Refusal returns nil for code 0, and otherwise an error that wraps the
// [errcode.Code] with Kafka's message.
func Refusal(code int16, message *string) error {
	err := errcode.Code(code).Err()
	if message != nil {
		return errors.Wrap(err, *message)
	}
	return err
}

// CreateTopic creates a topic with one replica list for each partition.
func (c *Cluster) CreateTopic(ctx context.Context, name string, replicas [][]int32, configs map[string]string) (dirid.ID, error) {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for i, list := range replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: list})
	}
	for key, value := range configs {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = append(req.Topics, topic)
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return dirid.ID{}, err
	}
	return resp.Topics[0].TopicID, Refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
}

// DeleteTopic deletes a topic.
func (c *Cluster) DeleteTopic(ctx context.Context, name string) error {
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return err
	}
	return Refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
}

// SetTopic changes one of a topic's settings. A nil value deletes it.
func (c *Cluster) SetTopic(ctx context.Context, topic, name string, value *string) error {
	return c.set(ctx, kmsg.ConfigResourceTypeTopic, topic, name, value)
}

// SetDefault is like [Cluster.SetTopic] for the dynamic settings of a broker, given by
// its ID, or of all brokers for "".
func (c *Cluster) SetDefault(ctx context.Context, broker, name string, value *string) error {
	return c.set(ctx, kmsg.ConfigResourceTypeBroker, broker, name, value)
}

func (c *Cluster) set(ctx context.Context, kind kmsg.ConfigResourceType, owner, name string, value *string) error {
	change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: value}
	if value == nil {
		change.Op = kmsg.IncrementalAlterConfigOpDelete
	}
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kind, ResourceName: owner, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{change},
	}}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return err
	}
	return Refusal(resp.Resources[0].ErrorCode, resp.Resources[0].ErrorMessage)
}

// Reassign moves a partition to other brokers. Nil cancels a reassignment.
func (c *Cluster) Reassign(ctx context.Context, topic string, partition int32, replicas []int32) error {
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic:      topic,
		Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}},
	}}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return err
	}
	if resp.ErrorCode != 0 {
		return Refusal(resp.ErrorCode, resp.ErrorMessage)
	}
	result := resp.Topics[0].Partitions[0]
	return Refusal(result.ErrorCode, result.ErrorMessage)
}

// Elect runs a preferred or an unclean election for a partition.
func (c *Cluster) Elect(ctx context.Context, topic string, partition int32, unclean bool) error {
	req := kmsg.NewPtrElectLeadersRequest()
	if unclean {
		req.ElectionType = 1
	}
	req.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{partition}}}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return err
	}
	if resp.ErrorCode != 0 {
		return Refusal(resp.ErrorCode, nil)
	}
	result := resp.Topics[0].Partitions[0]
	return Refusal(result.ErrorCode, result.ErrorMessage)
}

// Unregister removes a broker's registration.
func (c *Cluster) Unregister(ctx context.Context, broker int32) error {
	req := kmsg.UnregisterBrokerRequest{BrokerID: broker}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return err
	}
	return Refusal(resp.ErrorCode, resp.ErrorMessage)
}
