package metalog_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/internal/metalog/logtest"
)

// FuzzRecords applies two records to a small cluster. Whatever is accepted must
// give a well-formed update.
func FuzzRecords(f *testing.F) {
	for _, seed := range append(slices.Clone(base), begin, secondReplicaLeads, logtest.RemoveTopic(topicID),
		logtest.TopicSetting("orders", minISR, new("2")), logtest.BrokerSetting("", minISR, nil),
		logtest.Record(28, 0, logtest.String(""), []byte{0}),
		logtest.Record(17, 3, logtest.Int32(1), logtest.Int64(7), logtest.Tags{0: {1}, 2: logtest.Dirs(dirA)}.Bytes()),
	) {
		f.Add(seed, secondReplicaLeads)
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		r := started(t)
		if r.try(first, second) != nil {
			return
		}
		for _, u := range r.take() {
			keys := slices.Clone(u.RemovedPartitions)
			for _, p := range u.Partitions {
				require.Contains(t, p.Replicas, int32(1))
				require.Contains(t, []int{0, len(p.Replicas)}, len(p.Dirs))
				require.Positive(t, p.MinISR)
				keys = append(keys, p.Key)
			}
			slices.SortFunc(keys, assignment.Key.Compare)
			require.Len(t, slices.Compact(keys), len(u.RemovedPartitions)+len(u.Partitions), "each is named once")
		}
	})
}

// FuzzBatches feeds bytes as they are, and with the checksum put right so that
// they get further. Nothing past the high watermark may come out.
func FuzzBatches(f *testing.F) {
	f.Add(logtest.Batch(4, 1, secondReplicaLeads, noOp))
	f.Add(slices.Concat(logtest.ControlBatch(4, 1), logtest.Batch(5, 1, base[0])))
	f.Fuzz(func(t *testing.T, data []byte) {
		inputs := [][]byte{data}
		if len(data) > 21 {
			inputs = append(inputs, logtest.Seal(slices.Clone(data)))
		}
		for _, input := range inputs {
			r := started(t)
			_, _ = r.Append(input, 6), r.NewSnapshot().Add(input)
			for _, u := range r.take() {
				require.True(t, u.Offset > 3 && u.Offset < 6, "offset %d", u.Offset)
			}
		}
	})
}
