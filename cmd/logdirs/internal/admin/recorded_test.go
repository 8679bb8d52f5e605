package admin

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/internal/metalog/logtest"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
)

const third = "/m/c"

// recordedBroker has t-0 in the source. Its metadata log, in the third directory, says so, and has any further records.
func recordedBroker(t *testing.T, records ...[]byte) (crashtest.Machine, Tool) {
	m, topic := crashtest.NewMachine(source, target, third), dirid.ID{7}
	records = append(records, logtest.Topic("t", topic),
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
