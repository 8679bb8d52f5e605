package ondisk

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
	// Reidentify allows a legible ID to change.
	Reidentify bool
}

// RepairMeta writes a clean meta.properties from what is legible in the old
// one, what the operator knows, and what the other configured directories say.
// It never makes up a directory ID, nor takes one that the copies contradict.
func (t Tool) RepairMeta(path string, known MetaRepair) error {
	path = folderOf(path, metaprops.FileName)
	return t.repair(path, func(d metaprops.Dir, list layout.Listing) error {
		p := d.Props
		if d.State != metaprops.Formatted {
			p = d.Legible
			p.Version = 1
		}
		switch {
		case known.Reidentify:
		case differ(p.ClusterID, known.ClusterID):
			return errors.Errorf("%s belongs to another cluster, %q and not %q; %s", path, *p.ClusterID, *known.ClusterID, takeOver)
		case differ(p.NodeID, known.NodeID):
			return errors.Errorf("%s belongs to another node, %d and not %d; %s", path, *p.NodeID, *known.NodeID, takeOver)
		}
		siblings := t.siblings(path)
		theirs, _ := metaprops.Verify(siblings, t.identity())
		p.ClusterID, p.NodeID = cmp.Or(known.ClusterID, p.ClusterID, theirs.ClusterID), cmp.Or(known.NodeID, p.NodeID, theirs.NodeID)
		var err error
		list.Copies, _, err = t.inspect(t.layoutOf(d), list.Copies)
		if err == nil {
			others := t.otherIDs(path)
			err = known.checkDirectoryID(d, list, p.ClusterID, others.without(homesOf(list.Copies, siblings)), others)
			if err == nil {
				err = t.checkRecordedID(known, d, list, siblings, others)
			}
		}
		if err != nil {
			return withUnreadable(err, siblings)
		}
		if known.DirectoryID != nil {
			p.DirectoryID = *known.DirectoryID
		}
		if p.ClusterID == nil || p.NodeID == nil {
			err := errors.Errorf("whom %s belongs to is not known: give --cluster-id and --node-id, or -c to take them from the other directories", path)
			return withUnreadable(err, siblings)
		}
		if known.Reidentify {
			// The other directories may be reidentified next, so only a clash of
			// directory IDs counts against this one.
			for i := range siblings {
				siblings[i].Props.ClusterID, siblings[i].Props.NodeID = nil, nil
			}
		}
		_, problems := metaprops.Verify(append(siblings, metaprops.Dir{Path: path, Props: p}), t.identity())
		for _, problem := range problems {
			if problem.Fatal && problem.Path == path {
				return errors.WithMessage(problem, "nothing was changed, since the result would be refused")
			}
		}
		if d.State == metaprops.Formatted && len(d.Quirks) == 0 && slices.Equal(p.Marshal(), d.Props.Marshal()) {
			t.notef("%s needs no repair", filepath.Join(path, metaprops.FileName))
			return nil
		}
		if err := t.carryHomes(path, list.Copies, idOf(d), p.DirectoryID); err != nil {
			return err
		}
		return t.replaceMeta(path, p)
	})
}

// withUnreadable adds to a refusal the directories that could not be read, whose
// IDs might have lifted it.
func withUnreadable(refusal error, siblings []metaprops.Dir) error {
	for _, d := range siblings {
		if d.State == metaprops.Unreadable {
			refusal = fmt.Errorf("%w\n%s was left out, since it is unreadable: %s", refusal, d.Path, d.Err.Error())
		}
	}
	return refusal
}

const takeOver = "if the file is wrong, or to take the disk over with its replicas, add --reidentify"

// checkDirectoryID refuses an ID, or the lack of one, under which the
// controller would not find the directory's replicas.
func (known MetaRepair) checkDirectoryID(d metaprops.Dir, list layout.Listing, clusterID *string, homes []dirid.ID, others otherIDs) error {
	old := idOf(d)
	legible := old != dirid.ID{}
	if known.DirectoryID == nil {
		if legible || d.State == metaprops.Formatted && len(homes) == 0 {
			return nil
		}
		hint := "a backup, the broker's log or its registration has it"
		if len(homes) > 0 {
			hint = "its replicas suggest " + either(homes)
		}
		return errors.Errorf("%s has no legible directory ID: give its old one with --directory-id; %s", d.Path, hint)
	}
	if slices.ContainsFunc(list.Copies, func(r layout.Copy) bool { return r.State.Live() && len(r.Homes) == 0 }) {
		// Copies that Kafka made name no home, and may be recorded under another ID.
		// Those that a node made under the present ID then do not prove it right.
		homes = slices.DeleteFunc(homes, func(id dirid.ID) bool { return id == old })
	}
	switch id := *known.DirectoryID; {
	case id == old:
	case clusterID != nil && *clusterID == id.String():
		return errors.Errorf("%s is the cluster's ID: --directory-id takes the one that %s had for itself", id, d.Path)
	case slices.ContainsFunc(list.Copies, func(r layout.Copy) bool { return r.TopicID == id }):
		return errors.Errorf("%s is a topic's ID: --directory-id takes the one that %s had for itself", id, d.Path)
	case others[id] != "":
		return errors.Errorf("%s is another directory's ID: %s; give the one that %s had for itself", id, others[id], d.Path)
	case len(homes) > 0 && !slices.Contains(homes, id):
		return errors.Errorf("the replicas in %s name %s as their directory, not %s: give that ID or, if they were moved here by hand from another of the log.dirs, use -c",
			d.Path, either(homes), id)
	case legible && !holdsData(list):
		return errors.Errorf("%s holds no data, so it keeps the ID %s: under another it would pass for a disk that was lost", d.Path, old)
	case legible && !known.Reidentify:
		return errors.Errorf("%s has the ID %s, which is still legible; if that is wrong and the controller knows it as %s, add --reidentify", d.Path, old, id)
	}
	return nil
}

// checkRecordedID refuses an ID that Kafka's metadata log contradicts. The log is
// as old as the broker's last run, so the operator may overrule it.
func (t Tool) checkRecordedID(known MetaRepair, d metaprops.Dir, list layout.Listing, siblings []metaprops.Dir, others otherIDs) error {
	if known.DirectoryID == nil || *known.DirectoryID == idOf(d) || known.Reidentify {
		return nil
	}
	nodeID := cmp.Or(known.NodeID, d.Legible.NodeID, d.Props.NodeID)
	log := t.localMetadata(append([]metaprops.Dir{{Path: d.Path, Props: metaprops.Properties{NodeID: nodeID}}}, siblings...))
	var recorded []dirid.ID
	for _, r := range list.Copies {
		id := log.assigned[r.TopicPartition()]
		if r.State == layout.Current && !id.Reserved() && !slices.Contains(recorded, id) && !anyHasID(siblings, id) {
			recorded = append(recorded, id)
		}
	}
	recorded = others.without(recorded)
	nodeID = cmp.Or(nodeID, t.identity().NodeID)
	if nodeID != nil && slices.Contains(list.Metadata, metadataFolder) {
		if voter, isVoter := log.voterDir(*nodeID); isVoter && !voter.Reserved() {
			recorded = []dirid.ID{voter}
		}
	}
	if len(recorded) > 0 && !slices.Contains(recorded, *known.DirectoryID) {
		return errors.Errorf("the metadata log knows %s as %s, not %s: give that ID or, only if its content was moved here by hand, add --reidentify",
			d.Path, either(recorded), *known.DirectoryID)
	}
	return nil
}

// carryHomes notes a change of ID as a move would, in the copies that a node
// has made or served under the old one.
func (t Tool) carryHomes(path string, copies []layout.Copy, old, id dirid.ID) error {
	return t.each(len(copies), func(i int) error {
		r := copies[i]
		if old == id || r.State != layout.Current || !slices.Contains(r.Homes, old) {
			return nil
		}
		folder := filepath.Join(path, r.Name)
		info, err := t.FS.Stat(folder)
		if err != nil {
			return errors.WithStack(err)
		}
		if err := t.addHome(folder, info, id); err != nil {
			return err
		}
		return t.syncDirs(folder)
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
		dir.ID, err = dirid.New(rand.Reader, old)
		if err != nil {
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
		t.notef("%s now has the ID %s; the controller knows its replicas under the old one, so set aside this directory's copy of each duplicate that logdirs verify lists", path, dir.ID)
		return nil
	})
}

func (t Tool) needsNewID(d metaprops.Dir) bool {
	id := d.Props.DirectoryID
	return d.Props.HasDirectoryID() && (id.Reserved() || anyHasID(t.siblings(d.Path), id))
}

// restoreCommand returns the repair for a damaged or missing meta.properties.
func (t Tool) restoreCommand(d metaprops.Dir) string {
	id := "ID"
	if d.Legible.HasDirectoryID() {
		id = d.Legible.DirectoryID.String()
	}
	return t.repairCommand("meta", d.Path, "--directory-id", id)
}
