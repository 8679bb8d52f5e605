package ondisk

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
)

// replicas inspects each copy in d, and fills in its topic ID and homes. It
// drops the folders that turn out to be log directories.
func (v *verifier) replicas(d *verified) {
	dir, copies := v.layoutOf(d.Dir), d.list.Copies
	reports, denied := make([]Report, len(copies)), make([]denial, len(copies))
	_ = v.each(len(copies), func(i int) error {
		folder := filepath.Join(d.Path, copies[i].Name)
		held, release := holding(v.FS, folder)
		defer release()
		seen := &listing{FS: held, folder: folder}
		copies[i] = v.replica(&reports[i], layout.Dir{FS: seen, Path: dir.Path, ID: dir.ID}, copies[i])
		if seen.entries != nil && copies[i].Name != "" {
			denied[i] = deniedIn(held, d.user, folder, seen.entries, replicaNeeds)
			v.fileNames(&reports[i], abortsLoading, folder, seen.entries)
		}
		return nil
	})
	d.denied = append(d.denied, denied...)
	for _, r := range reports {
		v.Problems, v.Warnings = append(v.Problems, r.Problems...), append(v.Warnings, r.Warnings...)
	}
	d.list.Copies = slices.DeleteFunc(copies, func(r layout.Copy) bool { return r.Name == "" })
	v.Replicas += countState(d.list.Copies, layout.Current)
	v.futures(d)
}

// futures reports each future copy that lies beside its current one. Kafka takes a future copy in
// the partition's recorded directory for a finished move, and renames it to the name that is taken.
func (v *verifier) futures(d *verified) {
	for _, r := range d.list.Copies {
		if r.State != layout.Future || r.TopicID == (dirid.ID{}) {
			continue
		}
		i, found := slices.BinarySearchFunc(d.list.Copies, r.TopicPartition().String(), func(c layout.Copy, name string) int { return strings.Compare(c.Name, name) })
		if !found || d.list.Copies[i].TopicID != r.TopicID {
			continue
		}
		e, folder := uncertain, filepath.Join(d.Path, r.Name)
		if recorded, known := v.log().assigned[r.TopicPartition()]; known && recorded == idOf(d.Dir) {
			e = abortsLoading
		}
		v.problem(e, folder, "a future copy in the directory of its current one: Kafka exits when it promotes it", v.repairCommand("set-aside", folder))
	}
}

func (v *verifier) replica(report *Report, dir layout.Dir, r layout.Copy) layout.Copy {
	folder := filepath.Join(dir.Path, r.Name)
	if r.State == layout.Stray { // Kafka loads it all the same, at every start.
		size, _ := v.summarize(folder)
		report.warn(folder, "set aside, and takes "+size, "remove it once the partition is healthy without it")
	}
	found, flaws, err := layout.Inspect(dir, r)
	if err != nil {
		// A running broker may have removed or renamed it.
		if !errors.Is(err, fs.ErrNotExist) {
			v.fileError(report, failsDir, folder, err, nil)
		}
		if errors.Is(err, layout.ErrLogDir) {
			return layout.Copy{}
		}
		return r
	}
	repair := func() string {
		if !r.State.Live() {
			return "Kafka loads even a " + r.State.String() + " copy, so move the folder out of the log directory"
		}
		if found.TopicID != (dirid.ID{}) {
			return v.repairCommand("topic-id", folder)
		}
		if id, known := v.log().topicIDs[r.Topic]; known {
			return v.repairCommand("topic-id", folder, "--topic-id", id.String()) + " (the metadata log has that ID for the topic)"
		}
		return v.repairCommand("topic-id", folder, "--topic-id", "ID") + " (" + whereTopicID(v.topics().ids(r.Topic)) + ")"
	}
	if len(flaws) > 0 {
		path := filepath.Join(folder, layout.PartitionMetadataFile)
		report.flaws(v.effectOfTopicID(path), path, flaws, repair)
	} else if found.TopicID == (dirid.ID{}) && r.State.Live() && !v.zooKeeper {
		size, _ := v.summarize(folder)
		report.warn(folder, "no "+layout.PartitionMetadataFile+", so the broker will set these "+size+" aside as a stray", "to keep them in service: "+repair())
	}
	if _, quirks, err := layout.ReadEpochs(dir, r); err != nil || len(quirks) > 0 {
		v.checkpoint(report, filepath.Join(folder, layout.LeaderEpochFile), quirks, err)
	}
	return found
}

// fileNames reports the files that Kafka takes for parts of a log by their ending, and whose
// names it then cannot read.
func (v *verifier) fileNames(report *Report, e effect, folder string, entries []fs.DirEntry) {
	for _, entry := range entries {
		name, legible := entry.Name(), true
		switch ext := filepath.Ext(name); {
		case entry.IsDir():
		case slices.Contains(numberedEndings, ext):
			offset, _, _ := strings.Cut(name, ".")
			_, err := strconv.ParseInt(offset, 10, 64)
			legible = err == nil
		case filepath.Base(folder) == metadataFolder && snapshotEnding.MatchString(name):
			legible = snapshotStart.MatchString(name)
		}
		if !legible {
			report.problem(e, filepath.Join(folder, name), "named like a part of the log, but without its offset: Kafka refuses to start", "move it out of the log directory")
		}
	}
}

var (
	// numberedEndings are those of the files whose names start with an offset.
	numberedEndings = []string{".log", ".index", ".timeindex", ".txnindex", ".snapshot", ".swap", ".cleaned"}
	snapshotEnding  = regexp.MustCompile(`\.checkpoint(\.part)?$`)
	snapshotStart   = regexp.MustCompile(`^\d{20}.\d{10}`)
)

// summarize returns a folder's size and the name of its newest segment.
func (t Tool) summarize(folder string) (size, newest string) {
	items, err := t.walk(folder)
	if err != nil {
		return "an unknown size", "unknown"
	}
	for _, it := range items {
		if filepath.Ext(it.path) == ".log" {
			newest = max(newest, it.path)
		}
	}
	if newest == "" {
		newest = "none"
	}
	bytes, _ := items.size()
	return plan.Size(bytes), newest
}

// placed is a live copy and the directory that it is in.
type placed struct {
	dir *verified
	*layout.Copy
}

func (p placed) path() string { return filepath.Join(p.dir.Path, p.Name) }

func (v *verifier) duplicates() {
	type key struct {
		layout.TopicPartition
		state layout.State
	}
	var (
		first   = make(map[key]placed, v.Replicas)
		doubled = map[key][]placed{}
		order   []key
	)
	all := slices.Concat(v.dirs, v.others)
	for _, d := range all {
		for i, r := range d.list.Copies {
			k, p := key{r.TopicPartition(), r.State}, placed{d, &d.list.Copies[i]}
			switch other, seen := first[k]; {
			case !r.State.Live():
			case !seen && !d.named:
			case !seen:
				first[k] = p
			case doubled[k] == nil:
				doubled[k], order = []placed{other, p}, append(order, k)
			default:
				doubled[k] = append(doubled[k], p)
			}
		}
	}

	blocking := map[*verified]int{}
	for _, k := range order {
		copies := v.withoutLinks(doubled[k])
		if len(copies) < 2 {
			continue
		}
		for _, p := range copies {
			if p.dir.named {
				continue
			}
			if found, _, err := layout.Inspect(v.layoutOf(p.dir.Dir), *p.Copy); err == nil {
				*p.Copy = found
			}
		}
		if to := v.movedInto(copies); to == nil {
			v.duplicate(copies)
		} else if !lacksTopicID(copies[0]) && !lacksTopicID(copies[1]) || copies[0].TopicID == copies[1].TopicID {
			blocking[to]++
		}
	}
	for _, d := range all {
		if d.journal != nil && (d.named || blocking[d] > 0) {
			v.interrupted(d, all, blocking[d])
		}
	}
}

// withoutLinks reports the copies that are only links to another, and returns
// the rest.
func (v *verifier) withoutLinks(copies []placed) []placed {
	for i := len(copies) - 1; i >= 0; i-- {
		link := copies[i]
		j := slices.IndexFunc(copies, func(p placed) bool { return p != link && v.samePath(p.path(), link.path()) })
		if j < 0 {
			continue
		}
		if _, err := v.FS.Readlink(link.path()); err == nil {
			v.problem(abortsLoading, link.path(), "a link to "+copies[j].path()+", not a copy of it: Kafka refuses to start on the duplicate",
				"remove the link, and nothing that it points to: rm -- "+ShellQuote(link.path()))
			copies = slices.Delete(copies, i, i+1)
		}
	}
	return copies
}

func lacksTopicID(p placed) bool { return p.TopicID == dirid.ID{} }

// movedInto returns the target of the interrupted move that explains two
// copies, if one does.
func (v *verifier) movedInto(copies []placed) *verified {
	for i, p := range copies {
		if j := p.dir.journal; j != nil && len(copies) == 2 && v.cameFrom(j, copies[1-i].dir.Dir) {
			if topicID, listed := j.Replicas[p.Name]; listed && topicID == p.TopicID {
				return p.dir
			}
		}
	}
	return nil
}

func (v *verifier) interrupted(to *verified, all []*verified, doubled int) {
	from, path := to.journal.From, filepath.Join(to.Path, journalFile)
	i := slices.IndexFunc(all, func(d *verified) bool { return d != to && v.cameFrom(to.journal, d.Dir) })
	if i >= 0 {
		from = all[i].Path
	}
	what := "a move from " + from + " was interrupted"
	remedy := "run the same command again, or keep just what has arrived: " + finishCommand(from, to.Path)
	switch {
	case doubled > 0:
		v.problem(abortsLoading, path, fmt.Sprintf("%s and left a duplicate of %s: nothing is lost, but Kafka refuses to start", what, Count(doubled, "replica")), remedy)
	case i < 0:
		v.warn(path, what+"; verify both directories together to learn whether Kafka can start", remedy)
	default:
		v.warn(path, what+", but each replica is whole in one place: Kafka can start and serves every record", remedy)
	}
}

func (v *verifier) whichToSetAside(copies []placed) string {
	for _, p := range copies {
		if p.dir.former == nil {
			p.dir.former = v.formerIDs(p.dir.Dir)
		}
		for _, other := range copies {
			switch id := idOf(other.dir.Dir); {
			case p.dir == other.dir || id == dirid.ID{}:
			case id == idOf(p.dir.Dir):
				return v.newIDFirst()
			case v.cloned(p.path(), p.dir.former, id):
				return "the controller knows " + other.path() + ", so set aside its clone: " + v.repairCommand("set-aside", p.path())
			}
		}
	}
	return "keep the copy that the broker last used, and for each other run: " + v.repairCommand("set-aside", "FOLDER")
}

func (v *verifier) duplicate(copies []placed) {
	var (
		lines    []string
		topicIDs []dirid.ID
		served   int
		// loaded has the topic ID of each copy that Kafka gets to see and to keep.
		loaded []dirid.ID
		e      effect
	)
	findings, outcome := &v.Warnings, "a broker sets aside each copy whose topic ID is not the current one"
	for _, p := range copies {
		topicID := "none"
		if !lacksTopicID(p) {
			topicID = p.TopicID.String()
			if slices.Contains(topicIDs, p.TopicID) {
				findings, outcome = &v.Problems, "Kafka refuses to start"
			}
			topicIDs = append(topicIDs, p.TopicID)
		}
		size, newest := v.summarize(p.path())
		line := fmt.Sprintf("%s: topic ID %s, %s, newest segment %s", p.path(), topicID, size, newest)
		if p.dir.Props.HasDirectoryID() {
			line += ", directory ID " + p.dir.Props.DirectoryID.String()
		}
		lines = append(lines, line)
		if v.serves(p.dir.Path) {
			served++
		}
		if !lacksTopicID(p) && v.loads(p.dir.Path) && !v.suffers(p.dir, skipsDir) {
			if slices.Contains(loaded, p.TopicID) {
				e = refuses
			}
			loaded = append(loaded, p.TopicID)
		}
	}
	remedy := v.whichToSetAside(copies)
	switch {
	case served < 2:
		findings, outcome = &v.Warnings, "the broker sees only what is in log.dirs"
	case v.zooKeeper:
		findings, outcome = &v.Problems, "Kafka refuses to start"
	case len(topicIDs) == 0:
		findings, outcome = &v.Problems, "none has a topic ID to tell them apart"
	case findings == &v.Warnings:
		remedy = "none needed, if kafka-topics --describe or logdirs status --json shows the topic ID of the copy that you want"
	}
	*findings = append(*findings, Finding{
		Path:    copies[0].path(),
		Message: fmt.Sprintf("duplicate: %d %s copies of %s, and %s", len(copies), copies[0].State, copies[0].TopicPartition(), outcome),
		Details: lines,
		Remedy:  remedy,
		effect:  e,
	})
}
