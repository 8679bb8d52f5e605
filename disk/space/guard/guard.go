// Package guard is net/http middleware that refuses writes while disk space is
// short, so that the server behind it goes on answering reads and deletes.
//
// A [Guard] polls each of its sources in the background. Space is short if any
// of them is below its watermarks, or has a stale figure or none. A request
// never waits for a source. Sources come with the package for a local [Path],
// an [Elasticsearch] cluster and hosts that post to an [Inbox].
package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk/space"
)

// Defaults for a [Config].
const (
	DefaultInterval   = 5 * time.Second
	DefaultMaxAge     = 30 * time.Second
	DefaultRetryAfter = 30 * time.Second
)

const (
	startWait = time.Second
	// Elasticsearch's default limit on a request is 100 MB.
	maxDrainBytes = 128 << 20
	maxDrainTime  = 10 * time.Second
)

// Config sets up a [Guard]. Only Sources is required.
type Config struct {
	// Sources are the disks to watch, by a name for logs and reports.
	Sources map[string]Source
	// Watermarks apply to each disk on its own. If they set no full mark, it is 5%
	// of the disk however large that is, and 10% on a cluster's [Node].
	Watermarks space.Watermarks
	// Rules choose the requests to refuse.
	Rules Rules

	// Interval is the pause between two measurements of a source.
	Interval time.Duration
	// MaxAge is how long a figure counts, and how long a measurement may take.
	// It must be longer than Interval.
	MaxAge time.Duration

	// Status is that of a refusal, from 400 to 599. The default is 503.
	Status int
	// RetryAfter goes into a refusal's Retry-After header, rounded up to
	// seconds. If it is negative, the header is left out.
	RetryAfter time.Duration

	// Logger hears when a source changes state. The default is slog.Default().
	Logger *slog.Logger
}

func (c Config) validate() error {
	switch {
	case len(c.Sources) == 0:
		return errors.New("there is no source of free space to watch")
	case c.Status < 400 || c.Status > 599:
		return errors.Errorf("status %d is no error status: use 400 to 599", c.Status)
	case c.Interval < 0:
		return errors.Errorf("the interval (%v) is negative", c.Interval)
	case c.MaxAge <= c.Interval:
		return errors.Errorf("the maximum age (%v) must be longer than the interval (%v), or figures go stale between measurements", c.MaxAge, c.Interval)
	}
	return c.Watermarks.Validate()
}

// Guard watches free space. It is safe for concurrent use.
type Guard struct {
	config        Config
	refuse, allow []pattern
	watches       []*watch // by name
}

// New starts a guard that polls until ctx ends, after which its figures go
// stale. It waits up to a second for the first figures.
func New(ctx context.Context, config Config) (*Guard, error) {
	config.Interval = cmp.Or(config.Interval, DefaultInterval)
	config.MaxAge = cmp.Or(config.MaxAge, DefaultMaxAge)
	config.Status = cmp.Or(config.Status, http.StatusServiceUnavailable)
	config.RetryAfter = cmp.Or(config.RetryAfter, DefaultRetryAfter)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	g := &Guard{config: config}
	if err := cmp.Or(config.validate(), g.compile(config.Rules)); err != nil {
		return nil, errors.WithMessage(err, "guard")
	}
	for _, name := range slices.Sorted(maps.Keys(config.Sources)) {
		if config.Sources[name] == nil {
			return nil, errors.Errorf("guard: source %q is nil", name)
		}
		g.watches = append(g.watches, newWatch(name, &g.config))
	}

	for _, w := range g.watches {
		go w.poll(ctx)
	}
	starting, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	for _, w := range g.watches {
		select {
		case <-w.answered:
		case <-starting.Done():
		}
	}
	return g, nil
}

// Short reports whether space is short, or not known to be enough.
func (g *Guard) Short() bool {
	now := time.Now()
	return slices.ContainsFunc(g.watches, func(w *watch) bool { return w.latest.Load().state(now, g.config.MaxAge) != stateOK })
}

// Wrap returns a handler that refuses what the rules choose while space is
// short, and hands everything else to next untouched.
func (g *Guard) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.Short() || !g.refuses(r) {
			next.ServeHTTP(w, r)
			return
		}
		drain(w, r)
		if wait := g.config.RetryAfter; wait > 0 {
			w.Header().Set("Retry-After", strconv.FormatFloat(math.Ceil(wait.Seconds()), 'f', 0, 64))
		}
		// Clients are not told of paths and hosts. The health endpoint has them.
		replyError(w, g.config.Status, "insufficient_storage", "writes are refused because disk space is short or cannot be measured")
	})
}

// drain reads a refused body. A client that sends all of it before it reads
// would otherwise see a reset connection in place of the refusal.
func drain(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength == 0 || r.ContentLength > maxDrainBytes || strings.EqualFold(r.Header.Get("Expect"), "100-continue") {
		return
	}
	if http.NewResponseController(w).SetReadDeadline(time.Now().Add(maxDrainTime)) == nil {
		_, _ = io.CopyN(io.Discard, r.Body, maxDrainBytes) // the server hangs up on what is left
	}
}

// Health returns a handler that replies 200, or 503 while space is short, with
// every source's name, state and figure as JSON.
func (g *Guard) Health() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var health struct {
			Short   bool           `json:"short"`
			Sources []sourceHealth `json:"sources"`
		}
		status, now := http.StatusOK, time.Now()
		for _, watch := range g.watches {
			h := watch.health(now)
			if h.State != stateOK {
				status, health.Short = http.StatusServiceUnavailable, true
			}
			health.Sources = append(health.Sources, h)
		}
		reply(w, status, health)
	})
}

// replyError uses the shape of Elasticsearch's errors, which its clients show.
func replyError(w http.ResponseWriter, status int, kind, reason string) {
	type cause struct {
		Type   string `json:"type"`
		Reason string `json:"reason"`
	}
	reply(w, status, struct {
		Error  cause `json:"error"`
		Status int   `json:"status"`
	}{cause{kind, reason}, status})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}
