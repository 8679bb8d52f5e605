package logdirs

import (
	"context"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// outlag is long enough for a follower that is behind to leave the ISR.
const outlag = replication.DefaultLagTime * 3 / 2

// outcome returns what a wait for a commit has ended with by now.
func outcome(t *testing.T, result <-chan error) error {
	t.Helper()
	settle()
	require.Len(t, result, 1, "it is still waiting")
	return <-result
}

func TestARecordIsCommittedOnceItIsSyncedOnTheWholeISR(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Synced)
		thaw := one.host.drives[d1].hang(memdisk.OpSync)
		committed := one.produce("c")
		assert.False(t, two.fetch(one, 1), "a follower gets nothing that the leader could lose")
		thaw()
		settle()
		one.level(two)
		three.fetch(one, 1)
		assert.Empty(t, committed, "only the next fetch says that it has the record")
		assert.Equal(t, replication.Offsets{Committed: 2, Held: 3, End: 3}, one.Offsets())
		three.fetch(one, 1)
		require.NoError(t, outcome(t, committed))
		assert.EqualValues(t, 3, three.Offsets().Committed)

		for _, l := range []*records{one, two, three} {
			l.host.crash()
			pass(10 * time.Second)
			assert.Equal(t, "abc", l.host.start().attach(0).letters())
		}
	})
}

func TestAppendsTakeTurnsAndShareASync(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1).start()
		c.create("t", 1, 1)
		l := h.attach(0)
		h.drives[d1].on(func(op memdisk.Op, _ string) error {
			time.Sleep(map[memdisk.Op]time.Duration{memdisk.OpWrite: time.Millisecond, memdisk.OpSync: 100 * time.Millisecond}[op])
			return nil
		})
		var writers sync.WaitGroup
		for range 50 {
			writers.Go(func() {
				end, err := l.add("x")
				assert.NoError(t, err)
				assert.NoError(t, l.WaitCommitted(t.Context(), end))
			})
		}
		writers.Wait()
		h.drives[d1].heal()
		assert.Equal(t, strings.Repeat("x", 50), l.letters())
		assert.EqualValues(t, 2, l.syncs.Load())
	})
}

func TestAWaitingWriteFailsAtOnceWhenTheRoleEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		end  func(*rig, *records)
		want errcode.Code
	}{
		"the disk dies": {func(_ *rig, l *records) {
			l.host.drives[d1].fail(syscall.EIO)
			_ = l.Read(func() error { return syscall.EIO })
		}, errcode.KafkaStorageError},
		"another leads": {func(c *rig, l *records) {
			require.NoError(c.t, c.Reassign(c.t.Context(), l.Partition().Key, []int32{2, 3}))
		}, errcode.NotLeaderOrFollower},
		"the topic is deleted": {func(c *rig, _ *records) { c.deleteTopic() }, errcode.NotLeaderOrFollower},
		"the node stops":       {func(_ *rig, l *records) { l.host.stop() }, errcode.NotLeaderOrFollower},
	} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			one, _, _ := c.trio(replication.Synced)
			committed := one.produce("c")
			tc.end(c, one)
			assert.Equal(t, tc.want, ErrorCode(outcome(t, committed)), name)
		})
	}
}

func TestTheISRShrinksAndGrowsAndBelowItsMinimumNothingIsWritten(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Synced)
		pass(2 * outlag)
		assert.Len(t, c.partition(0).ISR, 3, "a follower that has everything does not lag")

		committed := one.produce("c")
		one.level(two)
		pass(replication.DefaultLagTime - time.Second)
		assert.Empty(t, committed)
		pass(outlag - replication.DefaultLagTime)
		assert.Equal(t, []int32{1, 2}, c.partition(0).ISR)
		require.NoError(t, outcome(t, committed))

		committed = one.produce("d")
		pass(outlag)
		assert.Equal(t, []int32{2}, c.partition(0).Eligible)
		assert.Empty(t, committed, "broker 2 could be elected without it")
		_, err := one.add("e")
		assert.Equal(t, errcode.NotEnoughReplicas, ErrorCode(err))
		assert.Equal(t, errcode.NotEnoughReplicas, ErrorCode(one.Write(func() error { return nil })))

		one.level(three)
		assert.Equal(t, []int32{1, 3}, c.partition(0).ISR)
		require.NoError(t, outcome(t, committed))
		assert.NoError(t, one.Write(func() error { return nil }))
	})
}

func TestAFollowerCutsWhatItsNewLeaderLacks(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Synced)
		one.produce("xyz")
		one.level(three)
		one.host.stop()
		settle()
		two.produce("c")
		stale := three.nextFetch()
		two.level(three)
		assert.Equal(t, "abc", three.letters())
		assert.ErrorIs(t, three.Follow(stale, replication.Answer{Outcome: replication.Diverged}, nil, nil), errcode.FencedLeaderEpoch)

		one = one.host.start().attach(0)
		two.level(one)
		assert.Equal(t, "abc", one.letters())
		assert.Equal(t, []int32{2, 3, 1}, c.partition(0).ISR)
		assert.Equal(t, replication.Position{Epoch: 0, Offset: 2}, one.EndOfEpoch(0))
	})
}

func TestRecordsThatWereReadByADeposedLeaderAreNotSent(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, _ := c.trio(replication.Synced)
		one.produce("c")
		_, err := one.ServeFetch(two.nextFetch(), func(int64) error {
			require.NoError(t, c.Reassign(t.Context(), one.Partition().Key, []int32{1, 2}))
			settle()
			return nil
		})
		assert.ErrorIs(t, err, errcode.FencedLeaderEpoch)
	})
}

func TestALateFetchOfADiscardedCopyCountsForNothing(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, _, three := c.trio(replication.Synced)
		late := three.nextFetch()
		require.NoError(t, three.Discard(t.Context(), nil))
		settle()
		three = three.host.attach(0)
		require.Equal(t, late.BrokerEpoch, three.nextFetch().BrokerEpoch)
		require.Equal(t, late.LeaderEpoch, three.nextFetch().LeaderEpoch)

		for _, held := range []string{"", "a"} {
			_, _, err := one.serve(late, 1)
			require.NoError(t, err)
			pass(outlag)
			assert.Equal(t, held, three.letters())
			assert.Equal(t, []int32{1, 2}, c.partition(0).ISR)
			three.fetch(one, 1)
		}
		one.level(three)
		assert.Equal(t, three.host.dir(three.Dir()).ID, three.host.recorded())
		assert.Equal(t, []int32{1, 2, 3}, c.partition(0).ISR)
	})
}

func TestAnUnansweredProposalIsAwaitedEvenByTheNextCopy(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Synced)
		three.host.stop()
		three = three.host.start().attach(0)
		one.host.link.cut(reports)
		one.level(three)
		require.Equal(t, []int32{1, 2, 3}, one.host.link.proposal.Load().ISR)
		assert.Equal(t, c.registration(3).Epoch, one.host.link.proposal.Load().BrokerEpochs[2])

		_, err := one.Append(func(replication.Position) (int64, error) { return 0, syscall.EMFILE })
		require.ErrorIs(t, err, syscall.EMFILE)
		assert.Equal(t, errcode.KafkaStorageError, ErrorCode(one.Err()))
		settle()
		one = one.host.attach(0)
		committed := one.produce("c")
		one.level(two)
		pass(time.Second)
		assert.Empty(t, committed)
		assert.True(t, one.host.link.proposal.Load().Supersedes)

		three.host.stop()
		one.host.link.mend()
		pass(3 * time.Second)
		require.NoError(t, outcome(t, committed))
		assert.Equal(t, []int32{1, 2}, c.partition(0).ISR)
	})
}

func TestACorruptLogIsDiscardedAndItsDiskKeepsServing(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, _, three := c.trio(replication.Synced)
		h := three.host
		h.stop()
		require.NoError(t, three.writeAt(0, appendRecord(nil, 0, '!')))
		_, err := h.start().tryAttach(0)
		require.ErrorIs(t, err, errcode.CorruptMessage)
		settle()
		three = h.attach(0)
		one.level(three)
		assert.Equal(t, "ab", three.letters())
		assert.Len(t, c.partition(0).ISR, 3)
		assert.NoError(t, h.dir(d1).Err)
		assert.Equal(t, 1, h.dir(d1).Strays)
	})
}

func TestARecoveryThatFailsIsTriedAgainAfterARest(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1).start()
		c.create("t", 1, 1)
		h.news()
		h.drives[d1].fail(syscall.EMFILE, memdisk.OpCreate)
		_, err := h.tryAttach(0)
		require.ErrorIs(t, err, syscall.EMFILE)
		h.drives[d1].heal()
		settle()
		assert.Equal(t, []string{"t-0 offline"}, h.news())
		assert.ErrorContains(t, h.AcceptLoss("t", 0), "not lost")
		pass(time.Second)
		assert.Equal(t, []string{"t-0 opened", "t-0 leader"}, h.news())
		assert.NoError(t, outcome(t, h.attach(0).produce("a")))
	})
}

func TestACopyThatComesBackShorterIsNotElected(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Unsynced)
		three.host.stop()
		h := two.host
		h.drives[d1].fail(syscall.EIO)
		pass(2 * time.Second)
		one.host.stop()
		require.Equal(t, []int32{2}, c.partition(0).Eligible)

		h.drives[d1].heal()
		require.NoError(t, two.Truncate(1))
		require.NoError(t, h.RestoreDir(t.Context(), d1))
		settle()
		_, err := h.tryAttach(0)
		require.ErrorContains(t, err, "reached offset 2, and now ends at 1")
		settle()
		assert.Equal(t, assignment.NoLeader, c.partition(0).Leader)
		assert.Equal(t, dirid.Lost, h.recorded())

		one = one.host.start().attach(0)
		two = h.attach(0)
		one.level(two)
		assert.Equal(t, "ab", two.letters())
		assert.Equal(t, []int32{1, 2}, c.partition(0).ISR)
	})
}

func TestTrimAndNotify(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, _ := c.trio(replication.Synced)
		changed := make(chan struct{}, 1)
		stop := one.Notify(changed)
		committed := one.produce("c")
		assert.Len(t, changed, 1)
		<-changed
		stop()

		removed := 0
		remove := func() error { removed++; return nil }
		assert.ErrorIs(t, one.Trim(3, remove), errcode.OffsetOutOfRange)
		require.NoError(t, one.Trim(2, remove))
		assert.Equal(t, 1, removed)
		fetch := two.nextFetch()
		fetch.From.Offset = 1
		answer, _, err := one.serve(fetch, 1)
		require.NoError(t, err)
		assert.Equal(t, replication.Answer{Outcome: replication.OutOfRange, Start: 2, Committed: 2, Until: 1}, answer)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Equal(t, errcode.RequestTimedOut, ErrorCode(one.WaitCommitted(ctx, replication.Position{Offset: 3})))
		one.host.stop()
		assert.Error(t, outcome(t, committed))
		assert.Empty(t, changed)
	})
}

func TestAConsumerGetsOnlyWhatIsCommitted(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Synced)
		consume := func(l *records, offset int64) (until int64, outcome replication.Outcome, err error) {
			answer, err := l.ServeConsumer(replication.NoEpoch, offset, func(limit int64) error { until = limit; return nil })
			return until, answer.Outcome, err
		}
		one.produce("c")
		one.level(two)
		for offset, want := range map[int64][]any{
			0: {int64(2), replication.Matched, nil}, 2: {int64(0), replication.Matched, nil}, 4: {int64(0), replication.OutOfRange, errcode.OffsetOutOfRange},
		} {
			until, outcome, err := consume(one, offset)
			assert.Equal(t, want, []any{until, outcome, err}, "offset %d", offset)
		}
		_, _, err := consume(two, 0)
		assert.ErrorIs(t, err, errcode.NotLeaderOrFollower)

		one.host.stop()
		_, _, err = consume(two, 2)
		assert.ErrorIs(t, err, errcode.OffsetNotAvailable)
		two.level(three)
		until, _, err := consume(two, 2)
		require.NoError(t, err)
		assert.EqualValues(t, 3, until)
	})
}

func TestLeadsSaysWhetherToAnswerAClient(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, _ := c.trio(replication.Synced)
		require.NoError(t, c.Reassign(t.Context(), one.Partition().Key, []int32{1, 2}))
		settle()
		epoch := one.Partition().LeaderEpoch
		assert.NoError(t, one.Leads(replication.NoEpoch))
		assert.NoError(t, one.Leads(epoch))
		assert.ErrorIs(t, one.Leads(epoch-1), errcode.FencedLeaderEpoch)
		assert.ErrorIs(t, one.Leads(epoch+1), errcode.UnknownLeaderEpoch)
		assert.ErrorIs(t, two.Leads(replication.NoEpoch), errcode.NotLeaderOrFollower)
		one.host.stop()
		assert.Error(t, one.Leads(replication.NoEpoch))
	})
}
