package ondisk

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/metalog/logtest"
	"github.com/logdirs/logdirs/metaprops"
)

const logFolder = "a/" + metadataFolder + "/"

const network = "listeners=PLAINTEXT://h:1,C://h:2\ncontroller.listener.names=C\ncontroller.quorum.bootstrap.servers=h:2\n"

// These override the roles of a [soundNode].
var (
	onlyBroker     = []string{"process.roles=broker", "listeners=PLAINTEXT://h:1"}
	onlyController = []string{"process.roles=controller", "listeners=C://h:2"}
)

// roomy is this machine, with as much room on its disks as a test wants.
type roomy struct {
	Host
	free int64
}

func (r roomy) Usage(string) (disk.Usage, error) {
	return disk.Usage{Bytes: 1 << 40, FreeBytes: r.free}, nil
}
func (roomy) Device(name string) (string, error) { return name, nil }

// soundNode is a combined node in the working directory. The log has t-0 in a, t-1 in b.
func soundNode(t *testing.T, partitionDir dirid.ID) {
	t.Chdir(t.TempDir())
	topic := dirid.ID{7}
	partition := func(index int32, dir dirid.ID) []byte {
		return logtest.Partition(assignment.Partition{Key: assignment.Key{TopicID: topic, Index: index}, Replicas: []int32{1}, Dirs: []dirid.ID{dir}})
	}
	putFiles(t, ".", map[string][]byte{
		"server.properties":        []byte("process.roles=broker,controller\nnode.id=1\nlog.dirs=a,b\n" + network),
		"a/meta.properties":        []byte(meta(sourceID)),
		"b/meta.properties":        []byte(meta(targetID)),
		"a/t-0/partition.metadata": []byte(topicFile),
		"b/t-1/partition.metadata": []byte(topicFile),
		"b/t-1/" + firstSegment:    nil,
		logFolder + "quorum-state": []byte(`{"leaderId":1,"leaderEpoch":1,"votedId":-1,"votedDirectoryId":"AAAAAAAAAAAAAAAAAAAAAA","data_version":1}`),
		logFolder + firstSegment: slices.Concat(logtest.VotersBatch(0, 1, sourceID), logtest.Batch(1, 1,
			logtest.Register(assignment.Broker{ID: 1, Dirs: []dirid.ID{sourceID, targetID}}),
			logtest.Topic("t", topic), partition(0, sourceID), partition(1, partitionDir))),
	})
}

func verifyNode(t *testing.T, free int64, overrides ...string) Report {
	config, err := metaprops.ReadServerConfig(disk.OS{}, "server.properties", overrides...)
	require.NoError(t, err)
	return Tool{FS: roomy{free: free}, Config: &config, ConfigPath: "server.properties"}.Verify(config.AllDirs())
}

// findings verifies the node, and returns a line for each finding.
func findings(t *testing.T, free int64, overrides ...string) (lines []string) {
	report := verifyNode(t, free, overrides...)
	for kind, list := range map[string][]Finding{"problem": report.Problems, "warning": report.Warnings} {
		for _, f := range list {
			lines = append(lines, fmt.Sprintf("%s: %s: %s; %s", kind, filepath.ToSlash(f.Path), f.Message, f.Remedy))
		}
	}
	return lines
}

func TestVerifyPredictsTheStart(t *testing.T) {
	const gone = "\x00gone"
	for name, c := range map[string]struct {
		file, content string
		overrides     []string
		// want matches the only finding, or is empty if there must be none.
		want string
	}{
		"sound":                    {},
		"a repeated path":          {overrides: []string{"log.dirs=a,b,a"}},
		"another spelling":         {overrides: []string{"metadata.log.dir=a/"}, want: "^problem.*metadata.log.dir"},
		"a voter with a new ID":    {"a/meta.properties", meta(dirid.ID{5}), nil, "^problem.*voter.*--directory-id " + sourceID.String()},
		"a broker with a new ID":   {"a/meta.properties", meta(dirid.ID{5}), onlyBroker, ""},
		"a controller without log": {logFolder, gone, nil, "^problem.*metadata log is missing"},
		"a broker without log":     {logFolder, gone, onlyBroker, ""},
		"no quorum state":          {logFolder + "quorum-state", gone, nil, ""},
		"an empty quorum state":    {logFolder + "quorum-state", "", nil, "^problem.*quorum-state"},
		"damaged epochs":           {logFolder + layout.LeaderEpochFile, "\x00\x00", nil, "^problem.*leader-epoch"},
		"another topic's log":      {logFolder + "partition.metadata", topicFile, nil, "^problem.*the topic ID is"},
		"an empty snapshot":        {logFolder + snapshotAt2, "", nil, "^problem.*cut short"},
		"an empty bootstrap file":  {"a/bootstrap.checkpoint", "", nil, "^problem.*bootstrap"},
		"a lost identity":          {"b/meta.properties", gone, nil, "^problem.*--directory-id " + targetID.String()},
		"no directory ID":          {"b/meta.properties", meta(dirid.ID{}), nil, "^warning.*--directory-id " + targetID.String()},
		"a voter without an ID":    {"a/meta.properties", meta(dirid.ID{}), nil, "^problem.*--directory-id " + sourceID.String()},
		"a lost topic ID":          {"b/t-1/partition.metadata", gone, nil, "^warning.*--topic-id " + dirid.ID{7}.String()},
		"a lost replica":           {"b/t-1", gone, nil, "^warning.*no directory holds, such as t-1"},
		"a replica too many":       {"b/t-2/partition.metadata", topicFile, nil, "^warning.*t-2.*aside"},
		"a blank directory":        {overrides: []string{"log.dirs=a,b,c"}, want: "^problem.*format -g -t demo -c server.properties"},
		"ZooKeeper mode":           {"b/t-1/partition.metadata", gone, []string{"process.roles=", "zookeeper.connect=z", "node.id=-1"}, "^warning.*ZooKeeper"},
	} {
		t.Run(name, func(t *testing.T) {
			soundNode(t, targetID)
			if c.content == gone {
				require.NoError(t, os.RemoveAll(c.file))
			} else if c.file != "" {
				putFiles(t, ".", map[string][]byte{c.file: []byte(c.content)})
			}
			lines := findings(t, 1<<39, c.overrides...)
			if c.want == "" {
				require.Empty(t, lines)
				return
			}
			require.Len(t, lines, 1)
			require.Regexp(t, c.want, lines[0])
		})
	}
}

func TestTheIDOfADrainedDiskIsNotSuggested(t *testing.T) {
	drained := dirid.ID{9}
	for recorded, lastRun := range map[dirid.ID]time.Duration{drained: -time.Hour, targetID: time.Hour} {
		soundNode(t, recorded)
		putFiles(t, "b/t-1", map[string][]byte{layout.HomeFile(drained): nil, layout.HomeFile(targetID): nil})
		require.NoError(t, os.Chtimes(logFolder+firstSegment, time.Time{}, time.Now().Add(lastRun)))
		require.NoError(t, os.Remove("b/meta.properties"))
		require.Contains(t, findings(t, 1<<39)[0], "--directory-id "+targetID.String())

		require.NoError(t, os.RemoveAll(logFolder))
		require.NotContains(t, findings(t, 1<<39, onlyBroker...)[0], drained.String())
	}
}

func TestVerifyNamesADiskThatIsNearlyFull(t *testing.T) {
	soundNode(t, targetID)
	require.Regexp(t, "^warning: a: nearly full", findings(t, 1<<30)[0])
	require.Regexp(t, "^problem: a: no space", findings(t, 956<<10)[0])
}

func TestVerifyNamesWhatTheBrokerCannotWrite(t *testing.T) {
	if os.Geteuid() < 0 {
		t.Skip("files have no owners here")
	}
	for _, name := range []string{"b/t-1", "b/t-1/" + firstSegment, logFolder + firstSegment, "b/.lock", "b/t-1/1.snapshot"} {
		soundNode(t, targetID)
		putFiles(t, "b", map[string][]byte{".lock": nil, "t-1/1.snapshot": nil})
		if os.Geteuid() == 0 {
			require.NoError(t, filepath.WalkDir(".", func(path string, _ os.DirEntry, _ error) error { return os.Chown(path, 1001, 1001) }))
		}
		require.Empty(t, findings(t, 1<<39))
		mode := os.FileMode(0o555)
		if filepath.Ext(name) == ".snapshot" { // Kafka only reads it.
			mode = 0
		}
		require.NoError(t, os.Chmod(name, mode))
		lines := findings(t, 1<<39)
		require.NoError(t, os.Chmod(name, 0o755))
		require.Len(t, lines, 1)
		require.Contains(t, lines[0], "problem: "+name+": ")
	}
}
