// Producer writes to a partition that three nodes replicate, while the leader's
// disk hangs and then the next leader's disk dies. Replica.Acquire keeps its
// memory bounded, and at the end it checks that no acknowledged record was lost.
//
// The node decides what is committed. All that the brokers add is a file of
// records: see log.go in examples/internal/demo.
//
//	go run ./examples/producer
package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/examples/internal/demo"
)

const (
	topic        = "orders"
	bufferMemory = 256 << 10   // the default is 32 MiB
	stallTimeout = time.Second // the default is 10 s
)

func main() { demo.Main(run) }

type cluster struct {
	*demo.Cluster
	producing sync.WaitGroup
	buffered  atomic.Int64 // the bytes that leaders have yet to acknowledge
	acked     atomic.Int64 // how many records are acknowledged, counting from the first
	peak      atomic.Int64 // the most bytes that were buffered for one leader

	out   io.Writer
	start time.Time
}

// leader is the log of the node that led at some moment.
type leader struct {
	*demo.Log
	id int32
}

func run(ctx context.Context, root string, out io.Writer) (err error) {
	c := &cluster{out: out}
	c.Cluster, err = demo.Start(ctx, root, func(cfg *logdirs.Config) {
		cfg.BufferMemory = bufferMemory
		cfg.StallTimeout, cfg.StallHold, cfg.ProbeInterval = stallTimeout, stallTimeout/5, stallTimeout/10
	})
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.Controller.CreateTopicOn(ctx, topic, [][]int32{{1, 2, 3}}); err != nil {
		return err
	}

	fmt.Fprintf(out, "A producer sends %d KiB every millisecond to a partition with 3 replicas.\n", demo.RecordSize>>10)
	fmt.Fprintf(out, "A directory may buffer %d KiB, and counts as stalled after %v.\n\n", bufferMemory>>10, stallTimeout)
	c.start = time.Now()
	producing, stop := context.WithCancel(ctx)
	c.producing.Go(func() { c.produce(producing) })
	last, err := c.misbehave(ctx)
	stop()
	c.producing.Wait()
	if err != nil {
		return err
	}
	return c.audit(last)
}

// misbehave hangs one leader's disk and destroys the next one's. It returns the
// leader that is left.
func (c *cluster) misbehave(ctx context.Context) (leader, error) {
	first, err := c.progress(ctx, 0, 3)
	if err != nil {
		return leader{}, err
	}

	first.Disk.Lock()
	c.say("node %d's disk hangs in the middle of a write", first.id)
	err = demo.Until(ctx, "the buffer is full", func() bool { return c.buffered.Load() >= bufferMemory })
	if err == nil {
		c.say("its buffer is full, so the producer waits")
		_, err = c.progress(ctx, first.id, 2)
	}
	first.Disk.Unlock()
	if err != nil {
		return leader{}, err
	}
	c.say("the disk recovers: node %d drops what was never acknowledged, and catches up", first.id)
	second, err := c.progress(ctx, 0, 3)
	if err != nil {
		return leader{}, err
	}

	if err := demo.Destroy(second.Dir()); err != nil {
		return leader{}, err
	}
	c.say("node %d's disk dies", second.id)
	return c.progress(ctx, second.id, 2)
}

// progress waits for a leader other than deposed, with so many replicas in sync,
// and for 100 more records to be acknowledged.
func (c *cluster) progress(ctx context.Context, deposed int32, inSync int) (l leader, err error) {
	var isr []int32
	err = demo.Until(ctx, "there is a leader", func() bool {
		log := c.Leader(topic, 0)
		if log == nil {
			return false
		}
		p := log.Partition()
		l, isr = leader{log, p.Leader}, slices.Sorted(slices.Values(p.ISR))
		return l.id != deposed && len(isr) == inSync
	})
	if err != nil {
		return leader{}, err
	}
	c.say("node %d leads, with %v in sync", l.id, isr)
	goal := c.acked.Load() + 100
	return l, demo.Until(ctx, "records are acknowledged", func() bool { return c.acked.Load() >= goal })
}

// audit reads back the log of each replica that is in sync.
func (c *cluster) audit(l leader) error {
	acked := c.acked.Load()
	fmt.Fprintf(c.out, "\n%d records (%d KiB) were acknowledged. No leader buffered more than %d KiB.\n",
		acked, acked*demo.RecordSize>>10, c.peak.Load()>>10)
	for _, id := range slices.Sorted(slices.Values(l.Partition().ISR)) {
		log := c.Log(id, topic, 0)
		if log == nil {
			return fmt.Errorf("node %d is in sync, but has no log", id)
		}
		records, err := log.Records()
		if err == nil {
			err = verify(bytes.NewReader(records), acked)
		}
		if err != nil {
			return fmt.Errorf("node %d: %w", id, err)
		}
		fmt.Fprintf(c.out, "Node %d has every one of them on %s.\n", id, filepath.Base(log.Dir()))
	}
	return nil
}

func (c *cluster) say(format string, args ...any) {
	fmt.Fprintf(c.out, "%5d ms %5d acked  %s\n", time.Since(c.start).Milliseconds(), c.acked.Load(), fmt.Sprintf(format, args...))
}
