package admin

import (
	"cmp"
	"crypto/rand"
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
		list, err := kafka.List(t.layoutOf(d))
		if err == nil && d.State == metaprops.Unformatted && len(list.Replicas)+len(list.Metadata) == 0 {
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
		return err
	}
	defer held.release()
	d, list, err := look()
	if err == nil {
		err = fix(d, list)
	}
	if err != nil {
		return err
	}
	// A fix finds nothing to do if an earlier run died just before this.
	return errors.WithStack(t.FS.SyncDir(path))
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

// siblings returns the other configured directories.
func (t Tool) siblings(path string) []metaprops.Dir {
	if t.Config == nil {
		return nil
	}
	return t.load(slices.DeleteFunc(t.Config.AllDirs(), func(other string) bool { return t.samePath(path, other) }))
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
	return t.repair(path, func(d metaprops.Dir, _ layout.Listing) error {
		p := d.Props
		switch {
		case d.State != metaprops.Formatted && known.DirectoryID == nil:
			return errors.Errorf("%s is %s: give its old ID with --directory-id; a backup, the broker's log or its registration has it", path, d.State)
		case d.State != metaprops.Formatted:
			p.Version = 1
		case known.DirectoryID != nil && p.HasDirectoryID() && p.DirectoryID != *known.DirectoryID:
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

// RepairNewID gives a cloned directory an ID of its own.
func (t Tool) RepairNewID(path string) error {
	return t.repair(path, func(d metaprops.Dir, list layout.Listing) error {
		switch {
		case d.State != metaprops.Formatted:
			return errors.Errorf("%s is %s: restore its ID with: %s", path, d.State, t.repairCommand("meta", path, "--directory-id", "ID"))
		case t.Config == nil && len(list.Metadata) > 0:
			return errors.Errorf("%s holds a metadata log, and a controller is known to its quorum by this ID: add -c to show that it is not one", path)
		case t.Config != nil && t.Config.Controller && t.samePath(path, t.Config.MetadataDir()):
			return errors.Errorf("%s is a controller's metadata directory, whose ID is its place in the quorum: use kafka-metadata-quorum to replace the voter", path)
		}
		old, dir := d.Props.DirectoryID, t.layoutOf(d)
		var err error
		if dir.ID, err = dirid.New(rand.Reader, old); err != nil {
			return err
		}
		// Copies that named the old ID would pass for ones moved from there.
		if err := t.each(len(list.Replicas), func(i int) error { return kafka.Rehome(dir, list.Replicas[i]) }); err != nil {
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
		return t.repairFolder(dir, func(d layout.Dir, r layout.Replica) error {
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
	switch {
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

func (t Tool) repairFolder(folder string, fix func(layout.Dir, layout.Replica) error) error {
	if name := filepath.Base(folder); name == "." || name == ".." {
		folder = absolute(folder)
	}
	folder = filepath.Clean(folder)
	r, ok := layout.ParseName(filepath.Base(folder))
	if !ok || r.Topic == layout.MetadataTopic {
		return errors.Errorf("%s is not a replica's folder, such as DIR/orders-0", folder)
	}
	return t.repair(filepath.Dir(folder), func(d metaprops.Dir, list layout.Listing) error {
		if !slices.ContainsFunc(list.Replicas, func(other layout.Replica) bool { return other.Name == r.Name }) {
			return missingFolder{folder, list}
		}
		if err := fix(t.layoutOf(d), r); err != nil {
			return err
		}
		// A rerun must make durable what the last one left unsynced.
		if there, err := t.exists(folder); !there {
			return err
		}
		return errors.WithStack(t.FS.SyncDir(folder))
	})
}

type missingFolder struct {
	path string
	list layout.Listing
}

func (m missingFolder) Error() string { return "there is no folder " + m.path }

// RepairTopicID rewrites a replica's partition.metadata. The ID may be zero if
// the file is legible. It never changes a legible ID.
func (t Tool) RepairTopicID(folder string, id dirid.ID) error {
	return t.repairFolder(folder, func(d layout.Dir, r layout.Replica) error {
		r, flaws, err := kafka.Inspect(d, r)
		path := filepath.Join(folder, layout.PartitionMetadataFile)
		legible := r.TopicID != dirid.ID{}
		r.TopicID = cmp.Or(r.TopicID, id)
		switch {
		case err != nil:
			return err
		case r.TopicID == dirid.ID{}:
			return errors.Errorf("%s has no legible topic ID: give it with --topic-id; kafka-topics --describe shows it", folder)
		case r.TopicID != cmp.Or(id, r.TopicID):
			return errors.Errorf("%s has the topic ID %s, so it holds another topic's records: set it aside instead", folder, r.TopicID)
		case legible && len(flaws) == 0:
			t.notef("%s needs no repair", path)
			return nil
		}
		return t.replace(path, func() error { return layout.WriteTopicID(d, r) })
	})
}

// RepairSetAside renames a copy to a stray's name, which no broker loads or
// removes. Given a Config, it refuses to do so to a partition's only copy.
func (t Tool) RepairSetAside(folder string) error {
	err := t.repairFolder(folder, func(d layout.Dir, r layout.Replica) error {
		r, _, err := kafka.Inspect(d, r)
		if err != nil {
			return err
		}
		if r.State == layout.Current && r.TopicID != (dirid.ID{}) && t.Config != nil && !t.hasOtherCopy(d, r) {
			return errors.Errorf("%s is this broker's only copy of the partition; to set it aside all the same, leave out -c", folder)
		}
		stray, err := kafka.Mark(d, r, layout.Stray)
		if err == nil {
			t.notef("set %s aside as %s; to undo that, rename it back", folder, filepath.Join(d.Path, stray.Name))
		}
		return err
	})
	var missing missingFolder
	if errors.As(err, &missing) {
		r, _ := layout.ParseName(filepath.Base(missing.path))
		for _, other := range missing.list.Replicas {
			if other.State == layout.Stray && other.TopicPartition() == r.TopicPartition() {
				t.notef("%s is already set aside, as %s", folder, other.Name)
				return errors.WithStack(t.FS.SyncDir(filepath.Dir(missing.path)))
			}
		}
	}
	return err
}

func (t Tool) hasOtherCopy(d layout.Dir, r layout.Replica) bool {
	for _, path := range t.Config.LogDirs {
		list, _ := kafka.List(layout.Dir{FS: t.FS, Path: path}) // A copy that cannot be listed is no use.
		for _, other := range list.Replicas {
			if other.State == layout.Current && other.TopicPartition() == r.TopicPartition() && (other.Name != r.Name || !t.samePath(path, d.Path)) {
				return true
			}
		}
	}
	return false
}
