package ondisk

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Kafka 4.4 does as each case says.
func TestVerifySaysWhatKafkaWouldDo(t *testing.T) {
	type files = map[string]string
	const (
		offsets   = "/recovery-point-offset-checkpoint"
		stray     = "b/t-5.0123-stray/"
		noOffsets = "0\n9\n"
	)
	for name, c := range map[string]struct {
		files     files
		overrides []string
		problems  int
		want      Outcome
	}{
		"sound":                                {want: Starts},
		"no controller listener":               {nil, []string{"controller.listener.names="}, 1, Fails},
		"no quorum":                            {nil, []string{"controller.quorum.bootstrap.servers="}, 1, Fails},
		"a number with a unit":                 {nil, []string{"log.retention.bytes=10G"}, 1, Fails},
		"a damaged checkpoint":                 {files{"b" + offsets: noOffsets}, nil, 1, Degraded},
		"the same beside the metadata log":     {files{"a" + offsets: noOffsets}, nil, 1, Fails},
		"a checkpoint without its line break":  {files{"b" + offsets: "0\n1\nt 1 5"}, nil, 1, Starts},
		"a checkpoint cut short":               {files{"b" + offsets: "0\n2\nt 1 5"}, nil, 1, Degraded},
		"an empty identity":                    {files{"b/meta.properties": ""}, nil, 1, Fails},
		"a space after the node ID":            {files{"b/meta.properties": strings.Replace(meta(targetID), "node.id=1", "node.id=1 ", 1)}, nil, 1, Degraded},
		"a space after the cluster ID":         {files{"b/meta.properties": strings.Replace(meta(targetID), "demo", "demo ", 1)}, nil, 1, Fails},
		"a foreign folder":                     {files{"b/lost+found/x": ""}, nil, 1, Fails},
		"the same where Kafka never looks":     {files{"b/lost+found/x": "", "b/meta.properties": "version=2\n"}, nil, 2, Degraded},
		"the same on a controller":             {files{"a/lost+found/x": "", "a" + offsets: noOffsets}, onlyController, 0, Starts},
		"a file in the metadata log's name":    {files{"b/" + metadataFolder: ""}, nil, 1, Fails},
		"a malformed topic ID":                 {files{"b/t-1/partition.metadata": "version:0\n"}, nil, 1, Degraded},
		"a topic ID cut short":                 {files{"b/t-1/partition.metadata": topicFile[:30]}, nil, 1, Fails},
		"an empty topic ID in a stray":         {files{stray + "partition.metadata": ""}, nil, 1, Fails},
		"a text log in a replica":              {files{"b/t-1/kafka.log": ""}, nil, 1, Fails},
		"an editor's file in a stray":          {files{stray + ".notes.swap": ""}, nil, 1, Fails},
		"a backup of a segment":                {files{"b/t-1/" + firstSegment + ".bak": ""}, nil, 0, Starts},
		"a snapshot without an offset":         {files{logFolder + "old.checkpoint": ""}, nil, 1, Fails},
		"a snapshot cut short":                 {files{logFolder + snapshotAt2: ""}, nil, 1, Unknown},
		"a comment among the leader epochs":    {files{"b/t-1/leader-epoch-checkpoint": "0\n1\n0 0\n# checked\n"}, nil, 1, Fails},
		"a future copy beside the current one": {files{"b/t-1.0123-future/partition.metadata": topicFile}, nil, 1, Fails},
		"a future copy in another directory":   {files{"a/t-1.0123-future/partition.metadata": topicFile}, nil, 0, Starts},
		"a duplicate":                          {files{"b/t-0/partition.metadata": topicFile}, nil, 1, Fails},
	} {
		t.Run(name, func(t *testing.T) {
			soundNode(t, targetID)
			for path, content := range c.files {
				putFiles(t, ".", map[string][]byte{path: []byte(content)})
			}
			report := verifyNode(t, 1<<39, c.overrides...)
			require.Len(t, report.Problems, c.problems)
			require.Equal(t, c.want, report.Kafka)
		})
	}
}

func TestSettingsThatMayNotBeKafkasOnlyGetAWarning(t *testing.T) {
	soundNode(t, targetID)
	putFiles(t, ".", map[string][]byte{"server.properties": []byte("node.id=1\nlog.dirs=a,b\n")})
	report := verifyNode(t, 1<<39)
	require.True(t, report.OK)
	require.Equal(t, Unknown, report.Kafka)
	require.Contains(t, report.Warnings[0].Message, "without process.roles")
}

func TestADiskOfRootsIsJudgedForTheUserOfTheOthers(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give files away")
	}
	soundNode(t, targetID)
	require.NoError(t, filepath.WalkDir("a", func(path string, _ os.DirEntry, _ error) error { return os.Chown(path, 1001, 1001) }))
	require.Equal(t, Degraded, verifyNode(t, 1<<39).Kafka)
	require.True(t, verifyNode(t, 1<<39, onlyController...).OK)
}
