package ondisk

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

func (t Tool) repairFolder(folder string, fix func(metaprops.Dir, layout.Copy) error) error {
	if name := filepath.Base(folder); name == "." || name == ".." {
		folder = absolute(folder)
	}
	folder = filepath.Clean(folder)
	r, ok := layout.ParseName(filepath.Base(folder))
	if !ok || r.Topic == layout.MetadataTopic {
		return errors.Errorf("%s is not a replica's folder, such as DIR/orders-0", folder)
	}
	return t.repair(filepath.Dir(folder), func(d metaprops.Dir, list layout.Listing) error {
		if !slices.ContainsFunc(list.Copies, func(other layout.Copy) bool { return other.Name == r.Name }) {
			return missingFolder{folder, list}
		}
		if err := fix(d, r); err != nil {
			return err
		}
		// A rerun must make durable what the last one left unsynced.
		if there, err := t.exists(folder); !there {
			return err
		}
		return t.syncDirs(folder)
	})
}

type missingFolder struct {
	path string
	list layout.Listing
}

func (m missingFolder) Error() string { return "there is no folder " + m.path }

// whereTopicID tells the operator how to learn a topic's ID, given those that
// its partitions on this broker have.
func whereTopicID(ids []dirid.ID) string {
	const ask = "kafka-topics --describe or logdirs status --json shows the ID"
	if len(ids) == 0 {
		return ask
	}
	return "the topic's other partitions have " + either(ids) + "; " + ask
}

// RepairTopicID rewrites a replica's partition.metadata. The ID may be nil if
// the file is legible. Without reidentify it neither changes a legible ID, nor
// takes one that differs from those of the topic's other partitions.
func (t Tool) RepairTopicID(folder string, id *dirid.ID, reidentify bool) error {
	folder = folderOf(folder, layout.PartitionMetadataFile)
	return t.repairFolder(folder, func(d metaprops.Dir, r layout.Copy) error {
		r, flaws, err := layout.Inspect(t.layoutOf(d), r)
		if err != nil {
			return err
		}
		path := filepath.Join(folder, layout.PartitionMetadataFile)
		legible := r.TopicID != dirid.ID{}
		kept := legible && (id == nil || *id == r.TopicID)
		var others []dirid.ID
		var recorded dirid.ID
		if !kept {
			others = t.topicsIn([]string{d.Path}).ids(r.Topic)
			recorded = t.localMetadata([]metaprops.Dir{d}).topicIDs[r.Topic]
		}
		inLog := recorded != dirid.ID{}
		switch {
		case kept && len(flaws) == 0:
			t.notef("%s needs no repair", path)
			return nil
		case kept:
		case id == nil && inLog:
			return errors.Errorf("%s has no legible topic ID: give it with --topic-id; the metadata log has %s", folder, recorded)
		case id == nil:
			return errors.Errorf("%s has no legible topic ID: give it with --topic-id; %s", folder, whereTopicID(others))
		case *id == idOf(d) || d.Props.ClusterID != nil && *d.Props.ClusterID == id.String():
			return errors.Errorf("%s is the ID of the directory or the cluster, not of a topic: %s", id, whereTopicID(nil))
		case legible && !reidentify:
			return errors.Errorf("%s has the topic ID %s: if it holds an earlier topic's records, set it aside; only if that ID was a mistake, add --reidentify", folder, r.TopicID)
		case inLog && *id != recorded && !reidentify:
			return errors.Errorf("the metadata log has the topic ID %s for %s, not %s: give that; only if the topic was created again since, add --reidentify", recorded, r.Topic, id)
		case !inLog && len(others) > 0 && !slices.Contains(others, *id) && !reidentify:
			return errors.Errorf("the other partitions of %s have the topic ID %s, not %s: give that; only if theirs is wrong or an earlier topic's, add --reidentify", r.Topic, either(others), id)
		default:
			r.TopicID = *id
		}
		return t.replace(path, func() error { return layout.WriteTopicID(t.layoutOf(d), r) })
	})
}

// RepairSetAside renames a copy to a stray's name, which no broker loads or
// removes. Given a Config, it refuses to do so to a partition's only copy, or
// in favour of a clone's.
func (t Tool) RepairSetAside(folder string) error {
	err := t.repairFolder(folder, func(meta metaprops.Dir, r layout.Copy) error {
		d := t.layoutOf(meta)
		r, _, err := layout.Inspect(d, r)
		if err != nil {
			return err
		}
		if r.State == layout.Current && t.Config != nil {
			if err := t.checkOtherCopy(meta, r); err != nil {
				return err
			}
		}
		stray, err := layout.Kafka{}.Mark(d, r, layout.Stray)
		if err == nil {
			t.notef("set %s aside as %s; to undo that, rename it back", folder, filepath.Join(d.Path, stray.Name))
		}
		return err
	})
	var missing missingFolder
	if errors.As(err, &missing) {
		r, _ := layout.ParseName(filepath.Base(missing.path))
		for _, other := range missing.list.Copies {
			if other.State == layout.Stray && other.TopicPartition() == r.TopicPartition() {
				t.notef("%s is already set aside, as %s", folder, other.Name)
				return t.syncDirs(filepath.Dir(missing.path))
			}
		}
	}
	return err
}

// checkOtherCopy makes sure that the broker would still have r's records
// without its folder.
func (t Tool) checkOtherCopy(d metaprops.Dir, r layout.Copy) error {
	var (
		folder = filepath.Join(d.Path, r.Name)
		unlike string
		clone  error
	)
	for _, meta := range t.load(t.Config.LogDirs) {
		dir := t.layoutOf(meta)
		list, err := layout.List(dir)
		if err != nil {
			unlike += fmt.Sprintf(" (%v)", err)
		}
		for _, other := range list.Copies {
			if other.State != layout.Current || other.TopicPartition() != r.TopicPartition() || other.Name == r.Name && t.samePath(dir.Path, d.Path) {
				continue
			}
			otherFolder := filepath.Join(dir.Path, other.Name)
			switch other, _, err := layout.Inspect(dir, other); {
			case err != nil:
				unlike += fmt.Sprintf(" (%v)", err)
			case t.leansOn(otherFolder, folder):
				unlike += " (" + otherFolder + " is the same data, through a link)"
			case r.TopicID != dirid.ID{} && other.TopicID != r.TopicID:
				unlike += " (" + otherFolder + " does not have its topic ID)"
			case meta.Props.HasDirectoryID() && dir.ID == idOf(d) && !t.samePath(dir.Path, d.Path):
				clone = errors.Errorf("%s and %s have one directory ID; %s", d.Path, dir.Path, t.newIDFirst())
			case t.cloned(otherFolder, t.formerIDs(meta), idOf(d)):
				clone = errors.Errorf("%s is the copy that the controller knows, and %s is its clone; instead run: %s",
					folder, otherFolder, t.repairCommand("set-aside", otherFolder))
			default:
				return nil
			}
		}
	}
	if clone != nil {
		return clone
	}
	return errors.Errorf("%s is this broker's only copy of the partition%s; to set it aside all the same, leave out -c", folder, unlike)
}

// newIDFirst is the remedy for a duplicate between a disk and its clone.
func (t Tool) newIDFirst() string {
	return "first run on the clone: " + t.repairCommand("new-id", "DIR") + ", then set aside the clone's copy"
}

// leansOn reports whether folder is other, or has a link into it.
func (t Tool) leansOn(folder, other string) bool {
	folder = t.FS.Resolve(folder)
	items, _ := t.walk(folder) // The caller has just read it.
	return t.samePath(folder, other) || slices.ContainsFunc(items, func(it item) bool {
		if it.info.Mode()&fs.ModeSymlink == 0 {
			return false
		}
		_, ok := below(t.FS.Resolve(other), t.routes(filepath.Join(folder, it.path)))
		return ok
	})
}
