package assignment_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

func TestBalancedSharesReplicasByFreeSpace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dirs := make([]assignment.Dir, rapid.IntRange(1, 6).Draw(t, "dirs"))
		var total int64
		for i := range dirs {
			dirs[i].FreeBytes = rapid.Int64Range(1, 20<<40).Draw(t, "free")
			total += dirs[i].FreeBytes
		}
		const replicas = 200
		for range replicas {
			dirs[assignment.Balanced(assignment.Partition{}, dirs)].Replicas++
		}
		for _, d := range dirs {
			require.Greater(t, float64(d.Replicas+1)+1e-6, replicas*float64(d.FreeBytes)/float64(total))
		}
	})
}

func TestPlacePicksAmongTheFittest(t *testing.T) {
	for name, tc := range map[string]struct {
		usable []assignment.Dir
		isr    []int32
		want   dirid.ID
	}{
		"none":                         {nil, nil, dirid.ID{}},
		"fewest if space is not known": {[]assignment.Dir{{ID: d1, Replicas: 2, FreeBytes: 1 << 40}, {ID: d2, Replicas: 1}}, nil, d2},
		"not cordoned":                 {[]assignment.Dir{{ID: d1, Cordoned: true}, {ID: d2, Replicas: 9}}, nil, d2},
		"cordoned before full":         {[]assignment.Dir{{ID: d1, Full: true}, {ID: d2, Cordoned: true, Replicas: 9}}, nil, d2},
		"full as a last resort":        {[]assignment.Dir{{ID: d1, Full: true}}, nil, d1},
		"registered if in sync":        {[]assignment.Dir{{ID: d3}, {ID: d1, Replicas: 9}}, []int32{1}, d1},
		"any if not in sync":           {[]assignment.Dir{{ID: d3}, {ID: d1, Replicas: 9}}, nil, d3},
	} {
		disks := assignment.Disks{Broker: 1, Usable: tc.usable, Registered: []dirid.ID{d1, d2}}
		for _, placement := range []assignment.Placement{nil, func(assignment.Partition, []assignment.Dir) int { return -1 }} {
			disks.Placement = placement
			id, ok := disks.Place(assignment.Partition{ISR: tc.isr})
			assert.Equal(t, tc.want, id, name)
			assert.Equal(t, tc.usable != nil, ok, name)
		}
	}
}

// With three replicas a partition, every third one that a broker gets is a leader.
func TestBalancedSpreadsEveryThirdReplica(t *testing.T) {
	dirs, leaders := make([]assignment.Dir, 6), make([]int, 6)
	for n := range 600 {
		i := assignment.Balanced(assignment.Partition{}, dirs)
		dirs[i].Replicas++
		if n%3 == 0 {
			leaders[i]++
		}
	}
	for i, d := range dirs {
		assert.Equal(t, 100, d.Replicas)
		assert.InDelta(t, 200.0/6, leaders[i], 12)
	}
}
