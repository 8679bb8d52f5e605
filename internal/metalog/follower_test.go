package metalog_test

import (
	"encoding/hex"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/metalog"
	"github.com/logdirs/logdirs/internal/metalog/logtest"
)

var (
	topicID, dirA, dirB = dirid.ID{9}, dirid.ID{1}, dirid.ID{2}

	broker = assignment.Broker{
		ID: 1, Epoch: 7, Incarnation: dirid.ID{7}, Fenced: true, Dirs: []dirid.ID{dirA, dirB}, Rack: "east",
		Listeners: []heartbeat.Listener{{Name: "PLAINTEXT", Host: "one", Port: 9092, Protocol: heartbeat.SASLSSL}},
	}
	mine  = partition(0, 1, 2)
	other = partition(1, 2, 3)
	base  = [][]byte{logtest.Register(broker), logtest.Topic("orders", topicID), logtest.Partition(other), logtest.Partition(mine)}

	noOp               = logtest.Record(20, 0, []byte{0})
	begin, end, abort  = logtest.Record(23, 0, []byte{0}), logtest.Record(24, 0, []byte{0}), logtest.Record(25, 0, []byte{0})
	secondReplicaLeads = logtest.Change(mine.Key, logtest.Tags{0: logtest.Brokers(2), 1: logtest.Int32(2)})
)

func partition(index int32, replicas ...int32) assignment.Partition {
	return assignment.Partition{
		Key: assignment.Key{TopicID: topicID, Index: index}, Topic: "orders", Replicas: replicas, ISR: replicas,
		Dirs: slices.Repeat([]dirid.ID{dirid.Unknown}, len(replicas)), Leader: replicas[0], MinISR: 1,
	}
}

// orders returns the topic of these partitions, as an update lists it.
func orders(partitions int32) []assignment.Topic {
	return []assignment.Topic{{ID: topicID, Name: "orders", Partitions: partitions}}
}

// reader follows a log as broker 1.
type reader struct {
	*metalog.Follower
	t       testing.TB
	updates []assignment.Update
}

func newReader(t testing.TB) *reader { return newReaderWithDefault(t, 0) }

func newReaderWithDefault(t testing.TB, minISR int32) *reader {
	r := &reader{t: t}
	r.Follower = metalog.NewFollower(assignment.Scope{Broker: 1}, minISR, func(u assignment.Update) { r.updates = append(r.updates, u) })
	return r
}

// started returns a reader that has had its first update, at offset 3.
func started(t testing.TB) *reader {
	r := newReader(t)
	require.Len(t, r.commit(base...), 1)
	return r
}

func (r *reader) try(records ...[]byte) error {
	next := r.Next().Offset
	return r.Append(logtest.Batch(next, 1, records...), next+int64(len(records)))
}

func (r *reader) commit(records ...[]byte) []assignment.Update {
	r.t.Helper()
	require.NoError(r.t, r.try(records...))
	return r.take()
}

func (r *reader) take() (updates []assignment.Update) {
	updates, r.updates = r.updates, nil
	return updates
}

func TestFirstUpdateWaitsForTheHighWatermark(t *testing.T) {
	r := newReader(t)
	require.NoError(t, r.Append(logtest.Batch(0, 1, base...), -1), "a new leader has none yet")
	require.NoError(t, r.Append(logtest.ControlBatch(4, 2), 6))
	require.Empty(t, r.take())
	require.NoError(t, r.Append(logtest.Batch(5, 2, noOp), 9), "a busy log does not move the goal")
	require.Equal(t, []assignment.Update{{
		Offset: 5, Full: true, Brokers: []assignment.Broker{broker}, Topics: orders(2), Partitions: []assignment.Partition{mine},
	}}, r.take())
}

func TestOnlyCommittedRecordsAreApplied(t *testing.T) {
	r := started(t)
	uncommitted := logtest.Batch(4, 1, secondReplicaLeads)
	require.NoError(t, r.Append(slices.Concat(uncommitted, uncommitted[:30]), 4))
	require.Empty(t, r.take())
	require.True(t, r.Waiting())
	require.Equal(t, metalog.Position{Offset: 5, Epoch: 1}, r.Next())

	require.NoError(t, r.Diverged())
	require.Equal(t, metalog.Position{Offset: 4, Epoch: 1}, r.Next())
	require.NoError(t, r.Append(logtest.ControlBatch(4, 2), 4))
	require.NoError(t, r.Append(nil, 5))
	require.Equal(t, []assignment.Update{{Offset: 4}}, r.take())
	require.ErrorContains(t, r.Diverged(), "lost committed metadata")
}

func TestRegistrationEndsAnUpdate(t *testing.T) {
	again, later := broker, partition(2, 1)
	again.Epoch = 8
	updates := started(t).commit(secondReplicaLeads, logtest.Register(again), logtest.Partition(later))
	require.Len(t, updates, 2)
	require.Equal(t, []assignment.Broker{again}, updates[0].Brokers)
	require.Equal(t, assignment.Update{Offset: 6, Topics: orders(3), Partitions: []assignment.Partition{later}}, updates[1])
}

func TestTransactionsTakeEffectWholeOrNotAtAll(t *testing.T) {
	r := started(t)
	require.Empty(t, r.commit(begin, secondReplicaLeads))
	require.Equal(t, []assignment.Update{{Offset: 6}}, r.commit(abort))
	require.Equal(t, []assignment.Update{{Offset: 7}}, r.commit(noOp, begin, secondReplicaLeads))
	updates := r.commit(noOp, end)
	require.EqualValues(t, 11, updates[0].Offset)
	require.EqualValues(t, 1, updates[0].Partitions[0].PartitionEpoch)
}

func TestPartitionChanges(t *testing.T) {
	for name, c := range map[string]struct {
		tags logtest.Tags
		want func(*assignment.Partition)
	}{
		"a leader raises the leader epoch": {logtest.Tags{1: logtest.Int32(-1)}, func(p *assignment.Partition) { p.Leader, p.LeaderEpoch = -1, 1 }},
		"so does the same leader":          {logtest.Tags{1: logtest.Int32(1)}, func(p *assignment.Partition) { p.LeaderEpoch = 1 }},
		"null and defaults mean unchanged": {logtest.Tags{0: {0}, 1: logtest.Int32(-2), 8: {0}}, func(*assignment.Partition) {}},
		"unknown tags are skipped":         {logtest.Tags{5: {1}, 99: {1, 2, 3}}, func(*assignment.Partition) {}},
		"directories":                      {logtest.Tags{8: logtest.Dirs(dirB, dirA)}, func(p *assignment.Partition) { p.Dirs = []dirid.ID{dirB, dirA} }},
		"an empty list is a value": {
			logtest.Tags{0: logtest.Brokers(), 6: logtest.Brokers(2), 7: logtest.Brokers(1)},
			func(p *assignment.Partition) { p.ISR, p.Eligible, p.LastKnown = nil, []int32{2}, []int32{1} },
		},
	} {
		t.Run(name, func(t *testing.T) {
			want := mine
			want.PartitionEpoch = 1
			c.want(&want)
			require.Equal(t, []assignment.Partition{want}, started(t).commit(logtest.Change(mine.Key, c.tags))[0].Partitions)
		})
	}
}

func TestClearingEligibleReplicasRaisesTheEpochWhereItClears(t *testing.T) {
	for _, topic := range []string{"orders", ""} {
		for _, tag := range []uint32{6, 7} {
			r, forget := started(t), logtest.Record(28, 0, logtest.String(topic), []byte{0})
			r.commit(logtest.Change(mine.Key, logtest.Tags{tag: logtest.Brokers(2)}))
			want := mine
			want.PartitionEpoch = 2
			require.Equal(t, []assignment.Partition{want}, r.commit(forget)[0].Partitions)
			require.Empty(t, r.commit(forget)[0].Partitions)
		}
	}
}

func TestPartitionsEnterAndLeaveTheScopeWhole(t *testing.T) {
	r := started(t)
	require.Equal(t, []assignment.Update{{Offset: 4}}, r.commit(logtest.Change(other.Key, logtest.Tags{1: logtest.Int32(3)})))
	enter := logtest.Change(other.Key, logtest.Tags{2: logtest.Brokers(1, 2, 3), 4: logtest.Brokers(1), 8: logtest.Dirs(dirA, dirB, dirB)})
	leave := logtest.Change(other.Key, logtest.Tags{2: logtest.Brokers(2, 3), 4: logtest.Brokers(), 8: logtest.Dirs(dirB, dirB)})
	require.Equal(t, []assignment.Partition{{
		Key: other.Key, Topic: "orders", Replicas: []int32{1, 2, 3}, Dirs: []dirid.ID{dirA, dirB, dirB}, ISR: []int32{2, 3},
		Adding: []int32{1}, Leader: 3, LeaderEpoch: 1, PartitionEpoch: 2, MinISR: 1,
	}}, r.commit(enter)[0].Partitions)
	require.Equal(t, []assignment.Update{{Offset: 6, RemovedPartitions: []assignment.Key{other.Key}}}, r.commit(leave))
	require.Equal(t, []assignment.Update{{Offset: 8}}, r.commit(enter, leave), "the reader never had it")
	require.Equal(t, []assignment.Update{{Offset: 9, RemovedTopics: []dirid.ID{topicID}, RemovedPartitions: []assignment.Key{mine.Key}}},
		r.commit(logtest.RemoveTopic(topicID)))
}

func TestBrokerChanges(t *testing.T) {
	r, want := started(t), broker
	sender := slices.Concat(logtest.Int32(1), logtest.Int64(7))
	var wanted, got []assignment.Broker
	expect := func(record []byte) {
		wanted, got = append(wanted, want), append(got, r.commit(record)[0].Brokers...)
	}
	unfence, err := hex.DecodeString("011100" + "00000001" + "0000000000000007" + "010001ff")
	require.NoError(t, err)
	want.Fenced = false
	expect(unfence)
	want.Dirs, want.CordonedDirs = []dirid.ID{dirB}, []dirid.ID{dirA, dirB}
	expect(logtest.Record(17, 3, sender, logtest.Tags{2: logtest.Dirs(dirB), 3: logtest.Dirs(dirB, dirA)}.Bytes()))
	want.ShuttingDown = true
	expect(logtest.Record(17, 3, sender, logtest.Tags{0: {0}, 1: {1}, 2: logtest.Dirs(), 3: {0}}.Bytes()))
	want.CordonedDirs = nil
	expect(logtest.Record(17, 3, sender, logtest.Tags{3: logtest.Dirs()}.Bytes()))
	want.Fenced = true
	expect(logtest.Record(7, 0, sender, []byte{0}))
	require.Equal(t, wanted, got, "and no change touched an earlier update")
	require.Equal(t, []int32{1}, r.commit(logtest.Record(1, 0, sender, []byte{0}))[0].RemovedBrokers)
}

func TestBadRecordsAreRefused(t *testing.T) {
	for name, record := range map[string][]byte{
		"no frame":              {},
		"cut short":             base[0][:40],
		"setting cut short":     logtest.TopicSetting("orders", "a", new("b"))[:12],
		"unknown topic":         logtest.Change(assignment.Key{}, nil),
		"unknown partition":     logtest.Change(partition(5, 1).Key, nil),
		"negative index":        logtest.Partition(partition(-1, 1)),
		"absurd index":          logtest.Partition(partition(1<<30, 1)),
		"too few directories":   logtest.Change(mine.Key, logtest.Tags{8: logtest.Dirs(dirA)}),
		"field past its tag":    logtest.Change(mine.Key, logtest.Tags{1: {0}, 2: logtest.Brokers(1, 2)}),
		"unknown broker":        logtest.Record(7, 0, logtest.Int32(2), logtest.Int64(7), []byte{0}),
		"topic created twice":   base[1],
		"end of no transaction": end,
	} {
		require.ErrorIs(t, started(t).try(record), metalog.ErrCorrupt, name)
	}
	require.ErrorIs(t, started(t).try(logtest.Record(5, 3)), errcode.UnsupportedVersion)
	require.NoError(t, started(t).try(logtest.Record(99, 9, []byte("a record of the future"))))

	flipped := logtest.Batch(4, 1, noOp)
	flipped[len(flipped)-2] ^= 1
	require.ErrorContains(t, started(t).Append(flipped, 5), "checksum")
	require.ErrorIs(t, started(t).Append(logtest.Batch(5, 1, noOp), 6), metalog.ErrCorrupt, "a gap")
}

func TestSnapshotInAnyChunksReplacesEverything(t *testing.T) {
	data := slices.Concat(logtest.ControlBatch(0, 3), logtest.Batch(1, 3, base[1]), logtest.Batch(2, 3, logtest.Partition(partition(1, 1))))
	for size := 1; size <= len(data); size++ {
		r := started(t)
		r.commit(begin)
		s := r.NewSnapshot()
		for chunk := range slices.Chunk(data, size) {
			require.NoError(t, s.Add(chunk))
		}
		require.NoError(t, r.Restore(s, metalog.Position{Offset: 50, Epoch: 3}))
		require.Equal(t, []assignment.Update{{Offset: 49, Full: true, Topics: orders(2), Partitions: []assignment.Partition{partition(1, 1)}}}, r.take())
		require.Equal(t, []assignment.Update{{Offset: 50}}, r.commit(noOp))
	}

	r := newReader(t)
	s := r.NewSnapshot()
	require.NoError(t, s.Add(data[:len(data)-1]))
	require.ErrorIs(t, r.Restore(s, metalog.Position{Offset: 50}), metalog.ErrCorrupt)
	require.NoError(t, s.Add(data[len(data)-1:]))
	require.NoError(t, r.Restore(s, metalog.Position{Offset: 50}))
	require.Empty(t, r.take(), "a first snapshot may be old")
	require.NoError(t, r.Append(nil, 50))
	require.Len(t, r.take(), 1)
}
