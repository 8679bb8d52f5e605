//go:build kafka && linux

package compattest

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"
)

// change makes one to three changes. Owners and modes change last, so that they stay.
func (n *deployment) change() {
	var late []func()
	for range pick(n, 1, 1, 1, 2, 2, 3) {
		switch n.random.IntN(12) {
		case 0, 1, 2:
			n.changeSetting()
		case 3, 4, 5:
			n.changeText()
		case 6, 7, 8, 9:
			n.changeTree()
		default:
			late = append(late, n.changeAccess)
		}
	}
	n.save()
	for _, do := range late {
		do()
	}
}

func pick[T any](n *deployment, choices ...T) (choice T) {
	if len(choices) > 0 {
		choice = choices[n.random.IntN(len(choices))]
	}
	return choice
}

func (n *deployment) glob(pattern string) []string {
	paths, err := filepath.Glob(n.path(pattern))
	require.NoError(n.t, err)
	return paths
}

// find returns one of the paths that match one of the patterns, or "" if none matches any.
func (n *deployment) find(patterns ...string) string {
	for _, i := range n.random.Perm(len(patterns)) {
		if path := pick(n, n.glob(patterns[i])...); path != "" {
			return path
		}
	}
	return ""
}

func (n *deployment) did(what string, paths ...string) {
	n.t.Log("change:", what, strings.ReplaceAll(strings.Join(paths, " "), n.root+"/", ""))
}

// settingChanges each have lines that set a key, or remove it if they have no "=". In a value,
// $ stands for the one before, and ROOT for the folder above the directories. No change has
// Kafka listen or connect anywhere but on loopback.
var settingChanges = []string{
	"process.roles", "process.roles=", "process.roles=$,", "process.roles=$,$", "process.roles=Broker",
	"process.roles=broker,controller", "process.roles=controller",
	"node.id", "node.id=2", "node.id=$ ", "node.id=$ # the first", "node.id\nbroker.id=1", "broker.id=1", "broker.id=2", "broker.id=-1",
	"controller.listener.names", "controller.listener.names=", "controller.listener.names=controller",
	"controller.listener.names=$,OTHER", "controller.listener.names=$,SSL", "controller.listener.names=PLAINTEXT",
	"controller.quorum.voters\ncontroller.quorum.bootstrap.servers", "controller.quorum.voters=\ncontroller.quorum.bootstrap.servers=",
	"controller.quorum.voters=1@127.0.0.1", "controller.quorum.voters=127.0.0.1:1", "controller.quorum.voters=$,",
	"controller.quorum.bootstrap.servers=127.0.0.1", "controller.quorum.auto.join.enable=true",
	"listeners=", "listeners=$,", "listeners=$,$", "listeners=$,OTHER://127.0.0.1:0", "listeners=$,127.0.0.1:0", "listeners=$,SSL://127.0.0.1",
	"listeners=$,OTHER://127.0.0.1:0\nlistener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,other:plaintext",
	"advertised.listeners=", "advertised.listeners=PLAINTEXT://127.0.0.1:1", "advertised.listeners=plaintext://localhost:1",
	"advertised.listeners=PLAINTEXT://0.0.0.0:1", "advertised.listeners=SSL://127.0.0.1:1", "advertised.listeners=OTHER://127.0.0.1:1",
	"advertised.listeners=127.0.0.1:1", "advertised.listeners=PLAINTEXT://127.0.0.1:1,PLAINTEXT://127.0.0.1:2",
	"listener.security.protocol.map=", "listener.security.protocol.map=PLAINTEXT:PLAINTEXT", "listener.security.protocol.map=CONTROLLER:PLAINTEXT",
	"listener.security.protocol.map=CONTROLLER:PLAINTEXT, PLAINTEXT : PLAINTEXT,", "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,X:TLS",
	"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL",
	"inter.broker.listener.name=PLAINTEXT", "inter.broker.listener.name=plaintext", "inter.broker.listener.name=CONTROLLER",
	"inter.broker.listener.name=OTHER", "inter.broker.listener.name=", "security.inter.broker.protocol=SSL", "security.inter.broker.protocol=plaintext",
	"inter.broker.listener.name=PLAINTEXT\nsecurity.inter.broker.protocol=PLAINTEXT",
	"security.inter.broker.protocol=SASL_SSL\nsasl.enabled.mechanisms=PLAIN", "early.start.listeners=CONTROLLER", "early.start.listeners=OTHER",
	"log.dirs=$,", "log.dirs=$,$", "log.dirs=ROOT/a/,ROOT/b", "log.dirs=$,ROOT/b/", "log.dirs=ROOT/b,ROOT/a", "log.dirs=ROOT/a", "log.dirs=ROOT/b",
	"log.dirs=$,ROOT/c", "log.dirs= ROOT/a , ROOT/b ", "log.dirs=", "log.dir=", "log.dir=ROOT/c",
	"metadata.log.dir", "metadata.log.dir=", "metadata.log.dir=ROOT/a", "metadata.log.dir=ROOT/a/", "metadata.log.dir=ROOT/b", "metadata.log.dir=ROOT/c",
	"cordoned.log.dirs=*", "cordoned.log.dirs=ROOT/b", "cordoned.log.dirs=ROOT/b/", "cordoned.log.dirs=ROOT/c", "cordoned.log.dirs=*,ROOT/a", "cordoned.log.dirs=",
	"log.retention.hours=168 # a week", "log.retention.hours=-1", "log.retention.ms=0", "log.retention.bytes=10G", "log.segment.bytes=4294967296",
	"log.segment.bytes=1024", "num.partitions=0", "num.partitions=3 ", "num.partitions=", "auto.create.topics.enable=yes", "auto.create.topics.enable=FALSE",
	"compression.type=none", "log.cleanup.policy=compact, delete", "log.cleanup.policy=compacted", "log.cleaner.threads=2",
	"replica.lag.time.max.ms=100", "replica.fetch.wait.max.ms=1000", "zookeeper.connect=127.0.0.1:1", "no.such.setting.ms=soon",
}

func (n *deployment) changeSetting() {
	for line := range strings.SplitSeq(pick(n, settingChanges...), "\n") {
		n.did("setting", line)
		key, value, set := strings.Cut(line, "=")
		if set {
			n.settings[key] = strings.NewReplacer("$", n.settings[key], "ROOT", n.root).Replace(value)
		} else {
			delete(n.settings, key)
		}
		// Kafka starts without a directory that has left its settings, and its data is out of service.
		n.overlookable = n.overlookable || strings.Contains(key, "log.dir")
	}
}

// textEdits are what editors, scripts and crashes do to a small file: a pattern and its replacement.
var textEdits = [][2]string{
	{`(?s).*`, ""}, {`(?s).`, "\x00"}, {`(?s).{8}\z`, "\x00\x00\x00\x00\x00\x00\x00\x00"}, {`\n`, "\r\n"}, {`\A`, bom}, {`\A`, "\n"}, {`\z`, "\n"},
	{`\n\z`, ""}, {`\n`, " \n"}, {`(?s).*`, "$0$0"}, {`\A.*\n`, ""}, {`.*\n?\z`, ""}, {`\z`, "# checked\n"}, {`\A0`, "1"}, {`: `, ":"}, {`=`, " = "},
	{`node.id=1`, "node.id=2"}, {`cluster.id=.`, "cluster.id=x"}, {`directory.id=.*\n`, ""}, {`version=1`, "version=0"},
	{`(directory.id=|topic_id: ).*`, "${1}AAAAAAAAAAAAAAAAAAAAAA"}, {`(directory.id=|topic_id: ).*`, "${1}Jq0hT3xZQ9uD7mYcW1bLkw"},
}

// changeText damages a file that verify reads. Of the segments, that is only the metadata log's.
func (n *deployment) changeText() {
	path := n.find("?/meta.properties", "?/meta.properties", "?/*-offset-checkpoint", "?/*/partition.metadata", "?/*/leader-epoch-checkpoint",
		"?/*/quorum-state", "?/.kafka_cleanshutdown", "?/*.checkpoint", "?/*/*.checkpoint", "?/__cluster_metadata-0/*.log")
	before, err := os.ReadFile(path)
	if err != nil {
		return // An earlier change has put a folder there.
	}
	after := before
	for string(after) == string(before) {
		if e := pick(n, textEdits...); n.random.IntN(8) > 0 {
			after = regexp.MustCompile(e[0]).ReplaceAll(before, []byte(e[1]))
		} else {
			after = before[:n.random.IntN(len(before)+1)]
		}
	}
	n.t.Logf("from %.150q to %.150q", before, after)
	n.did("edit", path)
	require.NoError(n.t, os.WriteFile(path, after, 0o644))
	n.overlookable = true
}

// changeTree adds, removes, copies or renames something.
func (n *deployment) changeTree() {
	const tag = ".0123456789abcdef0123456789abcdef"
	dir, replica := n.find("?"), n.find("?/orders-?")
	// Each change may fail on what an earlier one has left, and the rest of the case stands.
	switch kind := pick(n, "remove", "mkdir", "mkdir", "create", "create", "link", "rename", "copy", "copy"); {
	case kind == "remove":
		path := n.find("?", "?/*", "?/*/*")
		n.did("remove", path)
		n.overlookable = os.RemoveAll(path) == nil || n.overlookable
	case kind == "mkdir":
		path := filepath.Join(dir, pick(n, "lost+found", ".snapshot", "backup", "backup-1", "orders-0.old", "orders-9", "orders-0-delete",
			"remote-log-index-cache", "__cluster_metadata-0", "__cluster_metadata-1", "__cluster_metadata-0.bak", ".lock"))
		n.did("mkdir", path)
		_ = os.Mkdir(path, 0o755)
	case kind == "create":
		path := filepath.Join(n.find("?", "?/orders-*", "?/__cluster_metadata-0"), pick(n, "notes.txt", "kafka.log", "00000000000000000000.log.bak",
			"00000000000000000000 copy.log", "old.index", "00000000000000000099.index", "old.snapshot", ".notes.swap", "old.cleaned", "old.deleted",
			"old.checkpoint", "quorum-state.tmp", "__cluster_metadata-0", ".lock"))
		n.did("create", path)
		_ = os.WriteFile(path, nil, 0o644)
	case kind == "link":
		path := n.find("?", "?/orders-?", "?/__cluster_metadata-0")
		elsewhere := n.path("elsewhere-" + filepath.Base(path))
		n.did("link", path)
		if os.Rename(path, elsewhere) == nil {
			require.NoError(n.t, os.Symlink(elsewhere, path))
		}
	case replica != "":
		target := filepath.Join(dir, filepath.Base(replica)+pick(n, "", "", tag+"-future", tag+"-delete", tag+"-stray"))
		// Kafka does not see a replica outside log.dirs.
		n.overlookable = n.overlookable || dir == n.path("m")
		if _, err := os.Lstat(target); err != nil && kind == "rename" {
			n.did("rename", replica, target)
			_ = os.Rename(replica, target)
		} else if err != nil {
			n.did("copy", replica, target)
			_ = os.CopyFS(target, os.DirFS(replica))
		}
	}
}

// changeAccess takes a permission from the broker's user.
func (n *deployment) changeAccess() {
	path := n.find("?", "?/*", "?/*/*", "?/*/*")
	info, err := os.Stat(path)
	if err != nil {
		return // An earlier change has closed the way.
	}
	// A controller starts without a directory whose identity it cannot read, if its log is elsewhere.
	n.overlookable = n.overlookable || n.roles == "controller" && (filepath.Dir(path) == n.root || filepath.Base(path) == meta)
	if os.Geteuid() == 0 && n.random.IntN(2) == 0 {
		n.did("give to root", path)
		chownTree(n.t, path, 0)
		return
	}
	mode := info.Mode().Perm() &^ pick[fs.FileMode](n, 0o222, 0o777)
	n.did("chmod "+mode.String(), path)
	require.NoError(n.t, os.Chmod(path, mode))
}
