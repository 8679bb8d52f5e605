package core

import (
	"cmp"
	"io/fs"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/backoff"
)

const (
	// maxChanges bounds a task, so that the first replicas of a large topic serve
	// while the rest are made.
	maxChanges     = 64
	maxMarks       = 8
	firstRetryWait = time.Second
	maxRetryWait   = time.Minute
)

// folders is a directory's work on replica folders. Changes run in order, one
// task at a time. Purging, which can take long, runs beside them.
type folders struct {
	replicas int // current and future copies, those being made included
	strays   int
	// homed lists the replicas whose strays have a home.
	homed []assignment.Key
	// unsorted holds what a scan found until there is metadata to judge it by.
	unsorted []layout.Copy
	// doomed names the copies that may still be current and must never serve again,
	// with the state that each is to get. It outlasts an outage of the directory.
	doomed map[assignment.Key]layout.State
	names

	// unmarked lists replicas whose copy has no home, as Kafka's have none. They
	// are given one when there is nothing else to do.
	unmarked []*replica

	queued, running []change
	postponed       []change
	changeRetry     backoff.Timer

	trash      []layout.Copy
	purging    int
	purgeRetry backoff.Timer
}

func keyOf(f layout.Copy) assignment.Key {
	return assignment.Key{TopicID: f.TopicID, Index: f.Index}
}

// change creates a folder or marks it. Its done is called at most once.
type change struct {
	folder layout.Copy
	create bool
	to     layout.State
	insist bool // it is repeated until it succeeds, or its folder is gone
	done   func(layout.Copy, error)
}

// scanned takes a directory's contents, which replace what was known of them.
func (c *Core) scanned(d *dir, found []layout.Copy) {
	c.forgetCopies(d)
	doomed := d.doomed
	d.folders = folders{}
	for _, f := range found {
		switch to := doomed[keyOf(f)]; {
		case f.State == layout.Stray:
			d.addStray(f)
		case f.State == layout.Deleted:
			d.trash = append(d.trash, f)
		case f.State == layout.Current && to != layout.Current:
			d.replicas++
			c.doom(d, f, to, func(error) {})
		default:
			d.replicas++
			d.unsorted = append(d.unsorted, f)
		}
	}
	if c.current {
		c.sortFolders(d)
	}
}

func (d *dir) addStray(f layout.Copy) {
	if d.strays++; len(f.Homes) > 0 {
		d.homed = append(d.homed, keyOf(f))
	}
}

// sortFolders gives each scanned folder to its replica, or sets it aside.
func (c *Core) sortFolders(d *dir) {
	for _, key := range d.homed {
		if r := c.replicas[key]; r != nil {
			r.Homed = true
		}
	}
	for _, f := range d.unsorted {
		r := c.replicas[keyOf(f)]
		switch {
		case f.State == layout.Future && (assignment.Copy{Dir: d.id, Homes: f.Homes}).Native():
			// This library promotes a copy before it reports it, so a leftover of
			// its own was never more than a duplicate. Kafka's may be all there is.
			c.discard(d, f, layout.Deleted)
		case f.State == layout.Future || r == nil || f.Topic != r.partition.Topic || r.folderIn(d.id) != nil:
			c.discard(d, f, layout.Stray)
		default:
			r.Copies = append(r.Copies, r.addFolder(d, f))
			c.touch(r)
		}
	}
	d.unsorted = nil
}

// discard deletes a folder or sets it aside, trying until that is done.
func (c *Core) discard(d *dir, f layout.Copy, to layout.State) {
	if to == layout.Deleted && f.State == layout.Current {
		c.doom(d, f, to, func(error) {})
	} else {
		d.clearAway(f, to, func(error) {})
	}
}

// doom discards a current copy, even if its directory goes offline first and
// returns. In that case done gets the directory's error.
func (c *Core) doom(d *dir, f layout.Copy, to layout.State, done func(error)) {
	if d.doomed == nil {
		d.doomed = map[assignment.Key]layout.State{}
	}
	d.doomed[keyOf(f)] = to
	d.clearAway(f, to, func(err error) {
		if err == nil {
			delete(d.doomed, keyOf(f))
		}
		done(err)
	})
}

func (d *dir) clearAway(f layout.Copy, to layout.State, done func(error)) {
	if d.phase != serving {
		done(cmp.Or(d.cause, errLoading))
		return
	}
	d.enqueue(change{folder: f, to: to, insist: true, done: func(marked layout.Copy, err error) {
		switch {
		case errors.Is(err, fs.ErrNotExist) && d.phase == serving: // someone else has removed it
		case err != nil:
			done(err)
			return
		case to == layout.Deleted:
			d.trash = append(d.trash, marked)
		default:
			d.addStray(marked)
		}
		d.replicas--
		done(nil)
	}})
}

func (d *dir) enqueue(ch change) {
	d.use(nameOf(ch.folder)).changes++
	d.queued = append(d.queued, ch)
}

// changed takes the outcome of a change. Its name stays in use throughout, so a
// further change that done queues leaves no gap.
func (c *Core) changed(d *dir, ch change, result layout.Copy, err error) {
	use := d.inUse[nameOf(ch.folder)]
	if ch.insist && err != nil && !errors.Is(err, fs.ErrNotExist) {
		use.err, d.postponed = err, append(d.postponed, ch)
	} else {
		ch.done(result, err)
		use.changes, use.err = use.changes-1, nil
	}
	c.useChanged(d, nameOf(ch.folder))
}

// abandonFolders fails every change of a directory that has gone down. The scan
// on its return shows which of them happened.
func (d *dir) abandonFolders(cause error) {
	abandoned := slices.Concat(d.running, d.queued, d.postponed)
	d.running, d.queued = nil, nil
	for _, ch := range abandoned {
		ch.done(layout.Copy{}, cause)
	}
	d.postponed, d.unsorted, d.unmarked, d.names = nil, nil, nil, names{}
}

func (c *Core) tendFolders(d *dir) {
	c.tendEndings(d)
	if len(d.postponed) > 0 && d.changeRetry.Due(c.now) {
		d.queued, d.postponed = append(d.queued, d.postponed...), nil
		d.changeRetry.Failed(c.now, firstRetryWait, maxRetryWait)
	}
	for d.running == nil && len(d.queued) < maxMarks && len(d.unmarked) > 0 {
		r := d.unmarked[0]
		d.unmarked[0], d.unmarked = nil, d.unmarked[1:]
		if r.folderIn(d.id) != nil && r.move == nil {
			c.claim(r, r.placedIn(d.id))
		}
	}
	if len(d.queued) > 0 && d.running == nil {
		c.runChanges(d)
	}
	if len(d.trash) > 0 && d.purging == 0 && d.purgeRetry.Due(c.now) {
		c.purge(d)
	}
}

// each runs a layout's operation on several folders of a directory. Before and
// after each it makes sure that the path still leads there: what was done on a
// bare mount point must neither go on nor count.
func (c *Core) each(d *dir, n int, io func(layout.Dir, int) error, done func([]error)) {
	errs := make([]error, n)
	gate, known := d.gate, d.metaFile
	c.run(d, func(gated layout.Dir) {
		err := checkID(gated, known)
		for i := range errs {
			if state, refusal := gate.State(); state.Offline() {
				err = refusal
			}
			if errs[i] = err; err != nil {
				continue
			}
			// A host's layout may have done its I/O past the gate.
			if errs[i] = io(gated, i); errs[i] != nil {
				gate.Report(errs[i])
			}
			err = checkID(gated, known)
		}
	}, func() { done(errs) })
}

func (c *Core) runChanges(d *dir) {
	n := min(len(d.queued), maxChanges)
	batch, results := slices.Clone(d.queued[:n]), make([]layout.Copy, n)
	clear(d.queued[:n])
	d.running, d.queued = batch, d.queued[n:]
	c.each(d, n, func(gated layout.Dir, i int) (err error) {
		if ch := batch[i]; ch.create {
			results[i], err = c.cfg.Layout.Create(gated, ch.folder)
		} else {
			results[i], err = c.cfg.Layout.Mark(gated, ch.folder, ch.to)
		}
		return err
	}, func(errs []error) {
		d.running = nil
		for i, ch := range batch {
			c.changed(d, ch, results[i], errs[i])
		}
		if len(d.postponed) == 0 {
			d.changeRetry = backoff.Timer{}
		}
	})
}

// purge removes deleted folders. One that will not go, as on NFS while a file in
// it is open, is tried again later, and found again after a restart.
func (c *Core) purge(d *dir) {
	batch := d.trash
	d.trash, d.purging = nil, len(batch)
	c.each(d, len(batch), func(gated layout.Dir, i int) error {
		return c.cfg.Layout.Purge(gated, batch[i])
	}, func(errs []error) {
		var left []layout.Copy
		for i, err := range errs {
			if err != nil {
				left = append(left, batch[i])
			}
		}
		d.trash, d.purging = append(d.trash, left...), 0
		if d.purgeRetry.Failed(c.now, firstRetryWait, maxRetryWait); left == nil {
			d.purgeRetry = backoff.Timer{}
		}
	})
}
