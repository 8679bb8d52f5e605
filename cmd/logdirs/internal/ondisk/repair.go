package ondisk

import (
	"fmt"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

// repair runs fix with a directory locked, once it is sure to be a log
// directory. Each repair tells Note what it did.
func (t Tool) repair(path string, fix func(metaprops.Dir, layout.Listing) error) error {
	if t.Config != nil && t.indexOf(t.Config.AllDirs(), path) < 0 {
		return t.notConfigured(path)
	}
	look := func() (metaprops.Dir, layout.Listing, error) {
		d := metaprops.Load(t.FS, path)
		if d.State == metaprops.Unreadable {
			return d, layout.Listing{}, errors.WithMessagef(d.Err, "%s is unreadable, which no repair of a file mends%s", path, t.whoOwns(path, d.Err))
		}
		if err := t.refuseParent(d); err != nil {
			return d, layout.Listing{}, err
		}
		list, err := layout.List(t.layoutOf(d))
		if err == nil && d.State == metaprops.Unformatted && !holdsData(list) {
			// Under its old ID a blank disk would pass for the one that was lost.
			err = errors.Errorf("%s holds neither %s nor data: check that its disk is mounted; a new disk needs logdirs format -g", path, metaprops.FileName)
		}
		return d, list, err
	}
	if _, _, err := look(); err != nil {
		return err
	}
	held, err := t.lock(path)
	if err != nil {
		return t.adviseIfFull(path, err)
	}
	defer held.release()
	d, list, err := look()
	if err == nil {
		err = fix(d, list)
	}
	if err != nil {
		return t.adviseIfFull(path, err)
	}
	// An earlier run may have died just before this sync, and then fix has found
	// nothing to do and synced nothing.
	return t.syncDirs(path)
}

func holdsData(list layout.Listing) bool { return len(list.Copies)+len(list.Metadata) > 0 }

func (t Tool) adviseIfFull(path string, err error) error {
	if !isFull(err) {
		return err
	}
	how := "move a replica off it: " + t.configured("move", "--from", path, "--to", "DIR", "TOPIC-PARTITION")
	if metaprops.Load(t.FS, path).State != metaprops.Formatted {
		// Nothing moves out of a directory without an identity.
		how = "free a few KiB, such as by removing a replica's .index files, which Kafka rebuilds"
	}
	return fmt.Errorf("%w\n%s has no room for the repair; first %s", err, path, how)
}

// folderOf lets the operator name the file to repair in place of its folder.
func folderOf(path, file string) string {
	if filepath.Base(path) == file {
		return filepath.Dir(path)
	}
	return path
}

// replace keeps a backup of the file at path, then has write replace it.
func (t Tool) replace(path string, write func() error) error {
	backup, err := t.backUp(path, path)
	if errors.Is(err, disk.ErrTooLarge) {
		backup, err = t.renameToBackup(path)
	}
	if err == nil {
		err = write()
	}
	switch {
	case err != nil:
		return err
	case backup == "":
		t.notef("wrote %s", path)
	default:
		t.notef("rewrote %s; the old file is %s", path, backup)
	}
	return nil
}

// lossOf says what a lost entry costs.
var lossOf = map[layout.Checkpoint]string{
	layout.HighWatermarks:  "consumers see its records only once its replicas have caught up again",
	layout.RecoveryPoints:  "its whole log is checked at the next start after a crash, which takes time",
	layout.LogStartOffsets: "records deleted from its oldest segment can be read again, so repeat any delete-records call",
	layout.CleanerOffsets:  "it is compacted again from the start",
}

// RepairCheckpoint rewrites a checkpoint with the entries that are legible.
func (t Tool) RepairCheckpoint(path string) error {
	dir, name := filepath.Dir(path), filepath.Base(path)
	if name == layout.LeaderEpochFile {
		return t.repairFolder(dir, func(meta metaprops.Dir, r layout.Copy) error {
			d := t.layoutOf(meta)
			epochs, quirks, err := layout.ReadEpochs(d, r)
			if err != nil {
				// With some epochs missing the others would be wrong.
				epochs = nil
			}
			return t.rewrite(path, quirks, err, "the epochs are dropped, so if this replica's log has diverged it truncates to its high watermark",
				func() error { return layout.WriteEpochs(d, r, epochs) })
		})
	}
	c := layout.Checkpoint(name)
	if lossOf[c] == "" {
		return errors.Errorf("%s is not a checkpoint: name a file called one of %v or %s", path, layout.Checkpoints(), layout.LeaderEpochFile)
	}
	return t.repair(dir, func(d metaprops.Dir, _ layout.Listing) error {
		offsets, quirks, err := layout.ReadOffsets(t.layoutOf(d), c)
		return t.rewrite(path, quirks, err, "kept "+Count(len(offsets), "legible offset")+"; if a partition's was lost, "+lossOf[c],
			func() error { return layout.WriteOffsets(t.layoutOf(d), c, offsets) })
	})
}

func (t Tool) rewrite(path string, quirks []disk.Flaw, readErr error, cost string, write func() error) error {
	switch there, err := t.exists(path); {
	case err != nil:
		return err
	case !there:
		return errors.Errorf("there is no file %s: check the path; a broker takes a missing checkpoint for an empty one", path)
	case readErr == nil && len(quirks) == 0:
		t.notef("%s needs no repair", path)
		return nil
	case readErr != nil && !isDamage(readErr):
		return readErr
	}
	err := t.replace(path, write)
	if err == nil && readErr != nil {
		t.notef("%s", cost)
	}
	return err
}
