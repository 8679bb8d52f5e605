package guard

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
)

type state string

const (
	stateOK      state = "ok"
	stateFull    state = "full"
	stateStale   state = "stale"
	stateMissing state = "missing"
)

var errNoFigureYet = errors.New("no figure has arrived yet")

// watch polls one source. Each has its own goroutine, so a hung source holds
// up no other and has at most one stuck call.
type watch struct {
	name     string
	source   Source
	config   *Config
	latest   atomic.Pointer[reading]
	logged   atomic.Value // state
	answered chan struct{}
}

// reading is the outcome of a measurement. After a failed one, the figure and
// full are those of the last that worked.
type reading struct {
	Figure
	full bool
	err  error
}

func newWatch(name string, config *Config) *watch {
	w := &watch{name: name, source: config.Sources[name], config: config, answered: make(chan struct{})}
	w.latest.Store(&reading{err: errNoFigureYet})
	w.logged.Store(stateOK)
	return w
}

func (w *watch) poll(ctx context.Context) {
	answer := sync.OnceFunc(func() { close(w.answered) })
	for ctx.Err() == nil {
		w.measure(ctx)
		answer()
		select {
		case <-time.After(w.config.Interval):
		case <-ctx.Done():
		}
	}
}

func (w *watch) measure(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, w.config.MaxAge)
	defer cancel()
	// A source that hangs for good would otherwise never reach the log.
	defer time.AfterFunc(w.config.MaxAge, w.logChange).Stop()

	start := time.Now()
	figure, err := w.source.Measure(limited)
	if ctx.Err() != nil {
		return // the guard has stopped, which is no fault of the source
	}
	if err == nil {
		err = figure.validate()
	}
	next := *w.latest.Load()
	next.err = err
	if err == nil {
		if figure.Time.IsZero() || figure.Time.After(start) {
			figure.Time = start
		}
		next.Figure, next.full = figure, w.config.Watermarks.Full(figure.Usage, next.full)
	}
	w.latest.Store(&next)
	w.logChange()
}

func (w *watch) state(r *reading, now time.Time) state {
	switch {
	case r.err != nil:
		return stateMissing
	case now.Sub(r.Time) > w.config.MaxAge:
		return stateStale
	case r.full:
		return stateFull
	}
	return stateOK
}

func (w *watch) logChange() {
	h := w.health(time.Now())
	if w.logged.Swap(h.State) == h.State {
		return
	}
	level, message := slog.LevelWarn, "disk space is short"
	if h.State == stateOK {
		level, message = slog.LevelInfo, "disk space is enough"
	}
	attrs := []slog.Attr{slog.String("source", h.Name), slog.String("state", string(h.State))}
	if h.usageJSON == nil {
		attrs = append(attrs, slog.String("error", h.Error))
	} else {
		attrs = append(attrs, slog.Int64("free_bytes", h.FreeBytes), slog.Int64("free_inodes", h.FreeInodes))
	}
	w.config.Logger.LogAttrs(context.Background(), level, message, attrs...)
}

type sourceHealth struct {
	Name  string `json:"name"`
	State state  `json:"state"`
	Error string `json:"error,omitempty"`
	*usageJSON
	Time time.Time `json:"time,omitzero"`
}

// usageJSON is a disk.Usage.
type usageJSON struct {
	Bytes      int64 `json:"bytes"`
	FreeBytes  int64 `json:"free_bytes"`
	Inodes     int64 `json:"inodes"`
	FreeInodes int64 `json:"free_inodes"`
}

func (w *watch) health(now time.Time) sourceHealth {
	r := w.latest.Load()
	h := sourceHealth{Name: w.name, State: w.state(r, now)}
	if r.err != nil {
		h.Error = r.err.Error()
	} else {
		h.usageJSON, h.Time = new(usageJSON(r.Usage)), r.Time.UTC()
	}
	return h
}
