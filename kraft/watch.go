package kraft

import (
	"context"
	"sync"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/metalog"
)

const (
	// idleWait is how long the controller may hold a fetch that has no news.
	idleWait = 500 * time.Millisecond
	// searchPause is added to the pause after each failed search for a leader.
	searchPause = 10 * time.Millisecond
	// patience is how long a Watch goes on searching for a controller before it fails.
	patience = time.Minute
	// silence is how long a controller may accept heartbeats while it gives a Watch nothing.
	silence = 2 * time.Second
)

// Watch follows the metadata log until ctx ends. Its first update is the state
// at the time of the call, and any broker's registration ends an update, so a
// reader sees what came after it separately.
//
// If this client registered scope.Broker, Watch also ends that broker's leader
// recovery wherever Kafka has elected it uncleanly.
//
// The history in the updates contains scope.Since unless the log is known to lack it.
//
// Watch carries on through a change of active controller. It fails if it finds
// none at the start or, later, for a minute. It also fails if the log is replaced by
// another, and within seconds if fetches fail while this client's heartbeats do not.
func (c *Client) Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error {
	w := &watch{client: c, lane: c.newLane(readTimeout), history: c.newChronicle(scope), highWatermark: -1, progressed: time.Now()}
	recovery := c.newRecovery()
	w.log = metalog.NewFollower(scope, c.cfg.MinISR, func(u assignment.Update) {
		w.history.annotate(&u, w.log.Term())
		if w.history.standing != lacksActed {
			c.brokers.noteUpdate(u, w.log)
			if epoch, ok := c.brokers.ownEpoch(scope.Broker); ok {
				recovery.request(assignment.ISRRequest{BrokerID: scope.Broker, BrokerEpoch: epoch, Changes: w.log.Recovering()})
			}
		}
		if u.Full {
			u.ClusterID = c.cfg.ClusterID // The controller has checked it in every fetch.
		}
		apply(u)
	})
	defer w.lane.close()

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() { recovery.run(ctx) })
	return w.follow(ctx)
}

// follow fetches until ctx ends, or until a failure that no retry can cure.
func (w *watch) follow(ctx context.Context) error {
	var lastContact time.Time
	for failures := 0; ; {
		err := w.client.atLeader(ctx, w.attempt)
		switch {
		case ctx.Err() != nil:
			return errors.WithStack(ctx.Err())
		case w.fault != nil:
			return w.fault
		case err == nil:
			lastContact, failures = time.Now(), 0
			continue
		case errcode.Of(err).Permanent(), errors.Is(err, ErrClosed):
			return err
		case failures == 0:
			// The leader known so far may just be out of date.
			w.client.cfg.Logger.Debug("metadata fetch failed", "error", err)
		case time.Since(lastContact) > patience:
			return err
		}
		w.log.DropUncommitted() // The next controller may have other records under their epoch.
		select {
		case <-ctx.Done():
		case <-time.After(min(time.Duration(failures)*searchPause, idleWait)):
		}
		failures++
	}
}

type watch struct {
	client        *Client
	lane          *lane
	log           *metalog.Follower
	history       *chronicle
	highWatermark int64
	wait          time.Duration
	// progressed is when the last reply of any use had been dealt with.
	progressed time.Time
	// fault ends the Watch, because no further fetch can mend it or the reader must not wait for one.
	fault error
}

// attempt is a step that tells a lost stream from a lost controller. A node can be elected by a
// controller that hears its heartbeats, so it has to know soon that it would not learn of that.
func (w *watch) attempt(ctx context.Context, l *leader) error {
	err := w.step(ctx, l)
	switch {
	case err == nil:
		w.progressed = time.Now()
	case ctx.Err() == nil && l.beatingFor(w.progressed) >= w.client.silence:
		w.fault = errors.Wrapf(err, "controller %s accepts heartbeats but sends no metadata", l.addr)
	}
	return err
}

// checkLog makes sure that a reply came from the log which has been read so far. Kafka's own
// check compares only epochs.
func (w *watch) checkLog(ctx context.Context, l *leader) error {
	if term, offset := w.log.Committed(); offset >= 0 {
		lacks, err := w.client.lacks(ctx, l, heartbeat.Mark{Origin: w.client.origin, Term: term.ID(), Offset: offset})
		if lacks {
			// This is no HistoryMismatch yet. The next Watch shows whether the reader acted on what is gone.
			w.fault = errors.Errorf("the quorum has lost committed metadata at offset %d", offset)
			return w.fault
		}
		if err != nil {
			return err
		}
	}
	changed, err := w.history.judge(ctx, l)
	if changed {
		w.fault = errors.New("the quorum's metadata log has been replaced")
		return w.fault
	}
	return err
}

// step makes one fetch, and loads a snapshot if the reply calls for one.
func (w *watch) step(ctx context.Context, l *leader) error {
	// A leader of an earlier epoch than the log has reached would only refuse the fetch as invalid.
	if l.epoch < w.log.Next().Epoch {
		if err := w.checkLog(ctx, l); err != nil {
			return err
		}
	}
	req := w.client.newFetch(l.epoch, w.log.Next())
	req.MaxWaitMillis = int32(w.wait.Milliseconds())
	req.log().HighWatermark = w.highWatermark
	_, reply, err := w.client.fetch(ctx, w.lane, l.addr, req)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(reply.ErrorCode); err != nil {
		return errors.Wrap(err, "Fetch")
	}
	if err := w.checkLog(ctx, l); err != nil {
		return err
	}
	switch {
	case reply.SnapshotID.EndOffset >= 0:
		// Fix the end of the first update now, so that records which commit during
		// the download come in later updates.
		w.log.Aim(reply.HighWatermark)
		w.wait = 0
		return w.loadSnapshot(ctx, l, metalog.Position{Offset: reply.SnapshotID.EndOffset, Epoch: reply.SnapshotID.Epoch})
	case reply.DivergingEpoch.EndOffset >= 0:
		w.fault = w.log.Diverged()
		return nil
	case len(reply.RecordBatches) == 0 && reply.HighWatermark > w.log.Next().Offset:
		return errWithheld
	}
	w.highWatermark = reply.HighWatermark
	w.fault = w.log.Append(reply.RecordBatches, reply.HighWatermark)

	// A commit wakes a waiting fetch, but one that falls between two fetches
	// does not. Since 4.1 the request's high watermark closes that gap. For older
	// controllers, wait only briefly while a commit is due.
	switch {
	case !w.log.Waiting():
		w.wait = idleWait
	case len(reply.RecordBatches) > 0:
		w.wait = time.Millisecond
	default:
		w.wait = min(2*w.wait+time.Millisecond, idleWait)
	}
	return nil
}

func (w *watch) loadSnapshot(ctx context.Context, l *leader, id metalog.Position) error {
	snapshot := w.log.NewSnapshot()
	for position := int64(0); ; {
		chunk, more, err := w.client.fetchSnapshot(ctx, w.lane, l, id, position)
		if err != nil {
			return err
		}
		position += int64(len(chunk))
		w.fault, w.progressed = snapshot.Add(chunk), time.Now()
		if w.fault != nil {
			return nil
		}
		if !more {
			w.fault = w.log.Restore(snapshot, id)
			return nil
		}
	}
}
