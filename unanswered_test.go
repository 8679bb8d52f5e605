package logdirs

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/heartbeat"
)

// silentOnce never answers the first request of one kind, as happens on a
// connection whose other end has vanished.
type silentOnce struct {
	Controller
	kind   string
	spent  atomic.Bool
	waited atomic.Int64 // for how long the node waited, once it has stopped waiting
}

func (s *silentOnce) swallow(ctx context.Context, kind string) error {
	if kind != s.kind || s.spent.Swap(true) {
		return nil
	}
	began := time.Now()
	<-ctx.Done()
	s.waited.Store(int64(time.Since(began)))
	return ctx.Err()
}

func (s *silentOnce) Register(ctx context.Context, req heartbeat.Registration) (int64, error) {
	if err := s.swallow(ctx, "Register"); err != nil {
		return 0, err
	}
	return s.Controller.Register(ctx, req)
}

func (s *silentOnce) Heartbeat(ctx context.Context, req heartbeat.Request) (heartbeat.Response, error) {
	if err := s.swallow(ctx, "Heartbeat"); err != nil {
		return heartbeat.Response{}, err
	}
	return s.Controller.Heartbeat(ctx, req)
}

func (s *silentOnce) AssignReplicasToDirs(ctx context.Context, req assignment.Request) (assignment.Response, error) {
	if err := s.swallow(ctx, "AssignReplicasToDirs"); err != nil {
		return assignment.Response{}, err
	}
	return s.Controller.AssignReplicasToDirs(ctx, req)
}

func TestARequestThatIsNeverAnsweredTimesOutWithinTheSession(t *testing.T) {
	const sessionTimeout = 9 * time.Second
	for _, kind := range []string{"Register", "Heartbeat", "AssignReplicasToDirs"} {
		t.Run(kind, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.host(1, 2)
				silent := &silentOnce{Controller: h.link, kind: kind}
				h.cfg.Controller, h.cfg.BrokerSessionTimeout = silent, sessionTimeout
				ctx, cancel := context.WithTimeout(t.Context(), sessionTimeout)
				defer cancel()
				require.NoError(t, h.open(ctx))
				c.create("t", 1, 1)
				pass(sessionTimeout)

				waited := time.Duration(silent.waited.Load())
				assert.Positive(t, waited, "the node is still waiting")
				assert.LessOrEqual(t, waited, sessionTimeout/2)
				h.put(0, "new")
				h.serves(d1, "new")
			})
		})
	}
}
