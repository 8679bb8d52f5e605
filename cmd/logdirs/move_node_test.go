package main

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/memdisk"
)

// addTopic puts empty partitions in /data/1.
func (n *servedNode) addTopic(name string, partitions int) {
	_, err := n.controller.CreateTopicOn(n.Context(), name, slices.Repeat([][]int32{{1}}, partitions))
	require.NoError(n, err)
	for i := range int32(partitions) {
		r, err := n.WaitLeader(n.Context(), name, i)
		require.NoError(n, err)
		n.eventually(func() bool { return r.Write(func() error { return nil }) == nil })
	}
}

func TestDrainOfANodePassesOverATopicThatIsDeletedMeanwhile(t *testing.T) {
	n := serveNode(t)
	n.addTopic("doomed", 3)
	var first sync.Once
	n.beforeCopy.Store(new(func(move context.Context) {
		first.Do(func() {
			assert.NoError(t, n.controller.DeleteTopic(t.Context(), "doomed"))
			<-move.Done()
		})
	}))
	n.eventually(func() bool { return n.CordonDir("/data/3") == nil })
	assert.Contains(t, typeIn(t.Context(), t, 0, "logdirs", "drain", "--node", n.socket, "/data/1", "--parallel", "1"), "moved 6 replicas")
	assert.Equal(t, map[string]int{"/data/2": 6}, n.counts())
}

func TestANodeTakesAsManyMovesAsParallelAllows(t *testing.T) {
	n := serveNode(t)
	n.fs.Mount("/data/4", memdisk.NewDisk())
	require.NoError(t, n.AddDir(t.Context(), "/data/4"))
	n.addTopic("many", maxParallel-6)
	var begun atomic.Int64
	all := make(chan struct{})
	n.beforeCopy.Store(new(func(move context.Context) {
		if begun.Add(1) == maxParallel {
			close(all)
		}
		select {
		case <-all:
		case <-move.Done():
		}
	}))
	typeIn(t.Context(), t, 0, "logdirs", "drain", "--node", n.socket, "/data/1", "/data/2", "/data/3", "--parallel", strconv.Itoa(maxParallel))
	assert.Equal(t, map[string]int{"/data/4": 6}, n.counts())
}
