package ondisk

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/metalog"
	"github.com/logdirs/logdirs/metaprops"
)

const quorumStateFile = "quorum-state"

// metadataTopicID is the same in every cluster.
var metadataTopicID = dirid.ID{15: 1}

// metadata checks where the metadata log is, that Kafka can load it, and that it agrees
// with the directories.
func (v *verifier) metadata() {
	for _, d := range v.dirs {
		path, holds := filepath.Join(d.Path, metadataFolder), slices.Contains(d.list.Metadata, metadataFolder)
		switch inPlace := v.Config != nil && v.samePath(d.Path, v.Config.MetadataDir()); {
		case inPlace || v.Config == nil && holds && v.logHolder == nil:
			v.logHolder = d
			v.metadataDir(d, holds)
		case d.State != metaprops.Formatted:
		case v.Config != nil && v.lists(d, metadataFolder):
			v.problem(refuses, path, "a metadata log outside the metadata directory, "+v.Config.MetadataDir()+": Kafka refuses to start",
				"if this is the live log, set metadata.log.dir="+d.Path+"; otherwise move it out of the log directories")
		case holds:
			v.problem(refuses, path, "a second metadata log, beside "+filepath.Join(v.logHolder.Path, metadataFolder)+": Kafka refuses to start", "move the outdated one out of the log directories")
		}
	}
	if log := v.log(); log.err == nil && len(log.registered) > 0 {
		v.strays(log)
		v.absentReplicas(log)
	}
}

// lists reports whether a directory has a file or a folder of some name.
func (v *verifier) lists(d *verified, name string) bool {
	_, err := v.FS.Stat(filepath.Join(d.Path, name))
	return err == nil
}

// metadataDir checks the directory in which Kafka looks for its log.
func (v *verifier) metadataDir(d *verified, holds bool) {
	if d.State == metaprops.Unreadable {
		return
	}
	folder := filepath.Join(d.Path, metadataFolder)
	v.bootstrap(filepath.Join(d.Path, bootstrapFile))
	if !holds {
		if _, err := v.FS.Lstat(folder); err == nil {
			v.problem(refuses, folder, "not a folder, so Kafka cannot keep its metadata log there", "if it is a link, mount what it points to; otherwise remove it")
		} else {
			v.missingLog(folder)
		}
		return
	}
	entries, err := v.FS.ReadDir(folder)
	if err != nil {
		v.fileError(&v.Report, refuses, folder, err, nil)
		return
	}
	d.denied = append(d.denied, deniedIn(v.FS, d.user, folder, entries, metadataNeeds))
	v.fileNames(&v.Report, refuses, folder, entries)
	v.smallFiles(v.layoutOf(d.Dir), folder)
	log := v.log()
	switch {
	case errors.Is(log.err, metalog.ErrBroken):
		v.problem(uncertain, log.errPath, "damaged: "+log.err.Error()+"; Kafka drops the metadata log from there on", v.restoreLog(folder))
	case log.damaged() && snapshotName.MatchString(filepath.Base(log.errPath)):
		v.problem(uncertain, log.errPath, "damaged: "+log.err.Error()+"; Kafka exits, or goes on with a part of its metadata", v.restoreLog(folder))
	case log.damaged():
		v.problem(refuses, log.errPath, "damaged: "+log.err.Error()+"; Kafka cannot load its metadata log", v.restoreLog(folder))
	case errors.Is(log.err, errcode.UnsupportedVersion):
		v.warn(log.errPath, "not checked to its end: "+log.err.Error(), "use a later release of logdirs")
	case log.err != nil:
		v.fileError(&v.Report, refuses, log.errPath, log.err, nil)
	case len(log.topicIDs) == 0 && len(numbered(folder, entries, segmentName)) == 0 && v.soleVoter(log):
		v.missingLog(folder) // The directory was formatted anew.
	case len(log.topicIDs)+len(log.registered) > 0 && len(log.voters) == 0 && v.expectsDynamicQuorum():
		v.problem(uncertain, v.ConfigPath, "controller.quorum.voters is not set, but the quorum is static and its log names no voters: this controller would not vote",
			"set controller.quorum.voters again; it can go once kraft.version has been raised to 1")
	}
	v.voter(d, log)
}

// missingLog reports a controller that has replicas but has forgotten them. A node that is
// only a broker fetches the log again.
func (v *verifier) missingLog(folder string) {
	holdsReplicas := func(d *verified) bool { return countState(d.list.Copies, layout.Current) > 0 }
	if v.Config != nil && v.Config.Controller && slices.ContainsFunc(slices.Concat(v.dirs, v.others), holdsReplicas) {
		v.problem(uncertain, folder, "the metadata log is missing, although this controller's node holds replicas: "+
			"unless other voters have the log, Kafka starts as an empty cluster and sets every replica aside",
			"do not start it yet: if a directory left log.dirs, or the order changed, set metadata.log.dir to the one that holds "+metadataFolder+
				"; if that disk is lost, see the runbook")
	}
}

// expectsDynamicQuorum reports whether a controller has only the log to learn the voters from.
func (v *verifier) expectsDynamicQuorum() bool {
	if v.Config == nil || !v.Config.Controller || v.Config.Unresolved("controller.quorum.voters") != nil {
		return false
	}
	static, _ := v.Config.Get("controller.quorum.voters")
	servers, _ := v.Config.Get("controller.quorum.bootstrap.servers")
	return static == "" && servers != ""
}

func (v *verifier) soleVoter(log metadataLog) bool {
	if v.Config == nil {
		return false
	}
	static, _ := v.Config.Get("controller.quorum.voters")
	return len(log.voters) == 1 || len(log.voters) == 0 && strings.Count(static, "@") == 1
}

// restoreLog is the remedy for a metadata log whose records are damaged.
func (v *verifier) restoreLog(folder string) string {
	refetch := "move " + folder + " out of the log directories while Kafka is stopped, and it fetches the log again"
	if v.Config != nil && !v.Config.Controller {
		return refetch
	}
	return "on a controller, keep a copy of " + folder + ", and restore it from a backup or replace the voter as the runbook says; on a node that is only a broker, " + refetch
}

// voter checks that the metadata directory has the ID under which the node votes.
func (v *verifier) voter(d *verified, log metadataLog) {
	if d.Props.NodeID == nil || !d.Props.HasDirectoryID() || v.Config != nil && !v.Config.Controller {
		return
	}
	node := *d.Props.NodeID
	if id, isVoter := log.voterDir(node); isVoter && !id.Reserved() && id != idOf(d.Dir) {
		v.problem(uncertain, filepath.Join(d.Path, metaprops.FileName),
			fmt.Sprintf("has the directory ID %s, but the metadata log has node %d as a voter under %s: it would not vote, and its quorum may have no leader", idOf(d.Dir), node, id),
			"if this is the voter's own log, and no other directory has that ID, run: "+v.repairCommand("meta", d.Path, "--reidentify", "--directory-id", id.String())+
				fmt.Sprintf("; if the disk was replaced, start it, run kafka-metadata-quorum remove-controller -i %d -d %s, and then add-controller", node, id))
	}
}

// bootstrap checks the file from which a new cluster takes its first records. Kafka reads
// it at every start.
func (v *verifier) bootstrap(path string) {
	err := v.stream(path, metalog.NewReplay(-1).Segment)
	if info, statErr := v.FS.Stat(path); err == nil && statErr == nil && info.Size() == 0 {
		err = metalog.ErrTorn
	}
	switch {
	case errors.Is(err, metalog.ErrTorn), errors.Is(err, metalog.ErrBroken), errors.Is(err, metalog.ErrCorrupt):
		v.problem(refuses, path, "damaged: "+err.Error()+"; Kafka refuses to start", "copy it from another node, or remove it if the cluster has run before")
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errcode.UnsupportedVersion):
		v.fileError(&v.Report, refuses, path, err, nil)
	}
}

// smallFiles checks what lies beside the metadata log's segments and snapshots.
func (v *verifier) smallFiles(dir layout.Dir, folder string) {
	check := func(name string, flaws []disk.Flaw, err error, remedy string) {
		path, fix := filepath.Join(folder, name), func() string { return remedy }
		v.flaws(refuses, path, flaws, fix)
		e := refuses
		if err != nil && name == layout.LeaderEpochFile && v.effectOfCheckpoint(path) == overlooked {
			e = overlooked
		}
		v.fileError(&v.Report, e, path, err, fix)
	}
	rewritten := func(name string) string {
		return "Kafka exits on it, and writes it again if it is absent: rm -- " + ShellQuote(filepath.Join(folder, name))
	}
	r, flaws, err := layout.Inspect(dir, layout.Copy{Name: metadataFolder})
	if r.TopicID != (dirid.ID{}) && r.TopicID != metadataTopicID {
		flaws = append(flaws, disk.Flaw{Text: fmt.Sprintf("the topic ID is %s, but the metadata log's is %s", r.TopicID, metadataTopicID)})
	}
	check(layout.PartitionMetadataFile, flaws, err, rewritten(layout.PartitionMetadataFile))
	_, flaws, err = layout.ReadEpochs(dir, layout.Copy{Name: metadataFolder})
	check(layout.LeaderEpochFile, flaws, err, rewritten(layout.LeaderEpochFile))
	check(quorumStateFile, nil, v.readQuorumState(filepath.Join(folder, quorumStateFile)),
		rewritten(quorumStateFile)+"; a voter forgets its vote with it, so first see that any other voters have a leader")
}

// readQuorumState returns a [disk.Flaw] if Kafka would refuse the file's first line.
func (t Tool) readQuorumState(path string) error {
	data, err := disk.ReadFile(t.FS, path, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var state struct {
		Version *int   `json:"data_version"`
		Leader  *int32 `json:"leaderId"`
		Epoch   *int32 `json:"leaderEpoch"`
		Voted   *int32 `json:"votedId"`
	}
	line, _, _ := bytes.Cut(data, []byte("\n"))
	switch err := json.NewDecoder(bytes.NewReader(line)).Decode(&state); {
	case err != nil:
		return disk.Flaw{Line: 1, Text: "want a JSON object on one line"}
	case state.Version == nil || *state.Version < 0 || *state.Version > 1:
		return disk.Flaw{Line: 1, Text: "want a data_version of 0 or 1"}
	case state.Leader == nil || state.Epoch == nil || state.Voted == nil:
		return disk.Flaw{Line: 1, Text: "want leaderId, leaderEpoch and votedId"}
	}
	return nil
}

// strays reports the replicas that the log does not give to this node. It is a warning,
// since the log may be behind the cluster's.
func (v *verifier) strays(log metadataLog) {
	for _, d := range v.dirs {
		var names []string
		for _, r := range d.list.Copies {
			_, assigned := log.assigned[r.TopicPartition()]
			if r.State == layout.Current && r.TopicID != (dirid.ID{}) && (!assigned || r.TopicID != log.topicIDs[r.Topic]) {
				names = append(names, r.Name)
			}
		}
		if len(names) > 0 {
			v.warn(d.Path, fmt.Sprintf("holds %s, such as %s, that the metadata log does not give to this node under that topic ID: Kafka sets such a copy aside",
				Count(len(names), "replica"), names[0]), "none needed if they were deleted or reassigned; otherwise check that "+log.path+" is this node's current log")
		}
	}
}

// absentReplicas reports the replicas that the log expects, and that no directory has.
func (v *verifier) absentReplicas(log metadataLog) {
	all := slices.Concat(v.dirs, v.others)
	if v.Config == nil || slices.ContainsFunc(all, func(d *verified) bool { return d.State == metaprops.Unreadable }) {
		return
	}
	absent := maps.Clone(log.assigned)
	for _, d := range all {
		for _, r := range d.list.Copies {
			if r.State.Live() {
				delete(absent, r.TopicPartition())
			}
		}
	}
	if len(absent) > 0 {
		first := slices.MinFunc(slices.Collect(maps.Keys(absent)), layout.TopicPartition.Compare)
		v.warn(log.path, fmt.Sprintf("gives this node %s that no directory holds, such as %s, last in the directory %s: Kafka may create such a replica empty",
			Count(len(absent), "replica"), first, absent[first]), "check log.dirs and the mounts; none needed if that disk is gone and other brokers have the partitions")
	}
}
