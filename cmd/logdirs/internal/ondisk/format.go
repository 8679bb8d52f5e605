package ondisk

import (
	"cmp"
	stderrors "errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

// Formatted is a directory after [Tool.Format].
type Formatted struct {
	metaprops.Dir
	// New says that this call formatted it.
	New bool
}

// Format formats the configured directories, and adds to each refusal what to
// do about it. It needs a Config.
func (t Tool) Format(clusterID string, ignoreFormatted bool) ([]Formatted, error) {
	if t.Config.NodeID == nil {
		return nil, errors.Errorf("%s sets no node.id: add one", t.ConfigPath)
	}
	if _, err := dirid.Parse(clusterID); err != nil && clusterID != "" {
		t.notef("cluster ID %q is not of the usual form; it is kept exactly as given, and must match the controllers'", clusterID)
	}
	t.formatting = metaprops.Identity{ClusterID: &clusterID, NodeID: t.Config.NodeID}
	paths := t.Config.AllDirs()
	if err := t.refuseNested(paths); err != nil {
		return nil, err
	}
	before := t.load(paths)
	opts := metaprops.FormatOptions{Paths: paths, ClusterID: clusterID, NodeID: *t.Config.NodeID, IgnoreFormatted: ignoreFormatted}
	for _, d := range before {
		if err := t.refuseParent(d); err != nil {
			return nil, err
		}
		if t.onlyMetadata(d.Path) {
			opts.MetadataOnly = d.Path
		}
	}
	if i := t.indexOf(paths, t.Config.MetadataDir()); t.Config.Controller && before[i].State != metaprops.Formatted {
		return nil, t.refuseController(paths[i], before)
	}
	past := t.pastOf(before)
	if past.foreign != nil && slices.ContainsFunc(before, func(d metaprops.Dir) bool { return d.State == metaprops.Unformatted }) {
		return nil, errors.WithMessage(past.foreign, "nothing was formatted")
	}
	if err := t.refuseUnmounted(before, past.missing...); err != nil {
		return nil, err
	}
	after, err := metaprops.Format(t.FS, opts)
	if err := t.openNewDirs(before, after); err != nil {
		return nil, err
	}
	if err == nil {
		t.recordMounts(after)
	}
	dirs := make([]Formatted, len(after))
	for i, d := range after {
		dirs[i] = Formatted{d, d.State == metaprops.Formatted && before[i].State != metaprops.Formatted}
		if dirs[i].New && t.serves(d.Path) {
			list, _ := layout.List(t.layoutOf(d)) // It was listed a moment ago.
			for _, name := range list.Foreign {
				t.notef("%s", foreignFolder(d.Path, name).sentence())
			}
		}
	}
	if err == nil {
		t.remarkOnPast(past, dirs)
	}
	var advice string
	switch {
	case err == nil || len(after) == 0:
		return dirs, err
	case errors.Is(err, metaprops.ErrFormatted):
		advice = "to format only the blank directories, add -g"
	case errors.Is(err, metaprops.ErrHoldsData):
		advice = "nothing was formatted, since a new ID would disown that data\n" + t.identityRemedies()
	case errors.Is(err, metaprops.ErrForeignCluster) || errors.Is(err, metaprops.ErrForeignNode):
		advice = "check --cluster-id, node.id, and that the right disks are mounted"
	default:
		advice = "once that is fixed, run the command again with -g; for remedies, run: " + t.configured("verify")
		var p metaprops.Problem
		if errors.As(err, &p) {
			advice += t.whoOwns(p.Path, p)
		}
	}
	return dirs, stderrors.Join(err, errors.New(advice))
}

// refuseController says what a controller needs whose metadata directory is not formatted.
// kafka-storage is the answer only for a new one: on any other it starts an empty log.
func (t Tool) refuseController(dir string, dirs []metaprops.Dir) error {
	const lead = "%s is a Kafka controller's metadata directory"
	var holdsReplicas bool
	for _, d := range dirs {
		list, _ := layout.List(t.layoutOf(d)) // A dead disk gives no evidence.
		switch {
		case d.Path == dir && (holdsData(list) || d.State != metaprops.Unformatted):
			return errors.Errorf(lead+", and is %s: do not format it\n%s", dir, d.State, t.identityRemedies())
		case slices.Contains(list.Metadata, metadataFolder):
			return errors.Errorf(lead+", but the node's metadata log is in %s: do not format it; set metadata.log.dir=%[2]s", dir, d.Path)
		}
		holdsReplicas = holdsReplicas || len(list.Copies) > 0
	}
	if err := t.refuseUnmounted(dirs); err != nil {
		return err
	}
	if holdsReplicas {
		return errors.Errorf(lead+", and is blank although the node holds replicas: check that its disk is mounted\n"+
			"if that disk is lost, read the runbook before you run kafka-storage: an only voter would start as an empty cluster and set every replica aside", dir)
	}
	return errors.Errorf(lead+", which also needs the cluster's first features and voters: "+
		"use kafka-storage to format it. After that, logdirs format -g can add data directories", dir)
}

// identityRemedies returns what verify says of each meta.properties, which has the old ID where it is known.
func (t Tool) identityRemedies() string {
	var lines []string
	for _, f := range t.Verify(t.Config.AllDirs()).Problems {
		if filepath.Base(f.Path) == metaprops.FileName {
			lines = append(lines, filepath.Dir(f.Path)+": "+f.Remedy)
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), "for remedies, run: "+t.configured("verify"))
}
