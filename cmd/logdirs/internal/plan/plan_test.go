package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
)

// dir returns a disk that holds only replicas of the given sizes.
func dir(path string, capacity int64, sizes ...int64) plan.Dir {
	d := plan.Dir{Path: path, Usage: disk.Usage{Bytes: capacity, FreeBytes: capacity}}
	for i, size := range sizes {
		d.Replicas = append(d.Replicas, plan.Replica{Partition: layout.TopicPartition{Topic: path, Index: int32(i)}, Bytes: size, Inodes: 5})
		d.Usage.FreeBytes -= size
	}
	return d
}

func broker(dirs ...plan.Dir) plan.Broker {
	return plan.Broker{Dirs: dirs, MinFree: plan.DefaultMinFree}
}

func times(n int, size int64) []int64 { return slices.Repeat([]int64{size}, n) }

// after returns the bytes and the number of replicas in each directory once the moves are made.
func after(b plan.Broker, moves []plan.Move) (bytes []int64, counts []int) {
	for _, d := range b.Dirs {
		bytes, counts = append(bytes, d.Usage.Bytes-d.Usage.FreeBytes), append(counts, len(d.Replicas))
	}
	for _, m := range moves {
		bytes[m.From], counts[m.From] = bytes[m.From]-m.Bytes, counts[m.From]-1
		bytes[m.To], counts[m.To] = bytes[m.To]+m.Bytes, counts[m.To]+1
	}
	return bytes, counts
}

func TestDrainKeepsTheMargin(t *testing.T) {
	_, err := broker(dir("a", 1000, 301), dir("b", 1000, 600)).Drain(0)
	require.ErrorContains(t, err, "no other directory can take a-0 (301 B) along with the rest and keep 10% free")
	moves, err := broker(dir("a", 1000, 300), dir("b", 1000, 600)).Drain(0)
	require.NoError(t, err)
	assert.Len(t, moves, 1)

	b := broker(dir("a", 1000, 1), dir("b", 1000))
	b.Dirs[1].Usage.Inodes, b.Dirs[1].Usage.FreeInodes = 100, 14
	_, err = b.Drain(0)
	require.ErrorContains(t, err, "not enough space")
	assert.ErrorContains(t, b.Check([]plan.Move{{Replica: b.Dirs[0].Replicas[0], To: 1}}), "needs 5 inodes, 14 are free, and 10 (10%) must stay free")
}

func TestDirectoriesOnOneFilesystemShareItsSpace(t *testing.T) {
	b := broker(dir("a", 2000, 500, 500), dir("b", 1000), dir("c", 1000))
	_, err := b.Drain(0)
	require.NoError(t, err)
	b.Dirs[1].Filesystem, b.Dirs[2].Filesystem = "x", "x"
	_, err = b.Drain(0)
	assert.ErrorContains(t, err, "not enough space")
}

func TestDrainPacksWhatDoesNotFitWhenSpread(t *testing.T) {
	b := broker(dir("a", 2000, 600, 450, 450), dir("b", 1000), dir("c", 1000, 300))
	moves, err := b.Drain(0)
	require.NoError(t, err)
	bytes, _ := after(b, moves)
	assert.Equal(t, []int64{0, 900, 900}, bytes)
}

func TestDrainSharesOutTinyReplicasByCount(t *testing.T) {
	b := broker(dir("a", 1e6, append(times(20, 1), 300_000)...), dir("b", 1e6), dir("c", 1e6, 1))
	moves, err := b.Drain(0)
	require.NoError(t, err)
	_, counts := after(b, moves)
	assert.Equal(t, []int{0, 11, 11}, counts)
}

func TestBalance(t *testing.T) {
	tiny := times(10, 10)
	for name, c := range map[string]struct {
		dirs  []plan.Dir
		moves int
	}{
		"tiny replicas stay":          {[]plan.Dir{dir("a", 20_000, append(times(2, 9000), tiny...)...), dir("b", 20_000, tiny...), dir("c", 20_000, tiny...)}, 1},
		"a gap within the threshold":  {[]plan.Dir{dir("a", 100, times(50, 1)...), dir("b", 100, times(40, 1)...)}, 0},
		"a gap past it is halved":     {[]plan.Dir{dir("a", 100, times(52, 1)...), dir("b", 100, times(40, 1)...)}, 4},
		"nearly empty disks":          {[]plan.Dir{dir("a", 1e6, times(100, 10)...), dir("b", 1e6)}, 0},
		"one replica is not bounced":  {[]plan.Dir{dir("a", 100, 80), dir("b", 100)}, 0},
		"many small ones add up":      {[]plan.Dir{dir("a", 1000, times(800, 1)...), dir("b", 1000)}, 375},
		"few large before many small": {[]plan.Dir{dir("a", 1000, append(times(400, 1), 200, 200)...), dir("b", 1000)}, 2},
		"small ones even the counts":  {[]plan.Dir{dir("a", 1000, append(times(10, 15), 600)...), dir("b", 1000, 500)}, 5},
		"and never skew them":         {[]plan.Dir{dir("a", 1000, append(times(10, 15), 600)...), dir("b", 1000, times(20, 25)...)}, 0},
		"no target passes the margin": {[]plan.Dir{dir("a", 1000, times(100, 10)...), dir("b", 1000, 885)}, 1},
	} {
		assert.Len(t, broker(c.dirs...).Balance(plan.DefaultThreshold), c.moves, name)
	}
}

func randomBroker(random *rand.Rand) plan.Broker {
	b := plan.Broker{MinFree: plan.Percent(random.IntN(20))}
	for i := range 2 + random.IntN(5) {
		d := dir(fmt.Sprint("d", i), 1e5*(1+random.Int64N(4)))
		for n := range int32(random.IntN(40)) {
			size := min(random.Int64N(1<<random.IntN(17)), d.Usage.FreeBytes)
			d.Usage.FreeBytes -= size
			d.Replicas = append(d.Replicas, plan.Replica{
				Partition: layout.TopicPartition{Topic: d.Path, Index: n}, Bytes: size,
				Pinned: random.IntN(10) == 0, Avoid: fmt.Sprint("d", random.IntN(40)),
			})
		}
		d.Cordoned = random.IntN(5) == 0
		b.Dirs = append(b.Dirs, d)
	}
	return b
}

func requireSafe(t *testing.T, b plan.Broker, moves []plan.Move) {
	arriving, seen := make([]int64, len(b.Dirs)), map[layout.TopicPartition]bool{}
	for _, m := range moves {
		to := b.Dirs[m.To]
		arriving[m.To] += m.Bytes
		require.Contains(t, b.Dirs[m.From].Replicas, m.Replica)
		require.False(t, seen[m.Partition] || m.From == m.To || to.Cordoned || m.Avoid == to.Path, "%+v", m)
		require.GreaterOrEqual(t, to.Usage.FreeBytes-arriving[m.To], to.Usage.Bytes*int64(b.MinFree)/100)
		seen[m.Partition] = true
	}
}

// unevenness is least when every disk has the same load.
func unevenness(b plan.Broker, moves []plan.Move) (sum float64) {
	bytes, _ := after(b, moves)
	for i, d := range b.Dirs {
		sum += float64(bytes[i]) * float64(bytes[i]) / float64(d.Usage.Bytes)
	}
	return sum
}

func TestEveryPlanKeepsTheRules(t *testing.T) {
	drains, balances := 0, 0
	for seed := range uint64(1000) {
		b := randomBroker(rand.New(rand.NewPCG(seed, 0)))
		if moves, err := b.Drain(0, 1); err == nil {
			drains++
			requireSafe(t, b, moves)
			_, counts := after(b, moves)
			require.Equal(t, []int{0, 0}, counts[:2], "seed %d", seed)
		}
		if moves := b.Balance(plan.DefaultThreshold); len(moves) > 0 {
			balances++
			requireSafe(t, b, moves)
			require.False(t, slices.ContainsFunc(moves, func(m plan.Move) bool { return m.Pinned }), "seed %d", seed)
			require.Less(t, unevenness(b, moves), unevenness(b, nil), "seed %d", seed)
		}
	}
	assert.Greater(t, min(drains, balances), 200)
}

// BenchmarkPlan plans for 100,000 replicas on half of 24 disks. The target is 2 s.
func BenchmarkPlan(b *testing.B) {
	random, many := rand.New(rand.NewPCG(1, 0)), broker()
	for i := range 24 {
		var sizes []int64
		for range 100_008 / 12 * (i % 2) {
			sizes = append(sizes, random.Int64N(1<<30))
		}
		many.Dirs = append(many.Dirs, dir(fmt.Sprint("d", i), 6<<40, sizes...))
	}
	b.Run("drain", func(b *testing.B) {
		for b.Loop() {
			moves, err := many.Drain(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23)
			require.NoError(b, err)
			require.Len(b, moves, 100_008)
		}
	})
	b.Run("balance", func(b *testing.B) {
		for b.Loop() {
			require.Greater(b, len(many.Balance(0)), 20_000)
		}
	})
}
