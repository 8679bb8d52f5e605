package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/pkg/errors"
)

var errNoMounts = errors.New("cannot make disks to break")

// medium is what a log directory lies on.
type medium int

const (
	folder medium = iota // of the machine's own filesystem
	ext4                 // on a loop device, which can die, hang and fill
	fuse                 // which can be slow
)

// slowOperation is how long each operation takes on a slow disk.
const slowOperation = 200 * time.Millisecond

// breakable is a filesystem of its own, and the ways to break it that its medium has. heal ends
// a hang or a slow spell.
type breakable struct {
	dir                          string
	kill, hang, fill, slow, heal func() error
}

// role is what the victim is to a partition.
type role string

const (
	leader   role = "leader"
	follower role = "follower"
)

// on lists the partitions that the victim has in a role on one of its disks.
func (c *cluster) on(d breakable, as role) (partitions []int32, err error) {
	for i, replicas := range c.replicas {
		if _, err := os.Stat(filepath.Join(d.dir, fmt.Sprint(topic, "-", i))); err == nil && (replicas[0] == victim) == (as == leader) {
			partitions = append(partitions, int32(i))
		}
	}
	if len(partitions) == 0 {
		return nil, errors.Errorf("%s has no %s", d.dir, as)
	}
	return partitions, nil
}

// diskRow describes a row in which each round breaks another of the victim's disks.
type diskRow struct {
	metric
	shape
	// warmUps is 1 if a cluster loses a disk before those that count, and otherwise 0.
	warmUps int
	// prepare readies a cluster for so many disks to be broken.
	prepare func(rig *rig, c *cluster, disks int) (breakDisk, error)
}

// breakDisk plays a round on the victim's disk of that number. The round of a warm-up is -1.
type breakDisk func(s side, disk, round int) (time.Duration, error)

// breakDisks measures a row. The victim must keep a disk, so many rounds take several clusters.
func (b *bench) breakDisks(ctx context.Context, row diskRow) error {
	perCluster := row.dirs - 1 - row.warmUps
	for first := 0; first < b.rounds; first += perCluster {
		disks := row.warmUps + min(perCluster, b.rounds-first)
		if err := b.withClusters(ctx, row.shape, func(rig *rig, clusters [sides]*cluster) error {
			var play [sides]breakDisk
			err := b.turns(ctx, 0, func(s side) (err error) {
				play[s], err = row.prepare(rig, clusters[s], disks)
				return err
			})
			for disk := 0; disk < disks && err == nil; disk++ {
				round := first + disk - row.warmUps
				if disk < row.warmUps {
					round = -1
				}
				err = b.timeTurns(ctx, row.metric, round, func(s side) (time.Duration, error) { return play[s](s, disk, round) })
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}
