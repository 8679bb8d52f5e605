package ondisk

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/metalog"
	"github.com/logdirs/logdirs/metaprops"
)

// metadataFolder is the name of the metadata log's folder.
const metadataFolder = layout.MetadataTopic + "-0"

var (
	segmentName  = regexp.MustCompile(`^(\d{20})\.log$`)
	snapshotName = regexp.MustCompile(`^(\d{20})-\d{10}\.checkpoint$`)
)

// metadataLog is what a Kafka node's own copy of the metadata log says. The copy is
// as old as the node's last run. The zero value knows nothing.
type metadataLog struct {
	// path is the log's folder, or empty if there is none, as before Kafka's first
	// start and on a broker that is built on logdirs.
	path string
	// err says why the log could not be read to its end, and errPath in which file.
	// The other fields then hold what came before. See [metadataLog.damaged].
	err     error
	errPath string

	// registered lists the online directories in the node's registration. One that has
	// failed since drops out of it, and stays in assigned.
	registered []dirid.ID
	// assigned has the directory of each of the node's replicas. It may be a reserved ID.
	assigned map[layout.TopicPartition]dirid.ID
	// topicIDs has every topic of the cluster.
	topicIDs map[string]dirid.ID
	// voters is empty for a static quorum.
	voters []metalog.Voter
	// cordonedIDs is from the registration, and cordonedPaths from the admin API's
	// cordoned.log.dirs, which may be "*". See [metadataLog.cordons].
	cordonedIDs   []dirid.ID
	cordonedPaths []string
}

// damaged reports whether Kafka would refuse the log, or lose a part of it. Any other
// err is the disk's, or says that the log is of a later release.
func (l metadataLog) damaged() bool {
	return errors.Is(l.err, metalog.ErrCorrupt) || errors.Is(l.err, metalog.ErrBroken)
}

// cordons reports whether the cluster has a directory down as cordoned.
func (l metadataLog) cordons(d metaprops.Dir) bool {
	return slices.Contains(l.cordonedIDs, idOf(d)) || slices.ContainsFunc(l.cordonedPaths, func(path string) bool {
		return path == "*" || absolute(path) == absolute(d.Path)
	})
}

// voterDir returns the directory ID under which a node is a voter of a dynamic quorum.
func (l metadataLog) voterDir(nodeID int32) (id dirid.ID, isVoter bool) {
	i := slices.IndexFunc(l.voters, func(v metalog.Voter) bool { return v.NodeID == nodeID })
	if i < 0 {
		return dirid.ID{}, false
	}
	return l.voters[i].Dir, true
}

// localMetadata reads the log in the configured metadata directory, or else in the
// first of the other directories that has one. The node's ID is the configured one, or
// else that of the first directory that states one.
func (t Tool) localMetadata(dirs []metaprops.Dir) metadataLog {
	dirs = slices.Clone(dirs)
	if t.Config != nil {
		dirs = append(t.load([]string{t.Config.MetadataDir()}), dirs...)
	}
	nodeID := int32(-1)
	if identity, _ := metaprops.Verify(dirs, t.identity()); identity.NodeID != nil {
		nodeID = *identity.NodeID
	}
	for _, d := range dirs {
		if log := t.readMetadataLog(d.Path, nodeID); log.path != "" {
			return log
		}
	}
	return metadataLog{}
}

// readMetadataLog reads the log in one directory. It writes nothing, and works beside
// a running Kafka.
func (t Tool) readMetadataLog(dir string, nodeID int32) metadataLog {
	path := filepath.Join(dir, metadataFolder)
	for tries := 1; ; tries++ {
		entries, err := t.FS.ReadDir(path)
		if errors.Is(err, fs.ErrNotExist) {
			return metadataLog{}
		} else if err != nil {
			return metadataLog{path: path, err: errors.WithStack(err), errPath: path}
		}
		log, replay := metadataLog{path: path}, metalog.NewReplay(nodeID)
		log.errPath, log.err = t.replay(replay, path, entries)
		// A running Kafka may have deleted a file that a new snapshot replaces.
		if !errors.Is(log.err, fs.ErrNotExist) || tries == 3 {
			log.fill(replay.State(), nodeID)
			return log
		}
	}
}

// replay feeds r the newest snapshot and the segments. With an error it returns the
// path of the file at fault.
func (t Tool) replay(r *metalog.Replay, folder string, entries []fs.DirEntry) (string, error) {
	snapshots, segments := numbered(folder, entries, snapshotName), numbered(folder, entries, segmentName)
	var end int64
	if len(snapshots) > 0 {
		newest := snapshots[len(snapshots)-1]
		end = newest.offset
		if err := t.stream(newest.path, func(f io.Reader) error { return r.Snapshot(f, end) }); err != nil {
			return newest.path, err
		}
	}
	if len(segments) > 0 && segments[0].offset > end {
		return folder, errors.Wrapf(metalog.ErrCorrupt, "the log starts at offset %d, and no snapshot reaches that far", segments[0].offset)
	}
	for i, segment := range segments {
		switch err := t.stream(segment.path, r.Segment); {
		case errors.Is(err, metalog.ErrTorn) && i < len(segments)-1:
			return segment.path, errors.Wrap(metalog.ErrBroken, "at the end of the file")
		case err != nil && !errors.Is(err, metalog.ErrTorn):
			return segment.path, err
		}
	}
	return "", nil
}

// numberedFile is a segment with its first offset, or a snapshot with its end offset.
type numberedFile struct {
	path   string
	offset int64
}

func numbered(folder string, entries []fs.DirEntry, name *regexp.Regexp) (files []numberedFile) {
	for _, entry := range entries {
		if match := name.FindStringSubmatch(entry.Name()); match != nil {
			offset, _ := strconv.ParseInt(match[1], 10, 64) // One that is too large counts as the largest.
			files = append(files, numberedFile{filepath.Join(folder, entry.Name()), offset})
		}
	}
	return files
}

func (t Tool) stream(path string, read func(io.Reader) error) error {
	// Opening a named pipe would wait for ever.
	if info, err := t.FS.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.Wrap(metalog.ErrCorrupt, "it is not a plain file")
	}
	f, err := t.FS.OpenFile(path, os.O_RDONLY, 0)
	if err != nil {
		return errors.WithStack(err)
	}
	defer f.Close()
	return read(f)
}

func (l *metadataLog) fill(state metalog.State, nodeID int32) {
	l.voters = state.Voters
	for _, b := range state.Brokers {
		if b.ID == nodeID {
			l.registered, l.cordonedIDs = b.Dirs, b.CordonedDirs
		}
	}
	if state.Cordons != nil {
		for path := range strings.SplitSeq(*state.Cordons, ",") {
			if path := strings.TrimSpace(path); path != "" {
				l.cordonedPaths = append(l.cordonedPaths, path)
			}
		}
	}
	l.topicIDs = make(map[string]dirid.ID, len(state.Topics))
	for _, topic := range state.Topics {
		l.topicIDs[topic.Name] = topic.ID
	}
	l.assigned = make(map[layout.TopicPartition]dirid.ID, len(state.Partitions))
	for _, p := range state.Partitions {
		dir := dirid.Migrating
		if len(p.Dirs) > 0 {
			dir = p.Dirs[slices.Index(p.Replicas, nodeID)]
		}
		l.assigned[layout.TopicPartition{Topic: p.Topic, Index: p.Index}] = dir
	}
}
