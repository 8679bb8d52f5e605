package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

const (
	topic      = "versus"
	recordSize = 1 << 10
	writePause = 5 * time.Millisecond
	// setUpTimeout allows for a busy machine.
	setUpTimeout = 5 * time.Minute
)

// processes are one side's controller and brokers, with one topic.
type processes interface {
	// Watch follows the controller's metadata.
	Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error
	// write appends a record, and returns once the leader has it.
	write(ctx context.Context, broker, partition int32) error
	// leads asks a broker whether it leads all of the partitions.
	leads(ctx context.Context, broker int32, partitions []int32) (bool, error)
}

// layout describes a cluster. Brokers count from 0.
type layout struct {
	logDirs  [][]string // of each broker
	replicas [][]int32  // of each partition
}

// cluster runs the same experiments on either side.
type cluster struct {
	processes
	layout
	patience time.Duration
}

// startCluster returns once every replica is in sync and has a recorded
// directory, and every leader has taken writes.
func (b *bench) startCluster(ctx context.Context, rig *rig, s side, l layout) (c cluster, err error) {
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	c = cluster{layout: l, patience: b.patience}
	if s == ours {
		c.processes, err = startOurs(ctx, rig, b.scratch, l)
	} else {
		c.processes, err = b.startKafka(ctx, rig, l)
	}
	if err != nil {
		return c, err
	}
	if err := c.awaitMetadata(ctx, func(p assignment.Partition) bool {
		return p.Leader == p.Replicas[0] && len(p.ISR) == len(p.Replicas) && !slices.ContainsFunc(p.Dirs, dirid.ID.Reserved)
	}); err != nil {
		return c, err
	}
	for i, replicas := range l.replicas {
		if err := c.awaitLeader(ctx, replicas[0], []int32{int32(i)}); err != nil {
			return c, errors.WithMessagef(err, "wait for the leader of partition %d", i)
		}
	}
	for n := range b.warmWrites {
		i := n % len(l.replicas)
		if err := c.write(ctx, l.replicas[i][0], int32(i)); err != nil {
			return c, err
		}
		// The JVM should also have compiled the answer "no".
		if yes, err := c.leads(ctx, l.replicas[i][1], []int32{int32(i)}); yes || err != nil {
			return c, errors.Errorf("asked a follower of partition %d whether it leads: %v, %v", i, yes, err)
		}
	}
	return c, nil
}

// awaitMetadata waits until the controller has every partition as wanted.
func (c cluster) awaitMetadata(ctx context.Context, want func(assignment.Partition) bool) error {
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	good := map[int32]bool{}
	err := c.Watch(ctx, assignment.Scope{All: true}, func(u assignment.Update) {
		if len(good) == len(c.replicas) {
			return
		}
		for _, p := range u.Partitions {
			delete(good, p.Index)
			if want(p) {
				good[p.Index] = true
			}
		}
		if len(good) == len(c.replicas) {
			cancel()
		}
	})
	if len(good) == len(c.replicas) {
		return nil
	}
	return errors.Errorf("the controller has only %d of %d partitions as expected: %v", len(good), len(c.replicas), err)
}

// awaitLeader polls a broker until it leads the partitions. To stay out of its
// way, it asks for only one at first, and slows down to 1% of the time so far.
func (c cluster) awaitLeader(ctx context.Context, broker int32, partitions []int32) error {
	start := time.Now()
	for asked := partitions[:1]; ; {
		switch yes, err := c.leads(ctx, broker, asked); {
		case err != nil:
			return err
		case !yes:
			sleep(ctx, max(time.Since(start)/100, 200*time.Microsecond))
		case len(asked) == len(partitions):
			return nil
		default:
			asked = partitions
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// ledFrom lists the partitions that a broker leads from a directory.
func (c cluster) ledFrom(broker int32, dir string) (partitions []int32) {
	for i, replicas := range c.replicas {
		if _, err := os.Stat(filepath.Join(dir, fmt.Sprint(topic, "-", i))); err == nil && replicas[0] == broker {
			partitions = append(partitions, int32(i))
		}
	}
	return partitions
}

// handOver is what followed a fault.
type handOver struct {
	leaders int // on the disk
	moved   bool
	after   time.Duration
	// acknowledged counts the writes that the disk's broker took after the fault.
	acknowledged int
}

func (h handOver) String() string {
	verb := "not moved"
	if h.moved {
		verb = "moved"
	}
	return fmt.Sprintf("%s after %s s, %d more writes taken", verb, figure(h.after.Seconds()), h.acknowledged)
}

// breakDisk applies a fault to a broker's disk, and waits for the next replica to
// lead all that was led from there.
func (c cluster) breakDisk(ctx context.Context, broker int32, dir string, writing bool, fault func() error) (h handOver, err error) {
	led := c.ledFrom(broker, dir)
	if len(led) == 0 {
		return h, errors.Errorf("broker %d leads nothing from %s", broker, dir)
	}
	heir := c.replicas[led[0]][1]
	for i := 0; writing && i < 100; i++ {
		if err := c.write(ctx, broker, led[i%len(led)]); err != nil {
			return h, errors.WithMessage(err, "write before the fault")
		}
		sleep(ctx, writePause)
	}
	if early, err := c.leads(ctx, heir, led[:1]); early || err != nil {
		return h, errors.Errorf("asked broker %d before the fault whether it leads: %v, %v", heir, early, err)
	}

	h.leaders = len(led)
	start := time.Now()
	if err := fault(); err != nil {
		return h, err
	}
	waiting, cancel := context.WithCancel(ctx)
	giveUp := time.AfterFunc(c.patience, cancel)
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := 0; writing && waiting.Err() == nil; i++ {
			if c.write(waiting, broker, led[i%len(led)]) == nil {
				h.acknowledged++
			}
			sleep(waiting, writePause)
		}
	})
	err = c.awaitLeader(waiting, heir, led)
	h.moved, h.after = err == nil, time.Since(start)
	gaveUp := !giveUp.Stop()
	cancel()
	writer.Wait()
	switch {
	case h.moved:
		return h, c.awaitMetadata(ctx, func(p assignment.Partition) bool {
			return !slices.Contains(led, p.Index) || p.Leader == heir && !p.InSync(broker)
		})
	case gaveUp: // The controller must agree that something is left.
		return h, c.checkUnmoved(ctx, broker, led[0])
	}
	return h, err
}

func (c cluster) checkUnmoved(ctx context.Context, broker, partition int32) error {
	return c.awaitMetadata(ctx, func(p assignment.Partition) bool {
		return p.Index != partition || p.Leader == broker || p.Leader == assignment.NoLeader
	})
}
