package replication_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

func at(epoch int32, offset int64) replication.Position {
	return replication.Position{Epoch: epoch, Offset: offset}
}

// trio returns three brokers with a minimum of 2, of which the first has committed two records.
func trio(t require.TestingT) (one, two, three *broker) {
	c := newCluster(t, 3, 2, replication.Synced)
	one, two, three = c.brokers[0], c.brokers[1], c.brokers[2]
	done := one.produce(2)
	one.level(two, three)
	require.NoError(t, *done)
	return one, two, three
}

// leave takes a broker out of the ISR and its leadership, and lets it be admitted again.
func (b *broker) leave() {
	b.beat(true)
	b.beat(false)
	b.publish()
}

func (b *broker) nextFetch() replication.Fetch {
	fetch, _, err := b.log.NextFetch()
	require.NoError(b.t, err)
	return fetch
}

func (b *broker) ticks(n int) {
	for range n {
		b.now = b.now.Add(tick)
		b.propose()
	}
}

// lone returns broker 1's log of a partition that broker 2 follows from outside the ISR, in epoch 9.
func lone(t *testing.T, leader int32, contents replication.Contents) *replication.Log {
	p := assignment.Partition{Replicas: []int32{1, 2}, ISR: []int32{leader}, Leader: leader, LeaderEpoch: 9}
	l := replication.NewSet(replication.Config{Broker: 1}).Open(&p, 1, nil, replication.OtherCopy)
	require.NoError(t, l.Recovered(contents))
	return l
}

func TestWritable(t *testing.T) {
	for name, tc := range map[string]struct {
		p    assignment.Partition
		want bool
	}{
		"no minimum":                   {assignment.Partition{ISR: []int32{1}}, true},
		"at the minimum":               {assignment.Partition{ISR: []int32{1, 2}, MinISR: 2}, true},
		"below it":                     {assignment.Partition{ISR: []int32{1}, MinISR: 2}, false},
		"a replica is eligible":        {assignment.Partition{ISR: []int32{1}, Eligible: []int32{2}}, false},
		"a removed broker is eligible": {assignment.Partition{ISR: []int32{1}, Eligible: []int32{4}}, true},
	} {
		tc.p.Replicas = []int32{1, 2, 3}
		assert.Equal(t, tc.want, replication.Writable(&tc.p), name)
	}
}

func TestTheLeaderComparesLogsByEpoch(t *testing.T) {
	for name, tc := range map[string]struct {
		from      replication.Position
		outcome   replication.Outcome
		diverging replication.Position
	}{
		"level":                         {from: at(5, 30), outcome: replication.Matched},
		"within an epoch":               {from: at(3, 15), outcome: replication.Matched},
		"at the end of an epoch":        {from: at(3, 20), outcome: replication.Matched},
		"empty at the start":            {from: at(-1, 10), outcome: replication.Matched},
		"past the end of an epoch":      {at(3, 21), replication.Diverged, at(3, 20)},
		"past the end":                  {at(5, 31), replication.Diverged, at(5, 30)},
		"in an epoch that it lacks":     {at(4, 18), replication.Diverged, at(3, 20)},
		"in a later epoch":              {at(7, 25), replication.Diverged, at(5, 30)},
		"a trimmed epoch, at the start": {at(2, 10), replication.Diverged, at(2, 0)},
		"a trimmed epoch, further":      {at(2, 12), replication.Diverged, at(2, 0)},
		"before the start":              {from: at(3, 9), outcome: replication.OutOfRange},
		"empty before the start":        {from: at(-1, 0), outcome: replication.OutOfRange},
		"empty past the end":            {from: at(-1, 31), outcome: replication.OutOfRange},
	} {
		l := lone(t, 1, replication.Contents{Start: 10, Ends: []replication.Position{at(3, 20), at(5, 30)}})
		want := replication.Answer{Start: 10, Committed: 30, Until: tc.from.Offset, Outcome: tc.outcome, Diverging: tc.diverging}
		if tc.outcome == replication.Matched {
			want.Until = 30
		}
		answer, err := l.ServeFetch(replication.Fetch{Follower: 2, LeaderEpoch: 9, From: tc.from})
		require.NoError(t, err, name)
		assert.Equal(t, want, answer, name)
	}
}

func TestAFetchIsRefusedUnlessItsEpochAndFollowerAreKnown(t *testing.T) {
	for fetch, want := range map[replication.Fetch]errcode.Code{
		{Follower: 2, LeaderEpoch: 8}:  errcode.FencedLeaderEpoch,
		{Follower: 2, LeaderEpoch: 10}: errcode.UnknownLeaderEpoch,
		{Follower: 3, LeaderEpoch: 9}:  errcode.UnknownLeaderEpoch,
	} {
		_, err := lone(t, 1, replication.Contents{}).ServeFetch(fetch)
		assert.ErrorIs(t, err, want, fetch)
	}
	_, err := lone(t, 2, replication.Contents{}).ServeFetch(replication.Fetch{Follower: 2, LeaderEpoch: 9})
	assert.ErrorIs(t, err, errcode.NotLeaderOrFollower)
}

func TestRecordsThatDivergeBeforeTheLeadersStartAreDropped(t *testing.T) {
	for _, uncommitted := range []int{2, 3} {
		one, two, three := trio(t)
		one.produce(uncommitted)
		one.leave()
		two.produce(4)
		two.level(three)
		require.NoError(t, two.trim(4))
		two.level(one)
		assert.EqualValues(t, 4, one.first)
		assert.Equal(t, two.records, one.records)
	}
}

func TestACompleteFollowerKeepsItsRecordsWhenTheLeaderHasTrimmedAll(t *testing.T) {
	one, two, three := trio(t)
	require.NoError(t, one.trim(2))
	three.beat(true)
	two.beat(true)
	one.publish()
	require.Equal(t, []int32{2}, one.partition().Eligible)
	one.log.Close(errIO)
	one.open(one.log, replication.SameCopy)
	one.recover()
	one.level(two)
	assert.Len(t, two.records, 2)
}

func TestANewLeaderServesNoFetchUntilWhatItInheritedIsSynced(t *testing.T) {
	one, two, three := trio(t)
	one.produce(1)
	fetch := two.nextFetch()
	answer, records, err := one.serve(fetch, all)
	require.NoError(t, err)
	require.NoError(t, two.beginFollow(fetch, answer, records))
	one.leave()
	assert.ErrorIs(t, three.fetch(all), replication.ErrBusy)
	two.endChange()
	assert.ErrorIs(t, three.fetch(all), replication.ErrBusy)
	two.sync()
	assert.NoError(t, three.fetch(all))
	assert.EqualValues(t, 3, two.log.Offsets().Inherited)
}

func TestAFollowerLeavesAfterTheLagTimeBehind(t *testing.T) {
	one, two, three := trio(t)
	one.ticks(20)
	assert.Len(t, one.partition().ISR, 3, "it has everything")
	for range 20 {
		one.produce(2)
		require.NoError(t, three.fetch(all))
		one.level(two)
		one.ticks(1)
	}
	assert.Len(t, one.partition().ISR, 3, "it is never level, but keeps up")

	one.level(three)
	done := one.produce(1)
	one.level(two)
	one.ticks(4)
	assert.ErrorIs(t, *done, errWaiting)
	one.ticks(1)
	assert.Equal(t, []int32{1, 2}, one.partition().ISR)
	assert.NoError(t, *done)
}

func TestAFollowerJoinsOnlyWithAllThatTheLeaderInherited(t *testing.T) {
	one, two, three := trio(t)
	three.leave()
	done := one.produce(2)
	require.NoError(t, two.fetch(all))
	_, _, err := one.serve(two.nextFetch(), all) // The answer, with the high watermark, is lost.
	require.NoError(t, err)
	require.NoError(t, *done)
	one.leave()
	require.EqualValues(t, 2, two.log.Offsets().Committed)

	for _, want := range [][]int32{{2}, {2}, {2, 3}} {
		require.NoError(t, three.fetch(1))
		two.propose()
		assert.Equal(t, want, two.partition().ISR)
	}
}

func TestCommitsWaitForAProposedFollowerUntilTheOutcomeIsKnown(t *testing.T) {
	for code, waits := range map[errcode.Code]bool{
		errcode.None: true, errcode.RequestTimedOut: true, errcode.InvalidUpdateVersion: true, errcode.IneligibleReplica: false,
	} {
		one, two, three := trio(t)
		three.leave()
		one.level(three)
		one.poll()
		require.Equal(t, []int32{1, 2, 3}, one.request.Changes[0].ISR)
		one.request = nil
		one.set.Answered(one.now, assignment.ISRResponse{Codes: []errcode.Code{code}}, nil)
		done := one.produce(1)
		one.level(two)
		assert.Equal(t, waits, *done != nil, code)

		one.now = one.now.Add(tick)
		one.poll()
		require.Equal(t, waits && code != errcode.None, one.request != nil, code)
		if one.request != nil {
			assert.Equal(t, code == errcode.RequestTimedOut, one.request.Changes[0].Supersedes, code)
		}
	}
}

func TestABarredFollowerGetsAnotherChance(t *testing.T) {
	one, _, three := trio(t)
	three.beat(true)
	one.publish()
	one.level(three)
	one.poll()
	require.Nil(t, one.request, "it is fenced")

	three.beat(false)
	one.publish()
	one.poll()
	require.NotNil(t, one.request)
	one.request = nil
	one.set.Answered(one.now, assignment.ISRResponse{Codes: []errcode.Code{errcode.IneligibleReplica}}, nil)
	one.level(three)
	one.poll()
	require.Nil(t, one.request, "the controller has refused it")
	one.ticks(1)
	assert.Len(t, one.partition().ISR, 3)
}

func TestAFollowerThatWasRemovedRejoinsOnlyAfterANewFetch(t *testing.T) {
	one, _, three := trio(t)
	three.leave()
	one.ticks(2)
	assert.Equal(t, []int32{1, 2}, one.partition().ISR)
	one.level(three)
	one.propose()
	assert.Len(t, one.partition().ISR, 3)
}

func TestOnlyTheLeaderOfAnEpochLeadsInIt(t *testing.T) {
	one, two, _ := trio(t)
	assert.NoError(t, one.log.Leads(0))
	assert.ErrorIs(t, two.log.Leads(0), errcode.NotLeaderOrFollower)
	assert.NoError(t, one.log.Leads(replication.NoEpoch))
	assert.ErrorIs(t, two.log.Leads(replication.NoEpoch), errcode.NotLeaderOrFollower)
	one.leave()
	assert.ErrorIs(t, one.log.Leads(0), errcode.FencedLeaderEpoch)
	assert.NoError(t, two.log.Leads(1))
	two.log.Close(errIO)
	assert.ErrorIs(t, two.log.Leads(1), errIO)
}

func TestAFetchFromAnEarlierProcessCountsForNothing(t *testing.T) {
	one, _, three := trio(t)
	late := three.nextFetch()
	three.beat(true)
	three.cut(0)
	three.start(true)
	three.recover()
	three.leave()
	for _, fetch := range []replication.Fetch{late, three.nextFetch(), late} {
		_, _, err := one.serve(fetch, all)
		require.NoError(t, err)
		one.poll()
		assert.Nil(t, one.request)
	}
	require.NoError(t, three.fetch(all))
	for _, fetch := range []replication.Fetch{three.nextFetch(), late} {
		_, _, err := one.serve(fetch, all)
		require.NoError(t, err)
	}
	one.propose()
	assert.Len(t, one.partition().ISR, 3)
}

// A rebuilt controller can give a broker a lower epoch than a lost one did.
func TestAFetchUnderAnUnregisteredEpochDoesNotShutAFollowerOut(t *testing.T) {
	for _, inSync := range []bool{true, false} {
		one, two, three := trio(t)
		if !inSync {
			three.leave()
		}
		ghost := three.nextFetch()
		ghost.BrokerEpoch += 1000
		for _, fetch := range []replication.Fetch{ghost, three.nextFetch()} {
			_, _, err := one.serve(fetch, all)
			require.NoError(t, err)
		}
		one.propose()
		done := one.produce(1)
		one.level(two, three)
		one.propose()
		assert.NoError(t, *done)
		assert.Len(t, one.partition().ISR, 3)
	}
}

func TestAWaitingWriteFailsWhenItsEpochOrLogEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		end  func(*broker)
		want error
	}{
		"deposed":              {(*broker).leave, errcode.NotLeaderOrFollower},
		"closed":               {func(b *broker) { b.log.Close(errIO) }, errIO},
		"closed with no cause": {func(b *broker) { b.log.Close(nil) }, errcode.NotLeaderOrFollower},
	} {
		one, _, _ := trio(t)
		done := one.produce(1)
		tc.end(one)
		assert.ErrorIs(t, *done, tc.want, name)
		assert.ErrorIs(t, one.beginAppend(1), tc.want, name)
	}
}

func TestAnotherLeadersRecordAtTheSameOffsetIsNoCommit(t *testing.T) {
	one, two, three := trio(t)
	require.NoError(t, one.beginAppend(1))
	end := *one.endChange()
	one.sync()
	one.leave()
	two.produce(1)
	two.level(three, one)
	require.Equal(t, end.Offset, one.log.Offsets().Committed)
	var results []error
	for _, p := range []replication.Position{end, at(end.Epoch, 2)} {
		one.log.OnCommit(p, func(err error) { results = append(results, err) })
	}
	require.Len(t, results, 2)
	assert.ErrorIs(t, results[0], errcode.NotLeaderOrFollower)
	assert.NoError(t, results[1])
}

func TestEndWithoutAChangeOrRecordsMovesNothing(t *testing.T) {
	one := newCluster(t, 3, 2, replication.Unsynced).brokers[0]
	one.produce(2)
	before := one.log.Offsets()
	assert.Equal(t, at(0, 2), one.log.End(0))
	require.NoError(t, one.beginAppend(1))
	assert.Equal(t, at(0, 2), one.log.End(-1))
	assert.Equal(t, before, one.log.Offsets())
}

func TestTheTurnToAppendPassesInOrder(t *testing.T) {
	one, _, _ := trio(t)
	come := func(turn <-chan struct{}) bool {
		select {
		case <-turn:
			return true
		default:
			return false
		}
	}
	require.NoError(t, one.beginAppend(1))
	require.ErrorIs(t, one.beginAppend(1), replication.ErrBusy)
	first, second, third := one.log.Turn(), one.log.Turn(), one.log.Turn()
	turns := func() []bool { return []bool{come(first), come(second), come(third)} }
	one.endChange()
	assert.Equal(t, []bool{true, false, false}, turns())
	require.NoError(t, one.beginAppend(1))
	one.log.Abort()
	assert.Equal(t, []bool{true, true, false}, turns())
	one.log.Close(errIO)
	assert.Equal(t, []bool{true, true, true}, turns())
}
