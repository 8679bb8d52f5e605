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
		assert.Error(t, two.ProposeISR(t.Context(), now, []int32{2}), "a follower proposes")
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
		assert.False(t, supersedes(0, 1, 3))
		assert.False(t, supersedes(0, 1, 3), "the first was refused")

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
