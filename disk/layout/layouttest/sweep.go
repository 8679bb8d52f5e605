package layouttest

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/interrupt"
)

type changeKind uint8

const (
	creating changeKind = iota
	marking
	purging
)

// change is one call to a layout. Mark and Purge apply to the world's last copy.
type change struct {
	name string
	kind changeKind
	// want is the copy to create. For a mark, only its State counts.
	want layout.Copy
	// fails is the rule that is broken if the call fails on a healthy disk.
	fails rule
}

func create(r layout.Copy, state layout.State, fails rule) change {
	r.State = state
	return change{"Create a " + state.String() + " copy", creating, r, fails}
}

func mark(to layout.State, fails rule) change {
	return change{"Mark as " + to.String(), marking, layout.Copy{State: to}, fails}
}

func purge() change { return change{name: "Purge", kind: purging, fails: works} }

func (w *world) call(ch change) (layout.Copy, error) {
	switch ch.kind {
	case creating:
		return w.layout.Create(w.dir, ch.want)
	case marking:
		return w.layout.Mark(w.dir, w.last, ch.want.State)
	default:
		return layout.Copy{}, w.layout.Purge(w.dir, w.last)
	}
}

// apply makes a change on a healthy disk, and checks what it leaves.
func (w *world) apply(ch change, fails rule) error {
	result, err := w.call(ch)
	if err != nil {
		return fails.broken("it returned: %v", err)
	}
	if err := w.expect(ch, result); err != nil {
		return err
	}
	if err := w.holds(listed); err != nil || ch.kind == purging {
		return err
	}
	cut := w.clone()
	cut.disks.Crash(nil)
	return errors.WithMessage(cut.holds(durable), "after a power cut")
}

// expect takes note of what a successful change has returned.
func (w *world) expect(ch change, result layout.Copy) error {
	want := ch.want
	if ch.kind != creating {
		want, want.State = w.last, ch.want.State
		w.copies = slices.DeleteFunc(w.copies, named(w.last.Name))
	}
	if ch.kind == purging {
		return nil
	}
	switch {
	case !sameIdentity(result, want):
		return listed.broken("it returned %s for %s", describe([]layout.Copy{result}), describe([]layout.Copy{want}))
	case want.State.Live() && len(result.Homes)+len(want.Homes) > 0 && !slices.Equal(result.Homes, []dirid.ID{w.dir.ID}):
		return homed.broken("it returned the homes %v in directory %s", result.Homes, w.dir.ID)
	case slices.ContainsFunc(w.copies, named(result.Name)):
		return outOfWay.broken("it returned %q, which is the name of an earlier copy", result.Name)
	}
	if ch.kind == creating {
		w.records[result.Name] = ""
	} else {
		w.records[result.Name] = w.records[w.last.Name]
	}
	w.copies, w.last = append(w.copies, result), result
	return nil
}

// sweep tries a change under every fault, and returns the world as the change
// leaves it under none.
func (w *world) sweep(ch change) (*world, error) {
	after := w.clone()
	if err := after.apply(ch, ch.fails); err != nil {
		return nil, err
	}
	for _, fault := range interrupt.Faults() {
		for step, where := int64(1), ""; where != interrupt.TheEnd; step++ {
			hit := w.clone()
			run := hit.disks.Run(func() error { _, err := hit.call(ch); return err }, fault, step)
			where = run.Where
			if err := hit.recoverFrom(ch, after, run, fault, step); err != nil {
				return nil, errors.WithMessagef(err, "%s at %s", fault, where)
			}
		}
	}
	if ch.kind == creating {
		return after, after.fill()
	}
	return after, nil
}

// recoverFrom goes on from an interrupted change as a node does. It repeats one that
// has failed, and after a crash it scans the directory to see what is left to do.
func (w *world) recoverFrom(ch change, after *world, run interrupt.Outcome, fault interrupt.Fault, step int64) error {
	switch {
	case run.Err == nil && run.LostWrite() && ch.kind != purging:
		return honest.broken("it returned nil")
	case fault == interrupt.Error && run.Err == nil:
		return nil
	case fault == interrupt.Error:
		return w.apply(ch, repeats)
	}
	for _, disks := range w.disks.Aftermaths(fault, step) {
		if err := w.on(disks).restart(ch, after); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) restart(ch change, after *world) error {
	found, err := w.layout.Scan(w.dir)
	if err != nil {
		return whole.broken("Scan returned: %v", err)
	}
	// A node purges whatever is deleted, be it a draft or half removed.
	for _, r := range found {
		if r.State == layout.Deleted {
			if err := w.layout.Purge(w.dir, r); err != nil {
				return repeats.broken("Purge of %q returned: %v", r.Name, err)
			}
		}
	}
	w.copies = slices.DeleteFunc(w.copies, isDeleted)
	if ch.kind != purging && sameCopies(found, w.copies) && w.holds(whole) == nil {
		return w.apply(ch, repeats)
	}
	done := after.on(w.disks)
	done.copies = slices.DeleteFunc(done.copies, isDeleted)
	return done.holds(whole)
}
