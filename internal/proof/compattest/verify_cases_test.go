//go:build kafka && linux

package compattest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
)

// site is a log directory with one replica, as a stopped broker left it.
type site struct {
	t         *testing.T
	dir       string
	replica   string // its folder's name
	neighbour *site
}

// verdict is what Kafka does about a directory.
type verdict int

const (
	// accepts: it serves every record.
	accepts verdict = iota
	// setsAside: it serves, and makes a copy a stray. Verify warns.
	setsAside
	// overlooks: it serves, although a file is damaged.
	overlooks
	// mintsID: it serves under a new directory ID.
	mintsID
	// failsDir: it starts with the directory offline.
	failsDir
	// refuses: it does not start.
	refuses
)

type damage struct {
	name  string
	do    func(site)
	kafka verdict
	// says is in the log of a broker that refuses.
	says string
}

const (
	meta       = "meta.properties"
	recovery   = "recovery-point-offset-checkpoint"
	watermarks = "replication-offset-checkpoint"
	logStarts  = "log-start-offset-checkpoint"
	topicID    = "REPLICA/partition.metadata"
	epochs     = "REPLICA/leader-epoch-checkpoint"
	bom        = "\ufeff"
)

var damages = []damage{
	{"untouched", func(site) {}, accepts, ""},
	{"meta with CRLF", edit(meta, `\n`, "\r\n"), accepts, ""},
	{"meta with a byte-order mark before a comment", edit(meta, `\A`, bom), accepts, ""},
	{"meta with a space after the version", edit(meta, `version=1`, "$0 "), accepts, ""},
	{"meta with a padded directory ID", edit(meta, `directory.id=.*`, "$0=="), accepts, ""},
	{"meta with a repeated key", edit(meta, `node.id=`, "node.id=99\n$0"), accepts, ""},
	{"meta without a directory ID", edit(meta, `directory.id=.*\n`, ""), accepts, ""},
	{"meta of version 0", all(edit(meta, `version=1`, "version=0"), edit(meta, `node.id`, "broker.id")), accepts, ""},
	{"meta with a byte-order mark before the directory ID", edit(meta, `(?s)\A(.*)(directory.id=[^\n]*\n)`, bom+"$2$1"), mintsID, ""},
	{"meta with a space after the node ID", edit(meta, `node.id=.*`, "$0 "), failsDir, ""},
	{"meta with a space after the directory ID", edit(meta, `directory.id=.*`, "$0 "), failsDir, ""},
	{"meta with a quoted node ID", edit(meta, `node.id=(.*)`, `node.id="$1"`), failsDir, ""},
	{"meta of version 2", edit(meta, `version=1`, "version=2"), failsDir, ""},
	{"meta without a cluster ID", edit(meta, `cluster.id=.*\n`, ""), failsDir, ""},
	{"meta that is empty", put(meta, ""), refuses, "node ID not found"},
	{"meta that is zero-filled", put(meta, strings.Repeat("\x00", 122)), refuses, "node ID not found"},
	{"meta with a byte-order mark before the version", edit(meta, `(?s)\A(.*)(version=1\n)`, bom+"$2$1"), refuses, "node ID not found"},
	{"meta with a space after the cluster ID", edit(meta, `cluster.id=.*`, "$0 "), refuses, "Invalid cluster.id"},
	{"meta with a quoted cluster ID", edit(meta, `cluster.id=(.*)`, `cluster.id="$1"`), refuses, "Invalid cluster.id"},
	{"meta with an empty cluster ID", edit(meta, `cluster.id=.*`, "cluster.id="), refuses, "Invalid cluster.id"},
	{"meta of another node", edit(meta, `node.id=.*`, "node.id=99"), refuses, "Stored node id 99"},
	{"meta with a reserved directory ID", edit(meta, `directory.id=.*`, "directory.id="+dirid.Lost.String()), refuses, "reserved directory ID"},
	{"meta that was deleted", remove(meta), refuses, "No `meta.properties` found"},
	{"a bare mount point", all(remove("."), mkdir(".")), refuses, "No `meta.properties` found"},
	{"a cloned disk", cloneNeighbour, refuses, "Duplicate directory ID"},
	{"a link to another of the directories", linkToNeighbour, refuses, "Duplicate directory ID"},
	{"a file in place of the directory", all(remove("."), put(".", "")), failsDir, ""},
	{"a foreign file", put("notes.txt", "x"), accepts, ""},
	{"lost+found", mkdir("lost+found"), refuses, "Found directory"},
	{"a hidden folder", mkdir(".snapshot"), refuses, "Found directory"},
	{"a second metadata log", mkdir("__cluster_metadata-0"), refuses, "unexpected metadata location"},

	{"a checkpoint that is empty", put(recovery, ""), accepts, ""},
	{"a checkpoint with only its version", put(recovery, "0\n"), accepts, ""},
	{"a checkpoint with CRLF", edit(recovery, `\n`, "\r\n"), accepts, ""},
	{"a checkpoint that was deleted", remove(watermarks), accepts, ""},
	{"a checkpoint cut short in an offset", edit(recovery, `.\n\z`, ""), overlooks, ""},
	{"a checkpoint that is zero-filled", put(recovery, strings.Repeat("\x00", 20)), failsDir, ""},
	{"a checkpoint with a byte-order mark", edit(recovery, `\A`, bom), failsDir, ""},
	{"a checkpoint with a blank last line", edit(recovery, `\z`, "\n"), failsDir, ""},
	{"a checkpoint with a space after the count", edit(recovery, `\A0\n1`, "$0 "), failsDir, ""},
	{"a checkpoint whose count is too high", edit(recovery, `\A0\n1`, "0\n2"), failsDir, ""},
	{"a checkpoint whose count is too low", edit(recovery, `\A0\n1`, "0\n0"), failsDir, ""},
	{"a checkpoint whose count is negative", edit(recovery, `\A0\n1`, "0\n-1"), overlooks, ""},
	{"miscounted high watermarks", edit(watermarks, `\A0\n1`, "0\n2"), failsDir, ""},
	{"miscounted log start offsets", put(logStarts, "0\n1\n"), failsDir, ""},
	{"miscounted leader epochs", edit(epochs, `\A0\n\d+`, "0\n9"), failsDir, ""},

	{"a topic ID with CRLF", edit(topicID, `\n|\z`, "\r\n"), accepts, ""},
	{"a topic ID with a byte-order mark", edit(topicID, `\A`, bom), accepts, ""},
	{"a topic ID that is missing", remove(topicID), setsAside, ""},
	{"a topic ID that is malformed", edit(topicID, `: `, ":"), failsDir, ""},
	{"a topic ID that is empty", put(topicID, ""), refuses, "PartitionMetadataReadBuffer"},
	{"a replica in two directories", copyNeighboursReplica, refuses, "Duplicate log directories"},
	{"a second copy from an earlier topic of that name", earlierTopicsReplica, setsAside, ""},
}

func (s site) path(name string) string {
	return filepath.Join(s.dir, strings.ReplaceAll(name, "REPLICA", s.replica))
}

func all(steps ...func(site)) func(site) {
	return func(s site) {
		for _, step := range steps {
			step(s)
		}
	}
}

func edit(name, pattern, replacement string) func(site) {
	return func(s site) {
		before, err := os.ReadFile(s.path(name))
		require.NoError(s.t, err)
		after := regexp.MustCompile(pattern).ReplaceAllString(string(before), replacement)
		require.NotEqual(s.t, string(before), after, pattern)
		put(name, after)(s)
	}
}

func put(name, content string) func(site) {
	return func(s site) { require.NoError(s.t, os.WriteFile(s.path(name), []byte(content), 0o644)) }
}

func remove(name string) func(site) {
	return func(s site) { require.NoError(s.t, os.RemoveAll(s.path(name))) }
}

func mkdir(name string) func(site) {
	return func(s site) { require.NoError(s.t, os.Mkdir(s.path(name), 0o755)) }
}

func cloneNeighbour(s site) {
	remove(".")(s)
	require.NoError(s.t, os.CopyFS(s.dir, os.DirFS(s.neighbour.dir)))
	remove("__cluster_metadata-0")(s)
}

func copyNeighboursReplica(s site) {
	require.NoError(s.t, os.CopyFS(s.path(s.neighbour.replica), os.DirFS(s.neighbour.path("REPLICA"))))
}

func linkToNeighbour(s site) {
	remove(".")(s)
	require.NoError(s.t, os.Symlink(s.neighbour.dir, s.dir))
}

func earlierTopicsReplica(s site) {
	copyNeighboursReplica(s)
	edit(filepath.Join(s.neighbour.replica, "partition.metadata"), `topic_id: .*`, "topic_id: "+dirid.ID{7}.String())(s)
}
