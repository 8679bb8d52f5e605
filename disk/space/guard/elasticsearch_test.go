package guard_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/space/guard"
)

// node returns a node's entry in the stats, with a disk of 10,000 GiB for each
// number of GiB available.
func node(name, roles string, available ...int64) string {
	var data []string
	for i, gib := range available {
		data = append(data, fmt.Sprintf(`{"path": "/d%d", "total_in_bytes": %d, "available_in_bytes": %d}`, i, int64(10_000)<<30, gib<<30))
	}
	return fmt.Sprintf(`"id-%s": {"name": %[1]q, "roles": ["%s"], "fs": {"data": [%s]}}`,
		name, strings.ReplaceAll(roles, " ", `", "`), strings.Join(data, ", "))
}

func stats(nodes ...string) string {
	return `{"_nodes": {"failed": 0}, "nodes": {` + strings.Join(nodes, ", ") + `}}`
}

var clusterStats = stats(node("a", "data", 5000))

// cluster is a transport that gives the same reply until it is told another.
type cluster struct{ reply, query atomic.Pointer[string] }

func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	c.query.Store(&r.URL.RawQuery)
	return &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader(*c.reply.Load()))}, nil
}

func watchCluster(t *testing.T, reply string) (*cluster, *guard.Guard) {
	c := new(cluster)
	c.reply.Store(&reply)
	return c, start(t, guard.Config{Sources: only(guard.Elasticsearch{URL: "http://127.0.0.1", Transport: c})})
}

func TestEachDiskOfEachNodeIsJudgedApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, g := watchCluster(t, clusterStats)
		for _, step := range []struct {
			why   string
			reply string
			short bool
		}{
			{"all have room", stats(node("a", "data", 9000), node("b", "data_hot", 9000, 1001)), false},
			{"one disk is full", stats(node("a", "data", 9000), node("b", "data_hot", 9000, 999)), true},
			{"it is within its margin", stats(node("a", "data", 1001), node("b", "data_hot", 9000, 1002)), true},
			{"the margin is not another disk's", stats(node("a", "data", 1001), node("b", "data_hot", 1001, 1005)), false},
			{"a cache is meant to be full", stats(node("a", "data", 9000), node("f", "data_frozen ingest", 5), node("w", "warm", 5)), false},
			{"this node takes writes too", stats(node("a", "data", 9000), node("f", "data_frozen data_hot", 5)), true},
			{"it has left", clusterStats, false},
			{"a new node has no figure", stats(node("a", "data", 9000), node("n", "data")), true},
		} {
			c.reply.Store(&step.reply)
			pass(guard.DefaultInterval)
			assert.Equal(t, step.short, g.Short(), step.why)
		}
	})
}

func TestHealthNamesTheFullNode(t *testing.T) {
	_, g := watchCluster(t, stats(node("a", "data", 9000), node("b", "data", 9000, 5)))
	health := send(g.Health(), "GET /").Body.String()
	assert.Contains(t, health, `{"name":"data","state":"full","node":"b","path":"/d1",`)
	assert.Contains(t, health, `"disks":[{"state":"ok","node":"a","path":"/d0",`)
}

func TestASilentNodesFigureCountsUntilItIsStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, g := watchCluster(t, stats(node("a", "data", 9000), node("b", "data", 9000)))
		assert.Contains(t, *c.query.Load(), "timeout=5000ms&")
		without := func(available int64) *string {
			return new(strings.Replace(stats(node("a", "data", available)), `"failed": 0`, `"failed": 1, "failures": [{"node_id": "id-b"}]`, 1))
		}
		c.reply.Store(without(5))
		pass(guard.DefaultInterval)
		assert.True(t, g.Short(), "the nodes that answer are still judged")
		c.reply.Store(without(9000))
		pass(guard.DefaultMaxAge - guard.DefaultInterval)
		assert.False(t, g.Short())
		pass(guard.DefaultInterval)
		assert.True(t, g.Short())
		assert.Contains(t, send(g.Health(), "GET /").Body.String(), `{"name":"data","state":"stale","node":"b",`)
	})
}

func serve(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "//", "//monitor:hunter2@", 1)
}

func TestElasticsearchGivesTheAvailableBytes(t *testing.T) {
	asked := make(chan string, 1)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.EscapedPath() + " " + r.Header.Get("Authorization")
		_, _ = io.WriteString(w, clusterStats)
	})
	for want, source := range map[string]guard.Elasticsearch{
		"/_nodes/data:true/stats/fs Basic bW9uaXRvcjpodW50ZXIy": {URL: address},
		"/es/_nodes/hot/stats/fs ApiKey k":                      {URL: address + "/es/", Nodes: "hot", Authorization: "ApiKey k"},
		"/_nodes/a%2Fb%3F/stats/fs ApiKey k":                    {URL: address, Nodes: "a/b?", Authorization: "ApiKey k"},
	} {
		figure, err := source.Measure(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []guard.Node{{ID: "id-a", Name: "a", Disks: map[string]disk.Usage{"/d0": {Bytes: 10_000 << 30, FreeBytes: 5000 << 30}}}}, figure.Nodes)
		assert.Equal(t, want, <-asked)
	}
}

func TestElasticsearchWithoutAWholeFigureIsAnError(t *testing.T) {
	for cause, c := range map[string]struct {
		status int
		body   string
	}{
		"does not say which": {200, strings.Replace(clusterStats, `"failed": 0`, `"failed": 1`, 1)},
		"picks no node":      {200, `{"_nodes": {"failed": 0}}`},
		"as JSON":            {200, "<html>"},
		"too large":          {200, clusterStats + strings.Repeat(" ", 16<<20)},
		"401 Unauthorized":   {401, clusterStats},
		"302 Found":          {302, ""},
	} {
		_, err := guard.Elasticsearch{URL: serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})}.Measure(t.Context())
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestElasticsearchErrorsKeepThePasswordOut(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	hung := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	for address, cause := range map[string]string{hung: "canceled", hung + "%": "must look like"} {
		_, err := guard.Elasticsearch{URL: address}.Measure(ctx)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
