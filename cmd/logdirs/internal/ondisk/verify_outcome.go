package ondisk

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/magiconair/properties"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/textfile"
	"github.com/logdirs/logdirs/metaprops"
)

// Outcome is what becomes of Kafka's next start.
type Outcome string

// The outcomes. Kafka may start in spite of a problem, and then misreads or loses something.
const (
	Starts Outcome = "starts"
	// Degraded means that it starts with a directory offline.
	Degraded Outcome = "degraded"
	// Fails means that it exits or hangs.
	Fails Outcome = "fails"
	// Unknown means that it depends on more than the files show.
	Unknown Outcome = "unknown"
)

// effect is what one problem does to Kafka's start.
type effect uint8

const (
	// overlooked: Kafka goes on.
	overlooked effect = iota
	// uncertain: the files do not show.
	uncertain
	// skipsDir: the directory goes offline before Kafka looks at its replicas.
	skipsDir
	// failsDir: the directory goes offline while they are loaded, or soon after.
	failsDir
	// abortsLoading: Kafka exits when it loads the directory's replicas.
	abortsLoading
	// refuses: Kafka exits whatever else is wrong.
	refuses
)

// suffers reports whether a problem in a directory has one of some effects.
func (v *verifier) suffers(d *verified, effects ...effect) bool {
	return slices.ContainsFunc(v.Problems, func(f Finding) bool { return slices.Contains(effects, f.effect) && within(d.Path, f.Path) })
}

// outcome adds up the problems. Kafka does without any directory but the last, and the one
// that holds its metadata log.
func (v *verifier) outcome() Outcome {
	has := func(e effect) bool {
		return slices.ContainsFunc(v.Problems, func(f Finding) bool { return f.effect == e })
	}
	switch {
	case v.zooKeeper:
		return Unknown
	case has(refuses):
		return Fails
	}
	offline := 0
	for _, d := range v.dirs {
		if v.suffers(d, abortsLoading) && !v.suffers(d, skipsDir) {
			return Fails
		}
		switch {
		case !v.suffers(d, skipsDir, failsDir):
		case d == v.logHolder:
			return Fails
		case v.loads(d.Path):
			offline++
		}
	}
	switch {
	case v.Config != nil && offline == len(v.Config.LogDirs):
		return Fails
	case has(uncertain) || v.partial:
		return Unknown
	case offline > 0:
		return Degraded
	}
	return Starts
}

// loads reports whether Kafka loads replicas from a directory, as far as is known.
func (t Tool) loads(path string) bool {
	return t.serves(path) && (t.Config == nil || !t.Config.OnlyController())
}

// effectOfMeta reads a flawed meta.properties as Kafka does, which differs from what its author meant.
func (v *verifier) effectOfMeta(dir string) effect {
	data, err := disk.ReadFile(v.FS, filepath.Join(dir, metaprops.FileName), metaprops.MaxSize)
	if err != nil {
		return skipsDir
	}
	file, err := (&properties.Loader{Encoding: properties.ISO_8859_1, DisableExpansion: true}).LoadBytes(data)
	if err != nil {
		return skipsDir
	}
	version, err := strconv.Atoi(strings.TrimFunc(file.GetString("version", "0"), func(r rune) bool { return r <= ' ' }))
	if err != nil || version < 0 || version > 1 {
		return skipsDir
	}
	node, hasNode := file.Get([]string{"broker.id", "node.id"}[version])
	cluster, hasCluster := file.Get("cluster.id")
	id, hasID := file.Get("directory.id")
	nodeID, nodeErr := strconv.ParseInt(node, 10, 32)
	_, idErr := dirid.Parse(id)
	switch incomplete := !hasNode || !hasCluster; {
	case hasNode && nodeErr != nil, hasID && idErr != nil, incomplete && version == 1:
		return skipsDir
	case incomplete, v.node.NodeID != nil && nodeID != int64(*v.node.NodeID), v.node.ClusterID != nil && cluster != *v.node.ClusterID:
		return refuses
	}
	return overlooked
}

var colonAndSpace = regexp.MustCompile(`:\s+`)

// effectOfTopicID tells the flaws of a partition.metadata that Kafka expects from those that
// take it by surprise: a missing line, and an ID that is none.
func (t Tool) effectOfTopicID(path string) effect {
	data, err := disk.ReadFile(t.FS, path, 1<<20)
	if err != nil {
		return failsDir
	}
	for number, line := range textfile.Lines(string(data)) {
		parts := colonAndSpace.Split(line, -1)
		if len(parts) != 2 || parts[1] == "" {
			return failsDir
		}
		if number == 1 {
			if version, err := strconv.ParseInt(parts[1], 10, 32); err != nil || version < 0 {
				return failsDir
			}
		} else if _, err := dirid.Parse(parts[1]); err == nil {
			return failsDir // It is the zero ID.
		} else {
			break
		}
	}
	return abortsLoading
}

// effectOfCheckpoint reads a damaged checkpoint as Kafka does. It does not miss the last line
// break, and a word in place of a number takes it by surprise.
func (t Tool) effectOfCheckpoint(path string) effect {
	data, err := disk.ReadFile(t.FS, path, layout.MaxCheckpointSize)
	lines := strings.Split(strings.TrimSuffix(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n"), "\n")
	if err != nil || len(lines) < 2 || lines[0] != "0" {
		return failsDir
	}
	count, err := strconv.Atoi(lines[1])
	if err != nil {
		return failsDir
	}
	width, surprise := 3, uncertain
	if filepath.Base(path) == layout.LeaderEpochFile {
		width, surprise = 2, abortsLoading
	}
	for _, line := range lines[2:] {
		fields := strings.Fields(line)
		if len(fields) != width {
			return failsDir
		}
		for _, field := range fields[width-2:] {
			if _, err := strconv.ParseInt(field, 10, 64); err != nil {
				return surprise
			}
		}
	}
	if count >= 0 && count != len(lines)-2 {
		return failsDir
	}
	return overlooked
}
