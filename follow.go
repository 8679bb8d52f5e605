package logdirs

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/backoff"
	"github.com/logdirs/logdirs/replication"
)

// A follower waits between these times after a fetch that has failed. The longer one is Kafka's
// replica.fetch.backoff.ms.
const (
	firstFetchRetry = 5 * time.Millisecond
	lastFetchRetry  = time.Second
)

// FetchFunc carries one fetch to the leader's [Replica.WaitFetch], and passes what comes back to
// [Replica.Follow]. It must return soon after ctx ends.
type FetchFunc func(ctx context.Context, leader assignment.Broker, fetch replication.Fetch) error

// KeepFetching is the follower's loop, for a host that fetches each partition by itself. Call it
// after [Replica.Attach]. It calls fetch again and again whenever another broker leads, and
// returns when the replica has ended. A host that puts many partitions in one request, as Kafka
// does, has a loop of its own around [Replica.NextFetch].
//
// A call's context ends with the leader epoch or the replica, so a leader that hangs holds up
// nothing, and otherwise after Config.ReplicaLagTimeMax. After an error the loop backs off, and it
// logs one that has lasted as long.
func (r *Replica) KeepFetching(fetch FetchFunc) {
	changed := make(chan struct{}, 1)
	defer r.Notify(changed)()
	for r.Err() == nil {
		if next, leader, err := r.NextFetch(); err == nil {
			r.fetchInEpoch(next.LeaderEpoch, leader, fetch)
			continue
		}
		select {
		case <-changed:
		case <-r.Done():
		}
	}
}

// fetchInEpoch fetches from one leader until its epoch or the replica ends.
func (r *Replica) fetchInEpoch(epoch, leader int32, fetch FetchFunc) {
	ctx, stop := r.while(context.Background(), func() error { return r.copy.Log.Follows(epoch) })
	defer stop()
	patience := r.node.lagTime()
	var retry backoff.Timer
	for worked := time.Now(); ctx.Err() == nil; {
		err := r.fetchOnce(ctx, epoch, fetch)
		now := time.Now()
		if err == nil {
			retry, worked = backoff.Timer{}, now
			continue
		}
		if now.Sub(worked) >= patience && ctx.Err() == nil {
			r.node.say(slog.LevelWarn, "a follower cannot fetch", errors.WithMessagef(err, "%s from broker %d", r.Partition().Name(), leader))
			patience *= 2
		}
		retry.Failed(now, firstFetchRetry, lastFetchRetry)
		select {
		case <-time.After(retry.Wait):
		case <-ctx.Done():
		}
	}
}

func (r *Replica) fetchOnce(ctx context.Context, epoch int32, fetch FetchFunc) error {
	next, id, err := r.NextFetch()
	if err != nil {
		return err
	}
	leader, known := r.node.Broker(id)
	if !known || next.LeaderEpoch != epoch {
		return errcode.LeaderNotAvailable
	}
	ctx, cancel := context.WithTimeout(ctx, r.node.lagTime())
	defer cancel()
	return fetch(ctx, leader, next)
}

func (n *Node) lagTime() time.Duration {
	return cmp.Or(n.cfg.ReplicaLagTimeMax, replication.DefaultLagTime)
}

// WaitFetch is [Replica.ServeFetch] as a long poll. It returns as soon as read has run or the
// follower has something to do, and otherwise after maxWait, with an answer that has no records.
// It also waits for a leader epoch that this broker has yet to see. Keep maxWait well below
// Config.ReplicaLagTimeMax: Kafka's is 500 ms.
func (r *Replica) WaitFetch(ctx context.Context, maxWait time.Duration, fetch replication.Fetch, read func(until int64) error) (replication.Answer, error) {
	changed := make(chan struct{}, 1)
	defer r.Notify(changed)()
	timeout := time.NewTimer(maxWait)
	defer timeout.Stop()
	for {
		answer, err := r.ServeFetch(fetch, read)
		idle := err == nil && answer.Outcome == replication.Matched && answer.Until == fetch.From.Offset
		early := errors.Is(err, errcode.UnknownLeaderEpoch) || errors.Is(err, replication.ErrBusy)
		if !idle && !early {
			return answer, err
		}
		select {
		case <-changed:
		case <-timeout.C:
			return answer, err
		case <-ctx.Done():
			return replication.Answer{}, errors.WithStack(ctx.Err())
		}
	}
}
