package admin

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

// room is the space left on each filesystem as a plan grows. It never counts
// on what the plan frees, so the moves fit in any order.
type room struct {
	fs     FS
	left   map[string]disk.Usage
	mounts map[[2]*logDir]bool
}

func (b *broker) room() room {
	r := room{b.FS, map[string]disk.Usage{}, map[[2]*logDir]bool{}}
	// A target also takes backups and new versions of the checkpoints.
	var paperwork int64
	for _, d := range b.dirs {
		for _, offsets := range d.offsets {
			size := int64(block)
			for tp := range offsets {
				size += int64(len(tp.Topic)) + 32
			}
			paperwork += 2 * size
		}
	}
	for _, d := range b.dirs {
		left := d.usage
		left.FreeBytes -= paperwork
		left.FreeInodes -= 16
		r.left[d.device] = left
	}
	return r
}

func (r room) sameMount(a, b *logDir) bool {
	same, known := r.mounts[[2]*logDir{a, b}]
	if !known {
		same = a == b || r.fs.SameMount(a.Path, b.Path)
		r.mounts[[2]*logDir{a, b}] = same
	}
	return same
}

func (r room) after(m Move, to *logDir) disk.Usage {
	left := r.left[to.device]
	if !r.sameMount(m.from, to) {
		left.FreeBytes -= m.space
		left.FreeInodes -= m.inodes
	}
	return left
}

func (r room) take(m Move, to *logDir) { r.left[to.device] = r.after(m, to) }

func (r room) admits(m Move, to *logDir) bool {
	_, moving := to.future[m.replica.TopicPartition()]
	return !moving && r.fits(m, to)
}

func (r room) fits(m Move, to *logDir) bool {
	left := r.after(m, to)
	return left.FreeBytes >= 0 && (left.Inodes == 0 || left.FreeInodes >= 0)
}

func bySize(a, b *Move) int {
	return cmp.Or(cmp.Compare(a.space, b.space), strings.Compare(a.Name, b.Name))
}

// spread gives each move a target. Among directories on one filesystem it
// picks the one that holds least.
func (b *broker) spread(from *logDir, moves []Move) error {
	if len(moves) == 0 {
		return nil
	}
	var targets []*pile
	for _, d := range b.dirs {
		if d != from && !b.cordoned(d) {
			targets = append(targets, &pile{dir: d})
		}
	}
	if len(targets) == 0 {
		return errors.Errorf("no other directory in %s can take replicas: add one to log.dirs and format it, or lift a cordon", b.ConfigPath)
	}
	for _, p := range targets {
		if slices.ContainsFunc(targets, func(q *pile) bool { return q != p && q.dir.device == p.dir.device }) {
			held, err := b.measureAll(p.dir)
			if err != nil {
				return err
			}
			*p = *newPile(p.dir, held)
		}
	}
	room := b.room()
	slices.SortFunc(moves, func(a, b Move) int { return bySize(&a, &b) })
	for i, m := range slices.Backward(moves) {
		var best *pile
		for _, p := range targets {
			if room.admits(m, p.dir) && (best == nil || cmp.Or(
				cmp.Compare(room.left[p.dir.device].FreeBytes, room.left[best.dir.device].FreeBytes),
				cmp.Compare(best.space, p.space)) > 0) {
				best = p
			}
		}
		if best == nil {
			// Where it fits, only a future copy can be in the way.
			if j := slices.IndexFunc(targets, func(p *pile) bool { return room.fits(m, p.dir) }); j >= 0 {
				m.to = targets[j].dir
				return b.collision(m)
			}
			return errors.Errorf("not enough space: no other directory can take %s (%s) along with the rest; add a disk, or move some replicas with logdirs move", m.Name, Size(m.Bytes))
		}
		moves[i].to = best.dir
		best.space += m.space
		room.take(m, best.dir)
	}
	return nil
}

// pile is the replicas that a directory would hold.
type pile struct {
	dir *logDir
	// movable is sorted by size.
	movable         []*Move
	space, capacity int64
}

func newPile(d *logDir, held []Move) *pile {
	p := &pile{dir: d}
	for i, m := range held {
		p.space += m.space
		if m.immovable == nil {
			p.movable = append(p.movable, &held[i])
		}
	}
	slices.SortFunc(p.movable, bySize)
	return p
}

func (p *pile) load() float64 { return float64(p.space) / float64(p.capacity) }

// tolerance is the difference in load, as a share of the higher, that is not
// worth a move.
const tolerance = 0.05

// level moves replicas from fuller piles to emptier ones for as long as that
// helps. Every step lowers the sum of space²/capacity, so it ends.
func level(piles []*pile, room room) []Move {
	// A filesystem offers what replicas hold plus what is free, in equal
	// shares to its directories.
	for _, p := range piles {
		offered, sharers := p.dir.usage.FreeBytes, int64(0)
		for _, q := range piles {
			if q.dir.device == p.dir.device {
				offered, sharers = offered+q.space, sharers+1
			}
		}
		p.capacity = max(offered/sharers, 1)
	}
	for moved := true; moved; {
		moved = false
		slices.SortStableFunc(piles, func(a, b *pile) int { return cmp.Compare(a.load(), b.load()) })
		for high := len(piles) - 1; high > 0 && !moved; high-- {
			for low := 0; low < high && !moved; low++ {
				moved = shift(piles[high], piles[low], room)
			}
		}
	}
	var moves []Move
	for _, p := range piles {
		for _, m := range p.movable {
			m.to = p.dir
			if m.to != m.from {
				moves = append(moves, *m)
			}
		}
	}
	return moves
}

// shift moves the replica that comes nearest to levelling two piles, if any
// narrows the gap enough.
func shift(high, low *pile, room room) bool {
	gap := high.load() - low.load()
	if gap <= tolerance*high.load() {
		return false
	}
	ideal := gap / (1/float64(high.capacity) + 1/float64(low.capacity))
	miss := func(i int) float64 {
		if i < 0 || i >= len(high.movable) {
			return math.Inf(1)
		}
		return math.Abs(float64(high.movable[i].space) - ideal)
	}
	above, _ := slices.BinarySearchFunc(high.movable, ideal, func(m *Move, ideal float64) int { return cmp.Compare(float64(m.space), ideal) })
	for below := above - 1; ; {
		i := below
		// Moving a replica of twice the ideal size would leave the same gap, the
		// other way round.
		if miss(above) < min(miss(below), 0.8*ideal) {
			i = above
			above++
		} else {
			below--
		}
		if i < 0 {
			return false
		}
		if m := high.movable[i]; room.admits(*m, low.dir) {
			room.take(*m, low.dir)
			high.movable, high.space = slices.Delete(high.movable, i, i+1), high.space-m.space
			at, _ := slices.BinarySearchFunc(low.movable, m, bySize)
			low.movable, low.space = slices.Insert(low.movable, at, m), low.space+m.space
			return true
		}
	}
}
