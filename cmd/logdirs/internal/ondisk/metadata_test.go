package ondisk

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/metalog/logtest"
	"github.com/logdirs/logdirs/metaprops"
)

const (
	firstSegment = "00000000000000000000.log"
	snapshotAt2  = "00000000000000000002-0000000001.checkpoint"
)

// putFiles writes files below a folder of the real filesystem.
func putFiles(t testing.TB, folder string, files map[string][]byte) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(folder, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, content, 0o644))
	}
}

func logOf(t *testing.T, files map[string][]byte) metadataLog {
	dir := t.TempDir()
	putFiles(t, filepath.Join(dir, metadataFolder), files)
	return Tool{FS: Host{}}.readMetadataLog(dir, 1)
}

func TestTheMetadataLogIsItsSnapshotAndWhatFollows(t *testing.T) {
	a, b, topic := dirid.ID{1}, dirid.ID{2}, dirid.ID{3}
	log := logOf(t, map[string][]byte{
		snapshotAt2: slices.Concat(logtest.VotersBatch(0, 1, b), logtest.Batch(1, 1, logtest.Topic("t", topic)), logtest.FooterBatch(2)),
		firstSegment: slices.Concat(
			logtest.Batch(0, 1, logtest.Topic("t", topic), logtest.Topic("removed", dirid.ID{4})),
			logtest.VotersBatch(2, 1, a),
			logtest.Batch(3, 1,
				logtest.Register(assignment.Broker{ID: 1, Dirs: []dirid.ID{a, b}, CordonedDirs: []dirid.ID{b}}),
				logtest.Register(assignment.Broker{ID: 2, Dirs: []dirid.ID{{9}}}),
				logtest.BrokerSetting("1", "cordoned.log.dirs", new("/x, /y")),
				logtest.BrokerSetting("2", "cordoned.log.dirs", new("*")),
				logtest.Partition(assignment.Partition{Key: assignment.Key{TopicID: topic}, Replicas: []int32{2, 1}, Dirs: []dirid.ID{{9}, b}}),
			)),
	})
	require.NoError(t, log.err)
	require.Equal(t, []dirid.ID{a, b}, log.registered)
	require.Equal(t, map[string]dirid.ID{"t": topic}, log.topicIDs)
	require.Equal(t, map[layout.TopicPartition]dirid.ID{{Topic: "t"}: b}, log.assigned)
	voter, _ := log.voterDir(1)
	require.Equal(t, a, voter)
	require.True(t, log.cordons(metaprops.Dir{Path: "/y"}))
	require.True(t, log.cordons(metaprops.Dir{Path: "/z", Props: metaprops.Properties{DirectoryID: b}}))
	require.False(t, log.cordons(metaprops.Dir{Path: "/z", Props: metaprops.Properties{DirectoryID: a}}))
}

func TestATornTailIsNoDamageToTheMetadataLog(t *testing.T) {
	first, second := logtest.Batch(0, 1, logtest.Topic("a", dirid.ID{1})), logtest.Batch(1, 1, logtest.Topic("b", dirid.ID{2}))
	flipped := slices.Clone(first)
	flipped[len(flipped)-3]++
	for name, c := range map[string]struct {
		files   map[string][]byte
		damaged bool
	}{
		"half a batch":      {map[string][]byte{firstSegment: slices.Concat(first, second[:30])}, false},
		"zeros":             {map[string][]byte{firstSegment: slices.Concat(first, make([]byte, 99))}, false},
		"a flipped bit":     {map[string][]byte{firstSegment: slices.Concat(flipped, second)}, true},
		"a short segment":   {map[string][]byte{firstSegment: first[:30], "00000000000000000001.log": second}, true},
		"no first segment":  {map[string][]byte{"00000000000000000001.log": nil}, true},
		"a gap":             {map[string][]byte{firstSegment: second}, true},
		"an empty snapshot": {map[string][]byte{snapshotAt2: nil}, true},
		"half a snapshot":   {map[string][]byte{snapshotAt2: first[:30]}, true},
	} {
		log := logOf(t, c.files)
		require.Equal(t, c.damaged, log.damaged(), name)
		require.Equal(t, c.damaged, log.err != nil, name)
	}
	require.Empty(t, logOf(t, nil).path)
}
