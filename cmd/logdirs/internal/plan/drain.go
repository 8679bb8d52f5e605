package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pkg/errors"
)

// ErrNoTarget means that every other directory is cordoned or offline.
var ErrNoTarget = errors.New("no other directory can take replicas: add one, or lift a cordon")

// Blocked is the error for a replica that fits only in the directory that it must avoid.
type Blocked struct{ Move }

func (e Blocked) Error() string {
	return fmt.Sprintf("%s fits only in %s, which cannot take it", e.Partition, e.Avoid)
}

// Drain plans to empty some directories, given by their indexes, into the others.
// It plans nothing unless all the replicas fit.
//
// The largest go first, each to where most space is left. The tiny ones that come
// last go where the fewest replicas are, because that is how Kafka places new ones.
func (b Broker) Drain(sources ...int) ([]Move, error) {
	var (
		moves   []Move
		targets []int
	)
	for i, d := range b.Dirs {
		switch {
		case slices.Contains(sources, i):
			for _, r := range d.Replicas {
				moves = append(moves, Move{Replica: r, From: i})
			}
		case !d.Cordoned:
			targets = append(targets, i)
		}
	}
	if len(moves) > 0 && len(targets) == 0 {
		return nil, ErrNoTarget
	}
	slices.SortFunc(moves, func(x, y Move) int { return bySize(y.Replica, x.Replica) })
	err := b.place(moves, targets, spread)
	if err != nil && b.place(moves, targets, pack) != nil {
		return nil, err
	}
	Sort(moves)
	return moves, nil
}

// strategy is how a drain chooses among the targets that have room.
type strategy int

const (
	// spread keeps the targets even.
	spread strategy = iota
	// pack fills the tightest target first, which can succeed where spread leaves
	// only gaps that are too small.
	pack
)

// place gives each move a target.
func (b Broker) place(moves []Move, targets []int, how strategy) error {
	room := b.room()
	held, count := make([]int64, len(b.Dirs)), make([]int, len(b.Dirs))
	for _, i := range targets {
		held[i], count[i] = b.Dirs[i].held(), len(b.Dirs[i].Replicas)
	}
	var total int64
	for _, m := range moves {
		total += m.Bytes
	}
	unplaced := total
	better := func(i, j int) bool {
		moreRoom, fewer := cmp.Compare(room.left[i].bytes, room.left[j].bytes), cmp.Compare(count[j], count[i])
		switch {
		case how == pack:
			return moreRoom < 0
		case unplaced <= tinyShare.of(total):
			return cmp.Or(fewer, moreRoom) > 0
		}
		return cmp.Or(moreRoom, cmp.Compare(held[j], held[i]), fewer) > 0
	}
	for i, m := range moves {
		best := -1
		for _, m.To = range targets {
			if room.admits(m) && (best < 0 || better(m.To, best)) {
				best = m.To
			}
		}
		if best < 0 {
			return room.whyNowhere(m, targets)
		}
		moves[i].To = best
		room.take(moves[i])
		held[best] += m.Bytes
		count[best]++
		unplaced -= m.Bytes
	}
	return nil
}

func (r room) whyNowhere(m Move, targets []int) error {
	for _, m.To = range targets {
		if r.fits(m) {
			return Blocked{m}
		}
	}
	return errors.Errorf("not enough space: no other directory can take %s (%s) along with the rest and keep %g%% free; "+
		"add a disk, move some replicas with logdirs move, or lower --min-free", m.Partition, Size(m.Bytes), r.MinFree)
}
