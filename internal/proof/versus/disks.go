package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sync/errgroup"
)

var errNoMounts = errors.New("cannot make disks to break")

// breakable is a filesystem of its own, and the ways to break it.
type breakable struct {
	dir                       string
	kill, hang, unmount, fill func() error
}

// lookInterval is how often each side touches an idle disk by default: logdirs to
// probe it, Kafka to checkpoint high watermarks.
var lookInterval = [sides]time.Duration{ours: time.Second, kafka: 5 * time.Second}

// testbed is a cluster, and the disks of each broker that is to lose one.
type testbed struct {
	cluster
	disks [][]breakable
}

// startTestbeds starts a cluster for each side. The first few brokers are the
// victims. All their disks are alike, since logdirs places by free space.
func (b *bench) startTestbeds(ctx context.Context, rig *rig, brokerCount, victims, dirCount int, replicas [][]int32) ([sides]testbed, error) {
	return alternate(ctx, 0, func(s side) (bed testbed, err error) {
		l := layout{replicas: replicas}
		bed.disks = make([][]breakable, victims)
		for id := range brokerCount {
			home, err := os.MkdirTemp(b.scratch, "broker")
			if err != nil {
				return bed, errors.WithStack(err)
			}
			paths := numbered(home, dirCount)
			for i := 0; id < victims && i < dirCount; i++ {
				d, err := rig.mount()
				if err != nil {
					return bed, err
				}
				paths[i], bed.disks[id] = d.dir, append(bed.disks[id], d)
			}
			l.logDirs = append(l.logDirs, paths)
		}
		b.progress("starting a cluster of %v", s)
		bed.cluster, err = b.startCluster(ctx, rig, s, l)
		return bed, err
	})
}

func (b *bench) errorRow(ctx context.Context) error { return b.deadDiskRow(ctx, errorToLeader) }
func (b *bench) idleRow(ctx context.Context) error  { return b.deadDiskRow(ctx, idleToLeader) }

// deadDiskRow kills one disk of broker 0 in each round. The broker keeps one, and
// one goes to warming up, so many rounds take several clusters.
func (b *bench) deadDiskRow(ctx context.Context, row metric) error {
	const perCluster = dirs - 2
	for first := 0; first < b.rounds; first += perCluster {
		if err := withRig(func(rig *rig) error { return b.killDisks(ctx, rig, row, first, min(perCluster, b.rounds-first)) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) killDisks(ctx context.Context, rig *rig, row metric, first, rounds int) error {
	var replicas [][]int32
	for i := range int32(b.clusterPartitions) {
		replicas = append(replicas, []int32{i % 3, (i + 1) % 3, (i + 2) % 3})
	}
	beds, err := b.startTestbeds(ctx, rig, 3, 1, dirs, replicas)
	if err != nil {
		return err
	}
	for i := range rounds + 1 {
		took, err := alternate(ctx, first+i, func(s side) (time.Duration, error) {
			d := beds[s].disks[0][i]
			if row == idleToLeader && i > 0 {
				sleep(ctx, untilPhase(time.Since(lastWritten(d.dir)), lookInterval[s], first+i-1, b.rounds))
			}
			h, err := beds[s].breakDisk(ctx, 0, d.dir, row == errorToLeader, d.kill)
			if err == nil && !h.moved {
				err = errors.Errorf("leadership had %v", h)
			}
			b.progress("%s, disk %d of %v: %d leaders, %v", row.name, i+1, s, h.leaders, h)
			return h.after, err
		})
		if err != nil {
			return err
		}
		if i > 0 {
			b.recordTimes(row, took)
		}
	}
	return nil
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

// faultRecord is what each side did about a fault.
type faultRecord struct {
	name      string
	handOvers [sides]handOver
}

// faultRows gives brokers 0 to 2 a fault each. Broker 3 follows them all.
func (b *bench) faultRows(ctx context.Context) error {
	records := []faultRecord{{name: "hung"}, {name: "unmounted"}, {name: "full"}}
	err := withRig(func(rig *rig) error {
		beds, err := b.startTestbeds(ctx, rig, 4, 3, 2, slices.Repeat([][]int32{{0, 3}, {1, 3}, {2, 3}}, 8))
		if err != nil {
			return err
		}
		b.progress("faults, for up to %v", b.patience)
		group, ctx := errgroup.WithContext(ctx)
		for s, bed := range beds {
			for i, fault := range []func() error{bed.disks[0][0].hang, bed.disks[1][0].unmount, bed.disks[2][0].fill} {
				group.Go(func() (err error) {
					records[i].handOvers[s], err = bed.breakDisk(ctx, int32(i), bed.disks[i][0].dir, true, fault)
					return errors.WithMessagef(err, "%v with a %s disk", side(s), records[i].name)
				})
			}
		}
		return group.Wait()
	})
	if err == nil {
		b.faults = records
	}
	return err
}
