package kraft_test

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/metalog/logtest"
)

var (
	backup   = fakeLog{}.then(10, 1, 'a')
	original = backup.then(10, 2, 'a')
	// restored has reused the original's epoch, and run past it.
	restored = backup.then(30, 2, 'b')
)

// markOf returns the mark of a node that has read all of a log.
func markOf(t *testing.T, log fakeLog) heartbeat.Mark {
	s := follow(t, startQuorum(t, log).connect(), assignment.Scope{})
	defer s.stop()
	s.next()
	return s.view.Mark()
}

func has(u assignment.Update, mark heartbeat.Mark) bool { return u.History.Contains(mark, u.Offset) }

func TestTheFormatOfAMark(t *testing.T) {
	mark := markOf(t, original)
	require.Equal(t, "5566f5afb3cd0a7a29129bcc2db8bbd6", hex.EncodeToString(mark.Origin[:]))
	require.Equal(t, "00000002"+"000000000000000a"+hex.EncodeToString(logtest.Batch(10, 2, logtest.Record(20, 0, []byte{'a'}))[17:21]), hex.EncodeToString(mark.Term[:]))
	require.EqualValues(t, 19, mark.Offset)
}

func TestAMarkIsLookedUp(t *testing.T) {
	later, mark := original.then(10, 3, 'a'), markOf(t, original)
	for name, c := range map[string]struct {
		mark heartbeat.Mark
		log  fakeLog
		// lacks is the reason given, or empty if the mark is believed.
		lacks string
	}{
		"the same log":                       {mark, original, ""},
		"a later epoch":                      {mark, later, ""},
		"a snapshot of a later epoch":        {mark, later.withSnapshot(25), ""},
		"a snapshot in the mark's epoch":     {mark, original.withSnapshot(15), ""},
		"the anchor is compacted":            {mark, original.compacted(15), ""},
		"the mark is compacted":              {mark, later.compacted(25), ""},
		"the log starts with the mark":       {markOf(t, backup.then(1, 2, 'a')), later.compacted(10), ""},
		"a mark from a snapshot alone":       {markOf(t, original.compacted(20)), later, ""},
		"a mark from after a snapshot":       {markOf(t, original.withSnapshot(15)), later, ""},
		"restored, and shorter":              {mark, backup.then(3, 2, 'b'), "the log ends before that"},
		"restored, and just too short":       {mark, backup.then(9, 2, 'b'), "the log ends before that"},
		"restored, and longer":               {mark, restored, "other records under the same epoch"},
		"restored, with a snapshot since":    {mark, restored.then(5, 3, 'b').withSnapshot(43), "other records under the same epoch"},
		"restored from the mark's epoch":     {mark, backup.then(5, 2, 'a').then(30, 3, 'b').compacted(12), "another epoch at that offset"},
		"blank":                              {mark, fakeLog{}.then(50, 1, 'b'), "in an earlier epoch"},
		"blank, in the first epoch":          {markOf(t, backup), fakeLog{}.then(50, 1, 'b').withSnapshot(40), "other records under the same epoch"},
		"blank, and compacted":               {mark, fakeLog{}.then(50, 1, 'b').then(5, 2, 'b').compacted(40), "a snapshot of an earlier epoch"},
		"from this library's own controller": {heartbeat.Mark{Origin: dirid.ID{1}, Term: dirid.ID{1}, Offset: 3}, original, "not this Kafka cluster's"},
	} {
		t.Run(name, func(t *testing.T) {
			q := startQuorum(t, c.log)
			client := q.connect()
			_, registered := client.Register(t.Context(), heartbeat.Registration{Since: c.mark})
			_, beat := client.Heartbeat(t.Context(), heartbeat.Request{Since: c.mark})
			require.Equal(t, c.lacks == "", has(follow(t, client, assignment.Scope{Since: c.mark}).next(), c.mark))
			for _, err := range []error{registered, beat} {
				if c.lacks == "" {
					require.NoError(t, err)
					continue
				}
				require.ErrorIs(t, err, errcode.HistoryMismatch)
				require.ErrorContains(t, err, c.lacks)
				require.Empty(t, q.takeWrites())
			}
		})
	}
}

func TestATermLastsAsLongAsItsEpoch(t *testing.T) {
	q := startQuorum(t, original)
	s := follow(t, q.connect(), assignment.Scope{})
	s.next()
	first := s.view.Mark()
	log := original.then(10, 2, 'a').compacted(25)
	q.grow(log)
	require.True(t, has(s.next(), first), "a reader that fell behind gets a snapshot")
	require.Equal(t, first.Term, s.view.Mark().Term)

	restarted := follow(t, q.connect(), assignment.Scope{Since: first})
	u := restarted.next()
	require.Equal(t, first.Term, restarted.view.Mark().Term)
	require.True(t, has(u, markOf(t, original.then(8, 2, 'a').withSnapshot(22))), "a directory that joins late may have a later mark")

	q.restart(log.then(1, 3, 'a'))
	require.True(t, has(restarted.next(), first))
	require.NotEqual(t, first.Term, restarted.view.Mark().Term)
	q.grow(log.then(2, 3, 'a'))
	require.Zero(t, restarted.next().History)
}

func TestAnOpenTransactionHoldsTheTermBack(t *testing.T) {
	log := backup.then(1, 1, 'a')
	log.entries[10].record = logtest.Record(23, 0, []byte{0})
	require.Equal(t, markOf(t, backup), markOf(t, log.then(1, 2, 'a')))
}

func TestALogIsSwappedUnderARunningNode(t *testing.T) {
	for name, c := range map[string]struct{ wrong, right fakeLog }{
		"the same epoch":                  {restored, original.then(5, 3, 'a')},
		"an earlier epoch":                {fakeLog{}.then(30, 1, 'b'), original.then(5, 3, 'a')},
		"a later epoch than the right":    {backup.then(30, 9, 'b'), original.then(5, 3, 'a')},
		"compacted by the time it's back": {restored, original.then(50, 3, 'a').compacted(60)},
	} {
		t.Run(name, func(t *testing.T) {
			q, ctx := startQuorum(t, original), t.Context()
			client := q.connect()
			s := follow(t, client, assignment.Scope{})
			s.next()
			scope, beat := assignment.Scope{Since: s.view.Mark()}, heartbeat.Request{Since: s.view.Mark()}
			_, err := client.Register(ctx, heartbeat.Registration{})
			require.NoError(t, err)
			_, err = client.Heartbeat(ctx, beat)
			require.NoError(t, err)
			q.takeWrites()

			q.restart(c.wrong)
			require.ErrorContains(t, <-s.ended, "lost committed metadata")
			require.Empty(t, s.updates)
			s = follow(t, client, scope)
			u := s.next()
			require.False(t, has(u, scope.Since))
			require.True(t, has(u, markOf(t, backup)), "the node must go on naming its furthest mark, not an idle directory's")
			// Each connection from before the restart may fail one call.
			require.Eventually(t, func() bool {
				_, beatErr := client.Heartbeat(ctx, beat)
				_, assignErr := client.AssignReplicasToDirs(ctx, assignment.Request{})
				_, alterErr := client.AlterPartition(ctx, assignment.ISRRequest{})
				return [3]errcode.Code{errcode.Of(beatErr), errcode.Of(assignErr), errcode.Of(alterErr)} ==
					[3]errcode.Code{errcode.HistoryMismatch, errcode.HistoryMismatch, errcode.HistoryMismatch}
			}, 10*time.Second, time.Millisecond)
			require.Empty(t, q.takeWrites())

			q.restart(c.right)
			require.Regexp(t, "lost committed metadata|has been replaced", (<-s.ended).Error())
			require.True(t, has(follow(t, client, scope).next(), scope.Since))
			q.reconnect(client)
			_, err = client.Heartbeat(ctx, beat)
			require.NoError(t, err)
		})
	}
}

func TestAHistoryLacksWhatTheReaderHasMerelySeen(t *testing.T) {
	q, acted := startQuorum(t, original), markOf(t, backup)
	client := q.connect()
	first := func() assignment.Update {
		s := follow(t, client, assignment.Scope{Since: acted})
		defer s.stop()
		return s.next()
	}
	u := first()
	seen := u.History.Mark(u.Offset)
	q.grow(original.withSnapshot(15))
	require.True(t, has(first(), seen), "the epoch has another anchor now")
	q.restart(restored)
	q.reconnect(client)
	u = first()
	require.True(t, has(u, acted))
	require.False(t, has(u, seen))
}

func TestADeposedLeaderRaisesNoAlarm(t *testing.T) {
	client := startQuorum(t, backup).connect()
	client.SetResignsWithin(time.Hour)
	_, err := client.Register(t.Context(), heartbeat.Registration{Since: markOf(t, original)})
	require.ErrorContains(t, err, "it leads epoch 1 and the node has seen 2")
	require.False(t, errcode.Of(err).Permanent())
}

func TestAMarkThatMovesOnCostsNoLookup(t *testing.T) {
	q, mark := startQuorum(t, original.then(50, 2, 'a')), markOf(t, original)
	client := q.connect()
	for range 50 {
		mark.Offset++
		_, err := client.Heartbeat(t.Context(), heartbeat.Request{Since: mark})
		require.NoError(t, err)
	}
	q.do(func() {
		require.LessOrEqual(t, q.lookups, 4, "two at first, and two after the heartbeats' connection is made")
	})
}

func TestAWatchEndsIfOnlyHeartbeatsWork(t *testing.T) {
	for name, spoil := range map[string]func(*kmsg.FetchResponseTopicPartition){
		"fetches fail":         func(r *kmsg.FetchResponseTopicPartition) { r.ErrorCode = kerr.UnknownServerError.Code },
		"fetches come up bare": func(r *kmsg.FetchResponseTopicPartition) { r.HighWatermark++ },
	} {
		t.Run(name, func(t *testing.T) {
			q := startQuorum(t, original)
			client := q.connect()
			client.SetSilence(time.Nanosecond)
			s := follow(t, client, assignment.Scope{})
			s.next()
			failures := 0
			q.do(func() { q.spoil = func(r *kmsg.FetchResponseTopicPartition) { failures++; spoil(r) } })
			require.Eventually(t, func() (done bool) { q.do(func() { done = failures > 3 }); return done }, 10*time.Second, time.Millisecond,
				"without heartbeats it keeps trying")
			for range 2 {
				_, err := client.Heartbeat(t.Context(), heartbeat.Request{})
				require.NoError(t, err)
			}
			require.ErrorContains(t, <-s.ended, "accepts heartbeats but sends no metadata")
		})
	}
}

func TestUncommittedRecordsDoNotOutliveTheirController(t *testing.T) {
	log := backup.then(1, 2, 'a')
	log.entries[10].record = logtest.Register(assignment.Broker{ID: 1})
	q := startQuorum(t, log)
	q.do(func() { q.spoil = func(r *kmsg.FetchResponseTopicPartition) { r.HighWatermark = 10 } })
	s := follow(t, q.connect(), assignment.Scope{})
	require.EqualValues(t, 9, s.next().Offset)
	q.do(func() { q.log, q.spoil, q.process = restored, nil, 1 })
	require.Empty(t, s.next().Brokers)
}

func TestAnotherLogMayGiveALowerBrokerEpoch(t *testing.T) {
	q := startQuorum(t, original)
	client := q.connect()
	register := func(epoch int64, log fakeLog) {
		q.do(func() { q.brokerEpoch = epoch })
		q.restart(log)
		q.reconnect(client)
		_, err := client.Register(t.Context(), heartbeat.Registration{})
		require.NoError(t, err)
	}
	register(15, original)
	register(12, backup.then(5, 3, 'b'))
	_, err := client.Heartbeat(t.Context(), heartbeat.Request{BrokerEpoch: 12, Since: markOf(t, original)})
	require.ErrorIs(t, err, errcode.HistoryMismatch)
	_, err = client.AlterPartition(t.Context(), assignment.ISRRequest{})
	require.ErrorIs(t, err, errcode.HistoryMismatch, "the client knows the heartbeat for that of its own registration")
}
