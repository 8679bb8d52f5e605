package plan

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// Kafka puts each new partition in the directory with the fewest, whatever their
// size. Moving many little replicas off a full disk would free almost nothing, and
// send every new partition there. So a replica is judged by the share of its
// directory's bytes that it holds together with all the smaller ones.
const (
	// tinyShare is the share below which a balance leaves a replica alone.
	tinyShare Percent = 10
	// smallShare is the share below which it moves one only if that also evens the counts.
	smallShare Percent = 25
)

// Balance plans to even out the directories that are not cordoned. A directory's
// load is the share that its replicas take of the space open to them: what they
// hold plus what is free.
//
// It plans nothing unless two loads differ by more than threshold. It then brings
// them within half of that, where the replicas' sizes allow, so that a little growth
// does not call for another balance. No replica moves twice.
func (b Broker) Balance(threshold Percent) []Move {
	piles := b.piles()
	byLoad := func(x, y *pile) int { return cmp.Compare(x.load(), y.load()) }
	if len(piles) == 0 || slices.MaxFunc(piles, byLoad).load()-slices.MinFunc(piles, byLoad).load() <= threshold {
		return nil
	}
	l := leveller{room: b.room(), goal: threshold / 2, spent: make([]bool, len(b.Dirs)*len(b.Dirs))}
	for moved := true; moved; {
		moved = false
		slices.SortStableFunc(piles, byLoad)
		for high := len(piles) - 1; high > 0 && !moved; high-- {
			for low := 0; low < high && !moved; low++ {
				moved = l.shift(piles[high], piles[low])
			}
		}
	}
	Sort(l.moves)
	return l.moves
}

// pile is the replicas that a directory would hold.
type pile struct {
	dir int
	// movable is sorted by size, and movableBytes is its sum.
	movable      []Replica
	movableBytes int64

	count           int
	bytes, capacity int64
}

func (p *pile) load() Percent { return 100 * Percent(p.bytes) / Percent(p.capacity) }

func (b Broker) piles() (piles []*pile) {
	for i, d := range b.Dirs {
		if d.Cordoned {
			continue
		}
		p := &pile{dir: i, count: len(d.Replicas), bytes: d.held()}
		p.movable = slices.DeleteFunc(slices.Clone(d.Replicas), func(r Replica) bool { return r.Pinned })
		p.movableBytes = Dir{Replicas: p.movable}.held()
		slices.SortFunc(p.movable, bySize)
		piles = append(piles, p)
	}
	// A filesystem offers its space in equal shares to its directories.
	for _, p := range piles {
		offered, sharers := b.Dirs[p.dir].Usage.FreeBytes, int64(0)
		for _, q := range piles {
			if b.shareSpace(p.dir, q.dir) {
				offered += q.bytes + b.Dirs[q.dir].Leaving
				sharers++
			}
		}
		p.capacity = max(offered/sharers, 1)
	}
	return piles
}

// leveller is a balance in the making.
type leveller struct {
	room
	goal  Percent
	moves []Move
	// spent marks each source and target between which no replica could move.
	spent []bool
}

// shift moves one replica from high to low, if they are uneven and any will do.
func (l *leveller) shift(high, low *pile) bool {
	spent := &l.spent[high.dir*len(l.Dirs)+low.dir]
	if *spent || high.load()-low.load() <= l.goal {
		return false
	}
	i, found := l.choose(high, low)
	if !found {
		*spent = true
		return false
	}
	m := Move{high.movable[i], high.dir, low.dir}
	l.take(m)
	l.moves = append(l.moves, m)
	high.movable = slices.Delete(high.movable, i, i+1)
	high.movableBytes -= m.Bytes
	high.bytes, high.count = high.bytes-m.Bytes, high.count-1
	low.bytes, low.count = low.bytes+m.Bytes, low.count+1
	return true
}

// choose finds the replica that comes nearest to levelling two piles, so that few move.
func (l *leveller) choose(high, low *pile) (index int, found bool) {
	ideal := float64(high.load()-low.load()) / 100 / (1/float64(high.capacity) + 1/float64(low.capacity))
	miss := func(i int) float64 { return math.Abs(float64(high.movable[i].Bytes) - ideal) }
	// A replica of twice the ideal size would leave the same gap, the other way round.
	end := sort.Search(len(high.movable), func(i int) bool { return float64(high.movable[i].Bytes) >= 1.8*ideal })

	worthwhile := tinyShare.of(high.bytes)
	if high.count <= low.count+1 {
		worthwhile = smallShare.of(high.bytes)
	}
	withSmaller := high.movableBytes - Dir{Replicas: high.movable[end:]}.held()
	for i := end - 1; i >= 0 && withSmaller > worthwhile; i-- {
		r := high.movable[i]
		if found && miss(i) >= miss(index) && float64(r.Bytes) <= ideal {
			break
		}
		if l.admits(Move{r, high.dir, low.dir}) && (!found || miss(i) < miss(index)) {
			index, found = i, true
		}
		withSmaller -= r.Bytes
	}
	return index, found
}

// StaysFull says, of each directory that is past the margin and gets no relief
// from the moves, why that is.
func (b Broker) StaysFull(moves []Move) (remarks []string) {
	for i, d := range b.Dirs {
		relieves := func(m Move) bool { return b.shareSpace(m.From, i) }
		if b.spare(d).bytes+d.Leaving < 0 && !slices.ContainsFunc(moves, relieves) {
			remarks = append(remarks, d.Path+" has only "+Size(max(d.Usage.FreeBytes, 0))+" free, and stays so: "+b.whyNoRelief(i))
		}
	}
	return remarks
}

func (b Broker) whyNoRelief(dir int) string {
	switch {
	case b.Dirs[dir].Cordoned:
		return "it is cordoned; use logdirs drain or logdirs move"
	case len(b.Dirs[dir].Replicas) == 0:
		return "it holds no replicas; look for strays and other files on its filesystem"
	}
	for i, other := range b.Dirs {
		if !b.shareSpace(i, dir) && !other.Cordoned {
			return "none of its replicas can go where that would even things out; add a disk, lower --threshold or --min-free, or choose for yourself with logdirs move"
		}
	}
	return "no directory on another filesystem can take replicas; add a disk"
}
