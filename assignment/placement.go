package assignment

import (
	"slices"

	"github.com/logdirs/logdirs/dirid"
)

// Dir is a data directory that is neither stalled nor failed.
type Dir struct {
	ID   dirid.ID
	Path string
	// Full, Cordoned and Slow directories get a new replica only if no other can. A slow one also
	// hands over the replicas that the ISR can spare.
	Full, Cordoned, Slow bool
	// Replicas counts the copies that it holds or is about to.
	Replicas int
	// FreeBytes is zero if it is not known.
	FreeBytes int64
}

// Placement picks the directory for a new copy of p, and returns its index in
// dirs. There is at least one. It must be quick and must not keep dirs. For an
// index out of range, [Balanced] decides.
type Placement func(p Partition, dirs []Dir) int

// Balanced is the default [Placement]. It picks the directory with the most
// free space for each of its replicas, counting the new one. Like disks so get
// equal numbers, and a nearly full one gets few. If any directory's free space
// is not known, it goes by the numbers alone.
func Balanced(_ Partition, dirs []Dir) int {
	measured := !slices.ContainsFunc(dirs, func(d Dir) bool { return d.FreeBytes <= 0 })
	free := func(d Dir) float64 {
		if !measured {
			return 1
		}
		return float64(d.FreeBytes)
	}
	best := 0
	for i, d := range dirs {
		if free(d)/float64(d.Replicas+1) > free(dirs[best])/float64(dirs[best].Replicas+1) {
			best = i
		}
	}
	// Filling like disks in a fixed order would put every n-th replica on the same
	// few, and with them all of the broker's leaders. So each round starts elsewhere.
	start := int(uint32(dirs[best].Replicas) * 0x9e3779b9 >> 16)
	for i := range dirs {
		i = (i + start) % len(dirs)
		if dirs[i].Replicas == dirs[best].Replicas && free(dirs[i]) >= 0.99*free(dirs[best]) {
			return i
		}
	}
	return best
}

// Place returns the directory for the copy that a [Plan] asks to create, and counts the
// copy there. That is the recorded directory if it is usable and no attempt has failed.
// The result is zero only if no directory is usable.
func (r *Replica) Place(p Partition, d *Disks) dirid.ID {
	id, _ := p.Dir(d.Broker)
	if d.usable(id) == nil || r.has(createFailed) {
		id, _ = d.Place(p)
	}
	if dir := d.usable(id); dir != nil {
		dir.Replicas++
	}
	return id
}

// Place picks among the fittest of the usable directories, and reports whether
// there was any.
func (d *Disks) Place(p Partition) (dirid.ID, bool) {
	// Reporting a directory that is not registered yet would cost the replica
	// its place in the ISR.
	inSync := p.InSync(d.Broker)
	unfitness := func(dir Dir) int {
		switch {
		case dir.Full:
			return 4
		case dir.Cordoned:
			return 3
		case dir.Slow:
			return 2
		case inSync && !slices.Contains(d.Registered, dir.ID):
			return 1
		}
		return 0
	}
	fittest := make([]Dir, 0, len(d.Usable))
	for _, dir := range d.Usable {
		if len(fittest) > 0 && unfitness(dir) < unfitness(fittest[0]) {
			fittest = fittest[:0]
		}
		if len(fittest) == 0 || unfitness(dir) == unfitness(fittest[0]) {
			fittest = append(fittest, dir)
		}
	}
	if len(fittest) == 0 {
		return dirid.ID{}, false
	}
	if d.Placement != nil {
		if i := d.Placement(p, fittest); i >= 0 && i < len(fittest) {
			return fittest[i].ID, true
		}
	}
	return fittest[Balanced(p, fittest)].ID, true
}
