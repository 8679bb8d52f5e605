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
	// while the rest are made.
	maxChanges = 64
	// maxClaims bounds how many homeless copies go ahead of a change that is wanted.
	maxClaims      = 8
	firstRetryWait = time.Second
	maxRetryWait   = time.Minute
)

// changes is a directory's work on folders. Changes run in order, one task at a time.
// Purging, which can take long, runs beside them.
type changes struct {
	// A change is in exactly one of these until its done is called. blocked waits for the host to
	// let go of the folder.
	queued, blocked, batch, postponed []change
	changeRetry                       backoff.Timer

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
	d.queued = append(d.queued, ch)
}

// tendFolders starts a serving directory's next tasks on folders.
func (c *Core) tendFolders(d *Dir) {
	if len(d.postponed) > 0 && d.changeRetry.Due(c.now) {
		d.queued, d.postponed = append(d.queued, d.postponed...), nil
		d.changeRetry.Failed(c.now, firstRetryWait, maxRetryWait)
	}
	for d.batch == nil && len(d.queued) < maxClaims && len(d.homeless) > 0 {
		r := d.homeless[0]
		d.homeless[0], d.homeless = nil, d.homeless[1:]
		if r.move == nil {
			c.claim(r, d)
		}
	}
	if d.batch == nil {
		d.queued = c.unblocked(d, d.queued)
	}
	if len(d.queued) > 0 && d.batch == nil {
		c.runChanges(d)
	}
	if len(d.trash) > 0 && d.purging == 0 && d.purgeRetry.Due(c.now) {
		c.purge(d)
	}
}

func (c *Core) runChanges(d *Dir) {
	n := min(len(d.queued), maxChanges)
	batch, results := slices.Clone(d.queued[:n]), make([]layout.Copy, n)
	clear(d.queued[:n])
	d.batch, d.queued = batch, d.queued[n:]
	c.runEach(d, n, func(gated layout.Dir, i int) (err error) {
		if ch := batch[i]; ch.kind == createFolder {
			results[i], err = c.cfg.Layout.Create(gated, ch.folder)
		} else {
			results[i], err = c.cfg.Layout.Mark(gated, ch.folder, ch.to)
		}
		return err
	}, func(errs []error) {
		d.batch = nil
		for i, ch := range batch {
			c.changed(d, ch, results[i], errs[i])
		}
		if len(d.postponed) == 0 {
			d.changeRetry = backoff.Timer{}
		}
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
	abandoned := slices.Concat(d.batch, d.queued, d.blocked, d.postponed)
	d.batch, d.queued, d.blocked, d.postponed = nil, nil, nil, nil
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
