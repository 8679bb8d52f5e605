package ondisk

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/roster"
	"github.com/logdirs/logdirs/metaprops"
)

// Finding is something that [Tool.Verify] has to say.
type Finding struct {
	Path string `json:"path"`
	// Line is 0 if the finding is not about one line.
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
	// Details has a line for each copy of a duplicate.
	Details []string `json:"details,omitempty"`
	Remedy  string   `json:"remedy"`

	effect effect
}

// sentence suits a finding whose Message completes "Path is".
func (f Finding) sentence() string { return f.Path + " is " + f.Message + "; " + f.Remedy }

// Report is the outcome of [Tool.Verify].
type Report struct {
	// OK says that there are no Problems.
	OK          bool `json:"ok"`
	Directories int  `json:"directories"`
	Replicas    int  `json:"replicas"`
	// Kafka is what the problems come to.
	Kafka Outcome `json:"kafka"`
	// Problems make Kafka or a node refuse a directory or misread a file.
	Problems []Finding `json:"problems"`
	// Warnings stop neither.
	Warnings []Finding `json:"warnings"`
}

func (r *Report) problem(e effect, path, message, remedy string) {
	r.Problems = append(r.Problems, Finding{Path: path, Message: message, Remedy: remedy, effect: e})
}

func (r *Report) warn(path, message, remedy string) {
	r.Warnings = append(r.Warnings, Finding{Path: path, Message: message, Remedy: remedy})
}

func (r *Report) flaws(e effect, path string, flaws []disk.Flaw, remedy func() string) {
	for _, f := range flaws {
		r.Problems = append(r.Problems, Finding{Path: path, Line: f.Line, Message: f.Text, Remedy: remedy(), effect: e})
	}
}

// verifier gathers a report.
type verifier struct {
	Tool
	Report
	dirs []*verified
	// others are the configured directories that were not named. They count
	// only where they clash with one that was.
	others []*verified
	// topics returns the IDs of each topic, which only a remedy needs.
	topics func() heldTopics
	// log returns the node's own metadata log.
	log func() metadataLog
	// node is whom the directories belong to.
	node metaprops.Identity
	// zooKeeper says that the broker is in ZooKeeper mode.
	zooKeeper bool
	// partial says that the settings are too few for Kafka, and may not be meant for it.
	partial bool
	// logHolder is the directory in which Kafka keeps its metadata log, if that is among dirs.
	logHolder *verified
	// user is whom the broker is taken to run as where a directory does not show it.
	user brokerUser
}

type verified struct {
	metaprops.Dir
	list    layout.Listing
	journal *journal
	former  formerIDs
	// named is false for the verifier's others.
	named bool
	user  brokerUser
	// denied has, for each folder, the worst that user cannot work with, or else nothing.
	denied []denial
}

// Verify finds every reason for which Kafka or a node would refuse the
// directories or misread their bookkeeping. It reads no replica's segments, takes no
// lock and writes nothing.
func (t Tool) Verify(paths []string) Report {
	v := verifier{Tool: t, Report: Report{Problems: []Finding{}, Warnings: []Finding{}}}
	v.topics = sync.OnceValue(func() heldTopics { return t.topicsIn(paths) })
	var metas []metaprops.Dir
	for i, path := range paths {
		if slices.Contains(paths[:i], path) {
			continue // Kafka drops a repeat too.
		}
		if first := t.indexOf(paths[:i], path); first >= 0 {
			v.problem(refuses, path, "the same folder as "+paths[first]+", not a copy of it", "name each directory once")
			continue
		}
		meta := metaprops.Load(t.FS, path)
		if inner := t.parentOf(meta); len(inner) > 0 {
			v.Problems = append(v.Problems, parentFinding(path, inner))
			continue
		}
		metas = append(metas, meta)
	}
	v.Problems = append(v.Problems, t.nested(paths)...)
	others := t.siblings(paths...)
	for _, meta := range others {
		d := &verified{Dir: meta}
		// What is wrong with it is reported when it is named.
		d.list, _ = layout.List(t.layoutOf(meta))
		d.journal, _ = t.readJournal(meta.Path)
		v.others = append(v.others, d)
	}
	var problems []metaprops.Problem
	v.node, problems = metaprops.Verify(slices.Concat(others, metas), t.identity())
	v.zooKeeper = t.inZooKeeperMode(metas)
	v.log = sync.OnceValue(func() metadataLog { return t.localMetadata(slices.Concat(metas, others)) })
	go v.log() // It is read while the replicas are.
	if len(paths) > 0 {
		v.settings(paths[0])
	}
	for _, meta := range slices.Concat(metas, others) {
		if v.user.uid == 0 {
			v.user = t.brokerUserOf(meta.Path)
		}
	}
	for i, meta := range metas {
		d := &verified{Dir: meta, named: true}
		v.dirs = append(v.dirs, d)
		v.contents(d)
		rest := slices.Concat(others, metas[:i], metas[i+1:])
		for _, p := range problems {
			if p.Path == d.Path {
				v.identityProblem(d, rest, p)
			}
		}
		v.homes(d, rest)
		v.hidden(d, rest)
	}
	v.metadata()
	for _, d := range v.dirs {
		v.lockedOut(d)
	}
	v.omissions()
	v.devices()
	v.retired()
	v.duplicates()
	v.OK, v.Kafka, v.Directories = len(v.Problems) == 0, v.outcome(), len(v.dirs)
	return v.Report
}

// fileError reports a file that is damaged, or else could not be read.
func (t Tool) fileError(r *Report, e effect, path string, err error, remedy func() string) {
	var flaw disk.Flaw
	switch {
	case errors.As(err, &flaw):
		r.Problems = append(r.Problems, Finding{Path: path, Line: flaw.Line, Message: "damaged: " + flaw.Text, Remedy: remedy(), effect: e})
	case errors.Is(err, disk.ErrTooLarge):
		r.problem(uncertain, path, "damaged: "+disk.ErrTooLarge.Error(), remedy())
	case errors.Is(err, layout.ErrLogDir):
		r.problem(overlooked, path, layout.ErrLogDir.Error()+"; Kafka would set it aside, though a node ignores it", unnest)
	case errors.Is(err, errHung):
		r.problem(refuses, path, "hung: "+errHung.Error()+", so the broker would hang too", "check the mount, its server and the kernel's log; to start without it, take it out of log.dirs")
	case errors.Is(err, fs.ErrPermission):
		r.problem(e, path, "unreadable: "+err.Error()+t.whoOwns(path, err), "run as the broker's user, or give that user the file")
	case err != nil:
		r.problem(e, path, "unreadable: "+err.Error(), "check the path, the mount and the kernel's log; if the disk is dead, replace it")
	}
}

// contents checks everything in a directory but its identity.
func (v *verifier) contents(d *verified) {
	dir := v.layoutOf(d.Dir)
	if len(d.Quirks) > 0 {
		v.flaws(v.effectOfMeta(d.Path), filepath.Join(d.Path, metaprops.FileName), d.Quirks, func() string { return v.repairCommand("meta", d.Path) })
	}
	top := &listing{FS: v.FS, folder: filepath.Clean(d.Path)}
	var err error
	d.list, err = layout.List(layout.Dir{FS: top, Path: d.Path, ID: dir.ID})
	if err != nil {
		// A directory that is missing or unreadable has been reported as such already.
		if d.State == metaprops.Formatted || d.State == metaprops.Damaged {
			v.fileError(&v.Report, skipsDir, d.Path, err, nil)
		}
		return
	}
	v.access(d, top.entries)
	v.unserved(d)
	if v.unsearched(d.Path) {
		v.Replicas += countState(d.list.Copies, layout.Current)
		return
	}
	for _, name := range d.list.Foreign {
		v.Problems = append(v.Problems, foreignFolder(d.Path, name))
	}
	for _, name := range d.list.Dangling {
		v.problem(uncertain, filepath.Join(d.Path, name), "a link that leads nowhere, so the replica counts as absent", "mount what it points to, or remove the link")
	}
	for _, c := range layout.Checkpoints() {
		_, quirks, err := layout.ReadOffsets(dir, c)
		v.checkpoint(&v.Report, filepath.Join(d.Path, string(c)), quirks, err)
	}
	// Kafka deletes the marker whether or not it may read it.
	if _, _, err := layout.ReadCleanShutdown(dir); err != nil && !errors.Is(err, fs.ErrPermission) {
		v.fileError(&v.Report, uncertain, filepath.Join(d.Path, layout.CleanShutdownFile), err, nil)
	}
	d.journal, err = v.readJournal(d.Path)
	if err != nil {
		v.problem(overlooked, filepath.Join(d.Path, journalFile), err.Error(), "remove the file; any duplicate that the move left is reported here")
	}
	v.replicas(d)
}

func foreignFolder(dir, name string) Finding {
	remedy := "move it out of the log directory"
	if slices.Contains([]string{"lost+found", ".snapshot", ".snapshots", ".zfs", "System Volume Information", "$RECYCLE.BIN"}, name) {
		remedy = "it belongs to the filesystem, so keep the logs in a subfolder of the volume"
	}
	return Finding{Path: filepath.Join(dir, name), Message: "not a replica's folder: Kafka refuses to start, though a node ignores it", Remedy: remedy, effect: abortsLoading}
}

// unsearched reports whether a configured directory is one in which Kafka looks for nothing but its
// metadata log.
func (t Tool) unsearched(path string) bool {
	return t.Config != nil && t.Config.OnlyController() || t.onlyMetadata(path)
}

// unserved reports the live copies in a directory where no broker looks.
func (v *verifier) unserved(d *verified) {
	i := slices.IndexFunc(d.list.Copies, func(r layout.Copy) bool { return r.State.Live() })
	if i < 0 || v.serves(d.Path) {
		return
	}
	n := countState(d.list.Copies, layout.Current) + countState(d.list.Copies, layout.Future)
	remedy := "add it to log.dirs"
	if v.onlyMetadata(d.Path) {
		remedy = v.configured("move", "--from", d.Path, "--to", "DIR", "TOPIC-PARTITION...")
	}
	v.problem(overlooked, d.Path, fmt.Sprintf("not in log.dirs, so the broker does not serve the %s in it, such as %s", Count(n, "replica"), d.list.Copies[i].Name), remedy)
}

func (t Tool) checkpoint(r *Report, path string, quirks []disk.Flaw, err error) {
	remedy := func() string { return t.repairCommand("checkpoint", path) }
	if err != nil {
		t.fileError(r, t.effectOfCheckpoint(path), path, err, remedy)
	} else {
		r.flaws(failsDir, path, quirks, remedy)
	}
}

// retired points out the directories that a node has retired, which Kafka knows nothing of.
func (v *verifier) retired() {
	var paths []string
	for _, d := range slices.Concat(v.dirs, v.others) {
		paths = append(paths, d.Path)
	}
	stored := v.rosterOf(paths)
	for _, d := range v.dirs {
		if standing(stored, d.Dir) == roster.Retired && v.serves(d.Path) {
			v.warn(d.Path, "retired: a node serves nothing from it, but Kafka would use it like any other", "take it out of log.dirs")
		}
	}
}

func (v *verifier) devices() {
	var order []string
	sharers := map[string][]string{}
	for _, d := range v.dirs {
		if v.Config != nil && !slices.Contains(v.Config.LogDirs, d.Path) {
			continue
		}
		if device, err := v.FS.Device(d.Path); err == nil {
			sharers[device] = append(sharers[device], d.Path)
			if len(sharers[device]) == 2 {
				order = append(order, device)
			}
		}
	}
	for _, device := range order {
		paths := sharers[device]
		v.warn(paths[0], fmt.Sprintf("on the same device as %s, so they fill and fail together", strings.Join(paths[1:], ", ")),
			"if each should have a disk of its own, check the mounts")
	}
}
