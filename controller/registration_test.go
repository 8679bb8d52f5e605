package controller

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

func TestEachFlawOfARegistrationIsRefusedByName(t *testing.T) {
	for reason, spoil := range map[string]func(*heartbeat.Registration){
		"the ID is negative":  func(r *heartbeat.Registration) { r.BrokerID = -1 },
		"no incarnation ID":   func(r *heartbeat.Registration) { r.Incarnation = dirid.ID{} },
		"rack and listeners":  func(r *heartbeat.Registration) { r.Rack = strings.Repeat("r", maxAdvertised+1) },
		"0 directories":       func(r *heartbeat.Registration) { r.Dirs = nil },
		"is repeated":         func(r *heartbeat.Registration) { r.Dirs[1] = r.Dirs[0] },
		"is reserved":         func(r *heartbeat.Registration) { r.Dirs[1] = dirid.Lost },
		"belongs to broker 0": func(r *heartbeat.Registration) { r.Dirs[1] = dirOf(0, 1) },
	} {
		c := newCluster(t, 1, 2)
		req := c.registration(1)
		spoil(&req)
		err := c.Commit(c.Register(epoch0, req)).Err
		require.ErrorIs(t, err, errcode.InvalidRegistration, reason)
		require.ErrorContains(t, err, reason)
		_, registered := c.Broker(req.BrokerID)
		require.False(t, registered, reason)
	}
}

func TestOfTwoBrokersThatClaimADirectoryAtOnceOnlyTheFirstGetsIt(t *testing.T) {
	c := newCluster(t, 0, 2)
	first, second := c.registration(1), c.registration(2)
	second.Dirs[0] = first.Dirs[0]
	won, lost := c.Register(epoch0, first), c.Register(epoch0, second)
	c.must(won)
	require.ErrorIs(t, c.Commit(lost).Err, errcode.InvalidRegistration)

	c.must(c.Unregister(1))
	c.must(c.Register(epoch0, second))
}
