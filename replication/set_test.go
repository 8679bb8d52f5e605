package replication_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

func TestProposalsGoInBatchesAndAreRepeatedAfterARest(t *testing.T) {
	const partitions = replication.MaxBatch + 2
	dir, now := dirid.ID{0: 1}, time.Unix(1e9, 0)
	update := assignment.Update{Full: true, Brokers: []assignment.Broker{{ID: 1}, {ID: 2, Dirs: []dirid.ID{dir}}}}
	for i := range int32(partitions) {
		update.Partitions = append(update.Partitions, assignment.Partition{
			Key: assignment.Key{TopicID: dir, Index: i}, Topic: "t", Replicas: []int32{1, 2}, Dirs: []dirid.ID{dir, dir}, ISR: []int32{1}, Leader: 1,
		})
	}
	var view assignment.View
	notified := 0
	set := replication.NewSet(replication.Config{Broker: 1, Notify: func() { notified++ }})
	for _, key := range view.Apply(update) {
		l := set.Open(view.Shared(key), 0, nil, replication.OtherCopy)
		require.NoError(t, l.Recovered(replication.Contents{}))
		_, err := l.ServeFetch(replication.Fetch{Partition: key, Follower: 2, From: at(replication.NoEpoch, 0)})
		require.NoError(t, err)
	}
	assert.Equal(t, 2, notified, "once for Poll, and once for Changed")
	poll := func() int {
		req, _ := set.Poll(now, &view, 0)
		return len(req.Changes)
	}

	assert.Equal(t, replication.MaxBatch, poll())
	assert.Zero(t, poll(), "one request is out at a time")
	// An answer that is too short leaves the last proposal open.
	set.Answered(now, assignment.ISRResponse{Codes: make([]errcode.Code, replication.MaxBatch-1)}, nil)
	assert.Zero(t, poll())
	assert.Equal(t, 50*time.Millisecond, set.Wake().Sub(now))
	now = set.Wake()
	assert.Equal(t, 3, poll())
}
