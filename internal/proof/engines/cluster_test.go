//go:build faults && linux

package engines

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// patience is many times what any step needs, to pass on a busy machine.
const patience = time.Minute

// cluster is three brokers with default settings, and their controller.
type cluster struct {
	testing.TB
	stores     Stores
	timeout    time.Duration // of a request
	controller *local.Controller
	dirs       [3][]string
	brokers    [4]atomic.Pointer[Broker] // by ID
}

// newCluster takes the log directories of brokers 1 to 3, each of which prefers its first.
func newCluster(t testing.TB, stores Stores, timeout time.Duration, dirs [3][]string) *cluster {
	c := &cluster{TB: t, stores: stores, timeout: timeout, dirs: dirs}
	var err error
	c.controller, err = local.Open(t.TempDir(), local.Config{ClusterID: "engines", Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.controller.Close()) })
	for id := range int32(3) {
		c.start(id + 1)
	}
	return c
}

func (c *cluster) one() *Broker { return c.brokers[1].Load() }

func (c *cluster) start(id int32) {
	dirs := c.dirs[id-1]
	cfg := logdirs.Config{
		ClusterID: "engines", NodeID: id, Controller: c.controller, LogDirs: dirs, AllPartitions: true,
		Logger: slog.New(slog.DiscardHandler),
		Placement: func(_ assignment.Partition, among []assignment.Dir) int {
			return slices.IndexFunc(among, func(d assignment.Dir) bool { return d.Path == dirs[0] })
		},
	}
	require.NoError(c, logdirs.FormatOnce(c.Context(), cfg))
	b, err := Open(c.Context(), cfg, c.stores, c.send)
	require.NoError(c, err)
	c.Cleanup(func() { assert.NoError(c, b.Close()) })
	c.brokers[id].Store(b)
	c.await("every disk is registered", func() bool { self, _ := b.Broker(id); return len(self.Dirs) == len(dirs) })
}

// call is the network: it gives a broker only so long to answer.
func call[T any](ctx context.Context, c *cluster, id int32, request func(context.Context, *Broker) (T, error)) (none T, err error) {
	if id == assignment.NoLeader || c.brokers[id].Load() == nil {
		return none, errcode.NotLeaderOrFollower
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var answer T
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = request(ctx, c.brokers[id].Load())
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (c *cluster) send(ctx context.Context, leader int32, p Partition, fetch replication.Fetch) (Reply, error) {
	return call(ctx, c, leader, func(ctx context.Context, b *Broker) (Reply, error) { return b.Serve(ctx, p, fetch) })
}

// producer writes to one partition until it is stopped, and remembers what was acknowledged.
type producer struct {
	Partition
	replicas []int32
	stop     func()

	mu    sync.Mutex
	acked map[string]int64 // offsets by value
	// last is when the latest was acknowledged, and longestWait the longest time between two.
	last        time.Time
	longestWait time.Duration
}

func (p *producer) note(value string, offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.acked) > 0 {
		p.longestWait = max(p.longestWait, time.Since(p.last))
	}
	p.acked[value], p.last = offset, time.Now()
}

func (p *producer) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.acked)
}

// create makes a topic of one partition, and a producer for it that pauses after each record.
func (c *cluster) create(topic string, pause time.Duration, replicas ...int32) *producer {
	_, err := c.controller.CreateTopicOn(c.Context(), topic, [][]int32{replicas})
	require.NoError(c, err)
	p := &producer{Partition: Partition{topic, 0}, replicas: replicas, acked: map[string]int64{}}
	ctx, cancel := context.WithCancel(c.Context())
	var running sync.WaitGroup
	p.stop = func() { cancel(); running.Wait() }
	c.Cleanup(p.stop)
	running.Go(func() {
		for random := make([]byte, 2<<10); ctx.Err() == nil; time.Sleep(pause) {
			rand.Read(random)
			value := string(random)
			offset, err := call(context.Background(), c, c.leader(p), func(ctx context.Context, b *Broker) (int64, error) { return b.Produce(ctx, p.Partition, value) })
			if err != nil {
				time.Sleep(50 * time.Millisecond)
				continue
			}
			p.note(value, offset)
		}
	})
	return p
}

// leader asks broker 2, which no test closes.
func (c *cluster) leader(p *producer) int32 {
	if known, ok := c.brokers[2].Load().Partition(p.Topic, p.Index); ok {
		return known.Leader
	}
	return assignment.NoLeader
}

func (c *cluster) await(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("waited in vain until %s: %+v", what, c.one().Status())
		}
	}
}

// progress waits until enough more records are acknowledged to fill Pebble's memory table.
func (c *cluster) progress(producers ...*producer) { c.Helper(); c.progressBy(40, producers) }

func (c *cluster) progressBy(records int, producers []*producer) {
	c.Helper()
	var goals []int
	for _, p := range producers {
		goals = append(goals, p.count()+records)
	}
	for i, p := range producers {
		c.await(p.Topic+" takes records", func() bool { return p.count() >= goals[i] })
	}
}

// requireKept checks that every replica has each acknowledged record at its offset.
func (c *cluster) requireKept(p *producer) {
	c.Helper()
	p.mu.Lock()
	acked, end := maps.Clone(p.acked), int64(0)
	p.mu.Unlock()
	for _, offset := range acked {
		end = max(end, offset+1)
	}
	for _, id := range p.replicas {
		var records []Record
		c.await(fmt.Sprintf("broker %d has %d records of %s", id, end, p.Topic), func() bool {
			records, _ = c.brokers[id].Load().Consume(p.Partition)
			return int64(len(records)) >= end
		})
		for value, offset := range acked {
			require.True(c, records[offset].Value == value, "broker %d has lost record %d of %s", id, offset, p.Topic)
		}
	}
}
