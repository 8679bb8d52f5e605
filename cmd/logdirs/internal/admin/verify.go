package admin

import (
	"fmt"
	"io/fs"
	"os"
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
}

type verified struct {
	metaprops.Dir
	list    layout.Listing
	journal *journal
	former  formerIDs
	// named is false for the verifier's others.
	named bool
}

// Verify finds every reason for which Kafka or a node would refuse the
// directories or misread their bookkeeping. It reads no segment, takes no lock
// and writes nothing.
func (t Tool) Verify(paths []string) Report {
	v := verifier{Tool: t, Report: Report{Problems: []Finding{}, Warnings: []Finding{}}}
	v.topics = sync.OnceValue(func() map[string][]dirid.ID { return t.topicIDs(paths, "") })
	if t.Config != nil {
		v.flaws(t.ConfigPath, t.Config.Quirks, func() string { return "save the file as plain ASCII, without a byte-order mark or trailing spaces" })
		if t.Config.NodeID == nil {
			v.problem(t.ConfigPath, "node.id is not set", "add the node ID that logdirs info shows")
		}
	}
	var metas []metaprops.Dir
	for i, path := range paths {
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
	_, problems := metaprops.Verify(slices.Concat(others, metas), t.identity())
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
	v.metadataLog()
	v.devices()
	v.duplicates()
	v.OK, v.Directories = len(v.Problems) == 0, len(v.dirs)
	return v.Report
}

// restore is the remedy for a lost directory ID.
func (v *verifier) restore(d *verified, rest []metaprops.Dir) string {
	remedy := "restore it with its old ID: " + v.restoreCommand(d.Dir)
	if ids := v.otherIDs(d.Path).without(homesOf(d.list.Copies, rest)); len(ids) > 0 && !slices.Contains(ids, idOf(d.Dir)) {
		remedy += " (its replicas suggest " + either(ids) + ")"
	}
	return remedy
}

// homes compares a formatted directory's ID with what its copies record.
func (v *verifier) homes(d *verified, rest []metaprops.Dir) {
	file := filepath.Join(d.Path, metaprops.FileName)
	switch {
	case d.State != metaprops.Formatted:
	case !d.Props.HasDirectoryID() && len(homesOf(d.list.Copies, rest)) > 0:
		v.problem(file, "no directory.id, although its replicas record one: a broker would make up another", v.restore(d, rest))
	case !d.Props.HasDirectoryID():
		v.warn(file, "no directory.id yet", "none needed: the broker adds one when it starts")
	case v.Config != nil: // Otherwise a home may be a directory that was not named.
		orphans := slices.DeleteFunc(slices.Clone(d.list.Copies), func(r layout.Copy) bool {
			return r.State != layout.Current || len(r.Homes) == 0 ||
				slices.ContainsFunc(r.Homes, func(id dirid.ID) bool { return id == idOf(d.Dir) || anyHasID(rest, id) })
		})
		if len(orphans) > 0 {
			v.warn(d.Path, fmt.Sprintf("has the ID %s, but the home of %s in it, such as %s, is no directory in sight: a node does not lead from such a copy",
				idOf(d.Dir), Count(len(orphans), "replica"), orphans[0].Name),
				"if this directory was given the wrong ID, run: "+v.repairCommand("meta", d.Path, "--reidentify", "--directory-id", "ID")+
					" (they suggest "+either(homesOf(orphans, rest))+"); if they were moved here by hand, bring their directory back")
		}
	}
}

func (v *verifier) identityProblem(d *verified, rest []metaprops.Dir, p metaprops.Problem) {
	file, restore := filepath.Join(d.Path, metaprops.FileName), v.restore(d, rest)
	switch {
	case d.State == metaprops.Unformatted && holdsData(d.list):
		v.problem(file, "missing, although the directory holds data", restore)
	case d.State == metaprops.Unformatted:
		v.problem(d.Path, "unformatted: Kafka refuses to start, and a node starts with it offline",
			"check that its disk is mounted; only if it is a new one, run: logdirs format -g -c FILE -t CLUSTER_ID")
	case d.State != metaprops.Formatted:
		v.fileError(&v.Report, file, d.Err, func() string { return restore })
	case errors.Is(p, metaprops.ErrDuplicateID):
		v.problem(file, p.Err.Error(), "one disk is a copy of the other; drop one from log.dirs, or run on the copy: "+v.repairCommand("new-id", "DIR"))
	case errors.Is(p, metaprops.ErrReservedID):
		v.problem(file, p.Err.Error(), v.repairCommand("new-id", d.Path))
	case errors.Is(p, metaprops.ErrIncomplete):
		v.problem(file, p.Err.Error(), v.repairCommand("meta", d.Path, "--cluster-id", "ID", "--node-id", "N"))
	default:
		v.problem(file, p.Err.Error(), "check that the right disk is mounted, and node.id; to take the disk over, see: logdirs repair meta --help")
	}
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
	var err error
	d.list, err = layout.List(dir)
	if err != nil {
		// A directory that is missing or unreadable has been reported as such already.
		if d.State == metaprops.Formatted || d.State == metaprops.Damaged {
			v.fileError(&v.Report, d.Path, err, nil)
		}
		return
	}
	v.access(d.Path)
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

// access checks that the broker can write to a directory.
func (v *verifier) access(path string) {
	info, err := v.FS.Stat(path)
	if err != nil {
		return
	}
	owner := attributesOf(info).uid
	for _, name := range []string{path, filepath.Join(path, disk.LockFile)} {
		switch err := v.FS.Writable(name); {
		case err == nil || errors.Is(err, fs.ErrNotExist):
		case errors.Is(err, fs.ErrPermission) && owner != os.Geteuid():
			v.warn(name, "not writable by this user"+v.whoOwns(name, err), "if this is the broker's user, give it the directory with chown -R")
			return
		default:
			v.problem(name, "not writable: "+err.Error()+v.whoOwns(name, err), "fix the owner, the mode or the mount; a disk that turned read-only is failing")
			return
		}
	}
	lock := filepath.Join(path, disk.LockFile)
	if info, err := v.FS.Stat(lock); err == nil && !info.Mode().IsRegular() {
		v.problem(lock, "not a plain file, so it cannot be locked", "remove it")
	} else if err == nil && owner > 0 && attributesOf(info).uid == 0 && info.Mode()&0o022 == 0 {
		v.problem(lock, "belongs to root, so "+userName(owner)+", who owns the directory, cannot lock it", "give it to the broker's user with chown")
	}
	if usage, err := v.FS.Usage(path); err == nil && (usage.Bytes > 0 && usage.FreeBytes == 0 || usage.Inodes > 0 && usage.FreeInodes == 0) {
		v.problem(path, "no space or no inodes left: Kafka fails the directory at its first write", "make room with logdirs move or logdirs balance")
	}
}

func (v *verifier) metadataLog() {
	var holders []string
	for _, d := range v.dirs {
		if !slices.Contains(d.list.Metadata, layout.MetadataTopic+"-0") {
			continue
		}
		path := filepath.Join(d.Path, layout.MetadataTopic+"-0")
		if v.Config != nil && !v.samePath(d.Path, v.Config.MetadataDir()) {
			v.problem(path, "a metadata log outside the metadata directory, "+v.Config.MetadataDir()+": Kafka refuses to start",
				"set metadata.log.dir to the directory that holds the live log")
		} else if v.Config == nil && len(holders) > 0 {
			v.problem(path, "a second metadata log, beside "+holders[0]+": Kafka refuses to start", "move the outdated one out of the log directories")
		}
		holders = append(holders, path)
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
