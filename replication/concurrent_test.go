package replication_test

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/logdirs/logdirs/replication"
)

// Producers, syncs and followers call the logs, while the sets' owner keeps taking a follower
// out of the ISR. It is meant for the race detector, and hangs if a turn or a commit is lost.
func TestLogsAreSafeForConcurrentUse(t *testing.T) {
	const producers, each = 8, 200
	one, two, three := trio(t)
	var done atomic.Bool
	var background, producing sync.WaitGroup
	repeat := func(step func()) {
		background.Go(func() {
			for ; !done.Load(); runtime.Gosched() {
				step()
			}
		})
	}
	for _, b := range one.brokers {
		repeat(func() {
			if b.log.BeginSync() {
				b.log.EndSync()
			}
			b.log.Watch(func() {})()
			assert.NoError(t, b.log.Trim(b.log.Offsets().Start))
		})
	}
	for _, f := range []*replication.Log{two.log, three.log} {
		repeat(func() {
			if err := copyOnce(one.log, f); !errors.Is(err, replication.ErrBusy) {
				assert.NoError(t, err)
			}
		})
	}
	repeat(func() {
		if one.partition().InSync(3) {
			three.leave()
		}
		one.now = one.now.Add(tick / 1e6)
		one.propose()
	})

	var appending atomic.Int32
	for range producers {
		producing.Go(func() {
			result := make(chan error, 1)
			for range each {
				_, err := one.log.BeginAppend()
				for errors.Is(err, replication.ErrBusy) {
					<-one.log.Turn()
					_, err = one.log.BeginAppend()
				}
				if !assert.NoError(t, err) {
					return
				}
				assert.EqualValues(t, 1, appending.Add(1), "appends run one at a time")
				runtime.Gosched()
				appending.Add(-1)
				end := one.log.End(1)
				one.log.OnCommit(end, func(err error) { result <- err })
				assert.NoError(t, <-result)
				assert.GreaterOrEqual(t, two.log.Offsets().Held, end.Offset)
			}
		})
	}
	producing.Wait()
	done.Store(true)
	background.Wait()
	assert.EqualValues(t, 2+producers*each, one.log.Offsets().Committed)
}

// copyOnce makes a round trip between two logs of one epoch, which have no bytes.
func copyOnce(leader, follower *replication.Log) error {
	fetch, _, err := follower.NextFetch()
	if err != nil {
		return err
	}
	answer, err := leader.ServeFetch(fetch)
	if err != nil {
		return err
	}
	var batches []replication.Position
	if answer.Until > fetch.From.Offset {
		batches = append(batches, at(fetch.LeaderEpoch, answer.Until))
	}
	change, err := follower.BeginFollow(fetch, answer, batches)
	if change.Kind != replication.Nothing {
		follower.End(0)
	}
	return err
}
