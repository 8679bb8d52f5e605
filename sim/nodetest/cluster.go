package nodetest

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/sim"
)

const clusterID = "nodetest"

// cluster is one run. The goroutine that plays the steps owns whatever no comment gives to another.
type cluster struct {
	host       Host
	shape      sim.Shape
	began      time.Time
	controller *local.Controller
	machines   []*machine // b1 is at index 0
	rand       *rand.Rand
	// writeGap is the time between clients' writes, or zero, and nextWrite is when the next is due.
	writeGap  time.Duration
	nextWrite time.Time
	// ctx ends with the run, or at its first failure, which is then the cause.
	ctx  context.Context
	fail context.CancelCauseFunc

	// mu guards the rest, and is never held across a wait.
	mu        sync.Mutex
	checker   sim.Checker
	view      assignment.View
	ledgers   map[assignment.Key]*ledger
	listeners map[string]*listener
}

func newCluster(host Host, shape sim.Shape) *cluster {
	c := &cluster{
		host: host, shape: shape, began: time.Now(), rand: rand.New(rand.NewPCG(shape.Seed, 0)),
		controller: local.InMemory(local.Config{
			ClusterID: clusterID, BrokerSessionTimeout: shape.Timeouts.BrokerSessionTimeout, Logger: slog.New(slog.DiscardHandler),
		}),
		checker: sim.Checker{LogDirFailureTimeout: shape.Timeouts.LogDirFailureTimeout, BrokerSessionTimeout: shape.Timeouts.BrokerSessionTimeout},
		ledgers: map[assignment.Key]*ledger{}, listeners: map[string]*listener{},
	}
	c.ctx, c.fail = context.WithCancelCause(context.Background())
	go func() { c.fail(c.controller.Watch(c.ctx, assignment.Scope{All: true}, c.committed)) }()
	for id := range int32(shape.Brokers) {
		m := newMachine(c, id+1)
		c.machines = append(c.machines, m)
		m.format()
		m.start()
	}
	c.run(time.Second)
	return c
}

func (c *cluster) committed(u assignment.Update) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.view.Apply(u)
	c.observe(sim.Event{Kind: sim.Committed, Update: &u})
}

// close ends every process, and gives their goroutines the time to return.
func (c *cluster) close() {
	c.fail(nil)
	for _, m := range c.machines {
		m.link.Release()
	}
	_ = c.controller.Close() // It has no store that could fail.
	time.Sleep(2 * time.Minute)
}

func (c *cluster) err() error { return context.Cause(c.ctx) }

func (c *cluster) emit(e sim.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observe(e)
}

// observe is emit for a caller that holds mu.
func (c *cluster) observe(e sim.Event) {
	if c.ctx.Err() != nil {
		return
	}
	e.At = time.Since(c.began)
	if c.host.Trace != nil {
		c.host.Trace(e)
	}
	if err := c.checker.Observe(e); err != nil {
		c.fail(err)
	}
}

func (c *cluster) violation(g sim.Guarantee, format string, args ...any) error {
	return &sim.Violation{Guarantee: g, At: time.Since(c.began), Detail: fmt.Sprintf(format, args...)}
}

// run lets time pass while clients write. It returns with every other goroutine at rest.
func (c *cluster) run(d time.Duration) {
	end := time.Now().Add(d)
	for c.writeGap > 0 && c.nextWrite.Before(end) && c.err() == nil {
		c.sleepUntil(c.nextWrite)
		c.nextWrite = time.Now().Add(c.writeGap)
		c.writeAtRandom()
	}
	c.sleepUntil(end)
}

func (c *cluster) sleepUntil(t time.Time) {
	select {
	case <-time.After(time.Until(t)):
	case <-c.ctx.Done():
	}
	synctest.Wait()
}

func (c *cluster) partitions() []assignment.Partition {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := c.view.Partitions()
	slices.SortFunc(all, byName)
	return all
}

func (c *cluster) partition(topic string, index int32) (assignment.Partition, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Lookup(topic, index)
}

// byName orders partitions without their topics' IDs, which differ from run to run.
func byName(a, b assignment.Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
}
