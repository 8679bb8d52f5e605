package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMembersAreAddedAndRemoved(t *testing.T) {
	c := startCluster(t, nil)
	_, peer := openMember(t, nil, false)
	count := func() int {
		members, err := c.Members(t.Context())
		require.NoError(t, err)
		return len(members)
	}
	typeIn(t.Context(), t, 0, "logdirs", "members", "add", peer.Addr, peer.RaftAddr, "--controllers", c.addr)
	assert.Equal(t, 2, count())
	typeIn(t.Context(), t, 0, "logdirs", "members", "remove", peer.Addr, "--controllers", c.addr)
	assert.Equal(t, 1, count())
	typeIn(t.Context(), t, 1, "logdirs", "members", "remove", c.addr, "--controllers", c.addr)
}
