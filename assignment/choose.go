package assignment

import (
	"slices"

	"github.com/logdirs/logdirs/dirid"
)

// choose settles which copy is in use, if any.
func (r *Replica) choose(f *facts) {
	if r.Dir != (dirid.ID{}) && r.stays(f) {
		return
	}
	r.Dir, r.standIn, r.refilling, r.barrier = r.rightful(f), false, false, 0
	if r.Dir != (dirid.ID{}) && (f.usable(r.Dir) != nil || !r.movesOn(f)) {
		r.New = false
		return
	}
	r.Dir = dirid.ID{}
	if c := r.usable(f); c != nil && (r.New || r.replaceable(f)) {
		r.Dir, r.standIn, r.New = c.Dir, !r.New, false
	}
}

// stays reports whether the copy in use remains so. The process knows better
// than metadata that may lag behind its own reports.
func (r *Replica) stays(f *facts) bool {
	switch {
	case !slices.ContainsFunc(r.Copies, func(c Copy) bool { return c.Dir == r.Dir }):
		return false
	case r.standIn && f.at(r.Dir):
		// Choosing afresh would take the stand-in for the recorded copy.
		return f.usable(r.Dir) != nil || !r.movesOn(f)
	case r.standIn:
		return f.usable(r.Dir) != nil && (r.replaceable(f) || r.refilling && f.inSync)
	}
	return f.usable(r.Dir) != nil || !r.movesOn(f)
}

// movesOn reports whether a copy in an offline directory gets a successor.
func (r *Replica) movesOn(f *facts) bool {
	return r.creatable(f) || r.replaceable(f) && r.usable(f) != nil
}

// rightful returns the directory of the copy that the metadata means, or zero.
func (r *Replica) rightful(f *facts) dirid.ID {
	if f.recorded.Reserved() {
		// The broker records a copy before it writes to it, so one that it made
		// itself holds nothing which the metadata vouches for.
		switch foreign := r.foreign(f); {
		case len(foreign) == 1:
			return foreign[0].Dir
		case len(foreign) == 0 && f.recorded != dirid.Lost && r.usable(f) != nil:
			return r.usable(f).Dir
		}
		return dirid.ID{}
	}
	// A copy elsewhere may be a leftover from before the replica was rebuilt. It
	// counts only if the recorded directory is in plain sight and lacks it, or if
	// a tool noted the move by adding the new home to the old.
	lacking := f.usable(f.recorded) != nil || f.usable(Shadow(f.recorded)) != nil
	var moved, unmarked []Copy
	for _, c := range r.Copies {
		switch {
		case f.at(c.Dir):
			return c.Dir
		case f.usable(c.Dir) == nil:
		case slices.ContainsFunc(c.Homes, f.at) && (lacking || slices.Contains(c.Homes, c.Dir)):
			moved = append(moved, c)
		case len(c.Homes) == 0 && lacking && !r.Homed && !r.Discarded:
			unmarked = append(unmarked, c)
		}
	}
	if moved == nil {
		moved = unmarked
	}
	if len(moved) == 1 {
		return moved[0].Dir
	}
	return dirid.ID{}
}

// usable returns the first copy in a usable directory, or nil.
func (r *Replica) usable(f *facts) *Copy {
	for i := range r.Copies {
		if f.usable(r.Copies[i].Dir) != nil {
			return &r.Copies[i]
		}
	}
	return nil
}

// foreign returns the copies in usable directories that are not native.
func (r *Replica) foreign(f *facts) []Copy {
	return slices.DeleteFunc(slices.Clone(r.Copies), func(c Copy) bool { return c.Native() || f.usable(c.Dir) == nil })
}
