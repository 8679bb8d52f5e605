package admin

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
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
		list, err := layout.List(t.layoutOf(d))
		if err == nil && d.State == metaprops.Unformatted && len(list.Copies)+len(list.Metadata) == 0 {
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
	// A fix finds nothing to do if an earlier run died just before this.
	return errors.WithStack(t.FS.SyncDir(path))
}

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
		if backup, err = t.backupName(path); err == nil {
			err = errors.WithStack(t.FS.Rename(path, backup))
		}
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

func (t Tool) replaceMeta(dir string, p metaprops.Properties) error {
	path := filepath.Join(dir, metaprops.FileName)
	data := p.Marshal()
	if _, err := metaprops.Parse(data); err != nil || len(data) > metaprops.MaxSize {
		return errors.Errorf("%s would not be readable with these values", path)
	}
	return t.replace(path, func() error { return disk.WriteFile(t.FS, path, data) })
}

// MetaRepair is what the operator knows of a directory. Nil means unknown.
type MetaRepair struct {
	metaprops.Identity
	DirectoryID *dirid.ID
	// Reidentify allows a legible cluster or node ID to change.
	Reidentify bool
}

// RepairMeta writes a clean meta.properties from what is legible in the old
// one, what the operator knows, and what the other configured directories say.
// It never makes up a directory ID, nor changes a legible one.
func (t Tool) RepairMeta(path string, known MetaRepair) error {
	path = folderOf(path, metaprops.FileName)
	return t.repair(path, func(d metaprops.Dir, _ layout.Listing) error {
		p := d.Props
		if d.State != metaprops.Formatted {
			p = d.Legible
			p.Version = 1
		}
		changesID := known.DirectoryID != nil && p.HasDirectoryID() && p.DirectoryID != *known.DirectoryID
		switch {
		case d.State != metaprops.Formatted && known.DirectoryID == nil && !p.HasDirectoryID():
			return errors.Errorf("%s is %s: give its old ID with --directory-id; a backup, the broker's log or its registration has it", path, d.State)
		case changesID && d.State != metaprops.Formatted:
			return errors.Errorf("%s has the ID %s, which is still legible: leave out --directory-id or, if that line is wrong too, first delete it", path, p.DirectoryID)
		case changesID:
			return errors.Errorf("%s has the ID %s, which is not damaged; to give a cloned disk another, run: %s", path, p.DirectoryID, t.repairCommand("new-id", path))
		}
		if known.DirectoryID != nil {
			p.DirectoryID = *known.DirectoryID
		}
		if !known.Reidentify && (differ(p.ClusterID, known.ClusterID) || differ(p.NodeID, known.NodeID)) {
			return errors.Errorf("%s belongs to another cluster or node; to take it over with its replicas, add --reidentify", path)
		}

		siblings := t.siblings(path)
		theirs, _ := metaprops.Verify(siblings, t.identity())
		p.ClusterID, p.NodeID = cmp.Or(known.ClusterID, p.ClusterID, theirs.ClusterID), cmp.Or(known.NodeID, p.NodeID, theirs.NodeID)
		if p.ClusterID == nil || p.NodeID == nil {
			return errors.Errorf("whom %s belongs to is not known: give --cluster-id and --node-id, or -c to take them from the other directories", path)
		}
		want := t.identity()
		if known.Reidentify {
			// The others may be next in line, and so far only their IDs matter.
			for i := range siblings {
				siblings[i].Props.ClusterID, siblings[i].Props.NodeID = nil, nil
			}
		}
		_, problems := metaprops.Verify(append(siblings, metaprops.Dir{Path: path, Props: p}), want)
		for _, problem := range problems {
			if problem.Fatal && problem.Path == path {
				return errors.WithMessage(problem, "nothing was changed, since the result would be refused")
			}
		}
		if d.State == metaprops.Formatted && len(d.Quirks) == 0 && slices.Equal(p.Marshal(), d.Props.Marshal()) {
			t.notef("%s needs no repair", filepath.Join(path, metaprops.FileName))
			return nil
		}
		return t.replaceMeta(path, p)
	})
}

func differ[T comparable](a, b *T) bool { return a != nil && b != nil && *a != *b }

// RepairNewID gives a cloned directory an ID of its own. Given a Config, it
// leaves alone one whose ID is in order.
func (t Tool) RepairNewID(path string) error {
	path = folderOf(path, metaprops.FileName)
	return t.repair(path, func(d metaprops.Dir, list layout.Listing) error {
		switch {
		case d.State != metaprops.Formatted:
			return errors.Errorf("%s is %s: restore its ID with: %s", path, d.State, t.restoreCommand(d))
		case t.Config == nil && len(list.Metadata) > 0:
			return errors.Errorf("%s holds a metadata log, and a controller is known to its quorum by this ID: add -c to show that it is not one", path)
		case t.Config != nil && t.Config.Controller && t.samePath(path, t.Config.MetadataDir()):
			return errors.Errorf("%s is a controller's metadata directory, whose ID is its place in the quorum: use kafka-metadata-quorum to replace the voter", path)
		case t.Config != nil && !t.needsNewID(d):
			t.notef("%s needs no repair: no other readable directory in %s has its ID; to change it all the same, leave out -c", path, t.ConfigPath)
			return nil
		}
		old, dir := d.Props.DirectoryID, t.layoutOf(d)
		var err error
		if dir.ID, err = dirid.New(rand.Reader, old); err != nil {
			return err
		}
		// Copies that named the old ID would pass for ones moved from there.
		err = t.each(len(list.Copies), func(i int) error {
			if err := layout.Rehome(dir, list.Copies[i]); !errors.Is(err, layout.ErrLogDir) {
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
		d.Props.DirectoryID = dir.ID
		if err := t.replaceMeta(path, d.Props); err != nil {
			return err
		}
		t.notef("%s now has the ID %s; run logdirs verify for replicas that the clone duplicates", path, dir.ID)
		return nil
	})
}

func (t Tool) needsNewID(d metaprops.Dir) bool {
	id := d.Props.DirectoryID
	return d.Props.HasDirectoryID() && (id.Reserved() || slices.ContainsFunc(t.siblings(d.Path), func(other metaprops.Dir) bool {
		return other.Props.DirectoryID == id || other.Legible.DirectoryID == id
	}))
}

// restoreCommand returns the repair for a damaged or missing meta.properties.
func (t Tool) restoreCommand(d metaprops.Dir) string {
	id := "ID"
	if d.Legible.HasDirectoryID() {
		id = d.Legible.DirectoryID.String()
	}
	return t.repairCommand("meta", d.Path, "--directory-id", id)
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
		return t.repairFolder(dir, func(d layout.Dir, r layout.Copy) error {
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
