// Package layouttest checks that a host's own [layout.Layout] keeps the rules on
// which a node relies:
//
//	func TestLayout(t *testing.T) {
//		if err := layouttest.Check(func() layout.Layout { return myLayout{} }); err != nil {
//			t.Fatal(err)
//		}
//	}
package layouttest

import (
	stderrors "errors"
	"io/fs"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/interrupt"
)

// rule is one of a layout's duties, as an error states it.
type rule string

const (
	works     rule = "a change succeeds on a healthy disk, through d.FS"
	listed    rule = "Scan lists each copy as Create or Mark returned it, and nothing else"
	complete  rule = "Scan fails rather than leave out a copy that it cannot read"
	durable   rule = "a change is durable when it returns"
	honest    rule = "a change fails if a write or a sync does"
	whole     rule = "an interrupted change happens whole or not at all"
	repeats   rule = "a change may be repeated after a failure"
	outOfWay  rule = "a Deleted or Stray copy is never in the way of another"
	keepsData rule = "a copy keeps its files until it is purged, and a new one is empty"
	homed     rule = "Create, and Mark as Current, make d.ID the only home, if there are homes"
	gone      rule = "Mark wraps fs.ErrNotExist if the copy is gone"
	noMkdir   rule = "Create does not make the log directory itself"
	handsOff  rule = "meta.properties, .lock and logdirs.* files are left alone"
)

func (r rule) broken(format string, args ...any) error {
	return errors.WithMessagef(errors.Errorf(format, args...), "broken rule: %s", r)
}

// Check takes a copy through every state on a disk in memory. It interrupts each
// change at each of its steps, with an I/O error, a kill and several kinds of power
// cut, and then goes on as a node would. It does the same through the layout's
// [layout.Batcher], if there is one.
//
// Check calls open each time that a process would start. Its error names the first
// rule that was broken, the change, the fault and the step.
func Check(open func() layout.Layout) error {
	if err := check(open); err != nil || layout.BatcherOf(open()) == nil {
		return err
	}
	return errors.WithMessage(check(func() layout.Layout { return batched{open()} }), "in a batch")
}

// batched makes each change in a batch.
type batched struct{ layout.Layout }

func (l batched) Create(d layout.Dir, r layout.Copy) (layout.Copy, error) {
	return l.commit(d, func(b layout.Batch) { b.Create(r) })
}

func (l batched) Mark(d layout.Dir, r layout.Copy, to layout.State) (layout.Copy, error) {
	return l.commit(d, func(b layout.Batch) { b.Mark(r, to) })
}

func (l batched) commit(d layout.Dir, add func(layout.Batch)) (layout.Copy, error) {
	b := layout.BatcherOf(l.Layout).Batch(d)
	add(b)
	results := b.Commit()
	if len(results) != 1 {
		return layout.Copy{}, errors.Errorf("Commit returned %d results for one change", len(results))
	}
	return results[0].Copy, results[0].Err
}

func check(open func() layout.Layout) error {
	w, err := newWorld(open)
	if err != nil {
		return err
	}
	// Each step is given the copy that the one before it returned.
	subject := layout.Copy{Topic: "a.b-1_c", Index: 1, TopicID: dirid.ID{0xfb, 0xff, 1}}
	neighbour, recreated := subject, subject
	neighbour.Index, recreated.TopicID = 10, dirid.ID{2}
	steps := []change{
		create(neighbour, layout.Current, works),
		create(subject, layout.Current, works), mark(layout.Current, works), mark(layout.Stray, works),
		create(subject, layout.Current, outOfWay), mark(layout.Stray, outOfWay),
		create(subject, layout.Future, outOfWay), mark(layout.Current, works), mark(layout.Deleted, works),
		create(subject, layout.Future, outOfWay), mark(layout.Deleted, outOfWay), purge(),
		create(subject, layout.Future, outOfWay), mark(layout.Stray, outOfWay),
		create(recreated, layout.Current, outOfWay),
	}
	for _, ch := range steps {
		next, err := w.sweep(ch)
		if err != nil {
			return errors.WithMessage(err, ch.name)
		}
		w = next
	}
	return stderrors.Join(w.clone().checkScanErrors(), w.clone().checkMoved(), w.clone().checkGone(), w.clone().checkUnmounted())
}

// checkScanErrors fails each step of a scan in turn.
func (w *world) checkScanErrors() error {
	for step := int64(1); ; step++ {
		var found []layout.Copy
		run := w.disks.Run(func() (err error) {
			found, err = w.open().Scan(w.dir)
			return err
		}, interrupt.Error, step)
		if run.Where == interrupt.TheEnd {
			return nil
		}
		partial := errors.Is(run.Err, layout.ErrUnreadable)
		if run.Err == nil && !sameCopies(found, w.copies) || partial && len(found) != len(w.copies) {
			return complete.broken("after an I/O error at %s it found %s, not %s", run.Where, describe(found), describe(w.copies))
		}
	}
}

// checkMoved has a directory adopt a copy that was made in another.
func (w *world) checkMoved() error {
	if len(w.last.Homes) == 0 {
		return nil
	}
	w.dir.ID = dirid.ID{0xd2}
	_, err := w.sweep(mark(layout.Current, works))
	return errors.WithMessage(err, "Mark as current in another directory")
}

func (w *world) checkGone() error {
	current := w.last
	for _, ch := range []change{mark(layout.Deleted, works), purge()} {
		if err := w.apply(ch, ch.fails); err != nil {
			return errors.WithMessage(err, ch.name)
		}
	}
	if _, err := w.layout.Mark(w.dir, current, layout.Stray); !errors.Is(err, fs.ErrNotExist) {
		return gone.broken("it returned %v", err)
	}
	return nil
}

func (w *world) checkUnmounted() error {
	absent := w.dir
	absent.Path = "/unmounted/logs"
	_, err := w.layout.Create(absent, layout.Copy{Topic: "t", TopicID: dirid.ID{3}})
	if _, statErr := absent.FS.Stat("/unmounted"); err == nil || statErr == nil {
		return noMkdir.broken("it was given %s, which did not exist, and returned %v", absent.Path, err)
	}
	return nil
}
