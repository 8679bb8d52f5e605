package kraft

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/internal/metalog"
)

const (
	eligibleLeaders = "eligible.leader.replicas.version"
	// uncleanShutdown is the PreviousBrokerEpoch of a broker that may have lost records.
	uncleanShutdown = -1
)

// describeRestart tells Kafka whether the broker still has every record that its last
// process held. Kafka believes so only if the registration names the epoch of the one
// before, and otherwise drops the broker from the eligible leader replicas.
//
// A node knows whether a node before it may have lost records, but not whether a Kafka
// broker on the same directories did. So each registration carries
// [metalog.NodeFeature], and only the epoch of one that carried it is ever named.
func (c *Client) describeRestart(ctx context.Context, req *kmsg.BrokerRegistrationRequest, unclean bool, versions *kmsg.ApiVersionsResponse) error {
	req.PreviousBrokerEpoch = uncleanShutdown
	if !slices.ContainsFunc(versions.SupportedFeatures, func(f kmsg.ApiVersionsResponseSupportedFeature) bool {
		return f.Name == eligibleLeaders
	}) {
		return nil
	}
	req.Features = append(req.Features, kmsg.BrokerRegistrationRequestFeature{Name: metalog.NodeFeature, MaxSupportedVersion: 1})
	if unclean {
		return nil
	}
	if err := c.readRegistrations(ctx, req.BrokerID); err != nil {
		return err
	}
	if epoch, ok := c.brokers.nodeEpoch(req.BrokerID); ok {
		req.PreviousBrokerEpoch = epoch
	}
	return nil
}

// readRegistrations returns once some Watch has read the log. It starts one of its
// own, because the node's may not have begun.
func (c *Client) readRegistrations(ctx context.Context, broker int32) error {
	unread := c.brokers.unread
	if unread.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(unread, cancel)()
	err := c.Watch(ctx, assignment.Scope{Broker: broker}, func(assignment.Update) {})
	if unread.Err() != nil {
		return nil
	}
	return err
}
