package quorum

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// blockedHandler takes no line until its channel is closed.
type blockedHandler struct {
	slog.Handler
	released <-chan struct{}
}

func (blockedHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h blockedHandler) Handle(context.Context, slog.Record) error {
	<-h.released
	return nil
}

func TestABlockedLoggerHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := prepareQuorum(t, 3)
		for i := range q.configs {
			q.configs[i].Logger = slog.New(blockedHandler{slog.DiscardHandler, t.Context().Done()})
		}
		q.found()
		c := q.client()
		for id := range int32(2) {
			q.join(c, id)
			time.Sleep(10 * time.Second)
			assert.True(t, q.metadata(c).Brokers[id].Fenced)
		}
		q.stop(q.leader())
		q.join(c, 2)
	})
}
