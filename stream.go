package logdirs

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/backoff"
)

// firstRewatch is the wait before a broken metadata stream is opened again.
const firstRewatch = 20 * time.Millisecond

// stream is the state of the node's metadata stream.
type stream struct {
	// err is why the last one broke, until an update comes.
	err atomic.Pointer[error]

	// The core's goroutine owns the rest.
	started bool
	// end ends the present stream, which was opened or last found stale at since.
	end   context.CancelCauseFunc
	since time.Time
	// told is the core's complaint that was last logged.
	told error
}

// tendStream starts following the metadata once the directories have said what they have seen
// of it. It logs what the core makes of the stream, and ends one that has gone silent.
func (n *Node) tendStream() {
	s := &n.stream
	if !s.started && n.core.Identified() {
		s.started = true
		go n.follow()
	}
	err := n.core.MetadataErr()
	switch {
	case err != nil && errcode.Of(err) != errcode.HistoryMismatch && s.end != nil && time.Since(s.since) >= n.cfg.BrokerSessionTimeout:
		s.since = time.Now()
		s.end(err)
	case err == nil && s.told == nil:
		return
	}
	if err == nil {
		n.say(slog.LevelInfo, "the controller's metadata is followed again", nil)
	} else if s.told == nil || errcode.Of(err) != errcode.Of(s.told) {
		n.say(slog.LevelError, "the node is not following the controller's metadata", err)
	}
	s.told = err
}

// follow keeps a metadata stream open for as long as the node runs.
func (n *Node) follow() {
	var retry backoff.Timer
	for breaks := 0; ; {
		began := time.Now()
		err := errors.WithMessage(n.watch(), "follow the metadata")
		if n.session.Err() != nil {
			return
		}
		n.send(n.core.StreamBroken)
		// A change of controller breaks every stream once, so only the second break in a row is logged.
		breaks++
		if err != nil && n.stream.err.Swap(&err) == nil {
			breaks = 1
		} else if err != nil && breaks == 2 {
			n.say(slog.LevelWarn, "the metadata stream is broken, and will be opened again", err)
		}
		select {
		case <-n.running:
		default:
			if errcode.Of(err).Permanent() {
				n.send(func() { n.core.Stop(err) })
			}
		}
		if time.Since(began) > n.cfg.BrokerHeartbeatInterval {
			retry = backoff.Timer{}
		}
		retry.Failed(time.Now(), firstRewatch, n.cfg.BrokerHeartbeatInterval)
		select {
		case <-time.After(retry.Wait):
		case <-n.session.Done():
			return
		}
	}
}

// watch follows one stream until it ends.
func (n *Node) watch() error {
	ctx, end := context.WithCancelCause(n.session)
	defer end(nil)
	scope := assignment.Scope{Broker: n.cfg.NodeID, All: n.cfg.AllPartitions}
	err := n.do(func() error {
		scope.Since, n.stream.end, n.stream.since = n.core.Since(), end, time.Now()
		return nil
	})
	if err != nil {
		return err
	}
	err = n.cfg.Controller.Watch(ctx, scope, func(u assignment.Update) {
		n.stream.err.Store(nil)
		select {
		case n.updates <- u:
		case <-ctx.Done():
		}
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
