package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logdirs/logdirs/assignment"
)

const (
	// recordInterval is how often each partition gets a record, whether or not the last was acknowledged.
	recordInterval = 10 * time.Millisecond
	// leadIn is how long writes go on before a fault, and after the cluster has dealt with it.
	leadIn = time.Second
)

// fault is what a pause row does to a disk, and which of the disk's partitions it writes to.
type fault struct {
	metric
	medium  medium
	role    role
	warmUps int
	apply   func(breakable) error
}

var (
	deadLeader   = fault{pauseDead, ext4, leader, 1, func(d breakable) error { return d.kill() }}
	hungLeader   = fault{pauseHung, ext4, leader, 0, func(d breakable) error { return d.hang() }}
	hungFollower = fault{pauseHungFollower, ext4, follower, 0, func(d breakable) error { return d.hang() }}
	fullLeader   = fault{pauseFull, ext4, leader, 1, func(d breakable) error { return d.fill() }}
	slowLeader   = fault{pauseSlow, fuse, leader, 0, func(d breakable) error { return d.slow() }}
)

func (f fault) measure(b *bench, ctx context.Context) error { //nolint:revive // It is a suite's measure.
	return b.breakDisks(ctx, diskRow{f.metric, shape{b.pausePartitions, dirs, f.medium}, f.warmUps, func(rig *rig, c *cluster, disks int) (breakDisk, error) {
		// A client that has just fetched metadata will not do so again at once, which would be
		// unfair to the side that needs it to. So each round's client starts now, and grows old.
		producers := make([]*producer, disks)
		for i := range producers {
			p, err := c.newProducer(topic, smallRecord, kgo.MetadataMinAge(b.metadataMinAge))
			if err != nil {
				return nil, err
			}
			rig.Cleanup(p.client.Close)
			if err := p.client.ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr(); err != nil {
				return nil, errors.WithStack(err)
			}
			producers[i] = p
		}
		aged := time.Now().Add(b.metadataMinAge)
		return func(_ side, disk, _ int) (time.Duration, error) {
			sleep(ctx, time.Until(aged))
			return b.playPause(ctx, f, c, c.disks[disk], producers[disk])
		}, nil
	}})
}

// playPause breaks a disk under steady writes, and returns what the client saw of that.
func (b *bench) playPause(ctx context.Context, f fault, c *cluster, d breakable, p *producer) (time.Duration, error) {
	partitions, err := c.on(d, f.role)
	if err != nil {
		return 0, err
	}
	if err := c.awaitMetadata(ctx, topic, partitions, settled); err != nil {
		return 0, errors.WithMessage(err, "before the fault")
	}
	var writer sync.WaitGroup
	defer writer.Wait()
	writing, stop := context.WithCancel(ctx)
	defer stop()
	writer.Go(func() { p.sendSteadily(writing, partitions) })
	if !p.awaitAcks(ctx, partitions, p.now()+leadIn, b.patience) {
		return 0, errors.New("writes did not go through before the fault")
	}

	broken := p.now()
	if err := f.apply(d); err != nil {
		return 0, err
	}
	// The round lasts until each partition has acknowledged a record that was due at until.
	until, left := broken+2*b.slowWindow, true
	if f.metric != pauseSlow {
		waiting, cancel := context.WithTimeout(ctx, b.patience)
		left = c.awaitMetadata(waiting, topic, partitions, func(p assignment.Partition) bool { return !p.InSync(victim) }) == nil
		cancel()
		until = p.now() + leadIn
	}
	resumed := left && p.awaitAcks(ctx, partitions, until, broken+b.patience-p.now())
	end := p.now()
	stop()
	if err := d.heal(); err != nil {
		return 0, err
	}
	writer.Wait()
	acks, err := p.finish(ctx)
	switch gap := longestGap(acks, broken, end); {
	case err != nil:
		return 0, err
	case !left && gap < b.patience/2:
		return 0, errors.Errorf("the disk stayed in the ISR, and yet writes paused for only %s", gap)
	case !resumed:
		return b.patience, nil
	case f.metric == pauseSlow:
		return latency99(acks, broken+b.slowWindow, until), nil
	default:
		return gap, nil
	}
}

// sendSteadily gives each partition a record every recordInterval, until ctx ends.
func (p *producer) sendSteadily(ctx context.Context, partitions []int32) {
	for due := p.now(); ctx.Err() == nil; due += recordInterval {
		sleep(ctx, due-p.now())
		for _, i := range partitions {
			p.send(ctx, i, due)
		}
	}
}

// awaitAcks reports whether each partition acknowledges, in time, a record that was due at or after some moment.
func (p *producer) awaitAcks(ctx context.Context, partitions []int32, due, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; ctx.Err() == nil; sleep(ctx, 2*recordInterval) {
		p.mu.Lock()
		behind := slices.ContainsFunc(partitions, func(i int32) bool {
			acks := p.acks[i]
			return len(acks) == 0 || acks[len(acks)-1].due < due
		})
		p.mu.Unlock()
		if !behind {
			return true
		}
	}
	return false
}

// longestGap returns the longest time that any partition went without an acknowledgement, of those
// that ended after from. One that is still open at end counts as far as that.
func longestGap(acks map[int32][]ack, from, end time.Duration) (longest time.Duration) {
	for _, list := range acks {
		for i, a := range list {
			next := end
			if i+1 < len(list) {
				next = min(end, list[i+1].came)
			}
			if next > from {
				longest = max(longest, next-a.came)
			}
		}
	}
	return longest
}

// latency99 returns the 99th percentile of the latency of the records that were due in a span.
func latency99(acks map[int32][]ack, from, until time.Duration) time.Duration {
	var latencies []time.Duration
	for _, list := range acks {
		for _, a := range list {
			if from <= a.due && a.due < until {
				latencies = append(latencies, a.came-a.due)
			}
		}
	}
	slices.Sort(latencies)
	return latencies[(len(latencies)*99+99)/100-1]
}
