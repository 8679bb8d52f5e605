package guard_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/disk/space/guard"
)

type sourceFunc func(context.Context) (guard.Figure, error)

func (f sourceFunc) Measure(ctx context.Context) (guard.Figure, error) { return f(ctx) }

// free is a disk of 1000 bytes, full below 50 until 100 are free again.
func free(n int64) guard.Figure { return guard.Figure{Usage: disk.Usage{Bytes: 1000, FreeBytes: n}} }

func fixed(figure guard.Figure, err error) guard.Source {
	return sourceFunc(func(context.Context) (guard.Figure, error) { return figure, err })
}

func only(s guard.Source) map[string]guard.Source { return map[string]guard.Source{"data": s} }

func start(t testing.TB, c guard.Config) *guard.Guard {
	t.Helper()
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	g, err := guard.New(t.Context(), c)
	require.NoError(t, err)
	return g
}

var upstream = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) })

func send(h http.Handler, line string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(line, " ")
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestWritesStopAndResumeWithHysteresis(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys, log := memdisk.New(), new(strings.Builder)
		require.NoError(t, disk.WriteFile(fsys, "/data", make([]byte, 900)))
		g := start(t, guard.Config{
			Sources:    map[string]guard.Source{"data": guard.Path(fsys, "/data"), "roomy": fixed(free(1000), nil)},
			Watermarks: space.Watermarks{FullBytes: 50, MarginBytes: 30},
			Logger:     slog.New(slog.NewTextHandler(log, nil)),
		})
		for _, step := range []struct{ free, status int }{{60, 202}, {49, 503}, {60, 503}, {80, 202}, {60, 202}} {
			fsys.DiskAt("/").SetCapacity(900+int64(step.free), 0)
			pass(guard.DefaultInterval)
			assert.Equal(t, step.status, send(g.Wrap(upstream), "POST /x").Code, step)
			assert.Equal(t, 202, send(g.Wrap(upstream), "GET /x").Code)
			assert.Equal(t, 202, send(g.Wrap(upstream), "DELETE /x").Code)
		}
		assert.Regexp(t, `^.*is short" source=data state=full free_bytes=49.*\n.*is enough".*\n$`, log.String())
	})
}

func TestTheDefaultMarkGrowsWithTheDisk(t *testing.T) {
	for available, short := range map[int64]bool{5 << 30: true, 500 << 30: true, 520 << 30: false} {
		g := start(t, guard.Config{Sources: only(fixed(guard.Figure{Usage: disk.Usage{Bytes: 10 << 40, FreeBytes: available}}, nil))})
		assert.Equal(t, short, g.Short(), available)
	}
}

func TestRefusal(t *testing.T) {
	for retryAfter, c := range map[string]guard.Config{"30": {}, "2": {RetryAfter: 1500 * time.Millisecond}, "": {RetryAfter: -1, Status: 507}} {
		c.Sources = only(fixed(guard.Figure{}, errors.New("/secret/path")))
		w := send(start(t, c).Wrap(upstream), "PUT /x")
		assert.Equal(t, max(c.Status, 503), w.Code)
		assert.Equal(t, retryAfter, w.Header().Get("Retry-After"))
		assert.Contains(t, w.Body.String(), "disk space is short")
		assert.NotContains(t, w.Body.String(), "secret")
	}
}

func TestAClientThatSendsEverythingFirstSeesTheRefusal(t *testing.T) {
	server := httptest.NewServer(start(t, guard.Config{Sources: only(fixed(free(0), nil))}).Wrap(upstream))
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "POST /_bulk HTTP/1.1\r\nHost: x\r\nContent-Length: 20000000\r\n\r\n"+strings.Repeat("x", 20e6))
	require.NoError(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	assert.Equal(t, 503, response.StatusCode)
}

func TestHealthTellsEachSourcesState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := free(500)
		old.Time = time.Now().Add(-time.Minute)
		w := send(start(t, guard.Config{Sources: map[string]guard.Source{
			"a": fixed(free(500), nil), "b": fixed(free(0), nil), "c": fixed(old, nil),
			"d": fixed(free(500), errors.New("gone")), "e": fixed(guard.Figure{}, nil),
		}}).Health(), "GET /")
		assert.Equal(t, 503, w.Code)
		assert.JSONEq(t, `{"short": true, "sources": [
			{"name": "a", "state": "ok", "bytes": 1000, "free_bytes": 500, "inodes": 0, "free_inodes": 0, "time": "2000-01-01T00:00:00Z"},
			{"name": "b", "state": "full", "bytes": 1000, "free_bytes": 0, "inodes": 0, "free_inodes": 0, "time": "2000-01-01T00:00:00Z"},
			{"name": "c", "state": "stale", "bytes": 1000, "free_bytes": 500, "inodes": 0, "free_inodes": 0, "time": "1999-12-31T23:59:00Z"},
			{"name": "d", "state": "missing", "error": "gone"},
			{"name": "e", "state": "missing", "error": "the disk's size is given as 0 bytes"}]}`, w.Body.String())
		assert.Equal(t, 200, send(start(t, guard.Config{Sources: only(fixed(free(500), nil))}).Health(), "GET /").Code)
	})
}

func TestAHungSourceGoesStaleAndBlocksNothing(t *testing.T) {
	for name, good := range map[string]int32{"from the start": 0, "later": 1} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var calls, others atomic.Int32
				thaw, began := make(chan struct{}), time.Now()
				g := start(t, guard.Config{Sources: map[string]guard.Source{
					"hung": sourceFunc(func(context.Context) (guard.Figure, error) {
						if calls.Add(1) > good {
							<-thaw
						}
						return free(500), nil
					}),
					"other": sourceFunc(func(context.Context) (guard.Figure, error) { others.Add(1); return free(500), nil }),
				}})
				assert.LessOrEqual(t, time.Since(began), time.Second)
				pass(guard.DefaultMaxAge)
				assert.Equal(t, good == 0, g.Short())
				pass(time.Minute)
				assert.Equal(t, 503, send(g.Wrap(upstream), "POST /").Code)
				assert.Equal(t, good+1, calls.Load(), "at most one call is stuck")
				assert.EqualValues(t, 19, others.Load())

				close(thaw)
				synctest.Wait()
				assert.True(t, g.Short(), "a figure is as old as its question")
				pass(guard.DefaultInterval)
				assert.False(t, g.Short())
			})
		})
	}
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	sources := only(fixed(free(500), nil))
	for cause, c := range map[string]guard.Config{
		"no source":      {},
		"is nil":         {Sources: only(nil)},
		"status 200":     {Sources: sources, Status: 200},
		"negative":       {Sources: sources, Interval: -1},
		"must be longer": {Sources: sources, Interval: time.Minute},
		"FullPercent":    {Sources: sources, Watermarks: space.Watermarks{FullPercent: 101}},
	} {
		_, err := guard.New(t.Context(), c)
		assert.ErrorContains(t, err, cause)
	}
	for _, pattern := range []string{"", "POST", "logs/x", "/a/**/b", "/logs-*", "/a//b", "/a?x=1", "/{index}/x", "POST;PUT /a"} {
		_, err := guard.New(t.Context(), guard.Config{Sources: sources, Rules: guard.Rules{Allow: []string{pattern}}})
		assert.ErrorContains(t, err, `pattern "`+pattern+`"`)
	}
}

func BenchmarkShort(b *testing.B) {
	g := start(b, guard.Config{Sources: only(fixed(free(500), nil))})
	b.ReportAllocs()
	for b.Loop() {
		g.Short()
	}
}
