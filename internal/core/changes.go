package core

import (
	"io/fs"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/backoff"
)

const (
	// maxChanges bounds a task, so that the first replicas of a large topic serve
	// while the rest are made. maxBatch does so if the layout makes batches.
	maxChanges = 64
	maxBatch   = 1024
	// minBatch is the fewest changes that are worth a batch.
	minBatch = 16
	// maxClaims bounds how many homeless copies go ahead of a change that is wanted.
	maxClaims      = 8
	firstRetryWait = time.Second
	maxRetryWait   = time.Minute
)

// changes is a directory's work on folders. Small topics and large ones each have a task,
// and those overlap if the layout makes batches. Purging, which can take long, runs beside them.
type changes struct {
	// A change is in exactly one of these until its done is called. blocked waits for the host to
	// let go of the folder.
	backlog              backlog
	smallTurn, largeTurn *turn
	blocked, postponed   []change
	changeRetry          backoff.Timer
	// largeNext says whose turn it is where the tasks cannot overlap.
	largeNext bool

	// trash lists the deleted folders to purge, and purging counts those in a task.
	trash      []layout.Copy
	purging    int
	purgeRetry backoff.Timer
}

// change is one call to the layout. Its done is called at most once.
type change struct {
	kind   changeKind
	folder layout.Copy
	to     layout.State // The state to mark the folder with.
	done   func(layout.Copy, error)
}

type changeKind uint8

const (
	createFolder changeKind = iota
	markFolder
	// clearFolder is a mark that is repeated until it succeeds, or the folder is gone.
	clearFolder
)

func (d *Dir) enqueue(ch change) {
	d.use(nameOf(ch.folder)).changes++
	d.backlog.add(ch)
}

// tendFolders starts a serving directory's next tasks on folders.
func (c *Core) tendFolders(d *Dir) {
	if len(d.postponed) > 0 && d.changeRetry.Due(c.now) {
		d.backlog.add(d.postponed...)
		d.postponed = nil
		d.changeRetry.Failed(c.now, firstRetryWait, maxRetryWait)
	}
	for d.smallTurn == nil && d.largeTurn == nil && d.backlog.waiting < maxClaims && len(d.homeless) > 0 {
		r := d.homeless[0]
		d.homeless[0], d.homeless = nil, d.homeless[1:]
		if r.move == nil {
			c.claim(r, d)
		}
	}
	c.startChanges(d)
	c.tendUnreadable(d)
	if len(d.trash) > 0 && d.purging == 0 && d.purgeRetry.Due(c.now) {
		c.purge(d)
	}
}

// startChanges starts as many tasks as the layout allows.
func (c *Core) startChanges(d *Dir) {
	if len(d.backlog.small)+len(d.backlog.large) == 0 {
		return
	}
	overlap, limit := layout.BatcherOf(c.cfg.Layout) != nil, maxChanges
	if overlap {
		limit = maxBatch
	}
	for {
		idle := d.smallTurn == nil && d.largeTurn == nil
		smallFree, largeFree := idle || overlap && d.smallTurn == nil, idle || overlap && d.largeTurn == nil
		largeReady := largeFree && len(d.backlog.large) > 0
		switch {
		case largeReady && (d.largeNext || !smallFree || len(d.backlog.small) == 0):
			d.largeNext = false
			c.runTurn(d, &d.largeTurn, d.backlog.takeLarge(limit))
		case smallFree && len(d.backlog.small) > 0:
			d.largeNext = true
			c.runTurn(d, &d.smallTurn, d.backlog.takeSmall(limit))
		default:
			return
		}
	}
}

// runTurn starts a task for those changes of a turn that may run, if any may, and keeps the
// turn in slot meanwhile.
func (c *Core) runTurn(d *Dir, slot **turn, t *turn) {
	if t == nil {
		return
	}
	t.changes = c.unblocked(d, t.changes)
	if len(t.changes) == 0 {
		d.backlog.end(t)
		return
	}
	*slot = t
	done := func(results []layout.Result) {
		*slot = nil
		d.backlog.end(t)
		for i, ch := range t.changes {
			c.changed(d, ch, results[i].Copy, results[i].Err)
		}
		if len(d.postponed) == 0 {
			d.changeRetry = backoff.Timer{}
		}
	}
	if batcher := layout.BatcherOf(c.cfg.Layout); batcher != nil && len(t.changes) >= minBatch {
		c.runBatch(d, batcher, t.changes, done)
	} else {
		c.runSingly(d, t.changes, done)
	}
}

func (c *Core) runSingly(d *Dir, changes []change, done func([]layout.Result)) {
	results := make([]layout.Result, len(changes))
	c.runEach(d, len(changes), func(gated layout.Dir, i int) (err error) {
		if ch := changes[i]; ch.kind == createFolder {
			results[i].Copy, err = c.cfg.Layout.Create(gated, ch.folder)
		} else {
			results[i].Copy, err = c.cfg.Layout.Mark(gated, ch.folder, ch.to)
		}
		return err
	}, func(errs []error) {
		for i, err := range errs {
			results[i].Err = err
		}
		done(results)
	})
}

// runBatch takes one step for each mark, and a last one to create the new copies and commit.
// It reorders changes to match the results.
func (c *Core) runBatch(d *Dir, batcher layout.Batcher, changes []change, done func([]layout.Result)) {
	var batch layout.Batch
	var results []layout.Result
	marks := 0
	for i, ch := range changes { // The marks go first. No two changes are to one partition.
		if ch.kind != createFolder {
			changes[marks], changes[i] = ch, changes[marks]
			marks++
		}
	}
	gate := d.gate
	c.runEach(d, marks+1, func(gated layout.Dir, i int) error {
		if i == 0 {
			batch = batcher.Batch(gated)
		}
		if i < marks {
			batch.Mark(changes[i].folder, changes[i].to)
			return nil
		}
		for _, ch := range changes[marks:] {
			batch.Create(ch.folder)
		}
		results = batch.Commit()
		for _, result := range results {
			gate.Report(result.Err)
		}
		if len(results) != len(changes) {
			return errors.Errorf("the layout returned %d results for a batch of %d changes", len(results), len(changes))
		}
		return nil
	}, func(errs []error) {
		if errs[marks] != nil {
			results = slices.Repeat([]layout.Result{{Err: errs[marks]}}, len(changes))
		}
		done(results)
	})
}

// changed takes the outcome of a change. The folder's name stays in use until done has
// returned, so nothing can slip in before a further change that done queues.
func (c *Core) changed(d *Dir, ch change, result layout.Copy, err error) {
	use := d.inUse[nameOf(ch.folder)]
	if ch.kind == clearFolder && err != nil && !errors.Is(err, fs.ErrNotExist) {
		use.err, d.postponed = err, append(d.postponed, ch)
	} else {
		ch.done(result, err)
		use.changes, use.err = use.changes-1, nil
	}
	c.useChanged(d, nameOf(ch.folder))
}

// abandonChanges fails every change of a directory that has gone down. The scan on its
// return shows which of them happened.
func (d *Dir) abandonChanges(cause error) {
	abandoned := slices.Concat(d.backlog.drain(d.smallTurn, d.largeTurn), d.blocked, d.postponed)
	d.smallTurn, d.largeTurn, d.blocked, d.postponed = nil, nil, nil, nil
	for _, ch := range abandoned {
		ch.done(layout.Copy{}, cause)
	}
	d.unmatched, d.homeless, d.names = nil, nil, names{}
}

// purge removes deleted folders. One that will not go, as on NFS while a file in
// it is open, is tried again later, and found again after a restart.
func (c *Core) purge(d *Dir) {
	batch := d.trash
	d.trash, d.purging = nil, len(batch)
	c.runEach(d, len(batch), func(gated layout.Dir, i int) error {
		return c.cfg.Layout.Purge(gated, batch[i])
	}, func(errs []error) {
		var left []layout.Copy
		for i, err := range errs {
			if err != nil {
				left = append(left, batch[i])
			}
		}
		d.trash, d.purging = append(d.trash, left...), 0
		if left == nil {
			d.purgeRetry = backoff.Timer{}
		} else {
			d.purgeRetry.Failed(c.now, firstRetryWait, maxRetryWait)
		}
	})
}
