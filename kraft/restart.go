package kraft

import (
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/kraft/internal/metalog"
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
	if epoch, ok := c.epochs.lastOfNode(req.BrokerID); ok {
		req.PreviousBrokerEpoch = epoch
	}
	return nil
}

// readRegistrations returns once some Watch has read the log. It starts one of its
// own, because the node's may not have begun.
func (c *Client) readRegistrations(ctx context.Context, broker int32) error {
	unread := c.epochs.unread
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

// brokerEpochs is what a client remembers of registrations. An outdated epoch is
// safe to send, because Kafka compares it with the one on record.
type brokerEpochs struct {
	// unread is cancelled by the first update of any Watch.
	unread   context.Context
	markRead context.CancelFunc

	mu sync.Mutex
	// ofNodes has each broker's last epoch that any node registered, and own the last
	// that this client did.
	ofNodes, own map[int32]int64
}

func newBrokerEpochs() *brokerEpochs {
	e := &brokerEpochs{ofNodes: map[int32]int64{}, own: map[int32]int64{}}
	e.unread, e.markRead = context.WithCancel(context.Background())
	return e
}

func (e *brokerEpochs) noteUpdate(u assignment.Update, log *metalog.Follower) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, b := range u.Brokers {
		if log.IsNode(b.ID) {
			e.ofNodes[b.ID] = max(e.ofNodes[b.ID], b.Epoch)
		}
	}
	e.markRead()
}

func (e *brokerEpochs) noteOwn(broker int32, epoch int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.own[broker], e.ofNodes[broker] = max(e.own[broker], epoch), max(e.ofNodes[broker], epoch)
}

func (e *brokerEpochs) lastOfNode(broker int32) (epoch int64, ok bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	epoch, ok = e.ofNodes[broker]
	return epoch, ok
}

func (e *brokerEpochs) lastOwn(broker int32) (epoch int64, ok bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	epoch, ok = e.own[broker]
	return epoch, ok
}
