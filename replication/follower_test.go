package replication_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

func TestWhatAFollowerMakesOfAnAnswer(t *testing.T) {
	diverged := func(p replication.Position) replication.Answer {
		return replication.Answer{Outcome: replication.Diverged, Diverging: p}
	}
	matched := replication.Answer{Outcome: replication.Matched}
	for name, tc := range map[string]struct {
		answer  replication.Answer
		batches []replication.Position
		next    replication.Position // It fetches from there afterwards.
		refusal errcode.Code
	}{
		"nothing":                   {answer: matched, next: at(5, 30)},
		"records":                   {answer: matched, batches: []replication.Position{at(5, 32), at(9, 35)}, next: at(9, 35)},
		"its last epoch is shorter": {answer: diverged(at(5, 25)), next: at(5, 25)},
		"its last epoch is unknown": {answer: diverged(at(3, 28)), next: at(3, 20)},
		"an epoch that it lacks":    {answer: diverged(at(4, 28)), next: at(3, 20)},
		"no epoch is shared":        {answer: diverged(at(2, 15)), next: at(-1, 10)},
		"before its start":          {answer: diverged(at(3, 4)), next: at(-1, 4)},
		"the leader starts later":   {answer: replication.Answer{Outcome: replication.OutOfRange, Start: 40}, next: at(-1, 40)},

		"out of range within the log": {answer: replication.Answer{Outcome: replication.OutOfRange, Start: 30}, refusal: errcode.InvalidRequest},
		"Kafka's undefined epoch":     {answer: diverged(at(-1, -1)), refusal: errcode.InvalidRequest},
		"an unknown outcome":          {answer: replication.Answer{}, refusal: errcode.InvalidRequest},
		"records of an earlier epoch": {answer: matched, batches: []replication.Position{at(4, 31)}, refusal: errcode.CorruptMessage},
		"records of a future epoch":   {answer: matched, batches: []replication.Position{at(10, 31)}, refusal: errcode.CorruptMessage},
		"records that it has":         {answer: matched, batches: []replication.Position{at(5, 30)}, refusal: errcode.CorruptMessage},
	} {
		l := lone(t, 2, replication.Contents{Start: 10, Ends: []replication.Position{at(3, 20), at(5, 30)}})
		fetch, _, err := l.NextFetch()
		require.NoError(t, err)
		change, err := l.BeginFollow(fetch, tc.answer, tc.batches)
		assert.Equal(t, tc.refusal, errcode.Of(err), name)
		if err != nil {
			tc.next = fetch.From
		}
		if change.Kind != replication.Nothing {
			l.End(0)
		}
		if l.BeginSync() {
			l.EndSync()
		}
		fetch, _, err = l.NextFetch()
		require.NoError(t, err, name)
		assert.Equal(t, tc.next, fetch.From, name)
	}
}

func TestAReplacementIsBehindUntilItHoldsWhatWasPromised(t *testing.T) {
	_, _, three := trio(t)
	three.rebuild()
	three.recover()
	require.NoError(t, three.fetch(1))
	three.rebuild()
	for range 2 {
		assert.True(t, three.behind())
		three.set.Changed()
		three.recover()
		require.NoError(t, three.fetch(1))
	}
	assert.False(t, three.behind())
	assert.NotEmpty(t, three.set.Changed())
}

func TestAPromiseThatTheLeaderCannotMatchIsVoid(t *testing.T) {
	one, two, _ := trio(t)
	one.produce(3)
	one.leave()
	one.nextFetch()
	one.rebuild()
	one.recover()
	assert.True(t, one.behind())
	two.level(one)
	assert.False(t, one.behind())
}

// Kafka leaves a partition's records out of a response that is full.
func TestAnAnswerWithoutRecordsDoesNotVoidAPromiseOfThisEpoch(t *testing.T) {
	_, _, three := trio(t)
	three.beat(true)
	three.start(false)
	three.recover()
	three.nextFetch()
	three.rebuild()
	three.recover()
	require.NoError(t, three.beginFollow(three.nextFetch(), replication.Answer{Outcome: replication.Matched}, nil))
	assert.True(t, three.behind())
}

func TestRecovered(t *testing.T) {
	for name, tc := range map[string]struct {
		contents replication.Contents
		state    replication.State
		refusal  errcode.Code
		offsets  replication.Offsets
	}{
		"all that it held": {
			contents: replication.Contents{Ends: []replication.Position{at(0, 1), at(0, 3)}},
			state:    replication.Ready, offsets: replication.Offsets{Committed: 2, Held: 3, End: 3},
		},
		"a watermark past the end": {
			contents: replication.Contents{Start: 1, Ends: []replication.Position{at(0, 3)}, Committed: 9},
			state:    replication.Ready, offsets: replication.Offsets{Start: 1, Committed: 3, Held: 3, End: 3},
		},
		"less than it held": {contents: replication.Contents{Start: 1}, state: replication.Short, refusal: errcode.KafkaStorageError},
		"a negative start":  {contents: replication.Contents{Start: -1}, refusal: errcode.InvalidRequest},
		"falling epochs":    {contents: replication.Contents{Start: 1, Ends: []replication.Position{at(1, 2), at(0, 3)}}, refusal: errcode.InvalidRequest},

		"batches below the start": {
			contents: replication.Contents{Start: 2, Ends: []replication.Position{at(0, 1), at(0, 2), at(0, 3)}},
			state:    replication.Ready, offsets: replication.Offsets{Start: 2, Committed: 2, Held: 3, End: 3},
		},
		"only batches below the start": {
			contents: replication.Contents{Start: 5, Ends: []replication.Position{at(0, 3)}},
			state:    replication.Ready, offsets: replication.Offsets{Start: 5, Committed: 5, Held: 5, End: 5},
		},
	} {
		_, two, _ := trio(t)
		two.log.Close(errIO)
		two.open(two.log, replication.SameCopy)
		assert.Equal(t, tc.refusal, errcode.Of(two.log.Recovered(tc.contents)), name)
		state, _ := two.log.State()
		assert.Equal(t, tc.state, state, name)
		assert.Equal(t, tc.offsets, two.log.Offsets(), name)
	}
}

// Without its epoch, a complete copy would lose an election to any that has a record.
func TestALogThatIsAllTrimmedReportsItsLastEpoch(t *testing.T) {
	_, two, _ := trio(t)
	assert.ErrorIs(t, two.trim(3), errcode.OffsetOutOfRange)
	require.NoError(t, two.trim(2))
	assert.Equal(t, at(0, 2), two.log.Report(1).End)
	recovered := lone(t, 2, replication.Contents{Start: 2, Ends: []replication.Position{at(0, 2)}})
	assert.Equal(t, at(0, 2), recovered.Report(1).End)
}

func TestAnAnswerThatHasBeenOvertakenIsRefused(t *testing.T) {
	for name, overtake := range map[string]func(one, three *broker){
		"by another leader": func(one, _ *broker) { one.leave() },
		"by records":        func(one, three *broker) { one.produce(1); one.level(three) },
	} {
		one, _, three := trio(t)
		fetch := three.nextFetch()
		overtake(one, three)
		assert.ErrorIs(t, three.beginFollow(fetch, replication.Answer{Outcome: replication.Diverged}, nil), errcode.FencedLeaderEpoch, name)
	}
}
