package simtest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/kept"
)

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "run.txt")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func load(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestRewritingChangesOnlyTheOutput(t *testing.T) {
	const head, tail = "# Top.\ncluster brokers=1 dirs=1\n\n# Look.\nshow brokers\n", "\n# End.\n"
	path := save(t, head+"> b1 stopped\n"+tail)
	assert.ErrorContains(t, playFile(path, load(t, path), sim.System{}, false), "line 5: show brokers printed")

	Scenarios(t, sim.System{}, filepath.Dir(path), true)
	assert.Equal(t, head+"> b1 running with b1/d0\n"+tail, load(t, path))
	assert.NoError(t, playFile(path, load(t, path), sim.System{}, false))
}

func TestRewritingLeavesAFailingScenarioAlone(t *testing.T) {
	const text = "cluster brokers=1 dirs=1\nshow brokers\n> b1 running\nrun 1s\n"
	path := save(t, text)
	quits := sim.System{Broker: func(p *sim.Process) sim.Broker {
		p.Exit(os.ErrClosed)
		return sim.NewBroker(p)
	}}
	assert.ErrorAs(t, playFile(path, text, quits, true), new(*sim.Violation))
	assert.Equal(t, text, load(t, path))
}

func TestFolderWithoutScenariosIsAnError(t *testing.T) {
	_, err := kept.Files(t.TempDir())
	assert.ErrorContains(t, err, "has no .txt file")
}
