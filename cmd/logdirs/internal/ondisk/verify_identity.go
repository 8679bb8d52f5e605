package ondisk

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

const votersWitness = "the metadata log has the voter under"

// lostID returns the ID that a directory had, and what says so, if the evidence leaves just
// one. A moved copy also names the directory that it came from, which may have been retired.
func (v *verifier) lostID(d *verified, rest []metaprops.Dir) (id dirid.ID, witness string) {
	paths := []string{d.Path}
	for _, other := range rest {
		paths = append(paths, other.Path)
	}
	log, stored := v.log(), v.rosterOf(paths)
	others := v.otherIDs(d.Path)
	var voter []dirid.ID
	if v.node.NodeID != nil && v.samePath(d.Path, filepath.Dir(log.path)) {
		id, _ := log.voterDir(*v.node.NodeID)
		voter = append(voter, id)
	}
	unmoved, moved := v.assignedIDs(d, log)
	for _, evidence := range []struct {
		ids     []dirid.ID
		witness string
	}{
		{voter, votersWitness},
		{unmoved, "the metadata log has its replicas in"},
		{moved, "its replicas and the metadata log suggest"},
		{[]dirid.ID{stored.LastAt(d.Path)}, "the node last saw there"},
		{homesOf(d.list.Copies, rest), "its replicas suggest"},
	} {
		ids := slices.DeleteFunc(others.without(evidence.ids), func(id dirid.ID) bool { return id.Reserved() || anyHasID(rest, id) })
		if ids := slices.Compact(ids); len(ids) == 1 {
			return ids[0], evidence.witness
		}
	}
	return dirid.ID{}, ""
}

// assignedIDs returns the directories in which the log places d's replicas, apart for those
// that logdirs has moved. If it did so after Kafka's last run, the log has the source, and the
// copy's other homes count instead.
func (v *verifier) assignedIDs(d *verified, log metadataLog) (unmoved, moved []dirid.ID) {
	if len(log.assigned) == 0 {
		return nil, nil
	}
	var lastRun time.Time
	entries, _ := v.FS.ReadDir(log.path) // It was read a moment ago.
	for _, segment := range numbered(log.path, entries, segmentName) {
		if info, err := v.FS.Stat(segment.path); err == nil {
			lastRun = info.ModTime()
		}
	}
	for _, r := range d.list.Copies {
		id, assigned := log.assigned[r.TopicPartition()]
		movedSince := func(home dirid.ID) bool {
			info, err := v.FS.Stat(filepath.Join(d.Path, r.Name, layout.HomeFile(home)))
			return err != nil || !info.ModTime().Before(lastRun)
		}
		switch {
		case !assigned || r.State != layout.Current:
		case len(r.Homes) < 2:
			unmoved = append(unmoved, id)
		case slices.ContainsFunc(r.Homes, movedSince):
			moved = append(moved, slices.DeleteFunc(slices.Clone(r.Homes), func(home dirid.ID) bool { return home == id })...)
		default:
			moved = append(moved, id)
		}
	}
	return unmoved, moved
}

// restore is the remedy for a lost directory ID.
func (v *verifier) restore(d *verified, rest []metaprops.Dir) string {
	const remedy = "restore it with its old ID: "
	id, witness := v.lostID(d, rest)
	switch {
	case witness != "" && id != idOf(d.Dir):
		return remedy + v.repairCommand("meta", d.Path, "--directory-id", id.String()) + " (" + witness + " " + id.String() + ")"
	case idOf(d.Dir) == dirid.ID{}:
		return remedy + v.restoreCommand(d.Dir) + " (logdirs status shows the broker's directory IDs; take the one that no other disk has or had)"
	}
	return remedy + v.restoreCommand(d.Dir)
}

// homes compares a formatted directory's ID with what its copies and the log record.
func (v *verifier) homes(d *verified, rest []metaprops.Dir) {
	file := filepath.Join(d.Path, metaprops.FileName)
	switch {
	case d.State != metaprops.Formatted || v.zooKeeper:
	case !d.Props.HasDirectoryID():
		switch _, witness := v.lostID(d, rest); {
		case witness == votersWitness || len(homesOf(d.list.Copies, rest)) > 0:
			e := overlooked
			if witness == votersWitness {
				e = uncertain
			}
			v.problem(e, file, "no directory.id, although its replicas or its quorum record one: a broker would make up another", v.restore(d, rest))
		case witness != "":
			v.warn(file, "no directory.id, although the cluster knows one: Kafka makes up another, and serves the replicas under that", v.restore(d, rest))
		default:
			v.warn(file, "no directory.id yet", "none needed: the broker adds one when it starts")
		}
	case v.Config != nil: // Otherwise a home may be a directory that was not named.
		orphans := slices.DeleteFunc(slices.Clone(d.list.Copies), func(r layout.Copy) bool {
			return r.State != layout.Current || len(r.Homes) == 0 ||
				slices.ContainsFunc(r.Homes, func(id dirid.ID) bool { return id == idOf(d.Dir) || anyHasID(rest, id) })
		})
		if len(orphans) == 0 {
			return
		}
		fix := v.repairCommand("meta", d.Path, "--reidentify", "--directory-id", "ID")
		if id, witness := v.lostID(&verified{Dir: d.Dir, list: layout.Listing{Copies: orphans}}, rest); witness != "" && id != idOf(d.Dir) {
			fix = v.repairCommand("meta", d.Path, "--reidentify", "--directory-id", id.String()) + " (" + witness + " " + id.String() + ")"
		}
		v.warn(d.Path, fmt.Sprintf("has the ID %s, but the home of %s in it, such as %s, is no directory in sight: a node does not lead from such a copy",
			idOf(d.Dir), Count(len(orphans), "replica"), orphans[0].Name),
			"if this directory was given the wrong ID, run: "+fix+"; if they were moved here by hand, bring their directory back")
	}
}

// hidden reports a formatted directory that was left under the mount point of a disk that is missing.
func (v *verifier) hidden(d *verified, rest []metaprops.Dir) {
	if d.State != metaprops.Formatted {
		return
	}
	if why, _ := v.missingMount(d.Dir, rest); why != "" {
		v.problem(overlooked, d.Path, "looks like a volume that is not mounted, since "+why+": what Kafka writes here vanishes under the next mount",
			"mount its disk or, if it is meant to lie there, run: "+v.formatCommand(v.node.ClusterID, "--allow-unmounted", d.Path))
	}
}

func (v *verifier) identityProblem(d *verified, rest []metaprops.Dir, p metaprops.Problem) {
	file, restore := filepath.Join(d.Path, metaprops.FileName), func() string { return v.restore(d, rest) }
	switch {
	case v.zooKeeper && (d.State == metaprops.Unformatted || errors.Is(p, metaprops.ErrIncomplete)):
		// Such a broker fills in its own identity.
	case d.State == metaprops.Unformatted && holdsData(d.list):
		v.problem(refuses, file, "missing, although the directory holds data", restore())
	case d.State == metaprops.Unformatted:
		v.problem(refuses, d.Path, "unformatted: Kafka refuses to start, and a node starts with it offline",
			"check that its disk is mounted; only if it is a new one, run: "+v.formatCommand(v.node.ClusterID))
	case errors.Is(d.Err, errHung):
		v.fileError(&v.Report, refuses, d.Path, d.Err, nil)
	case d.State != metaprops.Formatted:
		v.fileError(&v.Report, v.effectOfMeta(d.Path), file, d.Err, restore)
	case errors.Is(p, metaprops.ErrDuplicateID):
		v.problem(refuses, file, p.Err.Error(), "one disk is a copy of the other; drop one from log.dirs, or run on the copy, if it is this one: "+v.repairCommand("new-id", d.Path))
	case errors.Is(p, metaprops.ErrReservedID):
		v.problem(refuses, file, p.Err.Error(), v.repairCommand("new-id", d.Path))
	case errors.Is(p, metaprops.ErrIncomplete):
		v.problem(refuses, file, p.Err.Error(), v.repairCommand("meta", d.Path, "--cluster-id", clusterIDWord(v.node.ClusterID), "--node-id", v.nodeID()))
	default:
		v.problem(refuses, file, p.Err.Error(), "check that the right disk is mounted, and node.id; to take the disk over, see: logdirs repair meta --help")
	}
}

// clusterIDWord returns a cluster's ID for a remedy, or a placeholder.
func clusterIDWord(id *string) string { return *cmp.Or(id, new("CLUSTER_ID")) }

// nodeID is like clusterIDWord.
func (v *verifier) nodeID() string {
	if v.node.NodeID == nil {
		return "N"
	}
	return strconv.Itoa(int(*v.node.NodeID))
}
