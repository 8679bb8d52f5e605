package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func env(name string) string {
	return map[string]string{tokenEnv: "s3cret", authorizationEnv: "ApiKey k"}[name]
}

// backend echoes requests, and has stats for two nodes with disks of 1000 bytes.
func backend(t *testing.T, available *atomic.Int64) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/_nodes/data:true/stats/fs") && r.Header.Get("Authorization") == "ApiKey k" {
			fmt.Fprintf(w, `{"nodes": {"a": {"fs": {"data": [{"total_in_bytes": 1000, "available_in_bytes": 1000}]}},
				"b": {"fs": {"data": [{"total_in_bytes": 1000, "available_in_bytes": %d}]}}}}`, available.Load())
			return
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s %s", r.Method, r.RequestURI, body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

type running struct {
	t            *testing.T
	proxy, admin string
}

func start(t *testing.T, args ...string) running {
	o, err := parseOptions(append(args, "-listen=127.0.0.1:0", "-admin=127.0.0.1:0", "-interval=5ms"), env, io.Discard)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	ready, done := make(chan running), make(chan error, 1)
	go func() {
		done <- run(ctx, o, func(proxy, admin net.Addr) {
			ready <- running{t, "http://" + proxy.String(), "http://" + admin.String()}
		})
		close(ready)
	}()
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		stop()
		assert.NoError(t, <-done)
	})
	return <-ready
}

func (r running) call(method, address, body string) (int, string) {
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	require.NoError(r.t, err)
	request.Header.Set("Authorization", "Bearer s3cret")
	response, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	return response.StatusCode, string(reply)
}

// expect waits for the health endpoint to give status, then checks that write
// gets the same, and that read reaches the upstream as it was sent.
func (r running) expect(status int, write, read string) {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		got, _ := r.call("GET", r.admin+"/health", "")
		return got == status
	}, 10*time.Second, 2*time.Millisecond)
	got, _ := r.call("POST", r.proxy+write, "{}")
	assert.Equal(r.t, status, got)
	_, echo := r.call("POST", r.proxy+read, "{}")
	assert.Equal(r.t, "POST "+read+" {}", echo)
}

func TestElasticsearchFillsAndRecovers(t *testing.T) {
	for _, source := range []string{"-elasticsearch", "-nodes=data:true"} {
		var available atomic.Int64
		r := start(t, "-upstream", backend(t, &available), source)
		for _, step := range []struct{ available, status int }{{500, 200}, {99, 503}, {150, 200}} {
			available.Store(int64(step.available))
			r.expect(step.status, "/_bulk", "/logs/_search?q=a;b%zz")
		}
	}
}

func TestSolrHostsPostTheirFigures(t *testing.T) {
	r := start(t, "-upstream", backend(t, nil), "-rules=solr", "-host=solr-1")
	const write, read = "/solr/films/update", "/solr/films/select"
	r.expect(503, write, read)
	for _, step := range []struct{ free, status int }{{500, 200}, {10, 503}} {
		status, _ := r.call("POST", r.admin+"/figures", fmt.Sprintf(`{"host": "solr-1", "bytes": 1000, "free_bytes": %d}`, step.free))
		require.Equal(t, 204, status)
		r.expect(step.status, write, read)
	}
}

func TestALocalPathThatVanishesIsShort(t *testing.T) {
	data := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.Mkdir(data, 0o755))
	r := start(t, "-upstream", backend(t, nil), "-path", data, "-full-mib=1", "-rules=none", "-refuse=POST /in/**")
	r.expect(200, "/in/a", "/health")
	require.NoError(t, os.Remove(data))
	r.expect(503, "/in/a", "/health")
}

func TestRefuseAddsToTheDefaultRules(t *testing.T) {
	r := start(t, "-upstream", backend(t, nil), "-host=silent", "-refuse=DELETE /x")
	for request, want := range map[string]int{"POST /a": 503, "DELETE /x": 503, "DELETE /a": 200} {
		method, path, _ := strings.Cut(request, " ")
		got, _ := r.call(method, r.proxy+path, "")
		assert.Equal(t, want, got, request)
	}
}

func TestOptions(t *testing.T) {
	const upstream = "-upstream=http://127.0.0.1:9200/ "
	parse := func(args string) (options, error) {
		return parseOptions(strings.Fields(args), func(string) string { return "" }, io.Discard)
	}
	o, err := parse(upstream + "-path=.")
	require.NoError(t, err)
	assert.Equal(t, []string{"127.0.0.1:8080", "127.0.0.1:8081"}, []string{o.listen, o.admin})
	_, err = parse("-h")
	assert.ErrorIs(t, err, flag.ErrHelp)

	for args, cause := range map[string]string{
		"-path=.":                              "-upstream must be",
		"-upstream=127.0.0.1:9200":             "-upstream must be",
		"-upstream=http://127.0.0.1:8983/solr": "no user, path or query",
		upstream:                               "say what to watch",
		upstream + "-host=a":                   tokenEnv,
		upstream + "-rules=mongo":              "elasticsearch, solr, writes or none",
		upstream + "-rules=none":               "needs a -refuse",
		upstream + "-full-mib=5G":              "no unit",
		upstream + "-path=":                    "empty",
		upstream + "/data":                     "unexpected argument",
	} {
		_, err := parse(args)
		assert.ErrorContains(t, err, cause, args)
	}
}
