package guard

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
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
	if figure.Time.IsZero() || figure.Time.After(start) {
		figure.Time = start
	}
	last := w.latest.Load()
	next := *last
	if err == nil {
		next, err = last.update(figure, w.config.Watermarks)
	}
	next.err = err
	w.latest.Store(&next)
	w.logChange()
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
	if h.Node != "" {
		attrs = append(attrs, slog.String("node", h.Node), slog.String("path", h.Path))
	}
	if h.usageJSON == nil {
		attrs = append(attrs, slog.String("error", h.Error))
	} else {
		attrs = append(attrs, slog.Int64("free_bytes", h.FreeBytes), slog.Int64("free_inodes", h.FreeInodes))
	}
	w.config.Logger.LogAttrs(context.Background(), level, message, attrs...)
}

// sourceHealth is the state of a source's worst disk. A cluster lists every disk too.
type sourceHealth struct {
	Name string `json:"name"`
	diskHealth
	Error string       `json:"error,omitempty"`
	Disks []diskHealth `json:"disks,omitempty"`
}

type diskHealth struct {
	State state  `json:"state"`
	Node  string `json:"node,omitempty"`
	Path  string `json:"path,omitempty"`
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
	h := sourceHealth{Name: w.name}
	if r.err != nil {
		h.State, h.Error = stateMissing, r.err.Error()
		return h
	}
	describe := func(d diskReading) diskHealth {
		return diskHealth{d.state(now, w.config.MaxAge), d.node, d.path, new(usageJSON(d.usage)), d.time.UTC()}
	}
	h.diskHealth = describe(r.worst(now, w.config.MaxAge))
	for _, d := range r.disks {
		if d.node != "" {
			h.Disks = append(h.Disks, describe(d))
		}
	}
	return h
}
