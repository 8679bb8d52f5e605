package ondisk

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/roster"
	"github.com/logdirs/logdirs/metaprops"
)

// Info describes a directory. What is absent or cannot be read is nil.
type Info struct {
	Path     string `json:"path"`
	State    string `json:"state"`
	Cordoned bool   `json:"cordoned"`
	// Retired says that a node has given the directory up for good. It is then not Cordoned.
	Retired     bool      `json:"retired"`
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
		infos[i].Retired = standing(stored, d) == roster.Retired
		infos[i].Cordoned = !infos[i].Retired && (t.cordoned(stored, d) || log.cordons(d))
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
