package layout

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

// Batcher is an optional part of a [Layout], for one that can make many changes
// with few syncs. A node makes calls to such a layout overlap within a directory
// too, though never for the same topic.
type Batcher interface {
	Batch(d Dir) Batch
}

// Batch is a set of changes to one directory, at most one for each partition.
// Create and Mark mean what they do in a [Layout], but need not be durable, or
// even begun, before Commit. A change that failed may be repeated by itself.
//
// The node checks the directory's identity before each Mark, and once before the
// Creates and Commit. If the disk is unmounted during those, they must leave the
// bare mount point alone.
type Batch interface {
	Create(r Copy)
	Mark(r Copy, to State)
	// Commit returns the outcome of each change, in order. It is called at most once.
	Commit() []Result
}

// Result is the outcome of one change in a [Batch].
type Result struct {
	Copy Copy
	Err  error
}

// BatcherOf returns a layout's [Batcher], or nil. [Kafka] has one. A type that
// embeds Kafka does not inherit it, since that would bypass its own Create and Mark.
func BatcherOf(l Layout) Batcher {
	switch l := l.(type) {
	case Kafka, *Kafka:
		return kafkaBatcher{}
	case Batcher:
		return l
	}
	return nil
}

// fewCopies is the most new copies for which a sync of each file is preferred to
// one of the filesystem, which would mostly wait for the host's writes.
const fewCopies = 64

type kafkaBatcher struct{}

func (kafkaBatcher) Batch(d Dir) Batch { return &kafkaBatch{dir: d, few: fewCopies} }

type kafkaBatch struct {
	dir     Dir
	few     int
	results []Result
	// wanted indexes the results whose copies Commit is to make.
	wanted []int
	// published holds the indexes of those that it has made, as opposed to found.
	published map[int]bool
}

func (b *kafkaBatch) Create(r Copy) {
	r, err := newCopy(b.dir, r)
	if err == nil {
		b.wanted = append(b.wanted, len(b.results))
	}
	b.results = append(b.results, Result{r, err})
}

func (b *kafkaBatch) Mark(r Copy, to State) {
	r, err := markUnsynced(b.dir, r, to)
	b.results = append(b.results, Result{r, err})
}

func (b *kafkaBatch) Commit() []Result {
	if len(b.wanted) > 0 {
		if err := b.createAll(); err != nil {
			for _, i := range b.wanted {
				b.results[i].Err = cmp.Or(b.results[i].Err, err)
			}
		}
	}
	synced := b.dir.FS.SyncDir(b.dir.Path)
	for i, result := range b.results {
		err := cmp.Or(result.Err, synced)
		switch {
		case err == nil:
		case b.published[i]: // The caller is told what was left behind.
			b.results[i].Err = errors.WithStack(err)
		default:
			b.results[i] = Result{Err: errors.WithStack(err)}
		}
	}
	return b.results
}

// createAll fills the new folders inside one that Kafka and a node both purge,
// makes them durable, and only then moves them out. Every step after the first
// needs that folder, and so can do nothing on a bare mount point.
func (b *kafkaBatch) createAll() error {
	d := b.dir
	name, err := freeName(d, b.results[b.wanted[0]].Copy, Deleted, "batch")
	if err != nil {
		return err
	}
	drafts := Dir{FS: d.FS, Path: d.join(name), ID: d.ID}
	if err := d.FS.Mkdir(drafts.Path, 0o755); err != nil {
		return err
	}
	defer disk.RemoveAll(d.FS, drafts.Path) //nolint:errcheck // The next scan finds what is left.

	var flusher disk.Flusher
	if len(b.wanted) > b.few {
		flusher = disk.OpenFlusher(d.FS, drafts.Path)
	}
	for _, i := range b.wanted {
		b.results[i].Err = fillDraft(drafts, b.results[i].Copy, flusher == nil)
	}
	if flusher != nil {
		err := flusher.Flush()
		_ = flusher.Close() // Nothing was written through it.
		if err != nil {
			return err
		}
	}
	b.published = make(map[int]bool, len(b.wanted))
	for _, i := range b.wanted {
		if result := &b.results[i]; result.Err == nil {
			b.published[i], result.Err = publish(drafts, d, result.Copy)
		}
	}
	return nil
}

// fillDraft makes r's folder among the drafts. Nobody reads it there, so its
// partition.metadata needs no temporary name.
func fillDraft(drafts Dir, r Copy, sync bool) error {
	folder := drafts.join(r.Name)
	if err := drafts.FS.Mkdir(folder, 0o755); err != nil {
		return err
	}
	if err := addHome(drafts, r.Name); err != nil {
		return err
	}
	f, err := drafts.FS.OpenFile(filepath.Join(folder, PartitionMetadataFile), os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(partitionMetadata(r.TopicID))
	if err == nil && sync {
		err = f.Sync()
	}
	err = cmp.Or(err, f.Close())
	if err == nil && sync {
		return drafts.FS.SyncDir(folder)
	}
	return err
}

// publish moves r's draft into d, unless an earlier call has made r there. It need
// not look first, since renaming a folder replaces nothing.
func publish(drafts, d Dir, r Copy) (moved bool, err error) {
	err = d.FS.Rename(drafts.join(r.Name), d.join(r.Name))
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	made, lookErr := alreadyMade(d, r)
	if made || lookErr != nil {
		return false, lookErr
	}
	if errors.Is(err, fs.ErrExist) { // An empty folder was in the way, and is gone now.
		err = d.FS.Rename(drafts.join(r.Name), d.join(r.Name))
	}
	return err == nil, err
}
