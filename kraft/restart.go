package kraft

import (
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/kraft/internal/metalog"
)

const eligibleLeaders = "eligible.leader.replicas.version"

// vouch keeps a restarted broker among the eligible leader replicas. Kafka drops
// it from them unless the registration names the epoch of the one before, and a
// partition whose other eligible replicas are on dead disks then never gets a
// leader again.
//
// A host syncs before it acknowledges, so even its crash loses nothing, and a
// node gives up what it lacks before it is unfenced. A Kafka broker promises
// neither, so each registration says which kind it is.
func (c *Client) vouch(ctx context.Context, req *kmsg.BrokerRegistrationRequest, versions *kmsg.ApiVersionsResponse) error {
	if !slices.ContainsFunc(versions.SupportedFeatures, func(f kmsg.ApiVersionsResponseSupportedFeature) bool {
		return f.Name == eligibleLeaders
	}) {
		return nil
	}
	req.Features = append(req.Features, kmsg.BrokerRegistrationRequestFeature{Name: metalog.SyncedFeature, MaxSupportedVersion: 1})

	// A node's own Watch may not have begun. Whichever catches up first ends this.
	p := c.predecessors
	if p.unknown.Err() == nil {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(p.unknown, cancel)()
		if err := c.Watch(ctx, assignment.Scope{Broker: req.BrokerID}, func(assignment.Update) {}); p.unknown.Err() == nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if epoch, ok := p.epochs[req.BrokerID]; ok {
		req.PreviousBrokerEpoch = epoch
	}
	return nil
}

// predecessors holds the epoch of each broker's last registration that was made
// through this package. An outdated one is harmless: Kafka compares it.
type predecessors struct {
	unknown context.Context // ends with the first update of any Watch
	known   context.CancelFunc

	mu     sync.Mutex
	epochs map[int32]int64
}

func newPredecessors() *predecessors {
	p := &predecessors{epochs: map[int32]int64{}}
	p.unknown, p.known = context.WithCancel(context.Background())
	return p
}

func (p *predecessors) note(u assignment.Update, log *metalog.Follower) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range u.Brokers {
		if log.Synced(b.ID) {
			p.epochs[b.ID] = max(p.epochs[b.ID], b.Epoch)
		}
	}
	p.known()
}
