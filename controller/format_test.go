package controller

import (
	"encoding/binary"
	"encoding/hex"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

var rewriteGolden = flag.Bool("update", false, "rewrite the golden files")

// firstHistory writes a record of every kind in format 1.
func firstHistory(t require.TestingT) *cluster {
	c := newCluster(t, 0, 2)
	c.cfg.AwaitUpgrade = true
	c.records = []Record{}
	for id, rack := range []string{"a", "a", "b", ""} {
		c.start(int32(id), rack)
	}
	req := c.registration(0)
	req.Listeners = []heartbeat.Listener{{Name: "CLIENT", Host: "broker0", Port: 9092, Protocol: heartbeat.SSL}}
	c.must(c.Register(epoch0, req))
	key := c.placed(0, 1, 2)
	c.create(Topic{Partitions: 5, ReplicationFactor: 2})
	c.must(c.DeleteTopic(c.placed(1).TopicID))
	c.beat(0, heartbeat.Request{OfflineDirs: []dirid.ID{dirOf(0, 0)}, CordonedDirs: []dirid.ID{dirOf(0, 1)}})
	c.put(0, key, dirOf(0, 1))
	require.Equal(t, errcode.None, c.proposeISR(key, 1, 2, 0))
	c.must(c.proposal(key, true, 1, 2, 0))
	c.must(c.Tick(c.Wake()))
	c.must(c.Reassign(key, []int32{1, 3, 0}))
	c.must(c.Elect(Election{Key: key, Pinned: true, PartitionEpoch: c.state(key).PartitionEpoch, Leader: 1}))
	c.must(c.Unregister(2))
	c.must(c.FenceAll())
	c.beat(1, heartbeat.Request{})
	return c
}

// history goes on from firstHistory in format 2. It ends with eligible and last known
// replicas, and with log reports.
func history(t require.TestingT) *cluster {
	c := firstHistory(t)
	c.must(c.Upgrade())
	c.must(c.BeginTerm(dirid.ID{0xa}))
	for _, id := range []int32{0, 2, 3} {
		c.start(id, "")
	}
	compared, waiting := c.placed(1, 2, 3), c.placed(3, 2, 1)
	doomed := c.create(Topic{Partitions: 1, ReplicationFactor: 2, Settings: map[string]string{"retention.ms": "5", "flavour": "é"}})
	c.must(c.DeleteTopic(doomed.TopicID))
	c.must(c.AlterTopicSettings(SettingsChange{Topic: c.state(waiting).Topic, Set: map[string]string{"segment.ms": "7", MinInSyncReplicas: "3"}, Remove: []string{"x"}}))
	c.must(c.CreatePartitions(Growth{Topic: c.state(waiting).Topic, Total: 3}))
	c.must(c.CreatePartitions(Growth{Topic: c.state(compared).Topic, Total: 2, Replicas: [][]int32{{2, 0, 1}}}))
	c.must(c.Reassign(waiting, []int32{3, 2, 0}))
	c.must(c.FenceAll())
	for _, id := range []int32{1, 2, 3} {
		c.restart(id, true)
		c.reportLog(id, compared, assignment.LogAvailable, 0, 100+int64(id%3))
		c.beat(id, heartbeat.Request{})
	}
	c.reportLog(1, waiting, assignment.LogUnavailable, 4, 70)
	c.reportLog(2, waiting, assignment.LogAvailable, -1, 0)
	require.Equal(t, errcode.None, c.proposeISR(compared, 2, 3))
	require.Equal(t, errcode.None, c.proposeISR(compared, 2))
	c.must(c.Elect(Election{Key: compared}))
	c.must(c.Unregister(0))
	return c
}

// golden compares items with a file of one hexadecimal line each.
func golden[T ~[]byte](t *testing.T, name string, items ...T) {
	var lines []string
	for _, item := range items {
		lines = append(lines, hex.EncodeToString(item))
	}
	if *rewriteGolden {
		require.NoError(t, os.WriteFile(name, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	}
	want, err := os.ReadFile(name)
	require.NoError(t, err)
	assert.Equal(t, strings.Fields(string(want)), lines, "stored data must keep its meaning: raise LatestFormat instead")
}

func TestFormatsAndTheirEffectsArePinned(t *testing.T) {
	first, c := firstHistory(t), history(t)
	ahead := c.registration(1)
	ahead.Since = c.History().Mark(c.Offset() + 5)
	halt := c.Register(epoch0, ahead)
	require.ErrorIs(t, c.Commit(halt).Err, errcode.HistoryMismatch)
	c.records = append(c.records, halt.Record)
	golden(t, "testdata/records.v1.hex", first.records...)
	golden(t, "testdata/snapshot.v1.hex", first.Snapshot().Encode())
	golden(t, "testdata/records.v2.hex", c.records[len(first.records):]...)
	golden(t, "testdata/snapshot.v2.hex", c.Snapshot().Encode())
	roundTrip(t, c.Controller)
	for k := kindSnapshot + 1; k.operation() != nil; k++ {
		assert.True(t, slices.ContainsFunc(c.records, func(r Record) bool { return kind(r[1]) == k }), "kind %d", k)
	}
}

func TestFormat1ReplaysAlikeWhateverIsWrittenNext(t *testing.T) {
	first, c := firstHistory(t), New(testConfig, epoch0)
	for _, record := range first.records {
		c.Commit(Decision{Record: record})
	}
	require.Equal(t, first.Snapshot().Encode(), c.Snapshot().Encode())
	restored, err := Restore(testConfig, c.Snapshot().Encode(), epoch0)
	require.NoError(t, err)
	for _, p := range restored.Full(everything).Partitions {
		assert.EqualValues(t, 1, p.MinISR, p.Name())
	}
}

func TestUntilTheUpgradeNothingNeedsFormat2(t *testing.T) {
	c := firstHistory(t)
	c.start(0, "")
	key := c.placed(1, 0, 3)
	assert.EqualValues(t, 1, c.state(key).MinISR)
	unclean := c.registration(7)
	unclean.Unclean = true
	for _, d := range []Decision{
		c.Register(epoch0, unclean),
		c.CreateTopic(Topic{ID: dirid.ID{'n'}, Name: "n", Partitions: 1, ReplicationFactor: 1, Settings: map[string]string{"a": "b"}}),
		c.CreatePartitions(Growth{Topic: c.state(key).Topic, Total: 2}),
		c.AlterTopicSettings(SettingsChange{Topic: c.state(key).Topic}),
	} {
		assert.ErrorIs(t, d.Result.Err, errcode.UnsupportedVersion)
	}
	c.must(c.FenceAll())
	c.reportLog(1, key, assignment.LogAvailable, 0, 1)
	assert.Empty(t, c.reports)
	for _, data := range append(c.records, c.Snapshot().Encode()) {
		assert.EqualValues(t, 1, data[0])
	}

	c.must(c.Upgrade())
	restored, err := Restore(c.cfg, c.Snapshot().Encode(), epoch0)
	require.NoError(t, err)
	assert.NoError(t, restored.Commit(restored.Register(epoch0, unclean)).Err)
}

func resealed(body []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clone(body), checksum(body))
}

func unsealed(data []byte) []byte { return slices.Clone(data[:len(data)-4]) }

func TestDamagedAndNewerDataIsRefused(t *testing.T) {
	c := history(t)
	snapshot := c.Snapshot().Encode()
	refuses := func(data []byte, read func([]byte) error) {
		for i := range data {
			flipped := slices.Clone(data)
			flipped[i] ^= 0x10
			require.ErrorIs(t, read(flipped), ErrDamaged)
			require.ErrorIs(t, read(data[:i]), ErrDamaged)
			if i < len(data)-4 {
				require.ErrorIs(t, read(resealed(data[:i])), ErrDamaged)
			}
		}
		require.ErrorIs(t, read(resealed(append(unsealed(data), 0))), ErrDamaged)
		newer := unsealed(data)
		newer[0] = LatestFormat + 1
		require.ErrorIs(t, read(resealed(newer)), ErrNewer)
	}
	for _, record := range c.records {
		refuses(record, func(data []byte) error {
			_, err := c.Apply(data)
			return err
		})
	}
	assert.Equal(t, snapshot, c.Snapshot().Encode(), "nothing changed")
	refuses(snapshot, func(data []byte) error {
		_, err := Restore(testConfig, data, epoch0)
		return err
	})
	_, err := Restore(Config{ClusterID: "other"}, snapshot, epoch0)
	assert.ErrorIs(t, err, errcode.InconsistentClusterID)
}

func TestASnapshotIgnoresLaterRecords(t *testing.T) {
	c := history(t)
	snapshot, before, full := c.Snapshot(), c.Snapshot().Encode(), c.Full(everything)
	c.fail(1, dirOf(1, 0))
	c.must(c.DeleteTopic(full.Partitions[0].TopicID))
	c.create(Topic{Partitions: 3, ReplicationFactor: 1})
	assert.Equal(t, before, snapshot.Encode())
	assert.Equal(t, full, snapshot.Full())
}

// roundTrip fails on a state that Restore takes for damaged.
func roundTrip(t *testing.T, c *Controller) {
	data := c.Snapshot().Encode()
	restored, err := Restore(testConfig, data, epoch0)
	require.NoError(t, err)
	require.Equal(t, data, restored.Snapshot().Encode())
	require.ElementsMatch(t, c.Full(everything).Partitions, restored.Full(everything).Partitions)
}

// The fuzz targets add the checksum, so that inputs reach the decoders.
func FuzzApply(f *testing.F) {
	records := history(f).records
	for i, record := range records {
		f.Add(uint8(i), unsealed(record))
	}
	f.Fuzz(func(t *testing.T, at uint8, body []byte) {
		if op, _ := decodeRecord(resealed(body)); op != nil {
			if create, ok := op.(*createOp); ok && create.Partitions > 100 {
				t.Skip("valid, but slow")
			}
			if grow, ok := op.(*growOp); ok && grow.total > 100 {
				t.Skip("valid, but slow")
			}
		}
		c := New(testConfig, epoch0)
		for _, record := range slices.Insert(slices.Clone(records), int(at)%len(records), resealed(body)) {
			_, _ = c.Apply(record)
		}
		roundTrip(t, c)
	})
}

func FuzzRestore(f *testing.F) {
	c := New(testConfig, epoch0)
	records := history(f).records
	for _, record := range records {
		c.Commit(Decision{Record: record})
		f.Add(unsealed(c.Snapshot().Encode()))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if c, err := Restore(testConfig, resealed(body), epoch0); err == nil {
			for _, record := range records {
				c.Commit(Decision{Record: record})
			}
			roundTrip(t, c)
		}
	})
}
