package admin

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

func (t Tool) repairFolder(folder string, fix func(layout.Dir, layout.Copy) error) error {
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
	folder = folderOf(folder, layout.PartitionMetadataFile)
	return t.repairFolder(folder, func(d layout.Dir, r layout.Copy) error {
		r, flaws, err := layout.Inspect(d, r)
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
	err := t.repairFolder(folder, func(d layout.Dir, r layout.Copy) error {
		r, _, err := layout.Inspect(d, r)
		if err != nil {
			return err
		}
		if r.State == layout.Current && t.Config != nil {
			if err := t.checkOtherCopy(filepath.Join(d.Path, r.Name), r); err != nil {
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
				return errors.WithStack(t.FS.SyncDir(filepath.Dir(missing.path)))
			}
		}
	}
	return err
}

// checkOtherCopy makes sure that the broker would still have r's records
// without its folder.
func (t Tool) checkOtherCopy(folder string, r layout.Copy) error {
	var unlike string
	for _, path := range t.Config.LogDirs {
		dir := layout.Dir{FS: t.FS, Path: path}
		list, _ := layout.List(dir) // A copy that cannot be listed is no use.
		for _, other := range list.Copies {
			if other.State != layout.Current || other.TopicPartition() != r.TopicPartition() || other.Name == r.Name && t.samePath(path, filepath.Dir(folder)) {
				continue
			}
			otherFolder := filepath.Join(path, other.Name)
			switch other, _, err := layout.Inspect(dir, other); {
			case err != nil:
				unlike += fmt.Sprintf(" (%v)", err)
			case t.leansOn(otherFolder, folder):
				unlike += " (" + otherFolder + " is the same data, through a link)"
			case r.TopicID != dirid.ID{} && other.TopicID != r.TopicID:
				unlike += " (" + otherFolder + " does not have its topic ID)"
			default:
				return nil
			}
		}
	}
	return errors.Errorf("%s is this broker's only copy of the partition%s; to set it aside all the same, leave out -c", folder, unlike)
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
