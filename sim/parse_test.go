package sim_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/sim"
)

func TestABadScenarioGetsItsLineAndCause(t *testing.T) {
	const head = "# a comment\ncluster brokers=2 dirs=2\n"
	for text, want := range map[string]string{
		"":                              "line 1: a scenario starts with: cluster",
		"run 1s":                        `line 1: found "run"`,
		"cluster brokers=0 dirs=1":      "line 1: a cluster has 1 to 1000 brokers",
		"cluster brokers=2 disks=1":     `line 1: "disks=1"`,
		head + "explode b1":             `line 3: unknown step "explode"`,
		head + "\nfail b3/d0":           `line 4: "b3" is not one of b1 to b2`,
		head + "fail b1/d2":             `"d2" is not one of d0 to d1`,
		head + "fail b1":                `"b1" is not a disk`,
		head + "rm orders-0":            `"orders-0" is not a replica`,
		head + "fail":                   "DISK is missing (usage: fail DISK [syncs])",
		head + "run 5":                  `"5" is not a duration`,
		head + "run 1s 2s":              `"2s" is one word too many`,
		head + "write orders":           `"orders" is not a partition`,
		head + "create a/b":             "is not a legal name",
		head + "create a replicas=2":    `unknown option "replicas"`,
		head + "create a partitions=-1": `partitions: "-1" is not a number`,
		head + "noise b1 1s loss=500":   "loss=500 is out of range",
		head + "create a rf=0":          "rf=0 is out of range",
		head + "create a b1 rf=1":       "not both",
		head + "slow b1/d0 25m":         "from 0s to 1m0s",
		head + "drop b1 gossip":         "is not one of register|heartbeat",

		"cluster brokers=2 dirs=1 racks=3":            "2 brokers cannot fill 3 racks",
		"cluster brokers=2 dirs=1 lag-time=30000":     `"lag-time=30000": lag-time is a duration from 1s to 2m0s, such as 3s`,
		"cluster brokers=2 dirs=1 stall-timeout=0s":   "stall-timeout is a duration from 1s",
		"cluster brokers=2 dirs=1 failure-timeout=1h": "failure-timeout is a duration from 1s to 2m0s",
		"cluster brokers=2 dirs=1 session-timeout=2s": "heartbeat-interval (2s) must be less than session-timeout (2s)",

		strings.Repeat("#", sim.MaxScenarioSize+1): "at most",
	} {
		_, err := sim.Parse(text)
		var line *sim.LineError
		require.ErrorAs(t, err, &line, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestAScenarioAsPeopleSaveIt(t *testing.T) {
	s, err := sim.Parse("\ufeffcluster  brokers=2\tdirs=1 \r\n  run 1s # settle\r\nshow brokers\r\n>  b1 running  with b1/d0\r\n> b2 running with b2/d0 # too")
	require.NoError(t, err)
	assert.Equal(t, "cluster brokers=2 dirs=1\nrun 1s # settle\nshow brokers\n> b1 running with b1/d0\n> b2 running with b2/d0\n", s.String())
	assert.NoError(t, s.Run(sim.System{}).Err)
}

func TestAnUnmetExpectationNamesItsLine(t *testing.T) {
	s, err := sim.Parse("cluster brokers=1 dirs=1\nkill b1\nshow brokers\n> b1 running with b1/d0\n")
	require.NoError(t, err)
	assert.EqualError(t, s.Run(sim.System{}).Err, "line 3: show brokers printed\n  b1 stopped\nand not\n  b1 running with b1/d0")
}
