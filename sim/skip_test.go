package sim_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/sim"
)

// In each case the last step, and only that, has no effect.
func TestAStepWithNoEffectSaysWhy(t *testing.T) {
	t.Parallel()
	for steps, why := range map[string]string{
		"create b; fail b1/b-0":                        "no disk of b1 holds b-0 now",
		"fail b3/a-0":                                  "b3 is no replica of a-0",
		"fail b1/typo-0":                               "no such partition",
		"write typo-0":                                 "no such partition",
		"move b1/typo-0 d0":                            "no such partition",
		"swap b1/d0 b1/typo-0":                         "no such partition",
		"delete typo":                                  "no such topic",
		"create b rf=9":                                "the controller refused",
		"reassign a-0 b1,b1":                           "the controller refused",
		"elect unclean a-0":                            "the controller refused: a-0: broker 1 leads it: ELECTION_NOT_NEEDED",
		"controller pause; delete a":                   "the controller is paused",
		"controller slow; delete a":                    "the controller had not answered",
		"retire b1/a-0":                                "the broker refused",
		"accept-loss b1/a-0":                           "the broker refused",
		"fail b1/d0; run 3s; restore b1/d0":            "the broker refused",
		"restore b1/d0":                                "not offline",
		"replace b1/d0":                                "not blank",
		"move b1/a-0 d0":                               "there already",
		"move b1/a-0 d1; cancel b1/a-0; cancel b1/a-0": "not being moved",
		"kill b1; cordon b1/d0":                        "not running",
		"kill b1; kill all; stop all":                  "not running",
		"kill b1; write a-0":                           "no leader admitted",
		"start b1":                                     "running already",
		"add b1/d1":                                    "in log.dirs already",
		"cp b1/a-0 d1":                                 "not untracked",
		"kill b1; vanish b1/a-0":                       "not running",
		"unmount b1/d0; overmount b1/d0":               "not mounted",
		"impostor b1":                                  "another process is registered",
		"impostor b1 b1/d0":                            "not in service on another broker",
		"cancel-reassign a-0":                          "the controller refused",
		"mend b1/d0":                                   "no fault",
		"release all":                                  "no request is held",
		"unlist b1/d0; unlist b1/d1":                   "the last disk",
		"mv b1/a-0 d0":                                 "left stopped, but the target has that folder",
		"mkdir b1/d0 a-0":                              "the name is taken",
		"reassign a-0 b1,b2":                           "so already",
		"cordon b1/d0; uncordon b1/d0; uncordon b1/d0": "so already",
		"fail b1/d0; fail b1/d0":                       "so already",
		"fill b1/d0; fill b1/d0":                       "so already",
		"drop b1; connect all; connect all":            "so already",
		"controller failover; controller resume":       "so already",
	} {
		lines := strings.Split("cluster brokers=3 dirs=2; create a b1,b2; run 1s; "+steps, "; ")
		s, err := sim.Parse(strings.Join(lines, "\n") + "\nrun 1s")
		require.NoError(t, err)
		report, last := s.Run(sim.System{}), lines[len(lines)-1]
		require.NoError(t, report.Err, steps)
		if assert.Len(t, report.Skipped, 1, steps) {
			skip := report.Skipped[0]
			assert.Equal(t, len(lines), skip.Line, steps)
			assert.Contains(t, skip.Why, why, steps)
			assert.Contains(t, report.Played.String(), last+"\n> no effect: "+skip.Why+"\n")
		}
	}
}

func TestARefusalAfterDoIsKept(t *testing.T) {
	c := start(t, sim.Shape{Brokers: 1, Dirs: 1}, "controller slow")
	output, err := c.Do("create a rf=2")
	require.NoError(t, err)
	assert.Equal(t, []string{"the controller has not answered yet"}, output)
	assert.Empty(t, c.Skipped())

	do(t, c, "run 4s")
	require.Len(t, c.Skipped(), 1)
	assert.Equal(t, "create a rf=2", c.Skipped()[0].Step)

	output, err = c.Do("delete a")
	require.NoError(t, err)
	assert.Equal(t, []string{"no effect: no such topic"}, output)
}
