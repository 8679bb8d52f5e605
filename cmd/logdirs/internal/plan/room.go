package plan

import "math"

// spare is what a filesystem can take before it reaches the margin.
type spare struct{ bytes, inodes int64 }

func (b Broker) spare(d Dir) spare {
	s := spare{d.Usage.FreeBytes - b.MinFree.of(d.Usage.Bytes), math.MaxInt64}
	if d.Usage.Inodes > 0 {
		s.inodes = d.Usage.FreeInodes - b.MinFree.of(d.Usage.Inodes)
	}
	return s
}

// room follows what each directory can still take as a plan grows.
type room struct {
	Broker
	// left has an entry for each directory. Those on one filesystem share theirs.
	left []*spare
}

func (b Broker) room() room {
	r := room{b, make([]*spare, len(b.Dirs))}
	for i, d := range b.Dirs {
		r.left[i] = new(b.spare(d))
		for j := range i {
			if b.shareSpace(i, j) {
				r.left[i] = r.left[j]
			}
		}
	}
	return r
}

func (r room) fits(m Move) bool {
	return r.renames(m) || m.Bytes <= r.left[m.To].bytes && m.Inodes <= r.left[m.To].inodes
}

func (r room) admits(m Move) bool { return m.Avoid != r.Dirs[m.To].Path && r.fits(m) }

func (r room) take(m Move) {
	if !r.renames(m) {
		r.left[m.To].bytes -= m.Bytes
		r.left[m.To].inodes -= m.Inodes
	}
}
