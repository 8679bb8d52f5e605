package admin

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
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
}

// sentence suits a finding whose Message completes "Path is".
func (f Finding) sentence() string { return f.Path + " is " + f.Message + "; " + f.Remedy }

// Report is the outcome of [Tool.Verify].
type Report struct {
	// OK says that there are no Problems.
	OK          bool `json:"ok"`
	Directories int  `json:"directories"`
	Replicas    int  `json:"replicas"`
	// Problems make Kafka or a node refuse a directory or misread a file.
	Problems []Finding `json:"problems"`
	// Warnings stop neither.
	Warnings []Finding `json:"warnings"`
}

func (r *Report) problem(path, message, remedy string) {
	r.Problems = append(r.Problems, Finding{Path: path, Message: message, Remedy: remedy})
}

func (r *Report) warn(path, message, remedy string) {
	r.Warnings = append(r.Warnings, Finding{Path: path, Message: message, Remedy: remedy})
}

func (r *Report) flaws(path string, flaws []disk.Flaw, remedy func() string) {
	for _, f := range flaws {
		r.Problems = append(r.Problems, Finding{Path: path, Line: f.Line, Message: f.Text, Remedy: remedy()})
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
	topics func() map[string][]dirid.ID
	// log returns the node's own metadata log.
	log func() metadataLog
	// node is whom the directories belong to.
	node metaprops.Identity
	// zooKeeper says that the broker is in ZooKeeper mode.
	zooKeeper bool
}

type verified struct {
	metaprops.Dir
	list    layout.Listing
	journal *journal
	former  formerIDs
	// named is false for the verifier's others.
	named bool
	user  brokerUser
	// denied has, for each folder, a path that user cannot work with, or else "".
	denied []string
}

// Verify finds every reason for which Kafka or a node would refuse the
// directories or misread their bookkeeping. It reads no replica's segments, takes no
// lock and writes nothing.
func (t Tool) Verify(paths []string) Report {
	v := verifier{Tool: t, Report: Report{Problems: []Finding{}, Warnings: []Finding{}}}
	v.topics = sync.OnceValue(func() map[string][]dirid.ID { return t.topicIDs(paths, "") })
	var metas []metaprops.Dir
	for i, path := range paths {
		if slices.Contains(paths[:i], path) {
			continue // Kafka drops a repeat too.
		}
		if first := t.indexOf(paths[:i], path); first >= 0 {
			v.problem(path, "the same folder as "+paths[first]+", not a copy of it", "name each directory once")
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
	}
	v.metadata()
	for _, d := range v.dirs {
		v.lockedOut(d)
	}
	v.devices()
	v.duplicates()
	v.OK, v.Directories = len(v.Problems) == 0, len(v.dirs)
	return v.Report
}

// settings checks the configuration by itself.
func (v *verifier) settings(firstDir string) {
	if v.zooKeeper {
		v.warn(cmp.Or(v.ConfigPath, firstDir), "a broker in ZooKeeper mode, which needs no directory IDs and no topic IDs, so they are not asked for",
			"none needed below Kafka 4.0; from there on it must have been migrated to KRaft")
	}
	if v.Config == nil {
		return
	}
	v.flaws(v.ConfigPath, v.Config.Quirks, func() string { return "save the file as plain ASCII, without a byte-order mark or trailing spaces" })
	v.flaws(v.ConfigPath, v.Config.Refusals(), func() string { return "correct the setting, on which Kafka refuses to start" })
	if v.Config.NodeID == nil && !v.zooKeeper {
		v.problem(v.ConfigPath, "node.id is not set", "add node.id="+v.nodeID())
	}
	if err := v.Config.Unresolved(); err != nil {
		v.warn(v.ConfigPath, "not checked in full: "+err.Error(), "none needed if Kafka's own environment can resolve it")
	}
}

// inZooKeeperMode goes by the configuration, or else by what such a broker writes.
func (t Tool) inZooKeeperMode(dirs []metaprops.Dir) bool {
	if t.Config != nil {
		return t.Config.ZooKeeper
	}
	return len(dirs) > 0 && !slices.ContainsFunc(dirs, func(d metaprops.Dir) bool {
		hasLog, _ := t.exists(filepath.Join(d.Path, metadataFolder))
		return d.State != metaprops.Formatted || d.Props.Version != 0 || d.Props.NodeID == nil || d.Props.HasDirectoryID() || hasLog
	})
}

// fileError reports a file that is damaged, or else could not be read.
func (t Tool) fileError(r *Report, path string, err error, remedy func() string) {
	var flaw disk.Flaw
	switch {
	case errors.As(err, &flaw):
		r.Problems = append(r.Problems, Finding{Path: path, Line: flaw.Line, Message: "damaged: " + flaw.Text, Remedy: remedy()})
	case errors.Is(err, disk.ErrTooLarge):
		r.problem(path, "damaged: "+disk.ErrTooLarge.Error(), remedy())
	case errors.Is(err, layout.ErrLogDir):
		r.problem(path, layout.ErrLogDir.Error()+"; Kafka would set it aside, though a node ignores it", unnest)
	case errors.Is(err, errHung):
		r.problem(path, "hung: "+errHung.Error()+", so the broker would hang too", "check the mount, its server and the kernel's log; to start without it, take it out of log.dirs")
	case errors.Is(err, fs.ErrPermission):
		r.problem(path, "unreadable: "+err.Error()+t.whoOwns(path, err), "run as the broker's user, or give that user the file")
	case err != nil:
		r.problem(path, "unreadable: "+err.Error(), "check the path, the mount and the kernel's log; if the disk is dead, replace it")
	}
}

// contents checks everything in a directory but its identity.
func (v *verifier) contents(d *verified) {
	dir := v.layoutOf(d.Dir)
	v.flaws(filepath.Join(d.Path, metaprops.FileName), d.Quirks, func() string { return v.repairCommand("meta", d.Path) })
	top := &listing{FS: v.FS, folder: filepath.Clean(d.Path)}
	var err error
	d.list, err = layout.List(layout.Dir{FS: top, Path: d.Path, ID: dir.ID})
	if err != nil {
		// A directory that is missing or unreadable has been reported as such already.
		if d.State == metaprops.Formatted || d.State == metaprops.Damaged {
			v.fileError(&v.Report, d.Path, err, nil)
		}
		return
	}
	v.access(d, top.entries)
	v.unserved(d)
	// Kafka does not search a directory that is only for its metadata.
	if !v.onlyMetadata(d.Path) {
		for _, name := range d.list.Foreign {
			v.Problems = append(v.Problems, foreignFolder(d.Path, name))
		}
	}
	for _, name := range d.list.Dangling {
		v.problem(filepath.Join(d.Path, name), "a link that leads nowhere, so the replica counts as absent", "mount what it points to, or remove the link")
	}
	for _, c := range layout.Checkpoints() {
		_, quirks, err := layout.ReadOffsets(dir, c)
		v.checkpoint(&v.Report, filepath.Join(d.Path, string(c)), quirks, err)
	}
	if _, _, err := layout.ReadCleanShutdown(dir); err != nil {
		v.fileError(&v.Report, filepath.Join(d.Path, layout.CleanShutdownFile), err, nil)
	}
	d.journal, err = v.readJournal(d.Path)
	if err != nil {
		v.problem(filepath.Join(d.Path, journalFile), err.Error(), "remove the file; any duplicate that the move left is reported here")
	}
	v.replicas(d)
}

func foreignFolder(dir, name string) Finding {
	remedy := "move it out of the log directory"
	if slices.Contains([]string{"lost+found", ".snapshot", ".snapshots", ".zfs", "System Volume Information", "$RECYCLE.BIN"}, name) {
		remedy = "it belongs to the filesystem, so keep the logs in a subfolder of the volume"
	}
	return Finding{Path: filepath.Join(dir, name), Message: "not a replica's folder: Kafka refuses to start, though a node ignores it", Remedy: remedy}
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
	v.problem(d.Path, fmt.Sprintf("not in log.dirs, so the broker does not serve the %s in it, such as %s", Count(n, "replica"), d.list.Copies[i].Name), remedy)
}

func (t Tool) checkpoint(r *Report, path string, quirks []disk.Flaw, err error) {
	remedy := func() string { return t.repairCommand("checkpoint", path) }
	if err != nil {
		t.fileError(r, path, err, remedy)
	} else {
		r.flaws(path, quirks, remedy)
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
