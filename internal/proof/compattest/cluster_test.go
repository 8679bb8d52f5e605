//go:build kafka && linux

package compattest

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/kraft"
)

// patience is far below the five minutes after which Kafka's periodic election
// would hide a partition that was left without a leader.
const patience = 60 * time.Second

var quiet = slog.New(slog.DiscardHandler)

// cluster is real Kafka, and a reader that remembers every state of its metadata.
type cluster struct {
	*kafkatest.Cluster
	serial atomic.Int32 // numbers nodes and topics

	mu      sync.Mutex
	brokers map[int32]assignment.Broker
	states  map[string][]assignment.Partition // by name, oldest first
}

func newCluster(t testing.TB, opts kafkatest.Options) *cluster {
	return follow(t, kafkatest.New(t, opts))
}

// follow starts to read the metadata of a cluster.
func follow(t testing.TB, kafka *kafkatest.Cluster) *cluster {
	c := &cluster{
		Cluster: kafka,
		brokers: map[int32]assignment.Broker{}, states: map[string][]assignment.Partition{},
	}
	c.serial.Store(100) // real brokers have the IDs below
	client := c.connect(t)
	var reading sync.WaitGroup
	t.Cleanup(reading.Wait)
	reading.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			_ = client.Watch(ctx, assignment.Scope{All: true}, c.apply) // it breaks while controllers are down
		}
	})
	return c
}

func (c *cluster) connect(t testing.TB) *kraft.Client {
	client, err := kraft.New(kraft.Config{ClusterID: c.ID, Controllers: c.Addrs(), Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func (c *cluster) apply(u assignment.Update) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range u.Brokers {
		c.brokers[b.ID] = b
	}
	for _, p := range u.Partitions {
		c.states[p.Name()] = append(c.states[p.Name()], p)
	}
}

func (c *cluster) broker(id int32) assignment.Broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.brokers[id]
}

func (c *cluster) history(name string) []assignment.Partition {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.states[name])
}

// partition returns what Kafka's controller last recorded.
func (c *cluster) partition(name string) assignment.Partition {
	if states := c.history(name); len(states) > 0 {
		return states[len(states)-1]
	}
	return assignment.Partition{Leader: assignment.NoLeader}
}

func describe(p assignment.Partition) string {
	return fmt.Sprintf("%s epoch %d: leader %d, ISR %v, eligible %v, replicas %v on %v",
		p.Name(), p.PartitionEpoch, p.Leader, p.ISR, p.Eligible, p.Replicas, p.Dirs)
}

func until(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func patiently(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}
