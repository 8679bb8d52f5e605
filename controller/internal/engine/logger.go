package engine

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	// maxQueuedLines is how many lines may wait for a logger. Later ones are counted.
	maxQueuedLines = 1024
	// flushTimeout is how long a controller that stops waits for its logger.
	flushTimeout = time.Second
)

// Logger passes lines to the host's logger on another goroutine, so that a logger
// that blocks, as on a full pipe, holds up nothing in a controller.
type Logger struct {
	*slog.Logger
	queue *lineQueue
}

// NewLogger returns a logger that writes to host, or else to [slog.Default].
func NewLogger(host *slog.Logger) Logger {
	handler := cmp.Or(host, slog.Default()).Handler()
	if queued, ok := handler.(queuedHandler); ok {
		return Logger{host, queued.queue}
	}
	queue := &lineQueue{host: handler}
	return Logger{slog.New(queuedHandler{handler, queue}), queue}
}

// Flush waits a short time for the lines so far to be written.
func (l Logger) Flush() {
	l.queue.mu.Lock()
	drained := l.queue.drained
	l.queue.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(flushTimeout):
		}
	}
}

type queuedHandler struct {
	slog.Handler
	queue *lineQueue
}

func (h queuedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return queuedHandler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h queuedHandler) WithGroup(name string) slog.Handler {
	return queuedHandler{h.Handler.WithGroup(name), h.queue}
}

func (h queuedHandler) Handle(ctx context.Context, record slog.Record) error {
	q := h.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == maxQueuedLines {
		q.dropped++
		return nil
	}
	q.lines = append(q.lines, line{h.Handler, record.Clone()})
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain(context.WithoutCancel(ctx))
	}
	return nil
}

type line struct {
	handler slog.Handler
	record  slog.Record
}

type lineQueue struct {
	host slog.Handler

	mu      sync.Mutex
	lines   []line
	dropped int
	// drained is nil unless a goroutine is writing, which closes it when it ends.
	drained chan struct{}
}

func (q *lineQueue) drain(ctx context.Context) {
	for {
		lines, dropped := q.take()
		if len(lines) == 0 {
			return
		}
		for _, l := range lines {
			_ = l.handler.Handle(ctx, l.record) // There is nowhere to report it.
		}
		if dropped > 0 {
			slog.New(q.host).WarnContext(ctx, "the logger was too slow, and lines were dropped", "lines", dropped)
		}
	}
}

// take empties the queue. If there was nothing in it, the caller must stop writing.
func (q *lineQueue) take() (lines []line, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines, dropped, q.lines, q.dropped = q.lines, q.dropped, nil, 0
	if len(lines) == 0 {
		close(q.drained)
		q.drained = nil
	}
	return lines, dropped
}
