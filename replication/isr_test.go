package replication_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// refuseAfterATimeout has a proposal to add a follower time out, and its repeat refused as Kafka
// would. It returns a function that delivers the first try.
func (b *broker) refuseAfterATimeout(follower *broker) (arrive func() errcode.Code) {
	b.kafkaWire = true
	follower.leave()
	b.level(follower)
	b.poll()
	late := *b.request
	b.timeOut()
	follower.beat(true)
	b.now = b.now.Add(time.Second)
	b.poll()
	b.answer()
	follower.beat(false)
	return func() errcode.Code { return b.Commit(b.AlterPartition(late)).Codes[0] }
}

func TestALeaderVoidsAnUnansweredProposalThatKafkaLeavesValid(t *testing.T) {
	one, two, three := trio(t)
	arrive := one.refuseAfterATimeout(three)
	done := one.produce(1)
	one.level(two)
	require.ErrorIs(t, *done, errWaiting)

	one.now = one.now.Add(time.Second)
	one.poll()
	one.answer()
	one.publish()
	assert.ElementsMatch(t, []int32{1, 2}, one.partition().ISR)
	assert.Equal(t, errcode.InvalidUpdateVersion, arrive())
	three.beat(true)
	one.publish()
	one.poll()
	assert.NoError(t, *done)
}

func TestALeaderThatIsAloneWaitsALagTimeForAnUnansweredProposal(t *testing.T) {
	c := newCluster(t, 2, 1, replication.Synced)
	one, two := c.broker(1), c.broker(2)
	one.refuseAfterATimeout(two)
	two.beat(true)
	done := one.produce(1)
	one.ticks(4)
	require.ErrorIs(t, *done, errWaiting)
	one.ticks(1)
	assert.NoError(t, *done)
}

// trail has a follower make a round trip, during which the others commit what they can of a new record.
func (b *broker) trail(leader, other *broker) *error {
	require.NoError(b.t, b.fetch(all))
	done := leader.produce(1)
	leader.level(other)
	return done
}

func TestAFollowerThatIsAlwaysARoundTripBehindJoins(t *testing.T) {
	one, two, three := trio(t)
	three.leave()
	one.produce(1)
	one.level(two)
	for range 3 {
		three.trail(one, two)
		one.propose()
	}
	assert.Len(t, one.partition().ISR, 3)
}

func TestCommitsDoNotWaitLongForAFollowerThatIsCatchingUp(t *testing.T) {
	for name, fallOut := range map[string]func(one, three *broker){
		"it falls silent": func(one, _ *broker) { one.ticks(1) },
		"it gets only a part": func(_, three *broker) {
			require.NoError(t, three.fetch(1))
		},
	} {
		one, two, three := trio(t)
		three.leave()
		one.produce(1)
		one.level(two)
		require.NoError(t, *three.trail(one, two), name)
		one.produce(5)
		one.level(two)
		require.NoError(t, three.fetch(1))
		done := one.produce(1)
		one.level(two)
		require.ErrorIs(t, *done, errWaiting, name)
		fallOut(one, three)
		assert.NoError(t, *done, name)
	}
}

func TestAWaitForWhatWasNeverAppendedIsRefused(t *testing.T) {
	one, _, _ := trio(t)
	for _, end := range []replication.Position{at(replication.NoEpoch, 0), at(0, 3)} {
		result := errWaiting
		one.log.OnCommit(end, func(err error) { result = err })
		assert.ErrorIs(t, result, errcode.InvalidRequest, end)
	}
}
