package logdirs

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/errcode"
)

func TestProposalOnOutdatedMetadataIsRefused(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.pair()
		before := one.replica(0).Partition()
		require.NoError(t, one.ProposeISR(t.Context(), before, []int32{1}))
		settle()
		assert.Equal(t, []string{"t-0 leader"}, one.news())
		now := one.replica(0).Partition()
		assert.Equal(t, []int32{1}, now.ISR)

		assert.Equal(t, errcode.InvalidUpdateVersion, ErrorCode(one.ProposeISR(t.Context(), before, []int32{1, 2})))
		assert.ErrorContains(t, two.ProposeISR(t.Context(), now, []int32{2}), "the leader is 1")
		for want, isr := range map[string][]int32{"lacks the leader": nil, "7 is not a replica": {1, 7}, "twice": {1, 2, 1}} {
			assert.ErrorContains(t, one.ProposeISR(t.Context(), now, isr), want)
		}
		two.drives[d1].fail(syscall.EIO)
		pass(2 * time.Second)
		assert.Equal(t, errcode.IneligibleReplica, ErrorCode(one.ProposeISR(t.Context(), c.partition(0), []int32{1, 2})))
		assert.Equal(t, []int32{1}, c.partition(0).ISR)
	})
}

func TestProposalSupersedesOnlyAnUnansweredOneFromItsEpoch(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		supersedes := func(index int32, isr ...int32) bool {
			_ = h.ProposeISR(t.Context(), c.partition(index), isr) // the request is what matters
			settle()
			return h.link.proposal.Load().Supersedes
		}
		deposed := c.partition(0)
		deposed.LeaderEpoch--
		require.ErrorIs(t, h.ProposeISR(t.Context(), deposed, []int32{1}), errcode.FencedLeaderEpoch)
		assert.False(t, supersedes(0, 1, 2), "the first was refused")

		h.link.cut(reports)
		assert.False(t, supersedes(0, 1))
		assert.False(t, supersedes(1, 1), "another partition")
		h.link.mend()
		assert.True(t, supersedes(0, 1))
		assert.False(t, supersedes(0, 1, 2), "the epoch has moved")

		h.link.hold(reports)
		p := c.partition(0)
		go h.ProposeISR(t.Context(), p, []int32{1}) //nolint:errcheck // either may be the one that lands
		settle()
		time.AfterFunc(time.Second, h.link.mend)
		assert.True(t, supersedes(0, 1), "the first is under way")
	})
}
