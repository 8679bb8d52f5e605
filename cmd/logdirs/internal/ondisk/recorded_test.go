package ondisk

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/internal/metalog/logtest"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
)

const third = "/m/c"

// recordedBroker has t-0 in the source. Its metadata log, in the third directory, says so, and has any further records.
func recordedBroker(t *testing.T, records ...[]byte) (crashtest.Machine, Tool) {
	m, topic := crashtest.NewMachine(source, target, third), dirid.ID{7}
	records = append(records, logtest.Topic("t", topic),
		logtest.Register(assignment.Broker{ID: 1, Dirs: []dirid.ID{sourceID, targetID, {3}}}),
		logtest.Partition(assignment.Partition{Key: assignment.Key{TopicID: topic}, Replicas: []int32{1}, Dirs: []dirid.ID{sourceID}}))
	crashtest.Put(t, m, map[string]string{
		source + "/meta.properties": meta(sourceID), target + "/meta.properties": meta(targetID), third + "/meta.properties": meta(dirid.ID{3}),
		source + "/t-0/partition.metadata":                topicFile,
		third + "/" + metadataFolder + "/" + firstSegment: string(logtest.VotersBatch(0, 1, dirid.ID{3})) + string(logtest.Batch(1, 1, records...)),
	})
	return m, toolWith(t, m, "log.dirs="+third+","+source+","+target)
}

func TestDrainKeepsOutOfWhatTheMetadataLogCordons(t *testing.T) {
	for cordoned, open := range map[string]string{target: third, third: target} {
		m, tool := recordedBroker(t, logtest.BrokerSetting("1", "cordoned.log.dirs", &cordoned))
		require.NoError(t, drainSource(tool))
		require.Contains(t, crashtest.Files(t, m, open), "t-0/partition.metadata")
	}
}

func TestRepairTakesTheIDThatTheMetadataLogHas(t *testing.T) {
	for path, id := range map[string]dirid.ID{source: sourceID, third: {3}} {
		m, tool := recordedBroker(t)
		require.NoError(t, m.Remove(path+"/meta.properties"))
		require.ErrorContains(t, tool.RepairMeta(path, MetaRepair{DirectoryID: &dirid.ID{9}}), "knows "+path+" as "+id.String())
		require.NoError(t, tool.RepairMeta(path, MetaRepair{DirectoryID: &id}))
	}
}

func TestRepairTakesTheTopicIDThatTheMetadataLogHas(t *testing.T) {
	m, tool := recordedBroker(t)
	require.NoError(t, m.Remove(source+"/t-0/partition.metadata"))
	require.ErrorContains(t, tool.RepairTopicID(source+"/t-0", nil, false), dirid.ID{7}.String())
	require.ErrorContains(t, tool.RepairTopicID(source+"/t-0", &dirid.ID{9}, false), "the metadata log has")
	require.NoError(t, tool.RepairTopicID(source+"/t-0", &dirid.ID{7}, false))
}

// format runs format -g, and returns its notes.
func format(tool Tool) (notes string, err error) {
	tool.Note = func(note string) { notes += note + "\n" }
	_, err = tool.Format("demo", true)
	return notes, err
}

func TestFormatNamesTheIDThatADirectoryHasLost(t *testing.T) {
	for path, id := range map[string]dirid.ID{source: sourceID, third: {3}} {
		m, tool := recordedBroker(t)
		tool.Config.Controller = true
		require.NoError(t, m.Remove(path+"/meta.properties"))
		_, err := format(tool)
		require.ErrorContains(t, err, "repair meta "+path+" --directory-id "+id.String())
	}
}

func TestFormatKnowsFromTheMetadataLogThatADiskIsMissing(t *testing.T) {
	m, tool := recordedBroker(t)
	tool.FS = memory{Machine: m, oneMount: true} // Only the log says that there was another disk.
	m.Unmount(source)
	m.Mount(source, memdisk.NewDisk())
	expected := "the metadata log has 1 replica in a directory " + sourceID.String()
	_, err := format(tool)
	require.ErrorContains(t, err, expected)
	require.Empty(t, crashtest.Files(t, m, source))

	tool.FS = memory{Machine: m}
	notes, err := format(tool)
	require.NoError(t, err)
	require.Contains(t, notes, expected)
	notes, err = format(tool)
	require.NoError(t, err)
	require.NotContains(t, notes, "metadata log")
}

func TestFormatMissesNoDiskThatWasDrained(t *testing.T) {
	m, tool := recordedBroker(t)
	require.NoError(t, drainSource(tool))
	tool.FS = memory{Machine: m, oneMount: true}
	m.Unmount(source)
	m.Mount(source, memdisk.NewDisk())
	notes, err := format(tool)
	require.NoError(t, err)
	require.NotContains(t, notes, "empty")
}

func TestFormatRefusesAnothersMetadataLog(t *testing.T) {
	for name, records := range map[string][][]byte{
		"node 1 has other directories": {logtest.Register(assignment.Broker{ID: 1, Dirs: []dirid.ID{{8}, {9}}})},
		"there is no node 1":           {logtest.Register(assignment.Broker{ID: 2, Dirs: []dirid.ID{{9}}}), logtest.Topic("t", dirid.ID{8})},
	} {
		m, tool := recordedBroker(t)
		crashtest.Put(t, m, map[string]string{third + "/" + metadataFolder + "/" + firstSegment: string(logtest.Batch(0, 1, records...))})
		notes, err := format(tool)
		require.NoError(t, err, name)
		require.Contains(t, notes, "another cluster's or node's", name)

		require.NoError(t, m.Remove(target+"/meta.properties"))
		_, err = format(tool)
		require.ErrorContains(t, err, "another cluster's or node's", name)
		require.NotContains(t, crashtest.Files(t, m, target), "meta.properties")
	}
}

func TestFormatSendsNoControllerThatHasRunToKafkaStorage(t *testing.T) {
	const blank = "/m/d"
	for dirs, advice := range map[string]string{
		blank + "," + third:  "set metadata.log.dir=" + third,
		blank + "," + source: "would start as an empty cluster",
		blank + "," + target: "use kafka-storage",
	} {
		m, _ := recordedBroker(t)
		m.Mount(blank, memdisk.NewDisk())
		_, err := format(toolWith(t, m, combined, "log.dirs="+dirs))
		require.ErrorContains(t, err, advice)
	}
}
