// Package plan decides which replicas of one broker go to which of its log
// directories. It reads no disk, socket or clock, so one planner serves a stopped
// broker, a running node and a running Kafka.
//
// Every plan keeps three rules. No replica goes to a cordoned directory. No copy
// leaves its target with less than [Broker.MinFree] free. And no plan counts on
// the space that it frees, so its moves fit in any order.
package plan

import (
	"cmp"
	stderrors "errors"
	"fmt"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
)

const (
	// DefaultMinFree is twice the share of free space below which a node calls a
	// small disk full.
	DefaultMinFree Percent = 10
	// DefaultThreshold is the difference in load that is worth a [Broker.Balance].
	DefaultThreshold Percent = 10
)

// Percent is a share of a disk, from 0 to 100.
type Percent float64

func (p Percent) of(total int64) int64 { return int64(float64(total) * float64(p) / 100) }

// Broker is all that the planner knows.
type Broker struct {
	// Dirs has the directories that are online.
	Dirs []Dir
	// MinFree is the share of its bytes and inodes that a target must keep free.
	MinFree Percent
}

// Dir is a log directory.
type Dir struct {
	Path string
	// Filesystem is the same for directories that share their free space, and Mount for
	// those between which a move is a rename, which takes none. Empty matches no other.
	Filesystem, Mount string
	// Usage is the filesystem's. If Inodes is 0, inodes are not counted.
	Usage disk.Usage
	// Leaving is the space that moves already under way will free.
	Leaving  int64
	Cordoned bool
	Replicas []Replica
}

// Replica is a partition's current copy.
type Replica struct {
	Partition layout.TopicPartition
	// Bytes and Inodes are what a copy of it takes.
	Bytes, Inodes int64
	// Pinned keeps a balance from choosing it.
	Pinned bool
	// Avoid is the path of a directory that cannot take it, or empty.
	Avoid string
}

// Move is one replica's change of directory. From and To index [Broker.Dirs].
type Move struct {
	Replica
	From, To int
}

// Check refuses moves that someone else chose, if they break the rules of a plan.
func (b Broker) Check(moves []Move) error {
	room := b.room()
	takes, copies := make([]bool, len(b.Dirs)), make([]bool, len(b.Dirs))
	for _, m := range moves {
		room.take(m)
		takes[m.To] = true
		copies[m.To] = copies[m.To] || !b.renames(m)
	}
	var reasons []error
	for i, d := range b.Dirs {
		const advice = "move less, choose another directory, or lower --min-free"
		switch left, had := *room.left[i], b.spare(d); {
		case takes[i] && d.Cordoned:
			reasons = append(reasons, errors.Errorf("%s is cordoned, so it takes no replicas: choose another directory, or lift the cordon", d.Path))
		case !copies[i]:
		case left.bytes < 0:
			reasons = append(reasons, errors.Errorf("not enough space in %s: the move needs %s, %s is free, and %s (%g%%) must stay free; %s",
				d.Path, Size(had.bytes-left.bytes), Size(max(d.Usage.FreeBytes, 0)), Size(b.MinFree.of(d.Usage.Bytes)), b.MinFree, advice))
		case left.inodes < 0:
			reasons = append(reasons, errors.Errorf("not enough space in %s: the move needs %d inodes, %d are free, and %d (%g%%) must stay free; %s",
				d.Path, had.inodes-left.inodes, max(d.Usage.FreeInodes, 0), b.MinFree.of(d.Usage.Inodes), b.MinFree, advice))
		}
	}
	return stderrors.Join(reasons...)
}

func (b Broker) renames(m Move) bool {
	return b.Dirs[m.From].Mount != "" && b.Dirs[m.From].Mount == b.Dirs[m.To].Mount
}

func (b Broker) shareSpace(i, j int) bool {
	return i == j || b.Dirs[i].Filesystem != "" && b.Dirs[i].Filesystem == b.Dirs[j].Filesystem
}

// bySize orders replicas from the smallest up, the same way in every run.
func bySize(a, b Replica) int {
	if a.Bytes != b.Bytes {
		return cmp.Compare(a.Bytes, b.Bytes)
	}
	return b.Partition.Compare(a.Partition)
}

func (d Dir) held() (bytes int64) {
	for _, r := range d.Replicas {
		bytes += r.Bytes
	}
	return bytes
}

// Sort orders moves by source, target and partition.
func Sort(moves []Move) {
	slices.SortFunc(moves, func(a, b Move) int {
		if order := cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)); order != 0 {
			return order
		}
		return a.Partition.Compare(b.Partition)
	})
}

// Size writes a number of bytes for people.
func Size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	value, unit := float64(bytes)/1024, 0
	for ; value >= 1023.95; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}
