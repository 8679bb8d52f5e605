package main

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
)

const writePause = 5 * time.Millisecond

// lookInterval is how often each side touches an idle disk by default: logdirs to
// probe it, Kafka to checkpoint high watermarks.
var lookInterval = [sides]time.Duration{ours: time.Second, kafka: 5 * time.Second}

// leaderRow measures error-to-leader or idle-to-leader.
func leaderRow(m metric) func(*bench, context.Context) error {
	return func(b *bench, ctx context.Context) error {
		return b.breakDisks(ctx, diskRow{m, shape{b.leaderPartitions, dirs, ext4}, 1, func(_ *rig, c *cluster, _ int) (breakDisk, error) {
			return func(s side, disk, round int) (time.Duration, error) {
				d := c.disks[disk]
				if m == idleToLeader && round >= 0 {
					sleep(ctx, untilPhase(time.Since(lastWritten(d.dir)), lookInterval[s], round, b.rounds))
				}
				return c.timeHandOver(ctx, d, m == errorToLeader, b.patience)
			}, nil
		}})
	}
}

// timeHandOver kills a disk, and waits until the next replica leads each partition that was led from there.
func (c *cluster) timeHandOver(ctx context.Context, d breakable, writing bool, patience time.Duration) (time.Duration, error) {
	led, err := c.on(d, leader)
	if err != nil {
		return 0, err
	}
	for i := 0; writing && i < 100; i++ {
		if err := c.write(ctx, victim, led[i%len(led)]); err != nil {
			return 0, errors.WithMessage(err, "write before the fault")
		}
		sleep(ctx, writePause)
	}
	heirs := map[int32][]int32{}
	for _, i := range led {
		heirs[c.replicas[i][1]] = append(heirs[c.replicas[i][1]], i)
	}
	for heir, partitions := range heirs {
		if early, err := c.leads(ctx, heir, partitions[:1]); early || err != nil {
			return 0, errors.Errorf("asked broker %d before the fault whether it leads: %v, %v", heir, early, err)
		}
	}

	start := time.Now()
	if err := d.kill(); err != nil {
		return 0, err
	}
	var writer sync.WaitGroup
	defer writer.Wait()
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	writer.Go(func() {
		for i := 0; writing && waiting.Err() == nil; i++ {
			_ = c.write(waiting, victim, led[i%len(led)]) // The disk is dead.
			sleep(waiting, writePause)
		}
	})
	for heir, partitions := range heirs {
		if err := c.awaitLeader(waiting, heir, partitions); err != nil {
			return 0, errors.WithMessagef(err, "wait for broker %d to lead", heir)
		}
	}
	took := time.Since(start)
	return took, c.awaitMetadata(ctx, topic, led, func(p assignment.Partition) bool {
		return p.Leader == p.Replicas[1] && !p.InSync(victim)
	})
}

// lastWritten returns when a log directory or an entry of it last changed.
func lastWritten(dir string) (last time.Time) {
	entries, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range append(entries, dir) {
		// A temporary file may have gone since.
		if info, err := os.Stat(path); err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}

// untilPhase returns the wait that puts a round in the middle of its own share of
// a period. A few faults at random times would mostly measure luck.
func untilPhase(elapsed, period time.Duration, round, rounds int) time.Duration {
	phase := period * time.Duration(2*round+1) / time.Duration(2*rounds)
	return (phase - elapsed%period + period) % period
}
