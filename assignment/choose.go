package assignment

import (
	"slices"

	"github.com/logdirs/logdirs/dirid"
)

// choose settles which copy is in use, if any.
func (r *Replica) choose(f *facts) {
	// An operator's empty election clears the recorded directory, to start afresh.
	reset := r.has(wasAssigned) && f.recorded == dirid.Unknown
	r.set(wasAssigned, f.recorded != dirid.Unknown)
	if r.state >= Original && !reset && r.stays(f) {
		return
	}
	r.release()
	if r.mayBeUnreadable() && !slices.ContainsFunc(r.copies, func(c Copy) bool { return f.at(c.Dir) }) {
		return
	}
	if dir, found := r.original(f); found && r.worthKeeping(f, dir) {
		r.use(dir, Original)
	} else if c := r.anyUsable(f); c != nil && (r.state == New || r.replaceable(f)) {
		r.adopt(c.Dir)
	}
}

// stays reports whether the copy in use remains so. The process knows better
// than metadata that may lag behind its own reports.
func (r *Replica) stays(f *facts) bool {
	switch {
	case r.state == Shortened:
		return f.recorded != dirid.Lost
	case r.indexOf(r.dir) < 0:
		return false
	case r.state.Replacing() && !f.at(r.dir):
		// A replacement is dropped when it is no longer allowed. That does not apply if the
		// metadata points at its directory: choosing afresh would take it for the original.
		return f.usable(r.dir) != nil && (r.replaceable(f) || r.state == Refilling && f.inSync)
	}
	return r.worthKeeping(f, r.dir)
}

// worthKeeping reports whether the copy in dir is usable, or else has to be waited for
// because nothing can replace it.
func (r *Replica) worthKeeping(f *facts, dir dirid.ID) bool {
	replacement := func() bool { return r.creatable(f) || r.replaceable(f) && r.anyUsable(f) != nil }
	return f.usable(dir) != nil || !replacement()
}

// original returns the directory of the copy that the metadata means, if there is one.
func (r *Replica) original(f *facts) (dirid.ID, bool) {
	if f.recorded.Reserved() {
		// The broker records a copy before it writes to it, so one that it made
		// itself holds nothing which the metadata vouches for.
		switch foreign := r.foreign(f); {
		case len(foreign) == 1:
			return foreign[0].Dir, true
		case len(foreign) == 0 && f.recorded != dirid.Lost && r.anyUsable(f) != nil:
			return r.anyUsable(f).Dir, true
		}
		return dirid.ID{}, false
	}
	// A copy elsewhere may be a leftover from before the replica was rebuilt. It
	// counts only if the recorded directory is usable and lacks the replica, or if
	// a tool noted the move by adding the new home to the old.
	lacking := f.usable(f.recorded) != nil || f.usable(Shadow(f.recorded)) != nil
	var moved, homeless []Copy
	for _, c := range r.copies {
		switch {
		case f.at(c.Dir):
			return c.Dir, true
		case f.usable(c.Dir) == nil:
		case slices.ContainsFunc(c.Homes, f.at) && (lacking || slices.Contains(c.Homes, c.Dir)):
			moved = append(moved, c)
		case len(c.Homes) == 0 && lacking && !r.has(hadHome) && r.state != Discarded:
			homeless = append(homeless, c)
		}
	}
	if moved == nil {
		moved = homeless
	}
	if len(moved) == 1 {
		return moved[0].Dir, true
	}
	return dirid.ID{}, false
}

// anyUsable returns the first copy in a usable directory, or nil.
func (r *Replica) anyUsable(f *facts) *Copy {
	for i := range r.copies {
		if f.usable(r.copies[i].Dir) != nil {
			return &r.copies[i]
		}
	}
	return nil
}

// foreign returns the copies in usable directories that are not native.
func (r *Replica) foreign(f *facts) []Copy {
	return slices.DeleteFunc(slices.Clone(r.copies), func(c Copy) bool { return c.Native() || f.usable(c.Dir) == nil })
}
