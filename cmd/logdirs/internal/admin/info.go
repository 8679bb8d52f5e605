package admin

import (
	"cmp"
	stderrors "errors"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

// Info describes a directory. What is absent or cannot be read is nil.
type Info struct {
	Path        string    `json:"path"`
	State       string    `json:"state"`
	Cordoned    bool      `json:"cordoned"`
	Version     *int      `json:"version"`
	ClusterID   *string   `json:"clusterId"`
	NodeID      *int32    `json:"nodeId"`
	DirectoryID *dirid.ID `json:"directoryId"`
	// Replicas counts the current copies.
	Replicas        int  `json:"replicas"`
	FutureReplicas  int  `json:"futureReplicas"`
	DeletedReplicas int  `json:"deletedReplicas"`
	StrayReplicas   int  `json:"strayReplicas"`
	MetadataLog     bool `json:"metadataLog"`
	CleanShutdown   bool `json:"cleanShutdown"`
	// TotalBytes and FreeBytes are those of the directory's filesystem.
	TotalBytes *int64 `json:"totalBytes"`
	FreeBytes  *int64 `json:"freeBytes"`
	Error      string `json:"error,omitempty"`
	// ReplicaList is nil unless it was asked for.
	ReplicaList []ReplicaInfo `json:"replicaList,omitzero"`
}

// ReplicaInfo describes a current copy.
type ReplicaInfo struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Bytes is nil if it could not be measured.
	Bytes *int64 `json:"bytes"`
	// MovingTo is the target of a move that a running broker is making.
	MovingTo string `json:"movingTo,omitempty"`
}

// Describe reads no replica's segments, and writes nothing. With listed, it measures each replica.
func (t Tool) Describe(paths []string, listed bool) []Info {
	infos, stored := make([]Info, len(paths)), t.rosterOf(paths)
	log := t.localMetadata(t.load(paths))
	_ = t.each(len(paths), func(i int) error {
		d := metaprops.Load(t.FS, paths[i])
		infos[i] = t.describe(d, listed)
		infos[i].Cordoned = t.cordoned(stored, d) || log.cordons(d)
		return nil
	})
	return infos
}

func (t Tool) describe(d metaprops.Dir, listed bool) Info {
	info := Info{Path: d.Path, State: d.State.String(), ClusterID: d.Props.ClusterID, NodeID: d.Props.NodeID}
	if d.Props.HasDirectoryID() {
		info.DirectoryID = &d.Props.DirectoryID
	}
	list, err := layout.List(t.layoutOf(d))
	list.Copies = slices.DeleteFunc(list.Copies, func(r layout.Copy) bool {
		// One look tells nearly every replica from a nested log directory.
		if there, _ := t.exists(filepath.Join(d.Path, r.Name, layout.PartitionMetadataFile)); there {
			return false
		}
		_, _, err := layout.Inspect(t.layoutOf(d), r)
		return errors.Is(err, layout.ErrLogDir)
	})
	switch d.State {
	case metaprops.Formatted:
		info.Version = &d.Props.Version
		if err != nil {
			info.State = metaprops.Unreadable.String()
		} else if t.isFrozen(d.Path) {
			info.State, err = "frozen", errFrozen
		}
	case metaprops.Damaged, metaprops.Unreadable:
		err = d.Err
	case metaprops.Unformatted:
		err = cmp.Or(err, t.refuseParent(d))
	}
	if errors.Is(err, errHung) {
		info.State, err = "hung", errHung
	}
	if err != nil {
		info.Error = err.Error()
	}
	info.Replicas, info.FutureReplicas = countState(list.Copies, layout.Current), countState(list.Copies, layout.Future)
	info.DeletedReplicas, info.StrayReplicas = countState(list.Copies, layout.Deleted), countState(list.Copies, layout.Stray)
	info.MetadataLog = len(list.Metadata) > 0
	_, info.CleanShutdown, _ = layout.ReadCleanShutdown(t.layoutOf(d))
	if usage, err := t.FS.Usage(d.Path); err == nil {
		info.TotalBytes, info.FreeBytes = &usage.Bytes, &usage.FreeBytes
	}
	if listed {
		info.ReplicaList = t.listReplicas(d.Path, list.Copies)
	}
	return info
}

func (t Tool) listReplicas(dir string, copies []layout.Copy) []ReplicaInfo {
	copies = slices.DeleteFunc(copies, func(r layout.Copy) bool { return r.State != layout.Current })
	slices.SortFunc(copies, func(a, b layout.Copy) int { return a.TopicPartition().Compare(b.TopicPartition()) })
	replicas := make([]ReplicaInfo, len(copies))
	_ = t.each(len(copies), func(i int) error {
		replicas[i] = ReplicaInfo{Topic: copies[i].Topic, Partition: copies[i].Index}
		if items, err := t.walk(filepath.Join(dir, copies[i].Name)); err == nil {
			bytes, _ := items.size()
			replicas[i].Bytes = &bytes
		}
		return nil
	})
	return replicas
}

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
	if dir := t.Config.MetadataDir(); t.Config.Controller && metaprops.Load(t.FS, dir).State != metaprops.Formatted {
		return nil, errors.Errorf("%s is a Kafka controller's metadata directory, which also needs the cluster's first features and voters: "+
			"format it with kafka-storage. After that, logdirs format -g can add data directories", dir)
	}
	if _, err := dirid.Parse(clusterID); err != nil && clusterID != "" {
		t.notef("cluster ID %q is not of the usual form; it is kept exactly as given, and must match the controllers'", clusterID)
	}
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
	if err := t.refuseUnmounted(before); err != nil {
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
	var advice string
	switch {
	case err == nil || len(after) == 0:
		return dirs, err
	case errors.Is(err, metaprops.ErrFormatted):
		advice = "to format only the blank directories, add -g"
	case errors.Is(err, metaprops.ErrHoldsData):
		advice = "a new ID would disown those replicas; restore the old one with: " + t.repairCommand("meta", "DIR", "--directory-id", "ID")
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
