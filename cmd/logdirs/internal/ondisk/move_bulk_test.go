package ondisk

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
)

// flushing is a machine that syncs a whole filesystem at once, and counts how often.
type flushing struct {
	memory
	flushes *int
}

func (f flushing) Flusher(dir string) disk.Flusher {
	*f.flushes++
	return f.Machine.Flusher(dir)
}

func TestMoveWithOneSyncForAllLosesNothingAtAnyStep(t *testing.T) {
	t.Parallel()
	for name, mounts := range map[string][]string{"rename": {"/m"}, "copy": both} {
		t.Run(name, func(t *testing.T) {
			flushes := 0
			sweepMove(t, crashedBroker(t, mounts...), func(m crashtest.Machine) error {
				return move(Tool{FS: flushing{memory{Machine: m}, &flushes}, workers: 1, fewReplicas: 1})
			})
			require.Positive(t, flushes)
		})
	}
}

// putReplicas formats two directories, and gives the first n replicas.
func putReplicas(t *testing.T, fsys disk.FS, from, to string, n int) (names []string) {
	files := map[string]string{from + "/meta.properties": meta(sourceID), to + "/meta.properties": meta(targetID)}
	for i := range n {
		name := fmt.Sprint("t-", i)
		files[from+"/"+name+"/partition.metadata"] = topicFile
		files[from+"/"+name+"/0.log"] = "records of " + name
		names = append(names, name)
	}
	crashtest.Put(t, fsys, files)
	return names
}

// moveAll moves replicas, and checks that they have arrived.
func moveAll(t *testing.T, fsys FS, from, to string, names []string) {
	plan, err := Tool{FS: fsys}.PlanMove(from, to, names, false)
	require.NoError(t, err)
	defer plan.Close()
	require.NoError(t, plan.Run(nil, func([]Move) {}))
	arrived := crashtest.Files(t, fsys, to)
	for _, name := range names {
		require.Equal(t, "records of "+name, arrived[name+"/0.log"])
	}
}

func TestMoveSyncsTheWholeFilesystemOnlyForManyReplicas(t *testing.T) {
	for replicas, want := range map[int]int{16: 0, 17: 1} {
		for _, mounts := range [][]string{{"/m"}, both} {
			m, flushes := crashtest.NewMachine(mounts...), 0
			moveAll(t, flushing{memory{Machine: m}, &flushes}, source, target, putReplicas(t, m, source, target, replicas))
			require.Equal(t, want, flushes)
			m.RequireDurable(t)
		}
	}
}

func TestMoveTakesTheLongestTopic(t *testing.T) {
	name := strings.Repeat("x", 249) + "-99999"
	for _, mounts := range [][]string{{"/m"}, both} {
		m := crashtest.NewMachine(mounts...)
		putReplicas(t, m, source, target, 0)
		crashtest.Put(t, m, map[string]string{source + "/" + name + "/partition.metadata": topicFile, source + "/" + name + "/0.log": "records of " + name})
		moveAll(t, memory{Machine: m}, source, target, []string{name})
	}
}
