package ondisk

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
)

// Run carries out the plan, and tells done of each batch that is complete.
// If progress is not nil, several goroutines tell it how much of all that is to
// be copied they have done. A byte counts half until it has been compared.
//
// The order of steps is what makes a crash safe. A copy appears in the target
// only when it is whole, synced and has its offsets, and the source goes only
// after that. In between Kafka sees two copies and refuses to start.
func (p *Plan) Run(progress func(copied, total int64), done func([]Move)) error {
	if p.broker.dryRun {
		return errors.New("a dry run holds no locks, so it cannot be carried out")
	}
	b := p.broker
	if progress != nil {
		var total int64
		for _, m := range p.Moves {
			if m.Copies {
				total += m.Bytes
			}
		}
		var passed atomic.Int64
		b.progress = func(bytes int64) { progress(min(passed.Add(bytes)/2, total), total) }
	}
	// An earlier run may have done everything but its last sync.
	for _, d := range b.dirs {
		if err := b.syncDirs(d.Path); err != nil {
			return err
		}
	}
	// Batches bound what an interruption wastes, and free the source early.
	limit := cmp.Or(b.batchBytes, 1<<30)
	for rest := p.Moves; len(rest) > 0; {
		n, bytes := 0, int64(0)
		for ; n < len(rest) && bytes < limit && rest[n].from == rest[0].from && rest[n].to == rest[0].to; n++ {
			if rest[n].Copies {
				bytes += rest[n].Bytes
			}
		}
		if err := b.move(rest[0].from, rest[0].to, rest[:n]); err != nil {
			return interrupted(err)
		}
		done(rest[:n])
		rest = rest[n:]
	}
	if p.metadata != nil {
		if err := p.metadata.run(); err != nil {
			return interrupted(err)
		}
	}
	return nil
}

func interrupted(err error) error {
	return errors.Errorf("%v\nno data is lost: remove the cause and run the same command again", err)
}

func (b *broker) move(from, to *logDir, moves []Move) error {
	if err := b.noteSource(from, to); err != nil {
		return err
	}
	if err := b.backUpCheckpoints(from, to); err != nil {
		return err
	}
	if err := b.writeJournal(from, to, moves); err != nil {
		return err
	}
	toCopy := moves
	if !moves[0].Copies {
		var err error
		if toCopy, err = b.renameAll(from, to, moves); err != nil {
			return err
		}
	}
	if len(toCopy) > 0 {
		if err := b.copyAll(from, to, toCopy); err != nil {
			return err
		}
	}
	return b.finish(from, to, moves)
}

// sourceInfix comes before the ID of the source, in the name of a backup of its checkpoint.
const sourceInfix = ".from-"

// backUpCheckpoints saves both sides in the target, which has the room.
func (b *broker) backUpCheckpoints(from, to *logDir) error {
	for _, d := range []*logDir{from, to} {
		if d.backedUp {
			continue
		}
		for _, c := range layout.Checkpoints() {
			like := filepath.Join(to.Path, string(c))
			if d == from {
				like += sourceInfix + from.label()
			}
			if _, err := b.backUp(filepath.Join(d.Path, string(c)), like); err != nil {
				return err
			}
		}
		d.backedUp = true
	}
	return nil
}

// carryOffsets readies the target for the replicas. With exact, it also drops
// the entries that some earlier copy left there and the source lacks.
func (b *broker) carryOffsets(from, to *logDir, moves []Move, exact bool) error {
	if len(moves) == 0 {
		return nil
	}
	// The target's clean shutdown file would make Kafka skip the recovery that
	// these logs need.
	_, clean, err := layout.ReadCleanShutdown(from.Dir)
	if err == nil && !clean {
		err = layout.RemoveCleanShutdown(to.Dir)
	}
	if err != nil {
		return err
	}
	for i, c := range layout.Checkpoints() {
		changed := false
		for _, m := range moves {
			tp := m.replica.TopicPartition()
			if offset, ok := from.offsets[i][tp]; ok {
				to.offsets[i][tp], changed = offset, true
			} else if _, stale := to.offsets[i][tp]; stale && exact {
				delete(to.offsets[i], tp)
				changed = true
			}
		}
		if changed {
			if err := layout.WriteOffsets(to.Dir, c, to.offsets[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// fill runs work, which changes the folders below dir, and makes that durable.
// One sync of the filesystem is much faster than one for each of many files.
func (b *broker) fill(dir string, moves int, work func(syncEach bool) error) error {
	var flusher disk.Flusher
	// For a few replicas, syncing the whole filesystem would mostly wait for other
	// programs' writes.
	if moves > cmp.Or(b.fewReplicas, 16) {
		flusher = b.FS.Flusher(dir)
	}
	if flusher == nil {
		return work(true)
	}
	defer flusher.Close()
	if err := work(false); err != nil {
		return err
	}
	return flusher.Flush()
}

// seal finishes a folder. A replica's top folder gets the IDs of the source and
// the target as its homes, so that a node adopts it. Every folder gets back its
// owner, mode and times.
func (b *broker) seal(from, to *logDir, root string, folder item, syncIt bool) error {
	path := filepath.Join(root, folder.path)
	for _, home := range []dirid.ID{from.ID, to.ID} {
		if folder.path != "." || from.ID.Reserved() || to.ID.Reserved() {
			break
		}
		if err := b.addHome(path, folder.info, home); err != nil {
			return err
		}
	}
	err := b.FS.SetAttributes(path, folder.info)
	if err == nil && syncIt {
		err = b.FS.SyncDir(path)
	}
	return errors.WithStack(err)
}

// addHome gives the file the owner of like. It leaves it to the caller to sync the folder.
func (t Tool) addHome(folder string, like fs.FileInfo, home dirid.ID) error {
	path := filepath.Join(folder, layout.HomeFile(home))
	f, err := t.FS.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return errors.WithStack(err)
	}
	_ = t.FS.SetAttributes(path, asFile{like}) // Only root may give a file away, and this one is only ever listed.
	return errors.WithStack(f.Close())
}

// renameAll returns the moves that need a copy after all, as they do between
// two project quotas on one filesystem.
func (b *broker) renameAll(from, to *logDir, moves []Move) ([]Move, error) {
	err := b.fill(from.Path, len(moves), func(syncEach bool) error {
		return b.each(len(moves), func(i int) error {
			info, err := b.FS.Lstat(moves[i].source())
			if err != nil {
				return errors.WithStack(err)
			}
			return b.seal(from, to, moves[i].source(), item{".", info}, syncEach)
		})
	})
	if err == nil {
		err = b.carryOffsets(from, to, moves, true)
	}
	for ; err == nil && len(moves) > 0; moves = moves[1:] {
		if err = b.FS.Rename(moves[0].source(), moves[0].target()); errors.Is(err, syscall.EXDEV) {
			return moves, b.syncDirs(to.Path, from.Path)
		}
	}
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return nil, b.syncDirs(to.Path, from.Path)
}

func (b *broker) copyAll(from, to *logDir, moves []Move) error {
	staging := filepath.Join(to.Path, stagingFolder)
	err := b.fill(to.Path, len(moves), func(syncEach bool) error { return b.stage(from, to, staging, moves, syncEach) })
	if err == nil {
		err = b.carryOffsets(from, to, moves, true)
	}
	if err != nil {
		_ = disk.RemoveAll(b.FS, staging) // The target may be full. A rerun tries this again.
		return err
	}
	for _, m := range moves {
		if err := b.FS.Rename(filepath.Join(staging, m.Name), m.target()); err != nil {
			return errors.WithStack(err)
		}
	}
	if err := b.syncDirs(to.Path, staging); err != nil {
		return err
	}
	return b.discardSources(from, moves)
}

func (b *broker) stage(from, to *logDir, staging string, moves []Move, syncEach bool) error {
	if err := disk.RemoveAll(b.FS, staging); err != nil {
		return err
	}
	if err := b.FS.Mkdir(staging, 0o755); err != nil {
		return errors.WithStack(err)
	}
	// The workers share out the replicas if there are many, and otherwise each
	// replica's files.
	inner := b.Tool
	if len(moves) > 4 {
		inner.workers = 1
	}
	return b.each(len(moves), func(i int) error {
		source, copied := moves[i].source(), filepath.Join(staging, moves[i].Name)
		items, err := b.walk(source)
		if err != nil {
			return err
		}
		var files, folders tree
		for _, it := range items {
			if it.info.IsDir() {
				folders = append(folders, it)
			} else {
				files = append(files, it)
			}
		}
		for _, folder := range slices.Backward(folders) {
			if err := b.FS.Mkdir(filepath.Join(copied, folder.path), 0o700); err != nil {
				return errors.WithStack(err)
			}
		}
		err = inner.each(len(files), func(i int) error {
			return b.copyItem(filepath.Join(source, files[i].path), filepath.Join(copied, files[i].path), files[i].info, syncEach)
		})
		for _, folder := range folders {
			if err == nil {
				err = b.seal(from, to, copied, folder, syncEach)
			}
		}
		return err
	})
}

// discardSources takes the source copies out of service, then removes them.
func (b *broker) discardSources(from *logDir, moves []Move) error {
	// Like the staging folder, this one hides half-removed logs from Kafka.
	bin := filepath.Join(from.Path, stagingFolder)
	err := disk.RemoveAll(b.FS, bin)
	if err == nil {
		err = disk.MkdirAll(b.FS, bin)
	}
	for _, m := range moves {
		if err != nil && !isFull(err) {
			break
		}
		if err == nil {
			err = b.FS.Rename(m.source(), filepath.Join(bin, m.Name))
		}
		if isFull(err) {
			if err := b.removeInPlace(m.source()); err != nil {
				return err
			}
		}
	}
	if err != nil && !isFull(err) {
		return errors.WithStack(err)
	}
	if err := b.syncDirs(from.Path); err != nil {
		return err
	}
	return b.each(len(moves), func(i int) error { return disk.RemoveAll(b.FS, filepath.Join(bin, moves[i].Name)) })
}

// removeInPlace serves where a disk has no room even for a rename. Without its
// topic ID, what is left of the copy can never be taken for the replica.
func (b *broker) removeInPlace(folder string) error {
	err := b.FS.Remove(filepath.Join(folder, layout.PartitionMetadataFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errors.WithStack(err)
	}
	if err := b.syncDirs(folder); err != nil {
		return err
	}
	return disk.RemoveAll(b.FS, folder)
}

// finish clears away what the moved replicas left behind, the journal last.
func (b *broker) finish(from, to *logDir, moves []Move) error {
	for _, d := range []*logDir{from, to} {
		if err := disk.RemoveAll(b.FS, filepath.Join(d.Path, stagingFolder)); err != nil {
			return err
		}
	}
	for i, c := range layout.Checkpoints() {
		before := len(from.offsets[i])
		for _, m := range moves {
			delete(from.offsets[i], m.replica.TopicPartition())
		}
		// Rewriting a damaged file would drop its illegible lines, which only a
		// repair may do.
		if len(from.offsets[i]) == before || from.damage[i] != nil {
			continue
		}
		if err := layout.WriteOffsets(from.Dir, c, from.offsets[i]); isFull(err) {
			b.notef("%s is still too full to rewrite %s; Kafka ignores the entries left in it", from.Path, c)
		} else if err != nil {
			return err
		}
	}
	if err := b.syncDirs(from.Path, to.Path); err != nil {
		return err
	}
	if err := disk.RemoveAll(b.FS, filepath.Join(to.Path, journalFile)); err != nil {
		return err
	}
	return b.syncDirs(to.Path)
}
