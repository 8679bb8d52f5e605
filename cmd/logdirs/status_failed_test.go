package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

func TestStatusNamesTheLastCopiesOnAFailedDirectory(t *testing.T) {
	failed, alsoFailed := liveDir(1, 0), liveDir(2, 0)
	partition := func(topic string, second dirid.ID, isr, eligible, lastKnown []int32) assignment.Partition {
		return assignment.Partition{Topic: topic, Replicas: []int32{1, 2}, Dirs: []dirid.ID{failed, second}, ISR: isr, Eligible: eligible, LastKnown: lastKnown}
	}
	counted := newCensus()
	counted.add(assignment.Update{Partitions: []assignment.Partition{
		partition("replicated", liveDir(2, 1), []int32{2}, nil, nil),
		partition("not-yet-evicted", liveDir(2, 1), []int32{1, 2}, nil, nil),
		partition("in-sync", liveDir(2, 1), []int32{1}, nil, nil),
		partition("eligible", liveDir(2, 1), nil, []int32{1}, nil),
		partition("two-eligible", liveDir(2, 1), nil, []int32{1, 2}, nil),
		partition("last-known", liveDir(2, 1), nil, nil, []int32{1}),
		partition("both-failed", alsoFailed, nil, []int32{1, 2}, nil),
		partition("outdated", alsoFailed, []int32{2}, nil, nil),
	}})
	// The registrations may come in a later piece.
	counted.add(assignment.Update{Brokers: []assignment.Broker{{ID: 1, Dirs: []dirid.ID{liveDir(1, 1)}}, {ID: 2, Dirs: []dirid.ID{liveDir(2, 1)}}}})
	assert.Equal(t, []failedDir{
		{
			Broker: 1, ID: failed, LastCopies: []string{"both-failed-0", "eligible-0", "in-sync-0", "last-known-0"},
			Replicas: []string{"both-failed-0", "eligible-0", "in-sync-0", "last-known-0", "not-yet-evicted-0", "outdated-0", "replicated-0", "two-eligible-0"},
		},
		{Broker: 2, ID: alsoFailed, LastCopies: []string{"both-failed-0", "outdated-0"}, Replicas: []string{"both-failed-0", "outdated-0"}},
	}, counted.describe(nil).FailedDirs)
}
