package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"
)

// machine is a controller's state machine, with no log or network.
type machine interface {
	// build starts afresh, creates the plan's topics, and times assigning every
	// replica to its directory.
	build(plan) (outcome, error)
	// fail times the heartbeat that reports a place lost, and then undoes it.
	// With collect, it first collects the garbage of earlier steps.
	fail(lost place, collect bool) (outcome, error)
}

// outcome is what a timed step took, and what it did.
type outcome struct {
	took    time.Duration
	changed int
	heap    int64 // of build only
	state   digest
}

func (o outcome) check(changed int, state digest) error {
	if o.changed != changed || o.state != state {
		return errors.Errorf("%d changes gave state %d, where %d should give %d", o.changed, o.state, changed, state)
	}
	return nil
}

// machines takes both sides through the same steps.
type machines [sides]machine

func (m machines) build(ctx context.Context, round int, p plan) ([sides]outcome, error) {
	_, state := p.without(nowhere)
	return alternate(ctx, round, func(s side) (outcome, error) {
		o, err := m[s].build(p)
		if err != nil {
			return o, err
		}
		return o, o.check(len(p)*factor, state)
	})
}

func (m machines) fail(ctx context.Context, round int, p plan, lost place, collect bool) ([sides]time.Duration, error) {
	changed, state := p.without(lost)
	return alternate(ctx, round, func(s side) (time.Duration, error) {
		o, err := m[s].fail(lost, collect)
		if err != nil {
			return 0, err
		}
		return o.took, o.check(changed, state)
	})
}

// losses returns a round's failed directory and fenced broker.
func losses(round int) (dir, broker place) {
	id := int8(round % brokers)
	return place{id, int8(round % dirs)}, place{id, wholeBroker}
}

// warm runs every path often enough for the JVM to compile it fully. That counts
// calls as well as loops, so the cluster is small and the failures are many.
func (m machines) warm(ctx context.Context, size sizes) error {
	small := newPlan(12 * perTopic)
	for _, p := range []plan{newPlan(size.partitions / 10), small} {
		if _, err := m.build(ctx, 0, p); err != nil {
			return err
		}
	}
	for round := range size.warmUps {
		dir, broker := losses(round)
		for _, lost := range []place{dir, broker} {
			if _, err := m.fail(ctx, round, small, lost, false); err != nil {
				return err
			}
		}
	}
	return nil
}

// controllerRows measures failover, memory, assign and fence.
func (b *bench) controllerRows(ctx context.Context) error {
	driver, err := b.startDriver(ctx)
	if err != nil {
		return err
	}
	defer driver.close()
	m := machines{ours: &ourMachine{}, kafka: driver}
	b.progress("warming up the controllers")
	if err := m.warm(ctx, b.sizes); err != nil {
		return err
	}
	for _, n := range []int{b.partitions / 100, b.partitions / 10} {
		if err := b.smallFailover(ctx, m, n); err != nil {
			return err
		}
	}
	p := newPlan(b.partitions)
	for round := range b.rounds {
		b.progress("controllers with %d partitions, round %d", len(p), round+1)
		built, err := m.build(ctx, round, p)
		if err != nil {
			return err
		}
		for s, o := range built {
			b.record(memory, side(s), float64(o.heap)/float64(len(p)))
			b.record(assign, side(s), float64(o.changed)/o.took.Seconds())
		}
		dir, broker := losses(round)
		if err := b.timeLoss(ctx, m, failover, round, p, dir); err != nil {
			return err
		}
		if err := b.timeLoss(ctx, m, fence, round, p, broker); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) smallFailover(ctx context.Context, m machines, partitions int) error {
	if !slices.Contains(b.rows, failover.name) {
		return nil
	}
	row, p := failover, newPlan(partitions)
	row.variant = fmt.Sprint("-", partitions)
	_, err := m.build(ctx, 0, p)
	for round := 0; round < b.rounds && err == nil; round++ {
		dir, _ := losses(round)
		err = b.timeLoss(ctx, m, row, round, p, dir)
	}
	return err
}

func (b *bench) timeLoss(ctx context.Context, m machines, row metric, round int, p plan, lost place) error {
	if !slices.Contains(b.rows, row.name) {
		return nil
	}
	took, err := m.fail(ctx, round, p, lost, true)
	if err == nil {
		b.recordTimes(row, took)
	}
	return errors.WithMessage(err, row.name)
}
