package nodetest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/sim"
)

// requestTimeout is how long a client waits for a broker.
const requestTimeout = 5 * time.Second

// ledger is what clients know of a partition.
type ledger struct {
	sent  map[string]bool
	acked []string
	// read is what the last reader got. It was committed, so every later read begins with it.
	read []string
}

// ledger needs the cluster's mu.
func (c *cluster) ledger(key assignment.Key) *ledger {
	if c.ledgers[key] == nil {
		c.ledgers[key] = &ledger{sent: map[string]bool{}}
	}
	return c.ledgers[key]
}

// event gives e the acknowledged records as its log. The checker needs only their number,
// since [cluster.audit] compares their contents.
func (l *ledger) event(e sim.Event) sim.Event {
	if n := len(l.acked); n > 0 {
		e.Offset, e.Log = int64(n-1), []uint64{uint64(n)}
	}
	return e
}

func (c *cluster) writeAtRandom() {
	all := c.partitions()
	if len(all) == 0 {
		return
	}
	p := all[c.rand.IntN(len(all))]
	// One client in ten has old metadata.
	if c.rand.IntN(10) == 0 {
		p.Leader = p.Replicas[c.rand.IntN(len(p.Replicas))]
	}
	c.write(p)
}

// request runs a client's call to a partition's leader, and sends its result to the channel.
func (c *cluster) request(p assignment.Partition, do func(context.Context, *process, Broker) error) <-chan error {
	result := make(chan error, 1)
	if p.Leader == assignment.NoLeader || c.machines[p.Leader-1].broker() == nil {
		result <- errors.New("no leader is running")
		return result
	}
	leader := c.machines[p.Leader-1].process
	go func() {
		ctx, cancel := context.WithTimeout(leader.alive, requestTimeout)
		defer cancel()
		err := do(ctx, leader, leader.broker)
		if err != nil {
			c.suspect(err.Error())
		}
		result <- err
	}()
	return result
}

// wait lets time pass until a request has its result.
func (c *cluster) wait(result <-chan error) error {
	if !c.runUntil(2*requestTimeout, func() bool { return len(result) > 0 }) {
		return errors.New("the call has not returned, although its context has ended")
	}
	return <-result
}

// runUntil lets time pass until done, and reports whether that came within the limit.
func (c *cluster) runUntil(limit time.Duration, done func() bool) bool {
	end := time.Now().Add(limit)
	for wait := 5 * latency; !done() && time.Now().Before(end) && c.err() == nil; wait = min(2*wait, time.Second) {
		c.run(min(wait, time.Until(end)))
	}
	return done()
}

func (c *cluster) write(p assignment.Partition) <-chan error {
	c.mu.Lock()
	l := c.ledger(p.Key)
	record := fmt.Sprintf("p%d-record-%d", p.Index, len(l.sent))
	l.sent[record] = true
	c.mu.Unlock()
	return c.request(p, func(ctx context.Context, leader *process, b Broker) error {
		if err := b.Write(ctx, p.Topic, p.Index, record); err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if leader.dead() {
			return errDead
		}
		l.acked = append(l.acked, record)
		leader.observe(l.event(sim.Event{Kind: sim.Acknowledged, Key: p.Key}))
		return nil
	})
}

// audit reads a partition from its leader, and checks G5 on what comes back. The leader has
// just acknowledged a write, so its high watermark is past every earlier one.
func (c *cluster) audit(p assignment.Partition) <-chan error {
	c.mu.Lock()
	owed := c.ledger(p.Key).acked
	c.mu.Unlock()
	return c.request(p, func(ctx context.Context, _ *process, b Broker) error {
		records, err := b.Read(ctx, p.Topic, p.Index)
		if err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if flaw := c.ledger(p.Key).compare(records, owed); flaw != "" {
			c.fail(c.violation(sim.G5, "b%d leads %s, and %s", p.Leader, p.Name(), flaw))
		}
		return nil
	})
}

// compare says what is wrong with the records of a read, if anything. owed had been
// acknowledged when the read began.
func (l *ledger) compare(records, owed []string) string {
	found := make(map[string]bool, len(records))
	for i, record := range records {
		if !l.sent[record] {
			return fmt.Sprintf("its record %d is %.60q, which no client wrote", i, record)
		}
		found[record] = true
	}
	for _, record := range owed {
		if !found[record] {
			return fmt.Sprintf("lacks the acknowledged record %q", record)
		}
	}
	for i, record := range l.read {
		if i >= len(records) || records[i] != record {
			return fmt.Sprintf("its record %d is not %q, which a client has read there", i, record)
		}
	}
	l.read = slices.Clone(records)
	return ""
}
