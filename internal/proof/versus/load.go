package main

import (
	"context"
	"fmt"
	"time"

	"github.com/pkg/errors"
)

// loadShape is the cluster of produce and create.
var loadShape = shape{partitions: 12, dirs: 2, medium: folder}

// produceRow times one client that writes as fast as it can.
func (b *bench) produceRow(ctx context.Context) error {
	const warmUps = 4 // A JVM is still getting faster after two.
	return b.withClusters(ctx, loadShape, func(_ *rig, clusters [sides]*cluster) (err error) {
		for round := -warmUps; round < b.rounds && err == nil; round++ {
			err = b.sampleTurns(ctx, produce, round, func(s side) (float64, error) {
				took, err := b.timeWrites(ctx, clusters[s], topic, loadShape.partitions, b.records, nil)
				if err == nil && took >= b.patience {
					err = errors.Errorf("%d records took over %s", b.records, b.patience)
				}
				return float64(b.records) / took.Seconds(), err
			})
		}
		return err
	})
}

// createRow times a new topic, until each partition has acknowledged a record. The example cannot
// delete a topic, so on both sides the earlier ones stay.
func (b *bench) createRow(ctx context.Context) error {
	return b.withClusters(ctx, loadShape, func(_ *rig, clusters [sides]*cluster) (err error) {
		for round := -1; round < b.rounds && err == nil; round++ {
			name, partitions := fmt.Sprint("created-", round+1), b.createReplicas/factor
			if round < 0 {
				partitions /= 4
			}
			err = b.timeTurns(ctx, create, round, func(s side) (time.Duration, error) {
				c := clusters[s]
				took, err := b.timeWrites(ctx, c, name, partitions, partitions, func(ctx context.Context) error {
					_, err := c.createTopic(ctx, name, partitions)
					return err
				})
				if err != nil {
					return 0, err
				}
				// What a side has left to do must not fall into the other's turn.
				return took, c.awaitMetadata(ctx, name, upTo(partitions), settled)
			})
		}
		return err
	})
}

// timeWrites times prepare, if there is one, and then some records that go to a topic's partitions in turn.
func (b *bench) timeWrites(ctx context.Context, c *cluster, name string, partitions, records int, prepare func(context.Context) error) (time.Duration, error) {
	if err := flush(b.scratch); err != nil {
		return 0, err
	}
	p, err := c.newProducer(name, largeRecord)
	if err != nil {
		return 0, err
	}
	defer p.client.Close()
	writing, stop := context.WithTimeout(ctx, b.patience)
	defer stop()
	if prepare != nil {
		if err := prepare(writing); err != nil {
			return 0, err
		}
	}
	for i := range records {
		p.send(writing, int32(i%partitions), 0)
	}
	_ = p.client.Flush(writing) // It fails only when patience has run out.
	took := p.now()
	if writing.Err() != nil {
		took = b.patience
	}
	_, err = p.finish(ctx)
	return took, err
}
