package ondisk

import (
	stderrors "errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

// logDir is a directory that takes part in a move.
type logDir struct {
	layout.Dir
	meta    metaprops.Dir
	list    layout.Listing
	offsets [4]layout.Offsets
	// damage says why a checkpoint's offsets are only those that are legible.
	damage [4]error
	// current and future hold the live copies, without their topic IDs.
	current, future map[layout.TopicPartition]layout.Copy
	// names has a target's entries in lower case, since its filesystem may ignore case.
	names map[string]bool

	device string
	usage  disk.Usage
	// backedUp says that this run has saved the checkpoints as it found them.
	backedUp bool
}

// broker is a stopped broker's directories.
type broker struct {
	Tool
	dirs []*logDir
	// bystanders are the rest of log.dirs. Only their copies are known.
	bystanders []*logDir
	// locks is empty in a dry run.
	locks  locks
	dryRun bool
}

// open checks, locks and reads directories, and finishes any interrupted move
// between them. A dry run only reads, and sees them as if it had finished.
func (t Tool) open(paths []string, dryRun bool) (_ *broker, err error) {
	b := &broker{Tool: t, dryRun: dryRun}
	// Checking first keeps lock files out of folders that are not Kafka's.
	metas, err := t.loadOneNode(paths)
	if err == nil && !dryRun {
		b.locks, err = t.lock(paths...)
		if err == nil {
			metas, err = t.loadOneNode(paths)
		}
	}
	defer func() {
		if err != nil {
			b.locks.release()
		}
	}()
	if err != nil {
		return nil, err
	}
	for _, meta := range metas {
		d := &logDir{Dir: t.layoutOf(meta), meta: meta}
		if err := t.read(d); err != nil {
			return nil, err
		}
		b.dirs = append(b.dirs, d)
	}
	for _, path := range t.otherPaths(paths...) {
		if d := (&logDir{Dir: layout.Dir{FS: t.FS, Path: path}}); t.serves(path) {
			d.list, _ = layout.List(d.Dir) // A dead disk does not hold up a move between others.
			_ = t.index(d)                 // Nor does a duplicate that stays where it is.
			b.bystanders = append(b.bystanders, d)
		}
	}
	for _, to := range b.dirs {
		if err := b.resume(to); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (t Tool) loadOneNode(paths []string) ([]metaprops.Dir, error) {
	for i, path := range paths {
		if j := slices.IndexFunc(paths[:i], func(other string) bool { return t.samePath(path, other) }); j >= 0 {
			return nil, errors.Errorf("%s and %s are the same directory", paths[j], path)
		}
	}
	if err := t.refuseNested(paths); err != nil {
		return nil, err
	}
	dirs := t.load(paths)
	_, problems := metaprops.Verify(append(t.siblings(paths...), dirs...), t.identity())
	var reasons []error
	for _, p := range problems {
		// A directory from a ZooKeeper cluster may lack IDs, and still hold replicas.
		if slices.Contains(paths, p.Path) && !errors.Is(p, metaprops.ErrIncomplete) {
			reasons = append(reasons, p)
		}
	}
	if len(reasons) > 0 {
		reasons = append(reasons, errors.New("nothing was moved; for remedies, run: "+t.configured(append([]string{"verify"}, paths...)...)))
	}
	return dirs, stderrors.Join(reasons...)
}

// index sorts the listed copies, and returns an error for any duplicate.
func (t Tool) index(d *logDir) (err error) {
	d.current = make(map[layout.TopicPartition]layout.Copy, len(d.list.Copies))
	d.future = make(map[layout.TopicPartition]layout.Copy)
	for _, r := range d.list.Copies {
		tp := r.TopicPartition()
		switch other, twice := d.current[tp]; {
		case r.State == layout.Future:
			d.future[tp] = r
		case r.State == layout.Current && twice:
			err = t.duplicateError(filepath.Join(d.Path, other.Name), filepath.Join(d.Path, r.Name))
		case r.State == layout.Current:
			d.current[tp] = r
		}
	}
	return err
}

func (t Tool) read(d *logDir) (err error) {
	d.list, err = layout.List(d.Dir)
	if err == nil {
		err = t.index(d)
	}
	if err != nil {
		return err
	}
	for i, c := range layout.Checkpoints() {
		d.offsets[i], _, err = layout.ReadOffsets(d.Dir, c)
		d.damage[i] = err
		switch {
		case errors.Is(err, disk.ErrTooLarge): // A checkpoint this large could not be backed up.
			return t.repairFirst(d, i)
		case err != nil && !isDamage(err):
			return err
		}
	}
	d.device, err = t.FS.Device(d.Path)
	if err == nil {
		d.usage, err = t.FS.Usage(d.Path)
	}
	return errors.WithStack(err)
}

func (t Tool) checkpointRepair(d *logDir, i int) string {
	return t.repairCommand("checkpoint", filepath.Join(d.Path, string(layout.Checkpoints()[i])))
}

func (t Tool) repairFirst(d *logDir, i int) error {
	return errors.Errorf("%v\nnothing was moved; first run: %s", d.damage[i], t.checkpointRepair(d, i))
}

// checkTarget refuses to rewrite a damaged checkpoint. A source may have one:
// it is often too full for a repair until something has left it.
func (t Tool) checkTarget(d *logDir) error {
	var reasons []error
	for i, damage := range d.damage {
		if damage != nil {
			reasons = append(reasons, t.repairFirst(d, i))
		}
	}
	return stderrors.Join(reasons...)
}

func isDamage(err error) bool {
	return errors.As(err, new(disk.Flaw)) || errors.Is(err, disk.ErrTooLarge)
}

func (t Tool) duplicateError(a, b string) error {
	return errors.Errorf("%s and %s are two copies of one partition: compare them with logdirs verify, then set one aside with: %s", a, b, t.repairCommand("set-aside", "FOLDER"))
}

// resume finishes what an interrupted move had brought into to. Replicas that
// had not arrived stay where they are, for the new plan to take or leave.
func (b *broker) resume(to *logDir) error {
	j, err := b.readJournal(to.Path)
	if j == nil {
		return err
	}
	i := slices.IndexFunc(b.dirs, func(d *logDir) bool { return d != to && b.cameFrom(j, d.meta) })
	if i < 0 {
		return errors.Errorf("a move from %s to %s was interrupted; first run: %s\nif that disk is gone for good, remove %s instead",
			j.From, to.Path, finishCommand(j.From, to.Path), filepath.Join(to.Path, journalFile))
	}
	from := b.dirs[i]

	var arrived, doubled []Move
	for _, r := range to.list.Copies {
		topicID, listed := j.Replicas[r.Name]
		if !listed || r.State != layout.Current {
			continue
		}
		if r, _, err = layout.Inspect(to.Dir, r); err != nil {
			return err
		}
		if r.TopicID != topicID {
			continue
		}
		m := Move{Name: r.Name, replica: r, from: from, to: to}
		arrived = append(arrived, m)
		if _, both := from.current[r.TopicPartition()]; both {
			doubled = append(doubled, m)
		}
	}
	if err := b.each(len(doubled), func(i int) error { return b.checkArrived(doubled[i]) }); err != nil {
		return err
	}
	if err := b.checkTarget(to); err != nil && len(doubled) > 0 {
		return err
	}
	if b.dryRun {
		b.notef("would first finish an interrupted move from %s to %s", from.Path, to.Path)
		for _, m := range doubled {
			delete(from.current, m.replica.TopicPartition())
		}
		return nil
	}
	if err := b.finishInterrupted(from, to, arrived, doubled); err != nil {
		return err
	}
	b.notef("finished an interrupted move from %s to %s, in which %s of %d had arrived", from.Path, to.Path, Count(len(arrived), "replica"), len(j.Replicas))
	return stderrors.Join(b.read(from), b.read(to))
}

// rebuilt says whether Kafka derives a file from the segments. It may rewrite
// those in either copy before it notices the duplicate and exits.
func rebuilt(name string) bool {
	return name == layout.LeaderEpochFile || slices.Contains([]string{".index", ".timeindex", ".txnindex", ".snapshot"}, filepath.Ext(name))
}

// checkArrived makes sure that the source holds nothing that the target lacks.
func (b *broker) checkArrived(m Move) error {
	for _, folder := range []string{m.source(), m.target()} {
		info, err := b.FS.Lstat(folder)
		if err != nil {
			return errors.WithStack(err)
		}
		if !info.IsDir() {
			return errors.Errorf("%s is a link to %s, not a copy that a move made: remove the link, then run the command again", folder, b.FS.Resolve(folder))
		}
	}
	items, err := b.walk(m.source())
	if err != nil {
		return err
	}
	for _, it := range items {
		if !it.info.Mode().IsRegular() || rebuilt(it.path) {
			continue
		}
		source, target := filepath.Join(m.source(), it.path), filepath.Join(m.target(), it.path)
		info, err := b.FS.Lstat(target)
		if err == nil && (!info.Mode().IsRegular() || os.SameFile(info, it.info)) {
			return errors.Errorf("%s is a link, not a copy of %s that a move made: take %s out of the directory, then run the command again", target, source, m.target())
		} else if err == nil {
			err = b.compareFiles(source, target)
		}
		if errors.Is(err, errDiffers) || errors.Is(err, fs.ErrNotExist) {
			return errors.WithMessagef(b.duplicateError(m.source(), m.target()), "%s has changed since a move was interrupted", it.path)
		} else if err != nil {
			return errors.WithStack(err)
		}
	}
	return nil
}

func (b *broker) finishInterrupted(from, to *logDir, arrived, doubled []Move) error {
	// The last run may have died between a rename and its sync.
	if err := b.syncDirs(to.Path, from.Path); err != nil {
		return err
	}
	// A broker that failed to start may have dropped entries on either side.
	if err := b.carryOffsets(from, to, doubled, false); err != nil {
		return err
	}
	if err := b.discardSources(from, doubled); err != nil {
		return err
	}
	return b.finish(from, to, arrived)
}

// label names a directory inside a file name.
func (d *logDir) label() string {
	if d.ID == (dirid.ID{}) {
		return "source"
	}
	return d.ID.String()
}
